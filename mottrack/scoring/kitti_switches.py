"""Id switches as KITTI's devkit counted them before HOTA, for reading papers of that time."""

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence
from mottrack.scoring.overlaps import EPSILON, Integers, Overlaps, box_ious
from mottrack.scoring.protocols import MIN_IOU, match_like_trackeval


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
    partners, objects = _partners(truth, tracks)[order], truth.ids[order]
    ignored = (truth.extra["ignored"] | (truth.labels != label))[order]
    first = np.diff(objects, prepend=objects[:1] - 1) != 0
    # The devkit remembers the match of an object's first frame even when that frame is ignored.
    remembered = (partners >= 0) & (~ignored | first)
    compared = np.flatnonzero(remembered[:-1] & ((partners >= 0) & ~ignored & ~first)[1:])
    return int((tracks.ids[partners[compared]] != tracks.ids[partners[compared + 1]]).sum())


def _partners(truth: BoxTable, tracks: BoxTable) -> Integers:
    """(N,) The tracked box for each true one, or -1: as many matches as possible, then the greatest IoU."""
    true, tracked, ious = box_ious(truth.offsets, truth.boxes, tracks.offsets, tracks.boxes)
    near = ious >= MIN_IOU - EPSILON
    pairs = Overlaps(truth, tracks, true[near], tracked[near], 1000 + ious[near])
    matched = match_like_trackeval(pairs, decisive=np.ones(near.sum(), bool))
    partners = np.full(len(truth), -1)
    partners[pairs.truth_indices[matched]] = pairs.track_indices[matched]
    return partners
