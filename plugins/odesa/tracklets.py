"""Crops of the confident tracks in unlabelled video. Nothing here reads ground truth."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Tracklets:
    """Crops in frame order, over all sequences.

    Attributes:
        crops: (N, size, size, 3) RGB.
        ids: (N,) Tracklet numbers from 0.
        frames: (N,) Counted on from one sequence to the next.
        names, footage: Each sequence's name and `Pictures.digest`.
    """

    crops: NDArray[np.uint8]
    ids: NDArray[np.int64]
    frames: NDArray[np.int64]
    names: tuple[str, ...]
    footage: tuple[str, ...]
