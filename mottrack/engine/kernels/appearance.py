"""Appearance memory, and what the video shows about the embedder's distances."""

import math

import numpy as np

from mottrack.engine.kernels.layout import DISTANCE_BINS, Array, Record, numba_options
from mottrack.engine.kernels.overlap import intersection

_SAMPLES_PER_FRAME = 32
_MOMENT_MEMORY = 2000  # samples
_CANDIDATE_TRIES = 4


@numba_options(fastmath={"reassoc", "contract"})
def dot(a: Array, b: Array) -> float:
    total = np.float32(0.0)
    for index in range(len(a)):
        total += a[index] * b[index]
    return total  # type: ignore[return-value]  # float32, as its callers' arrays are


def normalise(source: Array, target: Array) -> bool:
    """Scale to unit length. A vector of zeros means no appearance, and gives False."""
    length = math.sqrt(dot(source, source))
    factor = np.float32(1.0 / length if length > 0.0 else 0.0)
    for index in range(len(source)):
        target[index] = source[index] * factor
    return length > 0.0


def cosine_distance(track: Record, vector: Array, memory: Array) -> float:
    """The distance to the nearest remembered vector; 1 when either side has none."""
    nearest = -1.0 if track.remembered else 0.0
    for index in range(min(track.remembered, memory.shape[1])):
        nearest = max(nearest, dot(memory[track.slot, index], vector))
    return max(1.0 - nearest, 0.0)


def remember(track: Record, vector: Array, weight: float, memory: Array) -> None:
    """Add a vector to the gallery, or with a weight below 1, blend it into a running average."""
    target = memory[track.slot, track.remembered % memory.shape[1]]
    new = np.float32(weight if track.remembered else 1.0)
    for index in range(len(vector)):
        target[index] += new * (vector[index] - target[index])
    if new < 1.0:
        normalise(target, target)
    track.remembered += 1


def draw(scene: Record, salt: int, count: int) -> int:
    """A random index below `count`. It is a hash of the frame and `salt`, so no draw affects another."""
    mixed = (scene.frame * 0x9E3779B1 + salt * 0x85EBCA6B) & 0xFFFFFFFF
    for _ in range(2):
        mixed = ((mixed ^ (mixed >> 16)) * 0x45D9F3B) & 0xFFFFFFFF
    return (mixed * count) >> 32


def _add_sample(moments: Record, value: float) -> None:
    moments.count += 1.0
    rate, gap = 1.0 / min(moments.count, _MOMENT_MEMORY), value - moments.mean
    moments.mean += rate * gap
    moments.variance = (1.0 - rate) * (moments.variance + rate * gap * gap)


def _stranger(scene: Record, detections: Array, own: int) -> int:
    """A matched detection of the same group that does not touch this one, and so is another object; or -1."""
    box = detections[own]
    for attempt in range(_CANDIDATE_TRIES):
        index = draw(scene, own * _CANDIDATE_TRIES + attempt, len(detections))
        other = detections[index]
        usable = other.match >= 0 and other.has_appearance and other.group == box.group
        if usable and intersection(box.box, other.box, 0.0) == 0.0:
            return index
    return -1


def learn_distances(scene: Record, tracks: Array, detections: Array, vectors: Array, memory: Array) -> None:
    """Sample how far a track's memory is from its own next box, and from another object's."""
    for index in range(0, len(detections), 1 + len(detections) // _SAMPLES_PER_FRAME):
        box = detections[index]
        if box.match >= 0 and box.has_appearance and tracks[box.match].remembered:
            _add_sample(scene.same, math.sqrt(cosine_distance(tracks[box.match], vectors[index], memory) / 2))
            other = _stranger(scene, detections, index)
            if other >= 0:
                _add_sample(scene.other, math.sqrt(cosine_distance(tracks[box.match], vectors[other], memory) / 2))


def learn_limit(scene: Record, detections: Array, vectors: Array, false_accept_rate: float) -> None:
    """Set the limit to the distance under which that share of same-frame pairs fall: they are different objects."""
    for index in range(0, len(detections), 1 + len(detections) // _SAMPLES_PER_FRAME):
        box = detections[index]
        other = _stranger(scene, detections, index) if box.match >= 0 and box.has_appearance else -1
        if other >= 0:
            # Bins are even in Euclidean distance, which resolves embedders whose cosine distances are all tiny.
            half_distance = math.sqrt(max(1.0 - dot(vectors[index], vectors[other]), 0.0) / 2)
            scene.distances[min(int(half_distance * DISTANCE_BINS), DISTANCE_BINS - 1)] += 1
            scene.distance_samples += 1
    allowed = false_accept_rate * scene.distance_samples
    for index in range(DISTANCE_BINS if scene.distance_samples else 0):
        allowed -= scene.distances[index]
        if allowed < 0.0:
            scene.appearance_limit = 2.0 * (index / DISTANCE_BINS) ** 2  # the bin's lower edge, so ties stay out
            break
