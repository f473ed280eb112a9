"""Each benchmark's preprocessing, as TrackEval does it, over a whole sequence at once."""

from collections.abc import Callable
from dataclasses import replace
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable
from mottrack.data.masks import require_masks
from mottrack.data.rows import repeats
from mottrack.data.sequence import Sequence, take_frames
from mottrack.errors import InputError
from mottrack.scoring.overlaps import (
    EPSILON,
    Floats,
    Integers,
    Overlaps,
    Pairs,
    areas,
    box_ious,
    intersections,
    mask_ious,
)

MIN_IOU = 0.5

Flags = NDArray[np.bool_]


def prepare(sequence: Sequence, tracks: BoxTable) -> dict[str, Overlaps]:
    """For each scored class by name: the boxes that count, with their own ids, and their similarities."""
    return Preprocessor(sequence)(tracks)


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
        self._classes = {label: self._truth_of(truth, objects, label) for label in sequence.scored_classes}

    def _truth_of(self, truth: BoxTable, objects: Flags, label: int) -> tuple[BoxTable, Flags, Flags, BoxTable]:
        """The rows that compete for predictions, which of them forgive a match, which count, and a table of those."""
        forgives = np.isin(truth.labels, self.rules.distractors.get(label, ()))
        if self.rules.forgives_ignored:
            forgives |= truth.extra["ignored"] & (truth.labels == label)
        counts = objects & (truth.labels == label) & ~truth.extra["ignored"]
        counted = truth.select(counts)
        competes = objects & (forgives | (truth.labels == label) | self.rules.matches_all_classes)
        rivals = counted if len(counted) == competes.sum() else truth.select(competes)
        return rivals, forgives[competes], counts[competes], counted

    def __call__(self, tracks: BoxTable) -> dict[str, Overlaps]:
        sequence = self.sequence
        if tracks.length != sequence.length:
            raise InputError(f"The tracks have {tracks.length} frames, and {sequence.name} has {sequence.length}.")
        if (twice := repeats(tracks.frames, tracks.labels, tracks.ids)).any():
            row = twice.argmax()
            frame = tracks.frames[row] + sequence.first_frame
            raise InputError(f"The id {tracks.ids[row]} appears twice in frame {frame} of {sequence.name}.")
        require_masks(sequence, tracks)
        if self._frames is not None:
            tracks = take_frames(tracks, self._frames)[0]
        if self.rules.regions_first:
            tracks = tracks.select(_share_covered(tracks, self._regions) < 0.5)
        return {sequence.class_names[label]: self._prepare(label, tracks) for label in self._classes}

    def _prepare(self, label: int, tracks: BoxTable) -> Overlaps:
        rivals, forgives, counts, counted = self._classes[label]
        if (tracks.labels != label).any():
            tracks = tracks.select(tracks.labels == label)
        if self.rules.masks:
            rows, columns, similarity = mask_ious(rivals, tracks)
        else:
            rows, columns, similarity = self._pairs(rivals.offsets, rivals.boxes, tracks.offsets, tracks.boxes)

        dropped = self._dropped_unless_matched(tracks)
        eligible = np.flatnonzero(similarity >= MIN_IOU - EPSILON)
        pairs = Overlaps(rivals, tracks, rows[eligible], columns[eligible], similarity[eligible])
        if (decisive := forgives[pairs.truth_rows] | dropped[pairs.track_rows]).any():
            if self._match:
                matched = self._match(pairs.truth_rows, pairs.track_rows, pairs.similarity)
            else:
                matched = _match_like_trackeval(pairs, decisive)
            dropped[pairs.track_rows[matched]] = forgives[pairs.truth_rows[matched]]

        if rivals is counted and not dropped.any():
            return Overlaps(counted, tracks, rows, columns, similarity, self._frames)
        kept = counts[rows] & ~dropped[columns]
        rows, columns = (np.cumsum(counts) - 1)[rows[kept]], (np.cumsum(~dropped) - 1)[columns[kept]]
        return Overlaps(counted, tracks.select(~dropped), rows, columns, similarity[kept], self._frames)

    def _dropped_unless_matched(self, tracks: BoxTable) -> Flags:
        dropped = np.zeros(len(tracks), bool)
        if self.rules.min_height is not None:
            dropped |= tracks.boxes[:, 3] - tracks.boxes[:, 1] <= self.rules.min_height + EPSILON
        if len(regions := self._regions) and not self.rules.regions_first:
            if self.rules.masks:
                _, rows, inside = mask_ious(regions, tracks, crowd=True)
            else:
                _, rows, shared = intersections(regions.offsets, regions.boxes, tracks.offsets, tracks.boxes)
                inside = shared / areas(tracks.boxes)[rows]
            dropped[rows[inside > 0.5 + EPSILON]] = True
        return dropped


def _match_like_trackeval(pairs: Overlaps, decisive: Flags) -> Flags:
    """(P,) Which pairs the matching of greatest total similarity holds. Right for predictions in a `decisive` pair.

    A pair that gains more than its best rival in its row and its best rival in its column together is in every
    optimum. Only frames where that leaves a decisive pair open go to the solver.
    """
    from scipy.optimize import linear_sum_assignment

    rows, columns, gains = pairs.truth_rows, pairs.track_rows, pairs.similarity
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
    return np.minimum(np.bincount(groups, gains)[groups] - gains, 1)


def _merged_masks(regions: BoxTable) -> BoxTable:
    """One row for each frame that has regions, with their union."""
    from pycocotools import mask as rle

    frames = regions.frames
    first = regions.select(np.diff(frames, prepend=-1) > 0)
    merged = (rle.merge(regions.extra["masks"][regions.rows(frame)].tolist()) for frame in first.frames)
    return replace(first, extra={"masks": np.fromiter(merged, object, len(first))})


def _share_covered(table: BoxTable, regions: BoxTable) -> Floats:
    """(N,) How much of each box lies inside the union of its frame's regions."""
    rows, touched, shared = intersections(table.offsets, table.boxes, regions.offsets, regions.boxes)
    sizes = np.maximum(areas(table.boxes), EPSILON)
    covered = np.bincount(rows, shared, len(table)).astype(float)
    # The sum counts twice what two regions share, which matters only if it reaches one half.
    unsure = (np.bincount(rows, minlength=len(table)) > 1) & (covered >= sizes / 2)
    for row, group in groupby(np.flatnonzero(unsure[rows]), rows.__getitem__):
        box = table.boxes[row]
        covered[row] = _union_area(regions.boxes[touched[list(group)]].clip(box[[0, 1, 0, 1]], box[[2, 3, 2, 3]]))
    return covered / sizes


def _union_area(boxes: Floats) -> float:
    xs, ys = np.unique(boxes[:, 0::2]), np.unique(boxes[:, 1::2])
    across = (boxes[:, :1] <= xs[:-1]) & (xs[1:] <= boxes[:, 2:3])
    down = (boxes[:, 1:2] <= ys[:-1]) & (ys[1:] <= boxes[:, 3:])
    return float(np.diff(xs) @ (across.T @ down) @ np.diff(ys))
