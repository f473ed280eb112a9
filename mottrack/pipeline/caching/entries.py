"""How detections, embeddings and camera warps are keyed and laid out in the cache."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable
from mottrack.data.masks import pack_masks, unpack_masks
from mottrack.data.sequence import Sequence
from mottrack.digests import digest
from mottrack.errors import RunError
from mottrack.pipeline import cache
from mottrack.pipeline.camera import CameraMotion
from mottrack.plugin.component import Choice
from mottrack.plugin.detectors import Detections, as_table, detector_inputs, frame_of
from mottrack.plugin.sources import loaded_source_digest

# An entry covers this many frames, which is the most that an interruption loses. No batch spans two entries, so a
# resumed run computes exactly the same numbers.
CHUNK_FRAMES = 32


def chunks(sequence: Sequence) -> list[range]:
    starts = range(0, sequence.length, CHUNK_FRAMES)
    return [range(start, min(start + CHUNK_FRAMES, sequence.length)) for start in starts]


def footage_key(sequence: Sequence) -> str:
    """The pictures in view, and the code that decodes them."""
    pictures = sequence.whole.pictures
    assert pictures is not None
    return digest(pictures.digest, loaded_source_digest(type(pictures)), sequence.source_frames)


@dataclass
class DetectionEntries:
    """A detector's raw output on one sequence, as far as it is known."""

    key: str
    frames: list[Detections] = field(default_factory=list)
    class_names: dict[int, str] | None = None
    seconds: float = 0.0

    @classmethod
    def find(cls, sequence: Sequence, detector: Choice, detector_key: str) -> "DetectionEntries":
        """Read the entries up to the first that is missing, since a detector may depend on its earlier output."""
        inputs = detector_inputs(detector)
        found = cls(
            digest(
                detector_key,
                sequence.source_frames,
                footage_key(sequence) if "pictures" in inputs else sequence.size,
                sequence.scored_truth() if "truth" in inputs else None,
                sequence.public() if "public" in inputs else None,
            )
        )
        for chunk in chunks(sequence):
            if (entry := cache.load("detections", digest(found.key, chunk))) is None:
                break
            table = _unpack(entry)
            found.frames += [frame_of(table, frame) for frame in range(len(chunk))]
            found.class_names = dict(entry["class_names"]) or None
            found.seconds += entry["seconds"]
        return found

    def add(self, frames: list[Detections], seconds: float) -> None:
        """Store the next chunk."""
        chunk = range(len(self.frames), len(self.frames) + len(frames))
        names = [(int(label), str(name)) for label, name in (self.class_names or {}).items()]
        entry = _pack(as_table(frames)) | {"class_names": names, "seconds": seconds}
        cache.store("detections", digest(self.key, chunk), entry)
        self.frames += frames
        self.seconds += seconds


def _pack(table: BoxTable) -> dict[str, Any]:
    masks = {"masks": pack_masks(table.extra["masks"])} if "masks" in table.extra else {}
    return {name: getattr(table, name) for name in ("offsets", "boxes", "scores", "labels", "ids")} | masks


def _unpack(entry: dict[str, Any]) -> BoxTable:
    extra = {"masks": unpack_masks(entry["masks"])} if "masks" in entry else {}
    return BoxTable(entry["offsets"], entry["boxes"], entry["scores"], entry["labels"], entry["ids"], extra)


@dataclass
class EmbeddingEntries:
    """Where one embedder's vectors for one table of boxes are. It is small, so it travels between processes.

    Attributes:
        key: The digest of the embedder and the footage.
        found: The key of each entry, by the table row at which its chunk starts.
        seconds: What embedding every frame takes.
    """

    key: str
    found: dict[int, str] = field(default_factory=dict)
    seconds: float = 0.0

    def find(self, boxes: BoxTable, chunk: range, first_row: int, stride: int) -> bool:
        """Whether the cache holds vectors for `boxes`, which are those of `chunk`, in every `stride`-th frame."""
        for step in dict.fromkeys((1, stride)):
            if entry := cache.load("embeddings", key := self._chunk_key(boxes, chunk, step)):
                self.found[first_row] = key
                self.seconds += entry["seconds"] * step
                return True
        return False

    def add(
        self, boxes: BoxTable, chunk: range, first_row: int, stride: int, vectors: NDArray[np.float32], seconds: float
    ) -> None:
        self.found[first_row] = key = self._chunk_key(boxes, chunk, stride)
        self.seconds += seconds * stride
        rows = np.flatnonzero((boxes.frames + chunk.start) % stride == 0)
        cache.store("embeddings", key, {"rows": rows, "vectors": vectors, "seconds": seconds})

    def load(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        """The (N, E) vectors of these ascending rows of the table."""
        vectors = None
        for first_row, key in self.found.items():
            if (entry := cache.load("embeddings", key)) is None:
                raise RunError("Embeddings left the cache while they were in use. Run the command again.")
            if vectors is None:
                vectors = np.zeros((len(rows), entry["vectors"].shape[1]), np.float32)
            own = first_row + entry["rows"]
            places = np.searchsorted(rows, own)
            wanted = np.searchsorted(rows, own, "right") > places
            vectors[places[wanted]] = entry["vectors"][wanted]
        return np.zeros((len(rows), 1), np.float32) if vectors is None else vectors

    def _chunk_key(self, boxes: BoxTable, chunk: range, stride: int) -> str:
        return digest(self.key, chunk, stride, boxes.offsets, boxes.boxes)


def warps_key(sequence: Sequence, method: str) -> str:
    return digest(footage_key(sequence), method, loaded_source_digest(CameraMotion))
