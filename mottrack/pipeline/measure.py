"""Measures one embedder on labelled boxes: how well it tells objects apart, and how noise and shifts move it."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence
from mottrack.plugin.embedders import Embedder, embed_frames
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
    """Boxes are compared only within one sequence and class, as a tracker compares them.

    Without labels one object may have several ids in turn, so rates of false accepts are left out.
    """

    def __init__(self, gaps_seconds: tuple[float, ...], max_boxes: int, seed: int, has_labels: bool = True) -> None:
        self.max_boxes, self.seed, self.has_labels = max_boxes, seed, has_labels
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
            found = ((float(rate), self.pairs.true_accept_rate(rate) if self.has_labels else None) for rate in rates)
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


CELLS = 10  # the occlusion map has this many cells a side, and as many nested bands
SQUARE = 0.1  # the side of the noise, as a share of the box's height
SHIFTS = np.arange(-4, 5) / 10  # as shares of the box's width and height
MIN_SIDE = 10  # pixels; in a smaller box the least shift would be under one pixel


@dataclass(frozen=True)
class Sample:
    """A part of a picture, and the (4,) box in it, in whole pixels, with room to shift."""

    pixels: NDArray[np.uint8]
    box: NDArray[np.int64]


def draw_samples(labelled: list[tuple[Sequence, BoxTable]], count: int, seed: int) -> list[Sample]:
    """Up to `count` of all the boxes, at random."""
    places = []
    for index, (sequence, table) in enumerate(labelled):
        assert sequence.pictures is not None
        boxes = np.clip(table.boxes.round(), 0, sequence.pictures.size * 2).astype(np.int64)
        large = (boxes[:, 2:] - boxes[:, :2] >= MIN_SIDE).all(axis=1)
        places.append(np.column_stack([np.full(len(table), index), table.frames, boxes])[large])
    pool = np.concatenate(places)
    chosen = pool[np.sort(np.random.default_rng(seed).choice(len(pool), min(count, len(pool)), replace=False))]
    samples = []
    for index, group in groupby(chosen, lambda place: place[0]):
        here, pictures = np.array(list(group)), labelled[index][0].pictures
        assert pictures is not None
        frames = np.unique(here[:, 1]).tolist()
        for frame, picture in zip(frames, pictures.read(frames), strict=True):
            samples += [_cut_sample(picture, box) for box in here[here[:, 1] == frame, 2:]]
    return samples


def probe(embedder: Embedder, samples: list[Sample], seed: int, advance: Callable[[], None]) -> dict[str, Any]:
    """The occlusion and misalignment maps, as mean Euclidean distances from the clean vector, and the speed."""
    random = np.random.default_rng(seed)  # every embedder meets the same noise
    occluded, bands, shifted, milliseconds = [], [], [], []
    for sample in samples:
        clean = embedder.embed(sample.pixels, [sample.box])
        # One square in each cell, at a random place, so that the bands are finer than the cells.
        places = (np.array(list(product(range(CELLS), repeat=2)))[:, ::-1] + random.random((CELLS**2, 2))) / CELLS
        vectors = [found[0][0] for found in embed_frames([embedder], _occlusions(sample, places, random))]
        occluded.append(np.linalg.norm(vectors - clean, axis=1))
        bands.append((np.abs(2 * places - 1).max(axis=1) * CELLS).astype(int).clip(max=CELLS - 1))

        steps = np.array(list(product(SHIFTS, repeat=2)))[:, ::-1] * (sample.box[2:] - sample.box[:2])
        start = time.perf_counter()
        moved = embedder.embed(sample.pixels, sample.box + np.tile(steps, 2))
        milliseconds.append(1000 * (time.perf_counter() - start) / len(steps))
        shifted.append(np.linalg.norm(moved - clean, axis=1))
        advance()
    distances, band = np.ravel(occluded), np.ravel(bands)
    return {
        "ms_per_crop": float(np.median(milliseconds)),
        "occlusion": {
            "map": np.mean(occluded, axis=0).reshape(CELLS, CELLS).tolist(),
            "bands": [float(distances[band == b].mean()) if (band == b).any() else None for b in range(CELLS)],
        },
        "misalignment": {"shifts": SHIFTS.tolist(), "map": np.mean(shifted, axis=0).reshape(len(SHIFTS), -1).tolist()},
    }


def _cut_sample(picture: NDArray[np.uint8], box: NDArray[np.int64]) -> Sample:
    margin = np.ceil(SHIFTS.max() * (box[2:] - box[:2])).astype(np.int64)
    (left, top), (right, bottom) = np.maximum(box[:2] - margin, 0), box[2:] + margin
    return Sample(picture[top:bottom, left:right].copy(), box - (left, top, left, top))


def _occlusions(
    sample: Sample, places: NDArray[np.float64], random: np.random.Generator
) -> Iterator[tuple[NDArray[np.uint8], list[list[int]]]]:
    """The crop with a square of noise at each (x, y) in 0..1. It stays inside, so that the border gets as much."""
    x1, y1, x2, y2 = sample.box.tolist()
    width, height = x2 - x1, y2 - y1
    side = min(round(SQUARE * height), width)
    for left, top in (places * (width - side + 1, height - side + 1)).astype(int):
        crop = sample.pixels[y1:y2, x1:x2].copy()
        crop[top : top + side, left : left + side] = random.integers(0, 256, (side, side, 3))
        yield crop, [[0, 0, width, height]]
