"""Id switches as KITTI's devkit counted them before HOTA, for reading papers of that time."""

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence
from mottrack.scoring.overlaps import EPSILON, Integers, Overlaps, box_ious
from mottrack.scoring.protocols import MIN_IOU


def devkit_switches(sequence: Sequence, tracks: BoxTable, label: int) -> int:
    """How often an object of class `label` is matched to another track than in its preceding frame.

    Unlike in CLEAR, matching goes by IoU alone, and a frame in which the object is unmatched or ignored clears the
    memory. So a new id after a gap is no switch, and the count cannot be compared with IDSW.
    """
    truth = sequence.truth()
    truth = truth.select(
        np.isin(truth.labels, (label, *sequence.rules.distractors.get(label, ()))) & ~truth.extra["region"]
    )
    tracks = tracks.select(tracks.labels == label)
    order = np.argsort(truth.ids, kind="stable")
    rows, objects = _matched_rows(truth, tracks)[order], truth.ids[order]
    ignored = (truth.extra["ignored"] | (truth.labels != label))[order]
    first = np.diff(objects, prepend=objects[:1] - 1) != 0
    # The devkit remembers the match of an object's first frame even when that frame is ignored.
    remembered = (rows >= 0) & (~ignored | first)
    compared = np.flatnonzero(remembered[:-1] & ((rows >= 0) & ~ignored & ~first)[1:])
    return int((tracks.ids[rows[compared]] != tracks.ids[rows[compared + 1]]).sum())


def _matched_rows(truth: BoxTable, tracks: BoxTable) -> Integers:
    """(N,) The row of `tracks` for each true box, or -1: as many matches as possible, then the greatest IoU."""
    from scipy.optimize import linear_sum_assignment

    rows, columns, ious = box_ious(truth.offsets, truth.boxes, tracks.offsets, tracks.boxes)
    near = ious >= MIN_IOU - EPSILON
    rows, columns = rows[near], columns[near]
    pairs = Overlaps(truth, tracks, rows, columns, 1000 + ious[near])
    matched = np.full(len(truth), -1)
    matched[rows] = columns
    contested = (np.bincount(rows)[rows] > 1) | (np.bincount(columns)[columns] > 1)
    for frame in np.unique(truth.frames[rows[contested]]):
        gains = pairs.matrix(frame)
        true, predicted = linear_sum_assignment(gains, maximize=True)
        eligible = gains[true, predicted] > 0
        matched[truth.rows(frame)] = -1
        matched[true[eligible] + truth.offsets[frame]] = predicted[eligible] + tracks.offsets[frame]
    return matched
