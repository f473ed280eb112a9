"""Adds up what one embedder's vectors say about it, a sequence at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence
from mottrack.scoring.retrieval import (
    DISTANCE_BINS,
    PairDistances,
    Vectors,
    continuity,
    extent,
    pair_distances,
    quantile,
    rank1,
)

FALSE_ACCEPT_RATES = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.05, 0.1)
_CURVE_RATES = np.logspace(-6, 0, 61)
_SHOWN_BINS = 128
_MAP_OBJECTS, _MAP_POINTS = 10, 40  # the longest tracks, and points of each
_MAX_TRACK_BOXES = 2000  # the extent of a longer track is measured on an even sample


class Measures:
    """Boxes are compared only within one sequence and class, as a tracker compares them."""

    def __init__(self, gaps_seconds: tuple[float, ...], max_boxes: int, seed: int) -> None:
        self.max_boxes, self.seed = max_boxes, seed
        # By gap and by whether every frame is a start: each sequence's counts.
        self.rank1: dict[tuple[float, bool], dict[str, dict[str, int]]] = {
            (gap, every_frame): {} for gap in gaps_seconds for every_frame in (False, True)
        }
        self.pairs = PairDistances(np.zeros(DISTANCE_BINS, np.int64), np.zeros(DISTANCE_BINS, np.int64))
        self.extents: list[NDArray[np.float64]] = [np.zeros(0)]
        self.steps: list[NDArray[np.float64]] = [np.zeros(0)]
        self.largest: tuple[str, BoxTable, Vectors] | None = None

    def add(self, sequence: Sequence, table: BoxTable, vectors: Vectors) -> None:
        for (seconds, _), sequences in self.rank1.items():
            sequences[sequence.name] = {"frames": max(1, round(seconds * sequence.fps)), "hits": 0, "trials": 0}
        visible = vectors.any(axis=1)
        for label in np.unique(table.labels[visible]):
            keep = visible & (table.labels == label)
            self._add_class(sequence.name, table.select(keep), vectors[keep])

    def _add_class(self, name: str, table: BoxTable, vectors: Vectors) -> None:
        for (_, every_frame), sequences in self.rank1.items():
            hits, trials = rank1(table, vectors, sequences[name]["frames"], every_frame)
            sequences[name]["hits"] += hits
            sequences[name]["trials"] += trials
        paired = np.random.default_rng(self.seed).permutation(len(table))[: self.max_boxes]
        self.pairs += pair_distances(vectors[paired], table.ids[paired])
        frames = table.frames
        for rows in _tracks(table):
            if len(rows) > 1:
                self.extents.append(extent(vectors[_spread(rows, _MAX_TRACK_BOXES)]))
                self.steps.append(continuity(vectors[rows], frames[rows]))
        if self.largest is None or len(table) > len(self.largest[1]):
            self.largest = name, table, vectors

    def record(self) -> dict[str, Any]:
        """Rates are in percent, and distances are Euclidean."""

        def accepted(rates: Any) -> list[dict[str, float | None]]:
            found = ((float(rate), self.pairs.true_accept_rate(rate)) for rate in rates)
            return [{"far": rate, "tpr": None if share is None else 100 * share} for rate, share in found]

        return {
            "rank1": [_rank1_record(gap, counts) for (gap, every), counts in self.rank1.items() if not every],
            "rank1_every_frame": [_rank1_record(gap, counts) for (gap, every), counts in self.rank1.items() if every],
            "tpr_at_far": accepted(FALSE_ACCEPT_RATES),
            "roc": accepted(_CURVE_RATES),
            "same": _distances_record(self.pairs.same),
            "different": _distances_record(self.pairs.different),
            "extent": _mean(self.extents),
            "continuity": _mean(self.steps),
            "manifold": self.largest and _manifold_record(*self.largest, self.seed),
        }


def _rank1_record(seconds: float, sequences: dict[str, dict[str, int]]) -> dict[str, Any]:
    hits, trials = (sum(counts[key] for counts in sequences.values()) for key in ("hits", "trials"))
    percent = 100 * hits / trials if trials else None
    return {"seconds": seconds, "percent": percent, "hits": hits, "trials": trials, "sequences": sequences}


def _distances_record(counts: NDArray[np.int64]) -> dict[str, Any]:
    return {
        "pairs": int(counts.sum()),
        **{name: quantile(counts, share) for name, share in (("p05", 0.05), ("median", 0.5), ("p95", 0.95))},
        "histogram": counts.reshape(_SHOWN_BINS, -1).sum(axis=1).tolist(),
    }


def _manifold_record(name: str, table: BoxTable, vectors: Vectors, seed: int) -> dict[str, Any] | None:
    """A t-SNE map of the longest tracks, and the extent and continuity along the longest."""
    from sklearn.manifold import TSNE

    tracks = sorted(_tracks(table), key=len, reverse=True)[:_MAP_OBJECTS]
    shown = np.concatenate([_spread(rows, _MAP_POINTS) for rows in tracks])
    if len(shown) < 4 or vectors.shape[1] < 2:
        return None
    start = np.random.default_rng(seed).normal(0, 1e-4, (len(shown), 2))  # PCA, the default, fails on equal vectors
    points = TSNE(perplexity=min(30, (len(shown) - 1) / 3), init=start).fit_transform(vectors[shown])
    frames, longest = table.frames, tracks[0]
    sampled = _spread(np.arange(len(longest)), _MAX_TRACK_BOXES)
    steps = continuity(vectors[longest], frames[longest])[sampled]
    return {
        "sequence": name,
        "ids": table.ids[shown].tolist(),
        "points": points.astype(float).round(3).tolist(),
        "track": {
            "id": int(table.ids[longest[0]]),
            "frames": frames[longest[sampled]].tolist(),
            "extent": extent(vectors[longest[sampled]]).round(4).tolist(),
            "continuity": [None if np.isnan(step) else round(step, 4) for step in steps.tolist()],
        },
    }


def _tracks(table: BoxTable) -> list[NDArray[np.intp]]:
    """The rows of each object, in time order."""
    order = np.argsort(table.ids, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(table.ids[order])) + 1)


def _spread(rows: NDArray[np.intp], count: int) -> NDArray[np.intp]:
    return rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).round().astype(int)]


def _mean(parts: list[NDArray[np.float64]]) -> float | None:
    values = np.concatenate(parts)
    return None if np.isnan(values).all() else float(np.nanmean(values))
