"""How much scores would move on other data of the same kind: a jackknife with Student's t."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mottrack.scoring.counts import TRUE_BOXES, Counts

MIN_UNITS = 5
CONFIDENCE = 0.95


class Jackknife:
    """The spread of each row's scores when one unit of the data at a time is left out.

    Args:
        units: (rows, units, WIDTH) counts. A unit is the same part of the data in every row.
        method: What a unit is: ``"sequences"`` or ``"objects"``.
    """

    def __init__(self, units: NDArray[np.float64], method: str) -> None:
        self.method = method
        self.size = int((units[0, :, TRUE_BOXES] > 0).sum())
        self._units = units
        self._deviations: dict[str, NDArray[np.float64]] = {}

    def deviations(self, metric: str) -> NDArray[np.float64]:
        """(rows, units), scaled so that the length of a row, or of a difference of rows, is its standard error."""
        if metric not in self._deviations:
            left = Counts(self._units.sum(1, keepdims=True) - self._units).metric(metric)
            self._deviations[metric] = (left - left.mean(1, keepdims=True)) * np.sqrt(1 - 1 / left.shape[1])
        return self._deviations[metric]

    def margin(self, metric: str, row: int, minus: int | None = None, rivals: int = 2) -> float:
        """Half the 95% interval of a row's score, or of its paired difference from the best of `rivals` rows."""
        deviations = self.deviations(metric)
        spread = deviations[row] if minus is None else deviations[row] - deviations[minus]
        return critical_value(max(rivals, 2), self.size - 1) * float(np.linalg.norm(spread))

    def count_distinct(self, rows: Sequence[int]) -> int:
        """Copies of a row are no further chances for a fluke."""
        return len({self._units[row].tobytes() for row in rows})


def jackknife(rows: Sequence[Mapping[str, Any]]) -> Jackknife | None:
    """For leaderboard rows over the same sequences: by sequence if there are enough, else by cohort of objects."""
    results = [row.get("sequences") or {} for row in rows]
    if not all(result and all("counts" in part for part in result.values()) for result in results):
        return None
    # MOT17 holds each video three times. Such copies are one piece of evidence, not three.
    copies = defaultdict(list)
    for name, part in sorted(results[0].items()):
        copies[part.get("evidence", {}).get("truth", name)].append(name)

    def by_sequence(result: Mapping[str, Any], names: list[str]) -> Any:
        return [np.sum([Counts.from_trackeval(result[name]["counts"]).values for name in names], axis=0)]

    def by_cohort(result: Mapping[str, Any], names: list[str]) -> Any:
        return np.sum([result[name]["evidence"]["cohorts"] for name in names], axis=0)

    methods = {"sequences": by_sequence}
    if all("evidence" in part for result in results for part in result.values()):
        methods["objects"] = by_cohort
    for method, split in methods.items():
        units = np.array([np.concatenate([split(result, names) for names in copies.values()]) for result in results])
        if (found := Jackknife(units.astype(float), method)).size >= MIN_UNITS:
            return found
    return None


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
