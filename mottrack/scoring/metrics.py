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
from mottrack.records import CLASS_AVERAGED, DETECTION_AVERAGED
from mottrack.scoring.arrangements import DenseMatrices, folded, independent_parts
from mottrack.scoring.evidence import Evidence, pool_evidence
from mottrack.scoring.kitti_switches import devkit_switches
from mottrack.scoring.overlaps import Overlaps, box_overlaps
from mottrack.scoring.protocols import prepare

# TrackEval's result fields as plain numbers: fractions, and for HOTA lists over its 19 thresholds.
Fields = dict[str, Any]

# TrackEval's tables of ids by ids. Past this the compiled matcher counts; a benchmark's may grow to MAX_TABLE_BYTES.
TABLE_BYTES = 2**30

_DEVKIT, _COMPILED = "IDSW_devkit", "compiled"  # fields of our own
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
) -> dict[str, Fields]:
    """The counts of each scored class, by name, under the sequence's protocol. See `prepare` for the classes.

    Args:
        prepared: What `prepare` gives for these tracks, if the caller has it already.
        fast: Count with the compiled matcher, even where TrackEval's tables would fit in memory.
    """
    table_bytes = 0 if fast else MAX_TABLE_BYTES if sequence.rules.benchmark else TABLE_BYTES
    classes = prepare(sequence, tracks) if prepared is None else prepared
    counts = {name: evaluate(overlaps, table_bytes) for name, overlaps in classes.items()}
    for label in sequence.scored_classes if sequence.protocol == "kitti" else ():
        counts[sequence.class_names[label]][_DEVKIT] = devkit_switches(sequence, tracks, label)
    return counts


def evaluate(overlaps: Overlaps, table_bytes: int = TABLE_BYTES) -> Fields:
    """The counts of one class: from TrackEval if its tables fit in `table_bytes`, else from the compiled matcher."""
    parts = list(independent_parts(overlaps)) if table_bytes else [overlaps]
    if max(map(_table_bytes, parts)) > table_bytes:
        from mottrack.scoring.matcher import trackeval_fields

        return combine([trackeval_fields(overlaps)]) | {_COMPILED: True}
    counts = [_evaluate(part) for part in parts]
    if len(counts) == 1:
        return counts[0]
    # CLEAR counts no frames in a part that lacks truth or tracks.
    counts[0]["CLR_Frames"] += overlaps.truth.length - sum(one["CLR_Frames"] for one in counts)
    return combine(counts)


def _table_bytes(overlaps: Overlaps) -> int:
    """HOTA keeps about 25 tables of objects by tracks, and Identity 3 of both by both."""
    objects, tracks = (len(np.unique(table.ids)) for table in (overlaps.truth, overlaps.tracks))
    return 8 * max(25 * objects * tracks, 3 * (objects + tracks) ** 2) if objects and tracks else 0


@cache
def _no_boxes() -> Fields:
    nothing = BoxTable.from_rows(1, [], [])
    return _evaluate(box_overlaps(nothing, nothing))


def _evaluate(overlaps: Overlaps) -> Fields:
    data = _trackeval_data(overlaps)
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


def combine(counts: Iterable[Fields]) -> Fields:
    """Pool the counts of several sequences, and work out the ratios again."""
    results = _as_arrays(counts)
    total = _merged(metric.combine_sequences(results) for metric in trackeval_metrics())
    if all(_DEVKIT in one for one in results.values()):
        total[_DEVKIT] = int(sum(one[_DEVKIT] for one in results.values()))
    return total


def class_rows(
    rules: Rules,
    counts: Mapping[str, Mapping[str, Fields]],
    evidence: Mapping[str, Mapping[str, Evidence]] | None = None,
    classes: Iterable[str] = (),
) -> list[dict[str, Any]]:
    """A leaderboard row for each class and each way to combine classes: ``class``, the metrics and ``sequences``.

    Args:
        counts: By sequence name, then by class name. Likewise `evidence`.
        classes: The scored classes in order, so that one with no box at all has its row too.
    """
    by_class: dict[str, dict[str, Fields]] = {name: {} for name in classes}
    for sequence, of_sequence in counts.items():
        for name, one in of_sequence.items():
            by_class.setdefault(name, {})[sequence] = one
    totals = {name: combine(found.values() or [_no_boxes()]) for name, found in by_class.items()}
    if len(totals) > 1 and rules.combines_classes:
        totals |= _combine_classes(rules, list(totals.values()))
        for sequence, of_sequence in counts.items():
            for name, one in _combine_classes(rules, list(of_sequence.values()) or [_no_boxes()]).items():
                by_class.setdefault(name, {})[sequence] = one

    def entry(name: str, sequence: str, one: Fields) -> dict[str, Any]:
        scores = {**summary(one, rules.masks), "counts": one}
        if not evidence:
            return scores
        found = evidence.get(sequence, {})
        return scores | {"evidence": found[name] if name in found else pool_evidence(found.values())}

    is_compiled = any(_COMPILED in one for of_sequence in counts.values() for one in of_sequence.values())
    return [
        {
            "class": name,
            **summary(total, rules.masks),
            "counted_by": "compiled matcher" if is_compiled else "TrackEval",
            "sequences": {sequence: entry(name, sequence, one) for sequence, one in by_class[name].items()},
        }
        for name, total in totals.items()
    ]


def _combine_classes(rules: Rules, counts: list[Fields]) -> dict[str, Fields]:
    """The mean over classes, and the pool of all their boxes."""
    filled = [one for one in counts if one["CLR_TP"] + one["CLR_FN"] + one["CLR_FP"]]
    results = _as_arrays(counts if rules.averages_empty_classes or not filled else filled)
    return {
        CLASS_AVERAGED: _merged(metric.combine_classes_class_averaged(results) for metric in trackeval_metrics()),
        DETECTION_AVERAGED: _merged(metric.combine_classes_det_averaged(results) for metric in trackeval_metrics()),
    }


def summary(counts: Fields, masks: bool = False) -> dict[str, Any]:
    """The figures that benchmarks report: ratios in percent, and totals."""
    ratios = {name: name for name in _PERCENTAGES} | (_MASK_PERCENTAGES if masks else {})
    percentages = {name: 100 * float(np.mean(counts[field])) for name, field in ratios.items()}
    return percentages | {field.removeprefix("CLR_"): int(counts[field]) for field in _TOTALS if field in counts}


def _as_arrays(counts: Iterable[Fields]) -> dict[int, Fields]:
    return {index: {field: np.asarray(value) for field, value in one.items()} for index, one in enumerate(counts)}


def _merged(results: Iterable[Fields]) -> Fields:
    return {field: np.asarray(value).tolist() for result in results for field, value in result.items()}
