"""Both rules are greedy: each public box, in file order, admits at most its best unused candidate."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import areas, centres, iou_matrix

Boxes = NDArray[np.float64]


def iou(candidates: Boxes, public: Boxes, min_iou: Annotated[float, "with the public box"] = 0.5) -> NDArray[np.bool_]:
    overlap = iou_matrix(public, candidates)
    return _admit(overlap, overlap >= min_iou)


def center(candidates: Boxes, public: Boxes) -> NDArray[np.bool_]:
    """The squared distance between centres must be under the candidate's area."""
    squared = ((centres(public)[:, None] - centres(candidates)) ** 2).sum(axis=2)
    return _admit(-squared, squared < areas(candidates))


def _admit(closeness: NDArray[np.float64], close_enough: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Both are (public boxes, candidates). If the closest candidate fails, the next one is not tried."""
    admitted = np.zeros(closeness.shape[1], bool)
    for row in np.flatnonzero(close_enough.any(axis=1)):
        best = np.where(admitted, -np.inf, closeness[row]).argmax()
        admitted[best] |= close_enough[row, best]
    return admitted
