"""Both rules are greedy: each public box, in file order, admits at most its best unused candidate."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import areas

Boxes = NDArray[np.float64]


def iou(candidates: Boxes, public: Boxes, min_iou: Annotated[float, "with the public box"] = 0.5) -> NDArray[np.bool_]:
    sides = np.minimum(public[:, None, 2:], candidates[:, 2:]) - np.maximum(public[:, None, :2], candidates[:, :2])
    shared = sides.clip(min=0).prod(axis=2)
    overlap = shared / np.maximum(areas(public)[:, None] + areas(candidates) - shared, 1e-12)
    return _admit(overlap, overlap >= min_iou)


def center(candidates: Boxes, public: Boxes) -> NDArray[np.bool_]:
    """The squared distance between centres must be under the candidate's area."""
    gaps = ((public[:, None, :2] + public[:, None, 2:]) - (candidates[:, :2] + candidates[:, 2:])) / 2
    squared = (gaps**2).sum(axis=2)
    return _admit(-squared, squared < areas(candidates))


def _admit(closeness: NDArray[np.float64], close_enough: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Both are (public boxes, candidates). If the closest candidate fails, the next one is not tried."""
    admitted = np.zeros(closeness.shape[1], bool)
    for row in np.flatnonzero(close_enough.any(axis=1)):
        best = np.where(admitted, -np.inf, closeness[row]).argmax()
        admitted[best] |= close_enough[row, best]
    return admitted
