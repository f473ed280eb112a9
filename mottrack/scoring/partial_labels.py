"""Tells frames that nobody labelled from frames that are empty."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence, take_frames
from mottrack.scoring.overlaps import Floats, Integers, best_partners

_TOGETHER = 3  # objects that do not vanish or appear in the same frame by chance
_COASTING_SECONDS = 3  # for which a tracker may go on showing an object that has gone
_SAMPLE_FRAMES = 200


def unlabelled_frames(sequence: Sequence, table: BoxTable | None) -> Integers:
    """The frames of the whole sequence that would be scored as empty, although objects seem to be in view.

    Args:
        table: Detections or results of the frames in view.
    """
    whole = sequence.whole
    frames = np.flatnonzero(whole.labelled)
    filled = np.diff(whole.truth().offsets)[frames] > 0
    if _is_stated(whole) or filled.all() or not filled.any():
        return frames[:0]
    gaps = _Gaps(whole, frames, filled)
    if table is None:
        suspect = gaps.are_between_key_frames | (gaps.objects_cut >= _TOGETHER) & gaps.is_long
        missing = gaps.frames[suspect[gaps.of_frame] & np.isin(gaps.frames, sequence.source_frames)]
    else:
        missing = _populated_frames(sequence, table, gaps)
    # Benchmarks have stretches that their makers left out, and those are scored as TrackEval scores them.
    share = 0.05 if sequence.rules.benchmark else 0.01
    return missing if len(missing) >= max(5, share * sequence.labelled.sum()) else frames[:0]


def has_own_key_frames(sequence: Sequence, table: BoxTable) -> bool:
    """Whether objects mostly skip frames in which others are labelled, while `table` has far more boxes."""
    truth = sequence.scored_truth() if len(table) > 2 * len(sequence.truth()) else None
    if truth is None or sequence.rules.benchmark or sequence.labelled_frames == "all":
        return False
    order = np.lexsort((truth.ids, truth.labels))
    goes_on = (np.diff(truth.ids[order]) == 0) & (np.diff(truth.labels[order]) == 0)
    steps = np.diff(np.unique(truth.frames, return_inverse=True)[1][order])[goes_on]
    return len(steps) >= 20 and bool(np.mean(steps > 1) > 0.75)


def _is_stated(whole: Sequence) -> bool:
    """A range from end to end says only what the labelling tool was given, and not how far anyone got."""
    frames = whole.labelled_frames
    if isinstance(frames, range) and frames:
        return frames[0] > 0 or frames[-1] + frames.step < whole.length
    return frames is not None


@dataclass
class _Rates:
    """Confident boxes per frame that has labels: those on an object, and the others."""

    true: float
    false: float = 0.0
    min_score: float = -np.inf


class _Gaps:
    """The G stretches without labels, which have F frames in all.

    Attributes:
        frames: (F,)
        of_frame: (F,) The gap of each.
        is_settled: (F,) A tracker has had time to drop the objects from before the gap.
        is_long: (G,) Longer than a tracker coasts.
        objects_cut: (G,) How many objects vanish at its start, or appear at its end, away from the picture's edge.
        are_between_key_frames: Most labelled frames stand alone, although objects go on from one to the next.
        are_between_bursts: Objects go on across several gaps, which hold most of the frames.
    """

    def __init__(self, whole: Sequence, frames: Integers, filled: NDArray[np.bool_]) -> None:
        truth = whole.truth()
        edges = np.diff(~filled, prepend=False, append=False).nonzero()[0]
        starts, stops = edges[::2], edges[1::2]
        self.frames, self.of_frame = frames[~filled], np.repeat(np.arange(len(starts)), stops - starts)
        lengths, coasting = frames[stops - 1] + 1 - frames[starts], max(10, _COASTING_SECONDS * whole.fps)
        self.is_long = lengths > coasting
        settled_from = frames[starts] + np.minimum(lengths // 2, coasting) * (starts > 0)
        self.is_settled = self.frames >= settled_from[self.of_frame]
        inside = np.append(np.bincount(truth.frames, _is_mid_picture(whole), truth.length)[frames], 0)
        self.objects_cut = np.maximum(inside[starts - 1], inside[stops])  # either index may mean the added 0
        goes_on = len(np.unique(truth.ids)) < len(truth)
        self.are_between_key_frames = goes_on and len(starts) >= max(3, filled.sum() / 2)
        self.are_between_bursts = goes_on and len(starts) >= 3 and filled.mean() <= 0.5


def _is_mid_picture(whole: Sequence) -> NDArray[np.bool_]:
    boxes = whole.truth().boxes
    margins = 0.05 * (boxes[:, 2:] - boxes[:, :2])
    inside = (boxes[:, :2] > margins) & (boxes[:, 2:] + margins < (whole.size or np.inf))
    return inside.all(axis=1) & ~whole.truth().extra["region"]


def _populated_frames(sequence: Sequence, table: BoxTable, gaps: _Gaps) -> Integers:
    """The frames of those gaps that have far more boxes than false ones would account for."""
    rates, view = _rates(sequence, table), sequence.source_frames
    boxes = np.full(sequence.whole.length, np.nan)
    boxes[view.start : view.stop : view.step] = np.bincount(table.frames, table.scores >= rates.min_score, table.length)
    in_view = ~np.isnan(boxes[gaps.frames])
    judged = in_view & gaps.is_settled

    def total(values: Floats | None) -> Floats:
        return np.bincount(gaps.of_frame[judged], values, len(gaps.is_long)).astype(float)

    is_populated = total(boxes[gaps.frames[judged]] - rates.false) > 0.3 * rates.true * total(None)
    if sequence.rules.benchmark:
        is_plausible = (gaps.objects_cut >= 2) | gaps.is_long & (gaps.objects_cut >= 1) & _is_at_an_end(sequence, gaps)
    else:
        is_telling = _is_at_an_end(sequence, gaps) | gaps.are_between_bursts
        is_plausible = (gaps.objects_cut >= 2) | gaps.is_long | is_telling & (gaps.objects_cut >= 1)
    suspect = is_populated & (is_plausible | gaps.are_between_key_frames)
    return gaps.frames[in_view & suspect[gaps.of_frame]]


def _is_at_an_end(sequence: Sequence, gaps: _Gaps) -> NDArray[np.bool_]:
    ends = np.flatnonzero(sequence.whole.labelled)[[0, -1]]
    return np.bincount(gaps.of_frame, np.isin(gaps.frames, ends)) > 0


def _rates(sequence: Sequence, table: BoxTable) -> _Rates:
    frames = np.flatnonzero(np.diff(sequence.truth().offsets))
    frames = frames[:: len(frames) // _SAMPLE_FRAMES + 1]
    sample = take_frames(table, frames)[0]
    partners = best_partners(take_frames(sequence.truth(), frames)[0], sample)
    found = partners.of_truth[partners.truth_ious > 0.3]
    if not len(found):
        truth = sequence.whole.truth()
        return _Rates(len(truth) / np.count_nonzero(np.diff(truth.offsets)))
    min_score = float(np.quantile(sample.scores[found], 0.25, method="lower"))
    confident, is_true = sample.scores >= min_score, partners.track_ious > 0.3
    return _Rates((confident & is_true).sum() / len(frames), (confident & ~is_true).sum() / len(frames), min_score)
