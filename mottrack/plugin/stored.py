"""Embedders that read their vectors from files in place of pictures.

The entry of one lists ``"detections"`` in its `needs`. Its factory gives an object with ``read(sequence, detections)``,
which returns (N, E) vectors for all the detections of the whole sequence, and ``files(sequence)``.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence
from mottrack.plugin.component import Choice
from mottrack.plugin.loader import Loader


def is_stored(embedder: Choice) -> bool:
    return "detections" in embedder.component.entry.needs


@dataclass(frozen=True)
class StoredEmbeddings:
    """Those of the (N,) `rows` of `detections`, which are of the whole sequence."""

    loader: Loader
    spec: str
    sequence: Sequence
    detections: BoxTable
    rows: NDArray[np.int64]

    def select(self, rows: NDArray[np.int64]) -> "StoredEmbeddings":
        return replace(self, rows=self.rows[rows])

    def files(self) -> list[Path]:
        return list(self.loader.choose("embedder", self.spec).create().files(self.sequence))

    def load(self) -> NDArray[np.float32]:
        """(N, E) of unit length. A row of zeros stays one: no appearance."""
        choice = self.loader.choose("embedder", self.spec)
        vectors = np.asarray(choice.create().read(self.sequence, self.detections))
        if vectors.ndim != 2 or len(vectors) != len(self.detections):
            raise choice.component.fault(f"gave the shape {vectors.shape} for {len(self.detections)} detections.")
        vectors = vectors[self.rows].astype(np.float64)
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        # Vectors that an embedder wrote keep their last bit, and so give the same tracks.
        return (vectors / np.where((lengths == 0) | (np.abs(lengths - 1) < 1e-6), 1, lengths)).astype(np.float32)
