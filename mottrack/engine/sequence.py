"""Runs any tracker over a frame or a sequence, and checks what a third party's returns."""

from collections.abc import Iterable, Mapping
from itertools import repeat
from typing import Any

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.engine.kernels.layout import Array
from mottrack.engine.protocol import Tracked, Tracker, inputs_of, needs_of
from mottrack.engine.tracker import RecipeTracker
from mottrack.errors import MottrackError, PluginError
from mottrack.progress import heartbeat


class CheckedTracker:
    """Gives a tracker that is not a recipe the `update` of one: checked results with scores and labels, and cuts."""

    def __init__(self, tracker: Tracker, from_first_frame: bool = True) -> None:
        self.tracker, self._knows_frame = tracker, from_first_frame
        self.needs, self.accepts = needs_of(tracker), inputs_of(tracker) - needs_of(tracker)
        self._frame = self._last_id = 0
        self._renamed: dict[int, int] | None = None  # since the latest cut

    @property
    def counts(self) -> Mapping[str, int]:
        return getattr(self.tracker, "counts", {})

    def update(
        self,
        boxes: Array,
        scores: Array,
        labels: Any = None,
        embeddings: Any = None,
        *,
        cut: bool = False,
        **given: Any,
    ) -> Tracked:
        self._frame += 1
        wanted, place = self.needs | self.accepts, f"Frame {self._frame}: " if self._knows_frame else ""
        given = {name: value for name, value in (given | {"cut": cut}).items() if name in wanted and value is not None}
        try:
            # Copies, so that a tracker may write to its input and still change nothing for the others.
            vectors = None if embeddings is None else embeddings.copy()
            tracked = self.tracker.update(boxes.copy(), scores.copy(), labels.copy(), vectors, **given)
            tracked = _checked(tracked, scores, labels)
        except MottrackError as error:
            error.args = (f"{place}{error}",)
            raise
        except Exception as error:
            problem = f"The tracker {type(self.tracker).__qualname__} failed: {type(error).__name__}: {error}"
            raise PluginError(place + problem) from error
        if cut:
            self._renamed = {}
        return tracked._replace(ids=self._unused_before_cut(tracked.ids))

    def _unused_before_cut(self, ids: Array) -> Array:
        if self._renamed is None:
            self._last_id = int(ids.max(initial=self._last_id))
            return ids
        for own in ids.tolist():
            if own not in self._renamed:
                self._last_id = self._renamed[own] = self._last_id + 1
        return np.array([self._renamed[own] for own in ids.tolist()], np.int64)


def checked(tracker: Tracker) -> RecipeTracker | CheckedTracker:
    """What to pass to `track_frame` for all frames of a video."""
    return tracker if isinstance(tracker, RecipeTracker | CheckedTracker) else CheckedTracker(tracker)


def track_frame(
    tracker: Tracker, boxes: Array, scores: Array, labels: Array, embeddings: Array | None = None,
    warp: Array | None = None, public: Array | None = None, image: Array | None = None,
    *, time: float | None = None, cut: bool = False, **columns: Any,
) -> Tracked:  # fmt: skip
    """Call `update` with the inputs that the tracker asks for. The result has scores and labels."""
    wanted = inputs_of(tracker)
    given = {"warp": warp, "public": public, "image": image, **columns}
    given = {name: value for name, value in given.items() if name in wanted and value is not None}
    if not isinstance(tracker, RecipeTracker | CheckedTracker):
        if cut:
            raise TypeError("A cut needs `checked(tracker)`, which remembers the ids that were used.")
        tracker = CheckedTracker(tracker, from_first_frame=False)
    return tracker.update(boxes, scores, labels, embeddings, time=time, cut=cut, **given)


def _checked(tracked: Any, scores: Array, labels: Array) -> Tracked:
    ids, rows = _integers(tracked.ids, "ids"), _integers(tracked.rows, "rows")
    boxes = np.array(tracked.boxes, np.float64) if len(ids) else np.zeros((0, 4))
    if boxes.shape != (len(ids), 4) or rows.shape != ids.shape:
        raise ValueError(f"it gave {len(ids)} ids, {len(rows)} rows and boxes of shape {boxes.shape}")
    if not np.isfinite(boxes).all() or (boxes[:, 2:] < boxes[:, :2]).any():
        raise ValueError("it gave a box that is not finite, or has swapped corners")
    if len(set(ids.tolist())) < len(ids) or (ids < 0).any():
        raise ValueError(f"it gave one id twice, or a negative one: {ids.tolist()}")
    if (rows < -1).any() or (rows >= len(scores)).any():
        raise ValueError(f"it gave the rows {rows.tolist()} for {len(scores)} detections")
    own_scores, own_labels = getattr(tracked, "scores", None), getattr(tracked, "labels", None)
    return Tracked(
        ids,
        boxes,
        rows,
        np.append(scores, 1.0)[rows] if own_scores is None else np.array(own_scores, np.float64).reshape(len(ids)),
        np.append(labels, -1)[rows] if own_labels is None else _integers(own_labels, "labels").reshape(len(ids)),
    )


def _integers(values: Any, name: str) -> Array:
    array = np.asarray(values)
    if array.ndim != 1 or (array != np.round(array)).any():
        raise ValueError(f"its {name} are not a list of whole numbers")
    return array.astype(np.int64)


def track_sequence(
    tracker: Tracker,
    detections: BoxTable,
    *,
    embeddings: Array | None = None,
    warps: Array | None = None,
    public: BoxTable | None = None,
    images: Iterable[Array] | None = None,
    times: Array | None = None,
    cuts: Array | None = None,
) -> BoxTable:
    """Track every frame. ``extra["rows"]`` of the result holds each box's row in `detections`, or -1.

    Args:
        embeddings: (N, E) in the detections' row order.
        warps: (T, 2, 3) from each frame's predecessor to it.
        times: (T,) in seconds.
        cuts: (T,) true at the first frame of each new shot.
    """
    if isinstance(tracker, RecipeTracker):
        return tracker.track(detections, embeddings, warps, public, times=times, cuts=cuts)
    tracker = checked(tracker)
    columns = {name: column for name, column in detections.extra.items() if name in inputs_of(tracker)}
    none = np.zeros(0, np.int64)
    results = [Tracked(none, np.zeros((0, 4)), none, np.zeros(0), none)]  # so that there is always something to join
    for frame, image in zip(range(detections.length), repeat(None) if images is None else images, strict=False):
        heartbeat()
        at = detections.rows(frame)
        tracked = track_frame(
            tracker,
            detections.boxes[at],
            detections.scores[at],
            detections.labels[at],
            None if embeddings is None else embeddings[at],
            None if warps is None else warps[frame],
            None if public is None else public.boxes[public.rows(frame)],
            image,
            time=None if times is None else float(times[frame]),
            cut=cuts is not None and bool(cuts[frame]),
            **{name: column[at] for name, column in columns.items()},
        )
        results.append(tracked._replace(rows=np.where(tracked.rows < 0, -1, tracked.rows + at.start)))
    ids, boxes, rows, scores, labels = (np.concatenate(column) for column in zip(*results, strict=True))
    frames = np.repeat(np.arange(len(results)) - 1, [len(tracked.ids) for tracked in results])
    return BoxTable.from_rows(
        detections.length, frames, boxes, scores, _filled(labels, ids, detections), ids, rows=rows
    )


def _filled(labels: Array, ids: Array, detections: BoxTable) -> Array:
    """A box shown without a detection or a label takes its track's latest label."""
    latest: dict[int, int] = {}
    fallback = int(detections.labels[0]) if len(detections) else 1
    for index, (track, label) in enumerate(zip(ids.tolist(), labels.tolist(), strict=True)):
        labels[index] = latest[track] = latest.get(track, fallback) if label == -1 else label
    return labels
