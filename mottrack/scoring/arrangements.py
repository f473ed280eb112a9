"""Rearrangements of TrackEval's input that leave its counts as they are, and save it time or memory."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.scoring.overlaps import Floats, Integers, Overlaps

PART_IDS = 400  # a part has at least as many ids, since each call has its overhead
BLOCK_CELLS = 2**22  # similarities held as dense matrices at one time
_STEP_BOXES = 40  # a side; past this, larger matrices cost more than fewer steps save


def _lives(table: BoxTable) -> tuple[Integers, Integers]:
    """The first and the last frame of each id."""
    _, first_rows, ids = np.unique(table.ids, return_index=True, return_inverse=True)
    frames, last = table.frames, np.zeros(len(first_rows), np.int64)
    np.maximum.at(last, ids, frames)
    return frames[first_rows], last


def independent_parts(overlaps: Overlaps) -> Iterator[Overlaps]:
    """Cuts a sequence with many ids at frames that no id lives through. The counts of such parts add up.

    TrackEval's time and memory grow with the square of the number of ids, and this keeps them linear where it can.
    """
    truth, tracks = overlaps.truth, overlaps.tracks
    if min(len(truth), len(tracks)) == 0 or sum(len(np.unique(table.ids)) for table in (truth, tracks)) < 2 * PART_IDS:
        yield overlaps
        return
    first, last = np.hstack([_lives(truth), _lives(tracks)])
    reach = np.arange(truth.length)
    np.maximum.at(reach, first, last)
    cuts = np.flatnonzero(np.maximum.accumulate(reach) == np.arange(truth.length))
    born = np.sort(first).searchsorted(cuts, "right")
    cuts = cuts[np.diff(born // PART_IDS, prepend=0) > 0] + 1
    for start, stop in pairwise(np.unique([0, *cuts, truth.length])):
        yield overlaps.during(start, stop)


def folded(overlaps: Overlaps) -> Overlaps:
    """For HOTA, which ignores the order of frames and pays for each: frames that share no id become one step.

    Frames in which a box overlaps two others equally stay alone, so that the solver breaks such ties as before.
    """
    truth, tracks = overlaps.truth, overlaps.tracks
    if min(len(truth), len(tracks)) == 0:
        return overlaps
    first, last = np.hstack([_lives(truth), _lives(tracks)])
    period = max((last - first).max() + 1, max(len(truth), len(tracks)) // _STEP_BOXES)
    if period > 0.9 * truth.length:
        return overlaps
    steps = np.arange(truth.length) % period
    for table, rows in ((truth, overlaps.truth_indices), (tracks, overlaps.track_indices)):
        keys = np.sort(rows + 1j * overlaps.similarity)
        tied = table.frames[keys.real[1:][np.abs(np.diff(keys)) < 1e-12].astype(int)]
        steps[tied] = period + tied
    tables, places = [], []
    for table in (truth, tracks):
        frames = steps[table.frames]
        tables.append(
            BoxTable.from_rows(steps.max() + 1, frames, table.boxes, ids=table.ids, row=np.arange(len(table)))
        )
        places.append(np.argsort(tables[-1].extra["row"], kind="stable"))
    rows, columns = places[0][overlaps.truth_indices], places[1][overlaps.track_indices]
    order = np.argsort(rows, kind="stable")
    return Overlaps(tables[0], tables[1], rows[order], columns[order], overlaps.similarity[order])


class DenseMatrices:
    """The list of dense similarity matrices that TrackEval indexes, built a block of frames at a time."""

    def __init__(self, overlaps: Overlaps, frames: Integers) -> None:
        self._overlaps = overlaps
        self._tops = np.append(overlaps.truth.offsets[frames], len(overlaps.truth))
        self._lefts = np.append(overlaps.tracks.offsets[frames], len(overlaps.tracks))
        self._heights, self._widths = np.diff(self._tops), np.diff(self._lefts)
        self._cells = np.concatenate(([0], np.cumsum(self._heights * self._widths)))
        self._block: dict[int, Floats] = {}

    def __getitem__(self, step: int) -> Floats:
        if step not in self._block:
            self._block = self._build(step)
        return self._block[step]

    def _build(self, first: int) -> dict[int, Floats]:
        overlaps, cells = self._overlaps, self._cells - self._cells[first]
        stop = max(first + 1, int(cells.searchsorted(BLOCK_CELLS, "right")) - 1)
        bounds = overlaps.truth_indices.searchsorted(self._tops[first : stop + 1])
        pairs, steps = slice(bounds[0], bounds[-1]), np.repeat(np.arange(first, stop), np.diff(bounds))
        rows, columns = (
            overlaps.truth_indices[pairs] - self._tops[steps],
            overlaps.track_indices[pairs] - self._lefts[steps],
        )
        flat = np.zeros(cells[stop])
        flat[cells[steps] + rows * self._widths[steps] + columns] = overlaps.similarity[pairs]
        shapes = zip(*(column[first:stop].tolist() for column in (cells, self._heights, self._widths)), strict=True)
        return {
            step: flat[start : start + height * width].reshape(height, width)
            for step, (start, height, width) in enumerate(shapes, first)
        }
