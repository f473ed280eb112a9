"""How much scores would move on other data of the same kind: a jackknife with Student's t."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mottrack.digests import digest
from mottrack.records import Row
from mottrack.scoring.counts import TRUE_BOXES, Counts

# A part of the data that is left out whole: the name of a sequence, and for a cohort also its class and number.
Unit = tuple[str, str, int]

MIN_UNITS = 5
CONFIDENCE = 0.95
# A swap harms two objects at once, so the true variance is 1 to 2 times what independent cohorts would give.
# This is the mean over the MOT15 and MOT17 sequences in repeated runs.
VARIANCE_FACTORS = {"sequences": 1.0, "objects": 1.3}
_METRICS = ("HOTA", "MOTA", "IDF1")


class Jackknife:
    """The spread of one row's scores when one unit of the data at a time is left out.

    Args:
        classes: For each class, the (WIDTH,) counts of the units in which it has a box. Scores are averaged over the
            classes; most rows have one.
        method: What a unit is: ``"sequences"`` or ``"objects"``.

    Attributes:
        size: The number of units that hold a true box.
        digest: Equal for rows with the same counts.
    """

    def __init__(self, classes: list[dict[Unit, NDArray[np.float64]]], method: str) -> None:
        self.method = method
        self._units = sorted({unit for counts in classes for unit in counts})
        self._labelled = {unit for counts in classes for unit, values in counts.items() if values[TRUE_BOXES]}
        self.size = len(self._labelled)
        places = {unit: place for place, unit in enumerate(self._units)}
        # By metric, the score without each unit, and last with them all.
        self._scores = np.zeros((len(_METRICS), len(places) + 1))
        tables = [np.array([counts[unit] for unit in sorted(counts)]) for counts in classes]
        for counts, table in zip(classes, tables, strict=True):
            left = Counts(table.sum(0) - np.vstack([table, np.zeros_like(table[0])]))
            columns = np.full(len(places) + 1, -1)  # leaving out a unit that lacks the class changes nothing
            columns[[places[unit] for unit in sorted(counts)]] = np.arange(len(counts))
            self._scores += np.array([left.metric(metric) for metric in _METRICS])[:, columns]
        self._scores /= len(classes)
        self.digest = digest(*tables)

    def margin(self, metric: str) -> float:
        """Half the 95% interval of the score."""
        return critical_value(2, self.size - 1) * float(np.linalg.norm(self._deviations(metric, self._units)))

    def paired_margin(self, other: "Jackknife", rivals: int) -> float | None:
        """Half the 95% interval of the difference in HOTA from `other`, which is the best of `rivals` rows."""
        if (self.method, self._labelled) != (other.method, other._labelled):
            return None
        units = self._units if self._units == other._units else sorted({*self._units, *other._units})
        spread = self._deviations("HOTA", units) - other._deviations("HOTA", units)
        return critical_value(max(rivals, 2), self.size - 1) * float(np.linalg.norm(spread))

    def _deviations(self, metric: str, units: list[Unit]) -> NDArray[np.float64]:
        """(units,), scaled so that their length, or that of a difference of two rows, is its standard error."""
        scores = self._scores[_METRICS.index(metric)]
        if len(units) == len(self._units):
            left = scores[:-1]
        else:
            own = dict(zip(self._units, scores, strict=False))
            left = np.array([own.get(unit, scores[-1]) for unit in units])
        return np.sqrt(VARIANCE_FACTORS[self.method] * (1 - 1 / len(left))) * (left - left.mean())


def jackknife(classes: list[Row]) -> Jackknife | None:
    """By sequence if there are enough, else by cohort of objects. `classes` are the rows that a score averages."""
    if not classes or not all(row.sequences for row in classes):
        return None
    originals = _originals(classes)
    evidence = [scores.get("evidence") for row in classes for scores in row.sequences.values()]
    has_cohorts = all(evidence) and any(one and one["cohorts"] for one in evidence)
    for method in ("sequences", "objects") if has_cohorts else ("sequences",):
        units: list[dict[Unit, Any]] = [defaultdict(int) for _ in classes]
        for row, counts in zip(classes, units, strict=True):
            for unit, values in _divide(row, method, originals):
                counts[unit] += values
        if (found := Jackknife(units, method)).size >= MIN_UNITS:
            return found
    return None


def _originals(classes: list[Row]) -> dict[str, str]:
    """For each sequence, the first with the same labels. MOT17's three copies of a video are one piece of evidence."""
    labels = defaultdict(list)
    for row in classes:
        for name in row.labelled_sequences:
            labels[name].append((row.class_name, row.sequences[name].get("evidence", {}).get("truth", name)))
    first: dict[Any, str] = {}
    return {name: first.setdefault(tuple(labels[name]), name) for name in sorted(labels)}


def _divide(row: Row, method: str, originals: dict[str, str]) -> Iterator[tuple[Unit, NDArray[np.float64]]]:
    for name, scores in sorted(row.sequences.items()):
        original = originals.get(name, name)
        if method == "sequences":
            yield (original, "", 0), Counts.from_trackeval(scores["counts"]).values
        else:
            for number, values in enumerate(np.array(scores["evidence"]["cohorts"])):
                yield (original, str(row.class_name), number), values


@cache
def critical_value(rows: int, freedom: int) -> float:
    """The paired t that the best of `rows` equal rows exceeds, against any of the others, 5% of the time.

    This is Tukey's allowance for a standard error that each pair estimates by itself. It has no closed form
    beyond two rows, so it is drawn from normal scores with a fixed seed.
    """
    from scipy.special import stdtrit

    single = float(stdtrit(freedom, (1 + CONFIDENCE) / 2))
    if rows == 2:
        return single
    rng = np.random.default_rng(0)
    draws = max(2000, 100_000 // rows)
    scores = np.sort(rng.standard_normal((draws, rows)), axis=1)
    # Given the length of the leader's residuals, each rival's squared distance from them is noncentral chi-square.
    squares = rng.noncentral_chisquare(freedom, rng.chisquare(freedom, (draws, 1)), (draws, rows - 1))
    largest = ((scores[:, -1:] - scores[:, :-1]) / np.sqrt(squares / freedom)).max(1)
    return max(single, float(np.quantile(largest, CONFIDENCE)))
