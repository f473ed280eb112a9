"""How much scores would move on other data of the same kind: a jackknife with Student's t."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mottrack.scoring.counts import TRUE_BOXES, WIDTH, Counts

Results = Mapping[str, Mapping[str, Any]]  # a row's ``sequences``

MIN_UNITS = 5
CONFIDENCE = 0.95
# A swap harms two objects at once, so the true variance is 1 to 2 times what independent cohorts would give.
# This is the mean over the MOT15 and MOT17 sequences in repeated runs.
VARIANCE_FACTORS = {"sequences": 1.0, "objects": 1.3}


class Jackknife:
    """The spread of each row's scores when one unit of the data at a time is left out.

    Args:
        units: (rows, units, classes, WIDTH) counts. A unit is the same part of the data in every row.
            Scores are averaged over the classes; most rows have one.
        method: What a unit is: ``"sequences"`` or ``"objects"``.
    """

    def __init__(self, units: NDArray[np.float64], method: str) -> None:
        self.method = method
        self.size = int(units[0, ..., TRUE_BOXES].any(-1).sum())
        self._units = units
        self._deviations: dict[str, NDArray[np.float64]] = {}

    def deviations(self, metric: str) -> NDArray[np.float64]:
        """(rows, units), scaled so that the length of a row, or of a difference of rows, is its standard error."""
        if metric not in self._deviations:
            left = Counts(self._units.sum(1, keepdims=True) - self._units).metric(metric).mean(-1)
            scale = np.sqrt(VARIANCE_FACTORS[self.method] * (1 - 1 / left.shape[1]))
            self._deviations[metric] = scale * (left - left.mean(1, keepdims=True))
        return self._deviations[metric]

    def margin(self, metric: str, row: int, minus: int | None = None, rivals: int = 2) -> float:
        """Half the 95% interval of a row's score, or of its paired difference from the best of `rivals` rows."""
        deviations = self.deviations(metric)
        spread = deviations[row] if minus is None else deviations[row] - deviations[minus]
        return critical_value(max(rivals, 2), self.size - 1) * float(np.linalg.norm(spread))

    def count_distinct(self, rows: Sequence[int]) -> int:
        """Copies of a row are no further chances for a fluke."""
        return len({self._units[row].tobytes() for row in rows})


def jackknife(rows: list[list[Results]]) -> Jackknife | None:
    """By sequence if there are enough, else by cohort of objects. Each row is the results of each of its classes."""
    if not all(row and all(row) and len(row) == len(rows[0]) for row in rows):
        return None
    has_cohorts = all(part.get("evidence") for row in rows for results in row for part in results.values())
    # MOT17 holds each video three times. Such copies are one piece of evidence, not three.
    copies = defaultdict(list)
    for name in sorted({name for results in rows[0] for name in results}):
        truth = [results[name]["evidence"]["truth"] for results in rows[0] if name in results and has_cohorts]
        copies[tuple(truth or [name])].append(name)
    methods = {"sequences": _by_sequence, "objects": _by_cohort} if has_cohorts else {"sequences": _by_sequence}
    for method, split in methods.items():
        units = np.array([np.concatenate([split(row, names) for names in copies.values()]) for row in rows])
        if (found := Jackknife(units, method)).size >= MIN_UNITS:
            return found
    return None


def _by_sequence(classes: list[Results], names: list[str]) -> NDArray[np.float64]:
    unit = np.zeros((1, len(classes), WIDTH))
    for index, results in enumerate(classes):
        for name in filter(results.__contains__, names):
            unit[0, index] += Counts.from_trackeval(results[name]["counts"]).values
    return unit


def _by_cohort(classes: list[Results], names: list[str]) -> NDArray[np.float64]:
    units = []
    for results, place in zip(classes, np.eye(len(classes)), strict=True):
        if cohorts := [results[name]["evidence"]["cohorts"] for name in names if name in results]:
            units.append(np.sum(cohorts, axis=0)[:, None] * place[:, None])
    return np.concatenate(units)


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
