"""Each benchmark's preprocessing, as TrackEval does it, over a whole sequence at once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable, areas, repeats
from mottrack.data.masks import require_masks
from mottrack.data.sequence import Sequence, take_boxes, take_frames
from mottrack.errors import InputError
from mottrack.scoring.overlaps import (
    EPSILON,
    Floats,
    Integers,
    Overlaps,
    Pairs,
    box_ious,
    intersections,
    mask_ious,
    point_similarities,
)

MIN_IOU = 0.5

Flags = NDArray[np.bool_]


def prepare(sequence: Sequence, tracks: BoxTable) -> dict[str, Overlaps]:
    """For each scored class by name: the boxes that count, with their own ids, and their similarities.

    Outside a benchmark, a class that has neither a true nor a tracked box in the sequence is left out.
    """
    return Preprocessor(sequence)(tracks)


@dataclass(frozen=True)
class _ClassTruth:
    """The N true boxes that compete for one class's predictions.

    Attributes:
        forgives: (N,) A prediction that is matched to it is dropped.
        counts: (N,) It is scored.
        counted: Those that are.
    """

    rivals: BoxTable
    forgives: Flags
    counts: Flags
    counted: BoxTable


class _ByLabel:
    """Picks the boxes of a few labels in time that does not grow with the number of other boxes."""

    def __init__(self, table: BoxTable) -> None:
        self._table, order = table, np.argsort(table.labels, kind="stable")
        starts = np.flatnonzero(np.diff(table.labels[order], prepend=table.labels[order[:1]] - 1))
        self.indices = dict(zip(table.labels[order[starts]].tolist(), np.split(order, starts)[1:], strict=True))

    def take(self, labels: Iterable[int]) -> BoxTable:
        found = [self.indices[label] for label in set(labels) if label in self.indices]
        if len(found) == len(self.indices):
            return self._table
        indices = np.sort(np.concatenate([np.zeros(0, np.int64), *found]))
        return take_boxes(self._table, indices, indices.searchsorted(self._table.offsets))


class Preprocessor:
    """`prepare` for many results on one sequence; the work on the ground truth is done once.

    Args:
        pairs: Finds the IoUs, like `box_ious`.
        match: Takes rows, columns and gains, and says which pairs form the best one-to-one matching. By default
            SciPy solves the contested frames, so that exact ties fall as they do in TrackEval.
    """

    def __init__(
        self,
        sequence: Sequence,
        pairs: Callable[[Integers, Floats, Integers, Floats], Pairs] = box_ious,
        match: Callable[[Integers, Integers, Floats], Flags] | None = None,
    ) -> None:
        self.sequence, self.rules, self._pairs, self._match = sequence, sequence.rules, pairs, match
        truth = sequence.truth()
        self._frames = None if sequence.labelled.all() else np.flatnonzero(sequence.labelled)
        if self._frames is not None:
            truth = take_frames(truth, self._frames)[0]
        self._regions = truth.select(truth.extra["region"])
        if self.rules.masks:
            self._regions = _merged_masks(self._regions)
        objects = ~truth.extra["region"]
        if self.rules.regions_first:
            objects &= _share_covered(truth, self._regions) < 0.5
        self._truth = _ByLabel(truth.select(objects))
        self._classes: dict[int, _ClassTruth] = {}

    def _truth_of(self, label: int) -> _ClassTruth:
        if label not in self._classes:
            distractors = self.rules.distractors.get(label, ())
            rivals = self._truth.take(self._truth.indices if self.rules.matches_all_classes else (label, *distractors))
            own, ignored = rivals.labels == label, rivals.extra["ignored"]
            forgives = np.isin(rivals.labels, distractors) | (own & ignored & self.rules.forgives_ignored)
            counts = own & ~ignored
            counted = rivals if counts.all() else rivals.select(counts)
            self._classes[label] = _ClassTruth(rivals, forgives, counts, counted)
        return self._classes[label]

    def __call__(self, tracks: BoxTable) -> dict[str, Overlaps]:
        sequence = self.sequence
        if tracks.length != sequence.length:
            raise InputError(f"The tracks have {tracks.length} frames, and {sequence.name} has {sequence.length}.")
        for label, scored_as in self.rules.same_classes.items():
            tracks = replace(tracks, labels=np.where(tracks.labels == label, scored_as, tracks.labels))
        if (twice := repeats(tracks.frames, tracks.labels, tracks.ids)).any():
            index = twice.argmax()
            frame = tracks.frames[index] + sequence.first_frame
            raise InputError(f"The id {tracks.ids[index]} appears twice in frame {frame} of {sequence.name}.")
        require_masks(sequence, tracks)
        if self._frames is not None:
            tracks = take_frames(tracks, self._frames)[0]
        if self.rules.regions_first:
            tracks = tracks.select(_share_covered(tracks, self._regions) < 0.5)
        by_label = _ByLabel(tracks)
        return {
            sequence.class_names[label]: self._prepare(label, by_label.take([label]))
            for label in sequence.scored_classes
            if self.rules.benchmark or label in self._truth.indices or label in by_label.indices
        }

    def _prepare(self, label: int, tracks: BoxTable) -> Overlaps:
        truth = self._truth_of(label)
        true, tracked, similarity = self._similarities(truth.rivals, tracks)
        dropped = self._dropped_unless_matched(label, truth.rivals, tracks)
        eligible = np.flatnonzero(similarity >= MIN_IOU - EPSILON)
        pairs = Overlaps(truth.rivals, tracks, true[eligible], tracked[eligible], similarity[eligible])
        if (decisive := truth.forgives[pairs.truth_indices] | dropped[pairs.track_indices]).any():
            if self._match:
                matched = self._match(pairs.truth_indices, pairs.track_indices, pairs.similarity)
            else:
                matched = match_like_trackeval(pairs, decisive)
            dropped[pairs.track_indices[matched]] = truth.forgives[pairs.truth_indices[matched]]

        if truth.rivals is truth.counted and not dropped.any():
            return Overlaps(truth.counted, tracks, true, tracked, similarity, self._frames)
        kept = truth.counts[true] & ~dropped[tracked]
        true, tracked = (np.cumsum(truth.counts) - 1)[true[kept]], (np.cumsum(~dropped) - 1)[tracked[kept]]
        return Overlaps(truth.counted, tracks.select(~dropped), true, tracked, similarity[kept], self._frames)

    def _similarities(self, truth: BoxTable, tracks: BoxTable) -> Pairs:
        if self.rules.masks:
            return mask_ious(truth, tracks)
        if distance := self.sequence.match_distance:
            return point_similarities(truth, tracks, distance)
        return self._pairs(truth.offsets, truth.boxes, tracks.offsets, tracks.boxes)

    def _dropped_unless_matched(self, label: int, truth: BoxTable, tracks: BoxTable) -> Flags:
        dropped = np.full(len(tracks), label in self.rules.incomplete_classes)
        if self.rules.absent_classes is not None and label not in self.rules.absent_classes:
            dropped |= np.diff(truth.offsets)[tracks.frames] == 0
        if self.rules.min_height is not None:
            dropped |= tracks.boxes[:, 3] - tracks.boxes[:, 1] <= self.rules.min_height + EPSILON
        if len(regions := self._regions) and not self.rules.regions_first:
            if self.rules.masks:
                _, touching, inside = mask_ious(regions, tracks, crowd=True)
            else:
                _, touching, shared = intersections(regions.offsets, regions.boxes, tracks.offsets, tracks.boxes)
                inside = shared / areas(tracks.boxes)[touching]
            dropped[touching[inside > 0.5 + EPSILON]] = True
        return dropped


def match_like_trackeval(pairs: Overlaps, decisive: Flags) -> Flags:
    """(P,) Which pairs the matching of greatest total similarity holds. Right for predictions in a `decisive` pair.

    A pair that gains more than its best rival in its row and its best rival in its column together is in every
    optimum. Only frames where that leaves a decisive pair open go to the solver.
    """
    from scipy.optimize import linear_sum_assignment

    rows, columns, gains = pairs.truth_indices, pairs.track_indices, pairs.similarity
    matched = gains > _best_rival(rows, gains) + _best_rival(columns, gains) + 1e-9
    is_open = ~np.isin(rows, rows[matched], kind="table") & ~np.isin(columns, columns[matched], kind="table")
    frames = pairs.truth.frames[rows]
    for frame in np.unique(frames[is_open & decisive]):
        matrix = pairs.matrix(frame)
        chosen = np.zeros(matrix.shape, bool)
        chosen[linear_sum_assignment(-matrix)] = True
        here = slice(*frames.searchsorted([frame, frame + 1]))
        matched[here] = chosen[rows[here] - pairs.truth.offsets[frame], columns[here] - pairs.tracks.offsets[frame]]
    return matched


def _best_rival(groups: Integers, gains: Floats) -> Floats:
    """(P,) An upper bound on the gain of any other pair in the same group, exact for groups of one or two."""
    return np.minimum(np.bincount(groups, gains)[groups] - gains, gains.max(initial=0))


def _merged_masks(regions: BoxTable) -> BoxTable:
    """One box for each frame that has regions, with their union."""
    from pycocotools import mask as rle

    frames = regions.frames
    first = regions.select(np.diff(frames, prepend=-1) > 0)
    merged = (rle.merge(regions.extra["masks"][regions.rows(frame)].tolist()) for frame in first.frames)
    return replace(first, extra={"masks": np.fromiter(merged, object, len(first))})


def _share_covered(table: BoxTable, regions: BoxTable) -> Floats:
    """(N,) How much of each box lies inside the union of its frame's regions."""
    indices, touched, shared = intersections(table.offsets, table.boxes, regions.offsets, regions.boxes)
    sizes = np.maximum(areas(table.boxes), EPSILON)
    covered = np.bincount(indices, shared, len(table)).astype(float)
    # The sum counts twice what two regions share, which matters only if it reaches one half.
    unsure = (np.bincount(indices, minlength=len(table)) > 1) & (covered >= sizes / 2)
    for index, group in groupby(np.flatnonzero(unsure[indices]), indices.__getitem__):
        box = table.boxes[index]
        covered[index] = _union_area(regions.boxes[touched[list(group)]].clip(box[[0, 1, 0, 1]], box[[2, 3, 2, 3]]))
    return covered / sizes


def _union_area(boxes: Floats) -> float:
    xs, ys = np.unique(boxes[:, 0::2]), np.unique(boxes[:, 1::2])
    across = (boxes[:, :1] <= xs[:-1]) & (xs[1:] <= boxes[:, 2:3])
    down = (boxes[:, 1:2] <= ys[:-1]) & (ys[1:] <= boxes[:, 3:])
    return float(np.diff(xs) @ (across.T @ down) @ np.diff(ys))
