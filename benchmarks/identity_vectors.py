"""Synthetic embeddings: a noisy vector for each true identity. They stand in for an embedder where pictures lack."""

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence
from mottrack.pipeline.controls import control_vectors


def true_ids(sequence: Sequence, detections: BoxTable) -> np.ndarray:
    """For each detection, the first row that shows the same object."""
    keys = control_vectors("identity", sequence, detections, seed=0)[:, :2].copy().view(np.int64).ravel()
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first[inverse]


def identity_vectors(ids: np.ndarray, size: int) -> np.ndarray:
    """Unit vectors at a cosine distance of about 0.1 within an identity, and 0.55 between two."""
    rng, ids = np.random.default_rng(0), np.unique(ids, return_inverse=True)[1]
    looks = rng.standard_normal((ids.max() + 2, size), np.float32)
    vectors = looks[-1] + looks[ids] + 0.47 * rng.standard_normal((len(ids), size), np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
