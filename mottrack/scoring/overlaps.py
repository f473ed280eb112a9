"""Which true and predicted boxes overlap, as a flat list of pairs over a whole sequence."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable, areas, centres
from mottrack.data.limits import MAX_OVERLAPS
from mottrack.errors import InputError

EPSILON = float(np.finfo(float).eps)  # TrackEval's tolerance
_CHUNK = 2**16  # candidate pairs handled at once; small enough to stay in the processor's cache

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Pairs = tuple[Integers, Integers, Floats]


@dataclass(frozen=True, eq=False)
class Overlaps:
    """Two tables over the same frames, and their pairs of boxes with a similarity above zero.

    Attributes:
        truth_indices: (P,) Ascending.
        track_indices: (P,)
        similarity: (P,) The IoU of the boxes or of the masks, or the nearness of the points.
        frames: (T,) The sequence's number for each frame of the tables, if they leave some frames out.
    """

    truth: BoxTable
    tracks: BoxTable
    truth_indices: Integers
    track_indices: Integers
    similarity: Floats
    frames: Integers | None = None

    def matrix(self, frame: int) -> Floats:
        """(true boxes, predicted boxes) The similarities in one frame."""
        truth, tracks = self.truth.rows(frame), self.tracks.rows(frame)
        pairs = slice(*self.truth_indices.searchsorted([truth.start, truth.stop]))
        matrix = np.zeros((truth.stop - truth.start, tracks.stop - tracks.start))
        matrix[self.truth_indices[pairs] - truth.start, self.track_indices[pairs] - tracks.start] = self.similarity[
            pairs
        ]
        return matrix

    def during(self, start: int, stop: int) -> "Overlaps":
        """The frames from `start` up to `stop`, without copying the tables."""
        top, left = self.truth.offsets[start], self.tracks.offsets[start]
        pairs = slice(*self.truth_indices.searchsorted([top, self.truth.offsets[stop]]))
        truth, tracks = (_frames_between(table, start, stop) for table in (self.truth, self.tracks))
        return Overlaps(
            truth, tracks, self.truth_indices[pairs] - top, self.track_indices[pairs] - left, self.similarity[pairs]
        )


def _frames_between(table: BoxTable, start: int, stop: int) -> BoxTable:
    rows = slice(table.offsets[start], table.offsets[stop])
    offsets = table.offsets[start : stop + 1] - rows.start
    return BoxTable(offsets, table.boxes[rows], table.scores[rows], table.labels[rows], table.ids[rows])


def intersections(offsets: Integers, boxes: Floats, other_offsets: Integers, other_boxes: Floats) -> Pairs:
    """The pairs of boxes that overlap in one frame: (indices, other indices, areas), ordered by the first.

    Of two boxes that overlap, one has its left edge within the other's width. Sorting finds those without trying
    all pairs, so a crowd costs about N log N.
    """
    sides = _Sweep(offsets, boxes), _Sweep(other_offsets, other_boxes)
    found: list[Pairs] = [(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))]
    count = 0
    for wide, other in (sides, sides[::-1]):
        for outer, inner in _spans(*wide.reach(other, strict=wide is sides[1])):
            height = np.minimum(wide.y2[outer], other.y2[inner]) - np.maximum(wide.y1[outer], other.y1[inner])
            touching = np.flatnonzero(height > 0)
            outer, inner = outer[touching], inner[touching]
            area = (np.minimum(wide.x2[outer], other.x2[inner]) - other.x1[inner]) * height[touching]
            pair = wide.rows[outer], other.rows[inner]
            found.append((*pair, area) if wide is sides[0] else (pair[1], pair[0], area))
            if (count := count + len(area)) > MAX_OVERLAPS:
                raise InputError(
                    f"More than {MAX_OVERLAPS:,} pairs of boxes overlap in one sequence, which is the limit."
                )
    rows, other_rows, shared = (np.concatenate(column) for column in zip(*found, strict=True))
    del found
    order = np.argsort(rows, kind="stable")
    return rows[order], other_rows[order], shared[order]


class _Sweep:
    """The boxes that have an area, sorted by frame and left edge."""

    def __init__(self, offsets: Integers, boxes: Floats) -> None:
        rows = np.flatnonzero((areas(boxes) > EPSILON) & (boxes[:, 2] > boxes[:, 0]))
        frames = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))[rows]
        keys = frames + 1j * boxes[rows, 0]  # complex numbers sort by their real part, then by the imaginary one
        order = np.argsort(keys, kind="stable")
        self.rows, self.keys = rows[order], keys[order]
        self.x1, self.y1, self.x2, self.y2 = (boxes[self.rows, column] for column in range(4))

    def reach(self, other: "_Sweep", strict: bool) -> tuple[Integers, Integers]:
        """For each box, the range of `other`'s whose left edge lies within its width."""
        starts = other.keys.searchsorted(self.keys, "right" if strict else "left")
        return starts, other.keys.searchsorted(self.keys.real + 1j * self.x2)


def _spans(starts: Integers, stops: Integers) -> Iterator[tuple[Integers, Integers]]:
    """All (i, j) with ``starts[i] <= j < stops[i]``, in chunks."""
    counts = stops - starts
    totals = np.cumsum(counts)
    edges = [0, *totals.searchsorted(np.arange(_CHUNK, counts.sum(), _CHUNK)), len(counts)]
    for low, high in pairwise(edges):
        if low < high:
            outer = np.repeat(np.arange(low, high), counts[low:high])
            yield outer, np.arange(totals[low] - counts[low], totals[high - 1]) + (stops[outer] - totals[outer])


def box_ious(truth_offsets: Integers, truth_boxes: Floats, track_offsets: Integers, track_boxes: Floats) -> Pairs:
    """(true indices, tracked indices, IoU). The arithmetic is in TrackEval's order, so it agrees to the last bit."""
    rows, columns, shared = intersections(truth_offsets, truth_boxes, track_offsets, track_boxes)
    return rows, columns, shared / (areas(truth_boxes)[rows] + areas(track_boxes)[columns] - shared)


def box_overlaps(truth: BoxTable, tracks: BoxTable) -> Overlaps:
    return Overlaps(truth, tracks, *box_ious(truth.offsets, truth.boxes, tracks.offsets, tracks.boxes))


@dataclass(frozen=True)
class Partners:
    """Each box's greatest IoU with the other side, and the tracked box that gives it for each true one, or -1."""

    truth_ious: Floats
    track_ious: Floats
    of_truth: Integers


def best_partners(truth: BoxTable, tracks: BoxTable, same_class: bool = False) -> Partners:
    true, tracked, ious = box_ious(truth.offsets, truth.boxes, tracks.offsets, tracks.boxes)
    if same_class:
        ious = ious * (truth.labels[true] == tracks.labels[tracked])
    found = Partners(np.zeros(len(truth)), np.zeros(len(tracks)), np.full(len(truth), -1))
    np.maximum.at(found.truth_ious, true, ious)
    np.maximum.at(found.track_ious, tracked, ious)
    is_best = ious == found.truth_ious[true]
    found.of_truth[true[is_best]] = tracked[is_best]
    return found


def squares(table: BoxTable, side: float) -> BoxTable:
    """A square around the centre of each box."""
    return replace(table, boxes=np.tile(centres(table.boxes), 2) + np.array([-side, -side, side, side]) / 2)


def point_similarities(truth: BoxTable, tracks: BoxTable, match_distance: float) -> Pairs:
    """As `box_ious`, with TrackEval's similarity of points: it falls linearly, and is 0.5 at `match_distance`."""
    reach = 2 * match_distance
    # In units of the reach, so that the squares have an area however small the user's unit is.
    true, tracked, _ = intersections(
        truth.offsets, squares(truth, reach).boxes / reach, tracks.offsets, squares(tracks, reach).boxes / reach
    )
    similarity = 1 - np.linalg.norm(centres(truth.boxes)[true] - centres(tracks.boxes)[tracked], axis=1) / reach
    return true[similarity > 0], tracked[similarity > 0], similarity[similarity > 0]


def mask_ious(truth: BoxTable, tracks: BoxTable, crowd: bool = False) -> Pairs:
    """As `box_ious`. With `crowd`, the share of each predicted mask that lies inside the true one."""
    from pycocotools import mask as rle

    found: list[Pairs] = [(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))]
    for frame in np.flatnonzero(np.diff(truth.offsets) * np.diff(tracks.offsets)).tolist():
        true, predicted = (table.extra["masks"][table.rows(frame)].tolist() for table in (truth, tracks))
        matrix = rle.iou(predicted, true, [crowd] * len(true)).T
        rows, columns = np.nonzero(matrix)
        found.append((rows + truth.offsets[frame], columns + tracks.offsets[frame], matrix[rows, columns]))
    rows, columns, ious = (np.concatenate(column) for column in zip(*found, strict=True))
    return rows, columns, ious
