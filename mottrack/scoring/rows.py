"""From the counts of each sequence and class to a leaderboard's rows."""

from collections.abc import Mapping
from typing import Any

from mottrack.data.rules import Rules
from mottrack.scoring.metrics import Counts, combine, combine_classes, summary


def class_rows(
    rules: Rules,
    counts: Mapping[str, Mapping[str, Counts]],
    evidence: Mapping[str, Mapping[str, Any]] | None = None,
) -> list[dict[str, Any]]:
    """One row for each class and for each way to combine classes: ``class``, the metrics, and ``sequences``.

    `counts` and `evidence` are keyed by sequence name, then by class name.
    """
    classes = dict.fromkeys(name for one in counts.values() for name in one)
    totals = {name: combine(one[name] for one in counts.values() if name in one) for name in classes}
    rows = {
        name: {"class": name, **summary(total, rules.masks), "sequences": {}}
        for name, total in (totals | combine_classes(rules, totals)).items()
    }
    for sequence, by_class in counts.items():
        for name, one in {**by_class, **combine_classes(rules, by_class)}.items():
            entry = rows[name]["sequences"][sequence] = {**summary(one, rules.masks), "counts": one}
            if evidence:
                from mottrack.scoring.evidence import pool_evidence

                found = evidence[sequence]
                entry["evidence"] = found[name] if name in by_class else pool_evidence(list(found.values()))
    return list(rows.values())
