"""The additive counts behind HOTA, MOTA and IDF1, as one vector. Adding vectors combines them as TrackEval does."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

THRESHOLDS = np.arange(0.05, 0.99, 0.05)  # HOTA's, with TrackEval's rounding

# The layout. MATCHES and ASSOCIATION have one value per threshold; the latter is AssA times the matches.
MATCHES, ASSOCIATION = slice(0, 19), slice(19, 38)
TRUE_BOXES, TRACKED_BOXES, CLEAR_MATCHES, SWITCHES, IDENTITY_MATCHES = range(38, 43)
WIDTH = 43


@dataclass(frozen=True, eq=False)
class Counts:
    """Vectors of shape (..., WIDTH). Scores are in percent, one per vector. `sum` combines sequences."""

    values: NDArray[np.float64]

    @classmethod
    def from_trackeval(cls, result: Mapping[str, Any]) -> "Counts":
        """From the fields of TrackEval's HOTA, CLEAR and Identity for one sequence."""
        matches, found = np.asarray(result["HOTA_TP"], float), result["CLR_TP"]
        totals = [found + result["CLR_FN"], found + result["CLR_FP"], found, result["IDSW"], result["IDTP"]]
        return cls(np.concatenate((matches, matches * result["AssA"], totals)))

    def __add__(self, other: "Counts | int") -> "Counts":
        return Counts(self.values + (other.values if isinstance(other, Counts) else other))

    __radd__ = __add__

    def _per_union(self, part: slice) -> Any:
        return self.values[..., part] / np.maximum(1, self._boxes[..., None] - self.values[..., MATCHES])

    @property
    def _boxes(self) -> Any:
        return self.values[..., TRUE_BOXES] + self.values[..., TRACKED_BOXES]

    @property
    def hota(self) -> Any:
        return 100 * np.sqrt(self._per_union(ASSOCIATION).clip(0)).mean(-1)

    @property
    def deta(self) -> Any:
        return 100 * self._per_union(MATCHES).mean(-1)

    @property
    def assa(self) -> Any:
        return 100 * (self.values[..., ASSOCIATION] / np.maximum(1, self.values[..., MATCHES])).mean(-1)

    @property
    def mota(self) -> Any:
        gain = self.values[..., CLEAR_MATCHES] - self.false_positives - self.switches
        return 100 * gain / np.maximum(1, self.values[..., TRUE_BOXES])

    @property
    def idf1(self) -> Any:
        return 100 * self.values[..., IDENTITY_MATCHES] / np.maximum(1, self._boxes / 2)

    @property
    def switches(self) -> Any:
        return self.values.take(SWITCHES, -1)

    @property
    def false_positives(self) -> Any:
        return self.values[..., TRACKED_BOXES] - self.values[..., CLEAR_MATCHES]

    @property
    def misses(self) -> Any:
        return self.values[..., TRUE_BOXES] - self.values[..., CLEAR_MATCHES]

    def metric(self, name: str) -> Any:
        """The score that a leaderboard calls `name`, such as ``"HOTA"``."""
        return getattr(self, name.lower())
