"""How well vectors find the same object again, without a tracker. Vectors are unit rows, aligned with a table."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable

Vectors = NDArray[np.floating]

DISTANCE_BINS = 2**16  # over the Euclidean distances 0..2
_TILE = 1024  # rows of a block of pairs: 4 MB of similarities


def rank1(table: BoxTable, vectors: Vectors, gap: int, every_frame: bool = False) -> tuple[int, int]:
    """For each box of every `gap`-th frame: is the nearest vector `gap` frames later that of the same object?

    A box is a trial where its object is then present among at least two. A tie is a miss, and boxes with no
    appearance (a zero vector) are left out. Starting from `every_frame` measures the same with less noise.

    Returns:
        Hits and trials.
    """
    visible = np.asarray(vectors.any(axis=1))
    table, vectors = table.select(visible), vectors[visible]
    hits = trials = 0
    for frame in range(0, table.length - gap, 1 if every_frame else gap):
        now, later = table.rows(frame), table.rows(frame + gap)
        same = table.ids[now, None] == table.ids[later]
        if same.shape[1] >= 2:
            similarity = vectors[now].astype(np.float64) @ vectors[later].T
            own = similarity.max(axis=1, where=same, initial=-np.inf)
            rival = similarity.max(axis=1, where=~same, initial=-np.inf)
            hits += int((own > rival + 1e-12).sum())  # equal vectors may differ in the last bit of their products
            trials += int(same.any(axis=1).sum())
    return hits, trials


@dataclass(frozen=True)
class PairDistances:
    """How many pairs of the same object, and of different objects, fall in each of `DISTANCE_BINS` bins."""

    same: NDArray[np.int64]
    different: NDArray[np.int64]

    def __add__(self, other: "PairDistances") -> "PairDistances":
        return PairDistances(self.same + other.same, self.different + other.different)

    def true_accept_rate(self, false_accept_rate: float) -> float | None:
        """The ROC curve, interpolated linearly; None where there are too few pairs to measure it."""
        if not self.same.any() or self.different.sum() * false_accept_rate < 1:
            return None
        false, true = (np.concatenate(([0], counts.cumsum() / counts.sum())) for counts in (self.different, self.same))
        return float(np.interp(false_accept_rate, false, true))


def quantile(counts: NDArray[np.int64], share: float) -> float | None:
    """The distance below which `share` of the counted pairs lie; None if there are none."""
    position = np.searchsorted(counts.cumsum(), share * counts.sum())
    return float(position + 0.5) * 2 / DISTANCE_BINS if counts.any() else None


def pair_distances(vectors: Vectors, ids: NDArray[np.int64]) -> PairDistances:
    """Count the Euclidean distance of every unordered pair, in memory that does not grow with their number."""
    order = np.argsort(ids, kind="stable")
    vectors, ids = vectors[order], ids[order]
    every, same = np.zeros((2, DISTANCE_BINS), np.int64)
    for rows, columns, similarity in _tiles(vectors):
        distances = np.sqrt((2 - 2 * similarity).clip(0, 3.9999))
        bins = (distances * (DISTANCE_BINS / 2)).astype(np.intp)
        counted = np.triu(np.ones(bins.shape, bool), 1) if rows == columns else None
        every += np.bincount(bins.ravel() if counted is None else bins[counted], minlength=DISTANCE_BINS)
        if ids[rows][-1] >= ids[columns][0]:  # sorted ids confine the same-object pairs to a few tiles
            matching = ids[rows, None] == ids[columns]
            same += np.bincount(bins[matching if counted is None else matching & counted], minlength=DISTANCE_BINS)
    return PairDistances(same, every - same)


def extent(vectors: Vectors) -> NDArray[np.float64]:
    """(N,) The Euclidean distance from each of one object's vectors to the farthest of them."""
    lowest = np.ones(len(vectors))
    for rows, columns, similarity in _tiles(vectors):
        lowest[rows] = np.minimum(lowest[rows], similarity.min(axis=1))
        lowest[columns] = np.minimum(lowest[columns], similarity.min(axis=0))
    return np.sqrt(2 - 2 * lowest)


def continuity(vectors: Vectors, frames: NDArray[np.int64]) -> NDArray[np.float64]:
    """(N,) The mean Euclidean distance from each of one object's vectors to those of the frames before and after.

    NaN where the object is missing from either frame.
    """
    steps = np.where(np.diff(frames) == 1, np.linalg.norm(np.diff(vectors, axis=0), axis=1), np.nan)
    padded = np.concatenate(([np.nan], steps, [np.nan]))
    return (padded[:-1] + padded[1:]) / 2


def _tiles(vectors: Vectors) -> Iterator[tuple[slice, slice, Vectors]]:
    """The similarity matrix on and above its diagonal, in blocks."""
    for top in range(0, len(vectors), _TILE):
        for left in range(top, len(vectors), _TILE):
            rows, columns = slice(top, top + _TILE), slice(left, left + _TILE)
            yield rows, columns, vectors[rows] @ vectors[columns].T
