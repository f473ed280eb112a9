"""The estimate that ranks rows without labels: how well their tracks agree with several sets of reference tracks."""

import numpy as np
from numpy.typing import NDArray

from mottrack.digests import digest
from mottrack.scoring.counts import TRUE_BOXES, Counts
from mottrack.scoring.resampling import MIN_UNITS, VARIANCE_FACTORS, critical_value

# References share the detector's faults, so however much footage there is, a smaller gap says little about HOTA.
RESOLUTION = 1.0

Cohorts = list[NDArray[np.float64]]  # for each reference, the (cohorts, WIDTH) counts of one sequence


def estimate_of(counts: NDArray[np.float64]) -> float:
    """From the (references, WIDTH) counts of all the footage.

    The closest reference is left out. It may be the row's own tracker, under any name, and would praise its mistakes.
    """
    return float(np.sort(Counts(counts).hota)[:-1].mean())


def totals(sequences: list[Cohorts]) -> NDArray[np.float64]:
    """(references, WIDTH)"""
    return np.sum([[cohorts.sum(axis=0) for cohorts in references] for references in sequences], axis=0)


def deviations(sequences: list[Cohorts]) -> list[list[float]]:
    """For each reference, how far the agreement moves when one sequence, or else one cohort of objects, is left out.

    They are scaled as a jackknife's: the length of the difference of two rows' is the standard error of their gap.
    """
    found = []
    for reference in zip(*sequences, strict=True):
        method, units = "sequences", np.array([cohorts.sum(axis=0) for cohorts in reference])
        if np.count_nonzero(units[:, TRUE_BOXES]) < MIN_UNITS:
            method, units = "objects", np.concatenate(reference)
        left = Counts(units.sum(axis=0) - units[units[:, TRUE_BOXES] > 0]).hota
        scale = np.sqrt(VARIANCE_FACTORS[method] * (1 - 1 / max(len(left), 1)))
        found.append((scale * (left - left.sum() / max(len(left), 1))).round(3).tolist())
    return found


class EstimateSpread:
    """To an estimate what a `Jackknife` is to HOTA."""

    def __init__(self, deviations: list[list[float]]) -> None:
        self._references, self.digest = [np.array(one) for one in deviations], digest(deviations)

    def paired_margin(self, other: "EstimateSpread", rivals: int) -> float:
        """The gap from `other`, the best of `rivals` rows, that this footage cannot tell from none."""
        margins = [
            critical_value(max(rivals, 2), len(own) - 1) * np.linalg.norm(own - others)
            for own, others in zip(self._references, other._references, strict=False)
            if len(own) == len(others) > 1
        ]
        return max(RESOLUTION, float(np.mean(margins))) if margins else 100.0
