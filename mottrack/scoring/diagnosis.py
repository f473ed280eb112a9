"""Why boxes do not fit the ground truth: tries the usual mix-ups on a few frames."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence, take_frames
from mottrack.scoring.overlaps import Floats, box_overlaps

_SAMPLE_FRAMES = 24
_GOOD_FIT = 0.6  # mean IoU; ordinary trackers reach 0.7 to 0.9


def diagnose(sequence: Sequence, table: BoxTable) -> str | None:
    """A sentence with the likely cause if the boxes fit badly. `table` covers the same frames as `sequence`."""
    if not sequence.has_truth or not len(table):
        return None
    filled = np.flatnonzero(np.diff(table.offsets))
    if _stops_halfway(sequence, filled[-1] + 1):
        return (
            f"{sequence.name}: the boxes stop after {filled[-1] + 1} of {sequence.length} frames, but not the labels. "
            "Results that were made with --split or --stride must be scored with the same."
        )
    frames = range(filled[0], filled[-1] + 1, max(1, len(filled) // _SAMPLE_FRAMES))
    truth, sample = take_frames(sequence.truth(), frames)[0], take_frames(table, frames)[0]
    if not len(truth) or not len(sample) or (fit := _fit(truth, sample)) > _GOOD_FIT:
        return None
    trials = [(_fit(truth, replace(sample, boxes=boxes)), cause) for cause, boxes in _repairs(sequence, truth, sample)]
    best = max(value for value, _ in trials)
    if best > max(0.5, fit + 0.2):
        cause = next(cause for value, cause in trials if value > best - 0.03)  # round factors come before fitted ones
        return f"{sequence.name}: the boxes fit the ground truth badly (mean IoU {fit:.2f}). Likely cause: {cause}."
    if fit < 0.1:
        return f"{sequence.name}: the boxes hardly touch the ground truth. Are they for this sequence and its scale?"
    return None


def _stops_halfway(sequence: Sequence, frames: int) -> bool:
    """Whether the boxes end by the middle, while over a quarter of the labels are still to come."""
    offsets = sequence.truth().offsets
    early = sequence.length >= _SAMPLE_FRAMES and frames <= sequence.length // 2 + 1
    return bool(early and offsets[frames] < 0.75 * offsets[-1])


def _fit(truth: BoxTable, table: BoxTable) -> float:
    """The mean IoU with the best partner, from whichever side does better: misses and false boxes are no mix-up."""
    pairs = box_overlaps(truth, table)
    fits = []
    for rows, count in ((pairs.truth_indices, len(truth)), (pairs.track_indices, len(table))):
        best = np.zeros(count)
        np.maximum.at(best, rows, pairs.similarity)
        fits.append(float(best.mean()))
    return max(fits)


def _repairs(sequence: Sequence, truth: BoxTable, table: BoxTable) -> Iterator[tuple[str, Floats]]:
    boxes = table.boxes
    corner, size = boxes[:, :2], boxes[:, 2:] - boxes[:, :2]
    yield "the file has x1,y1,x2,y2 where x,y,w,h (left, top, width, height) is expected", np.hstack([corner, size])
    yield "the file has x,y,w,h where x1,y1,x2,y2 is expected", np.hstack([corner, corner + boxes[:, 2:]])
    yield "the file has each box's centre where its top left corner is expected", boxes - np.tile(size / 2, 2)
    yield "x and y are swapped", boxes[:, [1, 0, 3, 2]]
    if sequence.size:
        yield "they are fractions of the picture, not pixels", boxes * np.tile(sequence.size, 2)
    for factor in (2, 0.5, 1.5, 2 / 3, 3, 1 / 3, 4, 0.25):
        yield f"they are at {factor:.3g} times the scale, as from resized pictures", boxes / factor
    true_size = truth.boxes[:, 2:] - truth.boxes[:, :2]
    for ours, theirs in ((boxes[:, 2:], truth.boxes[:, 2:]), (size, true_size)):
        factors = np.maximum(np.median(ours, axis=0), 1e-9) / np.maximum(np.median(theirs, axis=0), 1e-9)
        cause = "they are at about {:.2g} times the scale in x and {:.2g} in y, as from resized pictures"
        yield cause.format(*factors), boxes / np.tile(factors, 2)
