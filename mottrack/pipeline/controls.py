"""Stand-ins that put an embedder's score in perspective, and seeded damage to detections."""

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable
from mottrack.data.masks import with_boxes
from mottrack.data.sequence import Sequence
from mottrack.digests import digest

CONTROLS = ("none", "random", "identity")
_DIMENSIONS = 128
# A real embedder knows an object from a badly placed box too. At scoring's 0.5 such boxes would get stray vectors,
# and real embedders would beat this control.
_MIN_IOU = 0.2


def control_vectors(control: str, sequence: Sequence, detections: BoxTable, seed: int) -> NDArray[np.float32]:
    """(N, E) vectors that say nothing (zeros), that mislead (random), or that know the truth.

    With ``"identity"``, the detections of one labelled object share a vector, and each of the others has its own.
    """
    if control == "none":
        return np.zeros((len(detections), 1), np.float32)
    vectors = _generator(detections, seed, "vectors").standard_normal((len(detections), _DIMENSIONS), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    if control == "identity":
        rows, objects = _match_objects(sequence, detections)
        _, first, inverse = np.unique(objects, axis=0, return_index=True, return_inverse=True)
        vectors[rows] = vectors[rows[first]][inverse.ravel()]
    return vectors


def _match_objects(sequence: Sequence, detections: BoxTable) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The (M,) rows that show a labelled object, and its (M, 2) class and id. Distractors have identities too."""
    from mottrack.data.assignment import best_pairs
    from mottrack.scoring.overlaps import box_overlaps, squares

    truth = sequence.truth()
    truth = truth.select(~truth.extra["region"] & (truth.ids >= 0))
    if distance := sequence.match_distance:
        truth, detections = (squares(table, 3 * distance) for table in (truth, detections))
    overlaps = box_overlaps(truth, detections)
    gains = np.where(overlaps.similarity >= _MIN_IOU, overlaps.similarity, 0.0)
    matched = best_pairs(overlaps.truth_indices, overlaps.track_indices, gains)
    objects = overlaps.truth_indices[matched]
    return overlaps.track_indices[matched], np.column_stack((truth.labels[objects], truth.ids[objects]))


def survivors(detections: BoxTable, dropout: float, seed: int) -> NDArray[np.bool_]:
    """(N,) Which detections are kept. A higher rate removes the same ones and more, so that curves are smooth."""
    return _generator(detections, seed, "dropout").random(len(detections)) >= dropout


def jittered(detections: BoxTable, jitter: float, seed: int) -> BoxTable:
    """Move each side by Gaussian noise whose deviation is `jitter` times the box's width or height. Masks follow."""
    sizes = np.tile(detections.boxes[:, 2:] - detections.boxes[:, :2], 2)
    boxes = detections.boxes + jitter * sizes * _generator(detections, seed, "jitter").standard_normal(sizes.shape)
    return with_boxes(detections, np.sort(boxes.reshape(-1, 2, 2), axis=1).reshape(-1, 4))


def _generator(detections: BoxTable, seed: int, purpose: str) -> np.random.Generator:
    """Seeded by content, so that sequences get different noise and renaming one changes nothing."""
    return np.random.default_rng(int(digest(detections.offsets, seed, purpose), 16))
