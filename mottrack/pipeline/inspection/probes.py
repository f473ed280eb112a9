"""Disturbs sample boxes with noise and shifts, and measures how far their vectors move."""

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
