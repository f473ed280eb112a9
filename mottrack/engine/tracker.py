"""The tracker that a recipe becomes."""

import copy
import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from threading import Lock
from typing import Any, Self

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.engine import inputs
from mottrack.engine.compiler.assemble import Program
from mottrack.engine.inputs import as_boxes, as_column, as_embeddings, as_labels, as_warps
from mottrack.engine.kernels.layout import NO_FRAMES, TRACK, Array
from mottrack.engine.machine import BadRow, Machine
from mottrack.engine.pairs import added_fields
from mottrack.engine.protocol import BirthFilter, Tracked
from mottrack.engine.recipe import Recipe
from mottrack.errors import InputError, MottrackError

PICKLE_FORMAT = 1
_CUT = np.ones(1, bool)


@dataclass(frozen=True, eq=False)
class LiveTracks:
    """Every live track, shown or not, oldest first. The columns are read-only copies.

    Attributes:
        ids: (N,) -1 for a track that has never been shown.
        boxes: (N, 4) The motion model's estimate.
        velocities: (N, 2) Of the centre, in pixels a second.
        scores, labels: (N,) Those of the last detection.
        shown: (N,) Whether it was in the latest frame's result.
        age, hits, misses: (N,) Updates since its birth, matches in all, and updates since the last match.
        extra: The fields and columns of the recipe's extensions.
    """

    ids: Array
    boxes: Array
    velocities: Array
    scores: Array
    labels: Array
    confirmed: Array
    shown: Array
    age: Array
    hits: Array
    misses: Array
    extra: Mapping[str, Array]

    def __post_init__(self) -> None:
        for column in (*vars(self).values(), *self.extra.values()):
            if column is not self.extra:
                column.flags.writeable = False

    def __len__(self) -> int:
        return len(self.ids)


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
        self._arguments = recipe, fps, birth_filter, group_labels
        self._birth_filter, self._group_labels, self._camera = birth_filter, group_labels, recipe.motion.camera
        self.program = Program(recipe, fps, self._admit if birth_filter else None)
        self._in_use = Lock()
        self._public: tuple[Array, Array] = NO_FRAMES.offsets, NO_FRAMES.boxes
        memory = self.program.memory
        self.needs = _names(embeddings=memory and memory.required, public=birth_filter).union(self.program.columns)
        self.accepts = _names(embeddings=memory, warp=self._camera) - self.needs
        self._offsets = np.zeros(2, np.int64)
        self.reset()

    def reset(self) -> None:
        """Become a new tracker: no tracks, nothing learned, and ids from 1."""
        self._claim()
        self._machine = Machine(self.program)
        self._births = {"births_admitted": 0, "births_refused": 0} if self._birth_filter else {}
        self._in_use.release()

    def _claim(self) -> None:
        if not self._in_use.acquire(False):
            raise MottrackError("Two threads are using this tracker at once. Create one tracker for each video.")

    def _progress(self) -> tuple[Any, ...]:
        self._claim()
        try:
            machine = self._machine
            return copy.deepcopy((self.program.blanks, machine.state, machine.objects, self._births))
        finally:
            self._in_use.release()

    def _resume(self, arguments: tuple[Any, ...], progress: tuple[Any, ...]) -> None:
        RecipeTracker.__init__(self, *arguments)
        blanks, state, objects, self._births = progress
        if [blank.dtype for blank in blanks] != [blank.dtype for blank in self.program.blanks]:
            raise InputError("This tracker was pickled by another version of mottrack or of its plugin.")
        # The kernel checks no types or sizes, so what is only working space is made anew.
        registers = np.zeros((self.program.registers, len(state.pairs)))
        self._machine = Machine(self.program, state._replace(networks=self.program.networks, registers=registers))
        self._machine.objects = objects

    def __getstate__(self) -> dict[str, Any]:
        import cloudpickle  # rules are lambdas and closures, which plain pickle refuses

        return {"format": PICKLE_FORMAT, "arguments": cloudpickle.dumps(self._arguments), "progress": self._progress()}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        if saved["format"] != PICKLE_FORMAT:
            raise InputError("This tracker was pickled by another version of mottrack.")
        # A copy, since the arrays may be views of a read-only buffer.
        self._resume(pickle.loads(saved["arguments"]), copy.deepcopy(saved["progress"]))

    def __deepcopy__(self, memo: Any) -> Self:
        twin = object.__new__(type(self))
        twin._resume(self._arguments, self._progress())
        return twin

    @property
    def counts(self) -> dict[str, int]:
        scene = self._machine.scene
        return {
            "detections": int(scene["seen_boxes"]),
            "detections_below_threshold": int(scene["ignored_boxes"]),
            "skipped_boxes": int(scene["skipped_boxes"]),
            **self._births,
        }

    @property
    def appearance_limit(self) -> float:
        """The cosine distance now in force."""
        return float(self._machine.scene["appearance_limit"])

    @property
    def scene(self) -> Any:
        """The record of the video so far, with the extensions' fields. It is the tracker's own, not a copy."""
        return self._machine.scene

    @property
    def tracks(self) -> LiveTracks:
        machine = self._machine
        tracks = machine.tracks.copy()
        added = added_fields(tracks.dtype, TRACK)
        return LiveTracks(
            ids=np.where(tracks["id"] > 0, tracks["id"], -1),
            boxes=np.stack([tracks["box"][corner] for corner in ("x1", "y1", "x2", "y2")], axis=1),
            velocities=tracks["axes"]["velocity"][:, :2] * machine.scene["fps"],
            scores=tracks["score"],
            labels=tracks["label"],
            confirmed=tracks["confirmed"] != 0,
            shown=tracks["shown"] != 0,
            age=tracks["age"],
            hits=tracks["hits"],
            misses=tracks["misses"],
            extra={name: machine.field(tracks, name, np.arange(len(tracks))) for name in added},
        )

    def update(
        self,
        boxes: Any,
        scores: Any,
        labels: Any = None,
        embeddings: Any = None,
        *,
        warp: Any = None,
        public: Any = None,
        time: float | None = None,
        cut: bool = False,
        **columns: Any,
    ) -> Tracked:
        """Track one frame. Call it for empty frames too. Bad input raises `InputError` and changes nothing.

        Args:
            boxes: (N, 4) x1, y1, x2, y2. Boxes with no area are skipped and counted.
            scores: (N,)
            labels: (N,) integer classes.
            embeddings: (N, E); a row of zeros means no appearance.
            warp: (2, 3) the camera's motion from the previous frame to this one.
            public: (M, 4) the public boxes, when there is a birth filter.
            time: In seconds, and never decreasing. Motion and lifetimes then follow the time that has passed.
            cut: Whether this frame starts a new shot. All tracks end before it, and their ids are not used again.
            columns: What the recipe's extensions need, such as ``pose=``, with one row for each box.
        """
        self._claim()
        try:
            boxes = as_boxes(boxes)
            self._offsets[1] = len(boxes)
            if self._birth_filter:
                public = as_boxes(_given(public, "public boxes, since it has a birth filter"), "public")
                self._public = np.array([0, len(public)]), public
            if columns and (unknown := columns.keys() - self.program.columns):
                raise InputError(f"This tracker takes no argument {min(unknown)!r}.")
            cuts = _CUT if cut else NO_FRAMES.cuts
            integers, floats = self._run(self._offsets, boxes, scores, labels, embeddings, warp, time, cuts, columns)
        finally:
            self._in_use.release()
        return Tracked(integers[:, 0], floats[:, :4], integers[:, 1], floats[:, 4], integers[:, 2])

    def track(
        self, detections: BoxTable, embeddings: Any = None, warps: Any = None, public: BoxTable | None = None,
        *, times: Any = None, cuts: Any = None,
    ) -> BoxTable:  # fmt: skip
        """Track many frames in one call. The result equals that of `update` on each.

        `warps`, `times` and `cuts` have one entry for each frame. Further columns come from ``detections.extra``.
        """
        offsets, boxes = np.ascontiguousarray(detections.offsets, np.int64), as_boxes(detections.boxes)
        if offsets[0] != 0 or offsets[-1] != len(boxes) or (offsets[1:] < offsets[:-1]).any():
            raise InputError("The frame offsets of the detections do not rise from 0 to the number of boxes.")
        cuts = NO_FRAMES.cuts if cuts is None else as_column(cuts, bool, detections.length, "cuts")
        self._claim()
        try:
            if self._birth_filter:
                table = _given(public, "public boxes, since it has a birth filter")
                self._public = table.offsets, table.boxes
            integers, floats = self._run(
                offsets, boxes, detections.scores, detections.labels, embeddings, warps, times, cuts, detections.extra
            )
        finally:
            self._in_use.release()
        ids, rows, labels, frames = integers.T.copy()
        starts = np.searchsorted(frames, np.arange(len(offsets)))
        return BoxTable(starts, floats[:, :4].copy(), floats[:, 4].copy(), labels, ids, {"rows": rows})

    def _run(
        self, offsets: Array, boxes: Array, scores: Any, labels: Any, embeddings: Any, warps: Any, times: Any,
        cuts: Array, columns: Mapping[str, Any],
    ) -> tuple[Array, Array]:  # fmt: skip
        machine, count, length = self._machine, len(boxes), len(offsets) - 1
        scores = as_column(scores, np.float64, count, "scores")
        groups = labels = NO_FRAMES.labels if labels is None else as_labels(labels, count)
        if self._group_labels:
            groups = as_column(self._group_labels(labels), np.int64, len(labels), "groups")
        vectors = self._vectors(embeddings, count) if self.program.memory and count else NO_FRAMES.embeddings
        warps = as_warps(warps, length) if self._camera and warps is not None else NO_FRAMES.warps
        times = NO_FRAMES.times if times is None else inputs.as_times(times, length, machine.time)
        words = self._words(columns, count) if self.program.columns and count else NO_FRAMES.columns
        try:
            shown = machine.run((offsets, boxes, scores, labels, groups, vectors, warps, times, cuts, words))
        except BadRow as bad:
            (row,) = bad.args
            place = f"Row {row - offsets[machine.cursor]} of frame {machine.frame}"
            raise InputError(f"{place}: {inputs.describe_bad_row(boxes[row], scores[row])}.") from None
        return machine.state.shown_integers[:shown].copy(), machine.state.shown_floats[:shown].copy()

    def _words(self, columns: Mapping[str, Any], count: int) -> Array:
        """The extensions' columns side by side, as they lie in a record."""
        parts = []
        for name, shape in self.program.columns.items():
            given = _given(columns.get(name), f"the column {name!r} of the detections")
            if isinstance(shape, tuple):
                parts.append(inputs.as_numbers(given, count, shape, name).reshape(count, -1).view(np.int64))
            else:
                parts.append(self._machine.hold(name, inputs.as_objects(given, count, name))[:, None])
        return np.ascontiguousarray(np.hstack(parts))

    def _vectors(self, embeddings: Any, count: int) -> Array:
        if embeddings is None and "embeddings" not in self.needs:
            return NO_FRAMES.embeddings
        vectors = as_embeddings(_given(embeddings, "embeddings; see mottrack.create_embedder"), count)
        if vectors.shape[1] != (size := self._machine.state.vectors.shape[1]):
            if self._machine.tracks["remembered"].any():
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
