"""The tracker that a recipe becomes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.engine.inputs import as_boxes, as_column, as_embeddings, as_labels, as_warps, describe_bad_row
from mottrack.engine.kernels.layout import NO_FRAMES, Array
from mottrack.engine.machine import BadRow, Machine
from mottrack.engine.program import Program
from mottrack.engine.protocol import BirthFilter, Tracked
from mottrack.engine.recipe import Recipe
from mottrack.errors import InputError


class RecipeTracker:
    """Tracks one sequence with a recipe.

    Args:
        birth_filter: Gates births by the public boxes that are passed with each frame.
        group_labels: Maps labels to groups. Only boxes of one group are matched; by default each label is its own.
    """

    def __init__(
        self,
        recipe: Recipe,
        fps: float = 30.0,
        birth_filter: BirthFilter | None = None,
        group_labels: Callable[[Array], Array] | None = None,
    ) -> None:
        self._birth_filter, self._group_labels, self._camera = birth_filter, group_labels, recipe.motion.camera
        self.program = Program(recipe, fps, self._admit if birth_filter else None)
        self._machine = Machine(self.program)
        self._offsets = np.zeros(2, np.int64)
        self._public: tuple[Array, Array] = NO_FRAMES.offsets, NO_FRAMES.boxes
        self._births = {"births_admitted": 0, "births_refused": 0} if birth_filter else {}
        memory = self.program.memory
        self.needs = _names(embeddings=memory and memory.required, public=birth_filter)
        self.accepts = _names(embeddings=memory, warp=self._camera) - self.needs

    @property
    def counts(self) -> dict[str, int]:
        scene = self._machine.state.scene[0]
        return {
            "detections": int(scene["seen_boxes"]),
            "detections_below_threshold": int(scene["ignored_boxes"]),
            "skipped_boxes": int(scene["skipped_boxes"]),
            **self._births,
        }

    @property
    def appearance_limit(self) -> float:
        """The cosine distance now in force."""
        return float(self._machine.state.scene["appearance_limit"][0])

    def update(
        self,
        boxes: Any,
        scores: Any,
        labels: Any = None,
        embeddings: Any = None,
        *,
        warp: Any = None,
        public: Any = None,
    ) -> Tracked:
        """Track one frame. Call it for empty frames too. Bad input raises `InputError` and changes nothing.

        Args:
            boxes: (N, 4) x1, y1, x2, y2. Boxes with no area are skipped and counted.
            scores: (N,)
            labels: (N,) integer classes.
            embeddings: (N, E); a row of zeros means no appearance.
            warp: (2, 3) the camera's motion from the previous frame to this one.
            public: (M, 4) the public boxes, when there is a birth filter.
        """
        boxes = as_boxes(boxes)
        self._offsets[1] = len(boxes)
        if self._birth_filter:
            public = as_boxes(_given(public, "public boxes, since it has a birth filter"), "public")
            self._public = np.array([0, len(public)]), public
        integers, floats = self._run(self._offsets, boxes, scores, labels, embeddings, warp)
        return Tracked(integers[:, 0], floats[:, :4], integers[:, 1], floats[:, 4], integers[:, 2])

    def track(
        self, detections: BoxTable, embeddings: Any = None, warps: Any = None, public: BoxTable | None = None
    ) -> BoxTable:
        """Track many frames in one call. The result equals that of `update` on each."""
        if self._birth_filter:
            table = _given(public, "public boxes, since it has a birth filter")
            self._public = table.offsets, table.boxes
        offsets, boxes = np.ascontiguousarray(detections.offsets, np.int64), as_boxes(detections.boxes)
        if offsets[0] != 0 or offsets[-1] != len(boxes) or (offsets[1:] < offsets[:-1]).any():
            raise InputError("The frame offsets of the detections do not rise from 0 to the number of boxes.")
        integers, floats = self._run(offsets, boxes, detections.scores, detections.labels, embeddings, warps)
        ids, rows, labels, frames = integers.T.copy()
        starts = np.searchsorted(frames, np.arange(len(offsets)))
        return BoxTable(starts, floats[:, :4].copy(), floats[:, 4].copy(), labels, ids, {"rows": rows})

    def _run(
        self, offsets: Array, boxes: Array, scores: Any, labels: Any, embeddings: Any, warps: Any
    ) -> tuple[Array, Array]:
        machine, count = self._machine, len(boxes)
        scores = as_column(scores, np.float64, count, "scores")
        groups = labels = NO_FRAMES.labels if labels is None else as_labels(labels, count)
        if self._group_labels:
            groups = as_column(self._group_labels(labels), np.int64, len(labels), "groups")
        vectors = self._vectors(embeddings, count) if self.program.memory and count else NO_FRAMES.embeddings
        warps = as_warps(warps, len(offsets) - 1) if self._camera and warps is not None else NO_FRAMES.warps
        try:
            shown = machine.run((offsets, boxes, scores, labels, groups, vectors, warps))
        except BadRow as bad:
            (row,) = bad.args
            place = f"Row {row - offsets[machine.cursor]} of frame {machine.state.scene['frame'][0] + 1}"
            raise InputError(f"{place}: {describe_bad_row(boxes[row], scores[row])}.") from None
        return machine.state.shown_integers[:shown].copy(), machine.state.shown_floats[:shown].copy()

    def _vectors(self, embeddings: Any, count: int) -> Array:
        if embeddings is None and "embeddings" not in self.needs:
            return NO_FRAMES.embeddings
        vectors = as_embeddings(_given(embeddings, "embeddings; see mottrack.create_embedder"), count)
        state = self._machine.state
        if vectors.shape[1] != (size := state.vectors.shape[1]):
            if state.tracks["remembered"].any():
                raise InputError(f"The embeddings have {vectors.shape[1]} values, but earlier ones had {size}.")
            self._machine.set_embedding_size(vectors.shape[1])
        return vectors

    def _admit(self, candidates: Array) -> Array:
        assert self._birth_filter
        (offsets, boxes), frame = self._public, self._machine.cursor
        admitted = np.asarray(self._birth_filter(candidates, boxes[offsets[frame] : offsets[frame + 1]]), bool)
        self._births["births_admitted"] += int(admitted.sum())
        self._births["births_refused"] += int((~admitted).sum())
        return admitted


def _names(**flags: object) -> frozenset[str]:
    return frozenset(name for name, flag in flags.items() if flag)


def _given(value: Any, what: str) -> Any:
    if value is None:
        raise InputError(f"This tracker needs {what}.")
    return value
