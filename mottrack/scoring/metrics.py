"""HOTA, CLEAR and Identity from TrackEval's own metric classes, fed from memory."""

from collections.abc import Iterable, Mapping
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.data.limits import MAX_TABLE_BYTES
from mottrack.data.rules import Rules
from mottrack.data.sequence import Sequence
from mottrack.errors import InputError
from mottrack.scoring.arrangements import DenseMatrices, folded, independent_parts
from mottrack.scoring.kitti_switches import devkit_switches
from mottrack.scoring.overlaps import Overlaps
from mottrack.scoring.protocols import prepare

# TrackEval's result fields as plain numbers: fractions, and for HOTA lists over its 19 thresholds.
Counts = dict[str, Any]

_DEVKIT = "IDSW_devkit"
_PERCENTAGES = (
    "HOTA", "DetA", "AssA", "MOTA", "IDF1", "LocA", "MOTP", "DetRe", "DetPr", "AssRe", "AssPr", "IDR", "IDP",
)  # fmt: skip
_MASK_PERCENTAGES = {"sMOTSA": "sMOTA", "MOTSA": "MOTA", "MOTSP": "MOTP"}
_TOTALS = ("IDSW", "CLR_FP", "CLR_FN", "CLR_TP", "Frag", "MT", "PT", "ML", _DEVKIT)


@cache
def trackeval_metrics() -> tuple[Any, ...]:
    from trackeval.metrics import CLEAR, HOTA, Identity

    hota = HOTA()
    hota.array_labels = hota.array_labels.tolist()  # its inner loop runs quicker over plain floats
    return hota, CLEAR({"PRINT_CONFIG": False}), Identity({"PRINT_CONFIG": False})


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
    parts = [_evaluate(part) for part in independent_parts(overlaps)]
    if len(parts) == 1:
        return parts[0]
    parts[0]["CLR_Frames"] += overlaps.truth.length - sum(
        part["CLR_Frames"] for part in parts
    )  # empty parts count none
    return combine(parts)


def _evaluate(overlaps: Overlaps) -> Counts:
    data = _trackeval_data(overlaps)
    objects, tracks = data["num_gt_ids"], data["num_tracker_ids"]
    # HOTA keeps about 25 tables of objects by tracks, and Identity 3 of both by both.
    needed = 8 * max(25 * objects * tracks, 3 * (objects + tracks) ** 2) if objects and tracks else 0
    if needed > MAX_TABLE_BYTES:
        raise InputError(
            f"For {objects:,} objects and {tracks:,} tracks in one sequence TrackEval needs {needed / 2**30:.0f} GiB, "
            f"and the limit is {MAX_TABLE_BYTES >> 30}. `mottrack score --fast` has no such limit."
        )
    hota, clear, identity = trackeval_metrics()
    unordered = data if (steps := folded(overlaps)) is overlaps else _trackeval_data(steps)
    return _merged([hota.eval_sequence(unordered), clear.eval_sequence(data), identity.eval_sequence(unordered)])


def _trackeval_data(overlaps: Overlaps) -> dict[str, Any]:
    truth, tracks = overlaps.truth, overlaps.tracks
    frames = np.flatnonzero(np.diff(truth.offsets) + np.diff(tracks.offsets))  # frames with no box change no count
    data = {"num_timesteps": truth.length, "similarity_scores": DenseMatrices(overlaps, frames)}
    for side, table in (("gt", truth), ("tracker", tracks)):
        distinct, ids = np.unique(table.ids, return_inverse=True)
        bounds = pairwise([*table.offsets[frames].tolist(), len(table)])
        data |= {f"{side}_ids": [ids[start:stop] for start, stop in bounds]}
        data |= {f"num_{side}_ids": len(distinct), f"num_{side}_dets": len(table)}
    return data


def combine(counts: Iterable[Counts]) -> Counts:
    """Pool the counts of several sequences, and work out the ratios again."""
    results = _as_arrays(counts)
    total = _merged(metric.combine_sequences(results) for metric in trackeval_metrics())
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
        "class-averaged": _merged(metric.combine_classes_class_averaged(results) for metric in trackeval_metrics()),
        "detection-averaged": _merged(metric.combine_classes_det_averaged(results) for metric in trackeval_metrics()),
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
