"""HOTA, CLEAR and Identity from TrackEval's own metric classes, fed from memory."""

import logging
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.data.rules import Rules
from mottrack.data.sequence import Sequence
from mottrack.scoring.overlaps import Floats, Integers, Overlaps
from mottrack.scoring.protocols import prepare

log = logging.getLogger(__name__)

# TrackEval's result fields as plain numbers: fractions, and for HOTA lists over its 19 thresholds.
Counts = dict[str, Any]

_PERCENTAGES = (
    "HOTA",
    "DetA",
    "AssA",
    "MOTA",
    "IDF1",
    "LocA",
    "MOTP",
    "DetRe",
    "DetPr",
    "AssRe",
    "AssPr",
    "IDR",
    "IDP",
)
_MASK_PERCENTAGES = {"sMOTSA": "sMOTA", "MOTSA": "MOTA", "MOTSP": "MOTP"}
_TOTALS = {
    "IDSW": "IDSW",
    "FP": "CLR_FP",
    "FN": "CLR_FN",
    "TP": "CLR_TP",
    "Frag": "Frag",
    "MT": "MT",
    "PT": "PT",
    "ML": "ML",
}
MAX_TABLE_BYTES = 2**31
_BLOCK_CELLS = 2**22  # similarities held as dense matrices at one time


@cache
def _metrics() -> tuple[Any, ...]:
    from trackeval.metrics import CLEAR, HOTA, Identity

    return HOTA(), CLEAR({"PRINT_CONFIG": False}), Identity({"PRINT_CONFIG": False})


def score_sequence(sequence: Sequence, tracks: BoxTable) -> dict[str, Counts]:
    """The counts of each scored class, by name, under the sequence's protocol."""
    return {name: evaluate(overlaps) for name, overlaps in prepare(sequence, tracks).items()}


def evaluate(overlaps: Overlaps, fast: bool = False) -> Counts:
    """The counts of one class. The compiled matcher makes them if `fast`, or if TrackEval would run out of memory."""
    truth, tracks = overlaps.truth, overlaps.tracks
    numbered = [np.unique(table.ids, return_inverse=True) for table in (truth, tracks)]
    objects, followers = (len(distinct) for distinct, _ in numbered)
    # HOTA keeps about 25 tables of objects by tracks, and Identity 3 of both by both.
    if (
        not fast
        and objects
        and followers
        and 8 * max(25 * objects * followers, 3 * (objects + followers) ** 2) > MAX_TABLE_BYTES
    ):
        log.info(
            "With %d objects and %d tracks, TrackEval would need over 2 GiB: the compiled matcher counts.",
            objects,
            followers,
        )
        fast = True
    if fast and objects and followers:
        from mottrack.scoring.compiled_counts import compiled_counts

        return combine([compiled_counts(overlaps)])
    # Frames with no box on either side change no count.
    frames = np.flatnonzero(np.diff(truth.offsets) + np.diff(tracks.offsets))
    data = {"num_timesteps": truth.length, "similarity_scores": _Matrices(overlaps, frames)}
    for side, table, (distinct, ids) in zip(("gt", "tracker"), (truth, tracks), numbered, strict=True):
        bounds = pairwise([*table.offsets[frames].tolist(), len(table)])
        data |= {f"{side}_ids": [ids[start:stop] for start, stop in bounds]}
        data |= {f"num_{side}_ids": len(distinct), f"num_{side}_dets": len(table)}
    return _merged(metric.eval_sequence(data) for metric in _metrics())


class _Matrices:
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
        stop = max(first + 1, int(cells.searchsorted(_BLOCK_CELLS, "right")) - 1)
        bounds = overlaps.truth_rows.searchsorted(self._tops[first : stop + 1])
        pairs, steps = slice(bounds[0], bounds[-1]), np.repeat(np.arange(first, stop), np.diff(bounds))
        rows, columns = overlaps.truth_rows[pairs] - self._tops[steps], overlaps.track_rows[pairs] - self._lefts[steps]
        flat = np.zeros(cells[stop])
        flat[cells[steps] + rows * self._widths[steps] + columns] = overlaps.similarity[pairs]
        shapes = zip(*(column[first:stop].tolist() for column in (cells, self._heights, self._widths)), strict=True)
        return {
            step: flat[start : start + height * width].reshape(height, width)
            for step, (start, height, width) in enumerate(shapes, first)
        }


def combine(counts: Iterable[Counts]) -> Counts:
    """Pool the counts of several sequences, and work out the ratios again."""
    results = _as_arrays(counts)
    return _merged(metric.combine_sequences(results) for metric in _metrics())


def combine_classes(rules: Rules, counts: Mapping[str, Counts]) -> dict[str, Counts]:
    """The mean over classes, and the pool of all their boxes. Nothing for one class, or where the rules say so."""
    if len(counts) < 2 or not rules.combines_classes:
        return {}
    filled = [one for one in counts.values() if one["CLR_TP"] + one["CLR_FN"] + one["CLR_FP"]]
    results = _as_arrays(counts.values() if rules.averages_empty_classes or not filled else filled)
    return {
        "class-averaged": _merged(metric.combine_classes_class_averaged(results) for metric in _metrics()),
        "detection-averaged": _merged(metric.combine_classes_det_averaged(results) for metric in _metrics()),
    }


def summary(counts: Counts, masks: bool = False) -> dict[str, Any]:
    """The figures that benchmarks report: ratios in percent, and totals."""
    ratios = {name: name for name in _PERCENTAGES} | (_MASK_PERCENTAGES if masks else {})
    percentages = {name: 100 * float(np.mean(counts[field])) for name, field in ratios.items()}
    return percentages | {name: int(counts[field]) for name, field in _TOTALS.items()}


def _as_arrays(counts: Iterable[Counts]) -> dict[int, Counts]:
    return {index: {field: np.asarray(value) for field, value in one.items()} for index, one in enumerate(counts)}


def _merged(results: Iterable[Counts]) -> Counts:
    return {field: np.asarray(value).tolist() for result in results for field, value in result.items()}
