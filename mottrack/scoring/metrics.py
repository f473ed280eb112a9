"""HOTA, CLEAR and Identity from TrackEval's own metric classes, fed from memory."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.data.limits import MAX_TABLE_BYTES
from mottrack.data.rules import Rules
from mottrack.data.sequence import Sequence
from mottrack.errors import InputError
from mottrack.scoring.kitti_switches import devkit_switches
from mottrack.scoring.overlaps import Floats, Integers, Overlaps
from mottrack.scoring.protocols import prepare

# TrackEval's result fields as plain numbers: fractions, and for HOTA lists over its 19 thresholds.
Counts = dict[str, Any]

_DEVKIT = "IDSW_devkit"
_PERCENTAGES = (
    "HOTA", "DetA", "AssA", "MOTA", "IDF1", "LocA", "MOTP", "DetRe", "DetPr", "AssRe", "AssPr", "IDR", "IDP",
)  # fmt: skip
_MASK_PERCENTAGES = {"sMOTSA": "sMOTA", "MOTSA": "MOTA", "MOTSP": "MOTP"}
_TOTALS = ("IDSW", "CLR_FP", "CLR_FN", "CLR_TP", "Frag", "MT", "PT", "ML", _DEVKIT)
_PART_IDS = 400  # a part has at least as many, since each call has its overhead
_BLOCK_CELLS = 2**22  # similarities held as dense matrices at one time


@cache
def _metrics() -> tuple[Any, ...]:
    from trackeval.metrics import CLEAR, HOTA, Identity

    return HOTA(), CLEAR({"PRINT_CONFIG": False}), Identity({"PRINT_CONFIG": False})


def score_sequence(
    sequence: Sequence, tracks: BoxTable, prepared: Mapping[str, Overlaps] | None = None, fast: bool = False
) -> dict[str, Counts]:
    """The counts of each scored class, by name, under the sequence's protocol.

    Args:
        prepared: What `prepare` gives for these tracks, if the caller has it already.
        fast: Count with the compiled matcher.
    """
    counts = {name: evaluate(overlaps, fast) for name, overlaps in (prepared or prepare(sequence, tracks)).items()}
    for label in sequence.scored_classes if sequence.protocol == "kitti" else ():
        counts[sequence.class_names[label]][_DEVKIT] = devkit_switches(sequence, tracks, label)
    return counts


def evaluate(overlaps: Overlaps, fast: bool = False) -> Counts:
    """The counts of one class."""
    if fast and len(overlaps.truth) and len(overlaps.tracks):
        from mottrack.scoring.compiled_counts import compiled_counts

        return combine([compiled_counts(overlaps)])
    parts = [_evaluate(part) for part in _independent_parts(overlaps)]
    if len(parts) == 1:
        return parts[0]
    parts[0]["CLR_Frames"] += overlaps.truth.length - sum(
        part["CLR_Frames"] for part in parts
    )  # empty parts count none
    return combine(parts)


def _independent_parts(overlaps: Overlaps) -> Iterator[Overlaps]:
    """Cuts a sequence with many ids at frames that no id lives through. The counts of such parts simply add up.

    TrackEval's time and memory grow with the square of the number of ids, and this keeps them linear where it can.
    """
    truth, tracks = overlaps.truth, overlaps.tracks
    if min(len(truth), len(tracks)) == 0 or len(np.unique(truth.ids)) + len(np.unique(tracks.ids)) < 2 * _PART_IDS:
        yield overlaps
        return
    born, reach = np.zeros(truth.length, np.int64), np.arange(truth.length)
    for table in (truth, tracks):
        _, first_rows, ids = np.unique(table.ids, return_index=True, return_inverse=True)
        births = table.frames[first_rows]
        born += np.bincount(births, minlength=len(born))
        np.maximum.at(reach, births[ids], table.frames)
    cuts = np.flatnonzero(np.maximum.accumulate(reach) == np.arange(truth.length))
    cuts = cuts[np.diff(born.cumsum()[cuts] // _PART_IDS, prepend=0) > 0] + 1
    for start, stop in pairwise(np.unique([0, *cuts, truth.length])):
        yield overlaps.during(start, stop)


def _evaluate(overlaps: Overlaps) -> Counts:
    truth, tracks = overlaps.truth, overlaps.tracks
    numbered = [np.unique(table.ids, return_inverse=True) for table in (truth, tracks)]
    objects, followers = (len(distinct) for distinct, _ in numbered)
    # HOTA keeps about 25 tables of objects by tracks, and Identity 3 of both by both.
    needed = 8 * max(25 * objects * followers, 3 * (objects + followers) ** 2) if objects and followers else 0
    if needed > MAX_TABLE_BYTES:
        raise InputError(
            f"For {objects:,} objects and {followers:,} tracks in one sequence TrackEval needs {needed / 2**30:.0f} "
            "GiB, "
            f"and the limit is {MAX_TABLE_BYTES >> 30}. `mottrack score --fast` has no such limit."
        )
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
    total = _merged(metric.combine_sequences(results) for metric in _metrics())
    if all(_DEVKIT in one for one in results.values()):
        total[_DEVKIT] = int(sum(one[_DEVKIT] for one in results.values()))
    return total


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
    return percentages | {field.removeprefix("CLR_"): int(counts[field]) for field in _TOTALS if field in counts}


def _as_arrays(counts: Iterable[Counts]) -> dict[int, Counts]:
    return {index: {field: np.asarray(value) for field, value in one.items()} for index, one in enumerate(counts)}


def _merged(results: Iterable[Counts]) -> Counts:
    return {field: np.asarray(value).tolist() for result in results for field, value in result.items()}
