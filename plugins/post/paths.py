"""Tracks laid out one after another, which is how post-processing reads them."""

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable


class Paths:
    """The rows of a table ordered by track, then by frame.

    Attributes:
        order: (N,) The table's row at each position.
        frames: (N,)
        boxes: (N, 4)
        track: (N,) The number of each position's track, from 0.
        first: (K,) The first position of each track.
        sizes: (K,) The number of boxes in each track.
    """

    def __init__(self, tracks: BoxTable) -> None:
        self.order = np.argsort(tracks.ids, kind="stable")
        self.frames = tracks.frames[self.order]
        self.boxes = tracks.boxes[self.order]
        _, self.first, self.track, self.sizes = np.unique(
            tracks.ids[self.order], return_index=True, return_inverse=True, return_counts=True
        )


def expand(counts: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each index as often as its count, and a counter from 0 within each: [2, 1] gives [0, 0, 1] and [0, 1, 0]."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
