"""Keeps detections, embeddings and camera warps in the cache, and decides when they may be used again.

A key holds all that is known to decide a result, but none of mottrack's own code, so that an upgrade keeps hours of
work. No key can hold everything that a plugin depends on. So the files that it read are compared too, and one frame
is computed afresh: always for an outside plugin, and for a built-in one when the installation has changed.
"""

import logging
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable
from mottrack.data.files import digest_files
from mottrack.data.masks import pack_masks, unpack_masks
from mottrack.data.sequence import Sequence
from mottrack.devices import numerics
from mottrack.digests import digest
from mottrack.errors import RunError
from mottrack.pipeline import cache, camera
from mottrack.plugin.component import Choice
from mottrack.plugin.detectors import Detections, as_table, detector_inputs, frame_of, sequence_frames
from mottrack.plugin.loader import Loader, supplied_to
from mottrack.plugin.sources import installation_digest, outside_digest

log = logging.getLogger(__name__)

# An entry covers this many frames, which is the most that an interruption loses. No batch spans two entries, so a
# resumed run computes exactly the same numbers.
CHUNK_FRAMES = 32
_SAMPLE_BOXES = 8

Floats = NDArray[np.floating[Any]]


def chunks(sequence: Sequence) -> list[range]:
    starts = range(0, sequence.length, CHUNK_FRAMES)
    return [range(start, min(start + CHUNK_FRAMES, sequence.length)) for start in starts]


@dataclass
class _Sample:
    """What vouches for a component's entries on one sequence.

    Attributes:
        generation: Part of each entry's key. A new one discards them all at once.
        installation: That under which `output` was last computed.
        files: The digest of each file that the component read, by its path.
        output: (N, K) What it gave for `boxes` (N, 4) in `frame`. None while there is no entry.
    """

    generation: str = field(default_factory=lambda: uuid.uuid4().hex)
    installation: str = ""
    files: dict[str, str] = field(default_factory=dict)
    frame: int = 0
    boxes: Floats | None = None
    output: Floats | None = None


class _Entries:
    """The cache entries of one detector or embedder on one sequence. `inputs` is what it reads of that."""

    def __init__(self, kind: str, choice: Choice, sequence: Sequence, loader: Loader, inputs: object) -> None:
        self.choice, self.sequence, self._kind, self._loader = choice, sequence, kind, loader
        self._device = numerics(loader.device) if choice.takes("device") else "cpu"
        self._weights = {file.resolve() for file in choice.weights().files}
        component = choice.component
        self._key = digest(
            [component.entry.name, component.entry.version, outside_digest(component.factory), self._device],
            {name: _by_content(choice.options[name]) for name in component.options},  # so not min_score or classes
            digest_files(choice.weights().files),
            supplied_to(choice, sequence),
            inputs,
        )
        stored = cache.load(kind, self._key)
        self._sample = _Sample(**stored) if stored else self._new_sample()

    @property
    def model(self) -> Any:
        return self._loader.load(self.choice, self.sequence)

    def _entry_key(self, *parts: object) -> str:
        return digest(self._key, self._sample.generation, *parts)

    def _new_sample(self) -> _Sample:
        sample = _Sample()
        cache.store(self._kind, self._key, vars(sample))  # at once, so that a run beside this one shares it
        return sample

    def _verify(self, redo: Callable[[_Sample], Floats | None]) -> bool:
        """Whether the entries still hold. If not, they are discarded. `redo` computes the sample's output afresh."""
        sample, trusted = self._sample, self.choice.component.is_built_in
        if sample.output is None or (trusted and sample.installation == installation_digest()):
            return True
        files = (path for path, known in sample.files.items() if Path(path).is_file() and digest_files([path]) != known)
        changed = next(files, None)
        if changed or not _agree(sample.output, redo(sample), self._device):
            cause = f"{changed} has changed" if changed else "it now gives other results"
            log.info("The %s runs again, since %s.", self.choice.component, cause)
            self._sample = self._new_sample()
            return False
        self._vouch()
        return True

    def _vouch(self, frame: int = 0, boxes: Floats | None = None, output: Floats | None = None) -> None:
        """Record what the model has read, and this output unless there is a better one."""
        sample, reads = self._sample, self.model.reads
        paths = {str(file) for file in reads.files() - self._weights} if reads else set()
        files = {path: digest_files([path]) for path in paths - sample.files.keys() if Path(path).is_file()}
        is_better = output is not None and (sample.output is None or len(output) > 0 == len(sample.output))
        if files or is_better or sample.installation != installation_digest():
            sample = replace(sample, installation=installation_digest(), files=sample.files | files)
            self._sample = replace(sample, frame=frame, boxes=boxes, output=output) if is_better else sample
            cache.store(self._kind, self._key, vars(self._sample))


def _agree(cached: Floats, fresh: Floats | None, device: str) -> bool:
    """Up to rounding, which depends on the batch. On a GPU that can reorder boxes, or drop the weakest."""
    if fresh is None or cached.shape[1] != fresh.shape[1]:
        return False
    if device == "cpu" or not len(cached) or not len(fresh):
        return cached.shape == fresh.shape and np.allclose(cached, fresh, rtol=0, atol=1e-4)
    return bool((np.abs(cached[:_SAMPLE_BOXES, None] - fresh).max(axis=2).min(axis=1) < 0.02).all())


def _by_content(value: Any) -> Any:
    """A file counts by what it holds, so that moving it costs nothing."""
    return digest_files([value]) if isinstance(value, Path) and value.is_file() else value


def _footage_key(sequence: Sequence) -> str:
    pictures = sequence.whole.pictures
    assert pictures is not None
    return digest(pictures.digest, outside_digest(type(pictures)), sequence.source_frames)


class CachedDetections(_Entries):
    """A detector's raw output on one sequence, up to the first entry that is missing: it may depend on its past."""

    def __init__(self, choice: Choice, sequence: Sequence, loader: Loader) -> None:
        reads = detector_inputs(choice)
        inputs = digest(
            sequence.source_frames,
            _footage_key(sequence) if "pictures" in reads else sequence.size,
            sequence.scored_truth() if "truth" in reads else None,
            sequence.public() if "public" in reads else None,
        )
        super().__init__("detections", choice, sequence, loader, inputs)
        entries = list(self._load())
        self.frames = [frame for entry in entries for frame in _unpack(entry)]
        if not self._verify(self._redo):
            entries, self.frames = [], []
        self.class_names = dict(entries[0]["class_names"]) or None if entries else None
        self.seconds = float(sum(entry["seconds"] for entry in entries))

    def add(self, frames: list[Detections], seconds: float) -> None:
        """Store the next chunk."""
        chunk = range(len(self.frames), len(self.frames) + len(frames))
        busiest = max(range(len(frames)), key=lambda index: len(frames[index].boxes))
        self._vouch(chunk[busiest], output=_as_numbers(frames[busiest]))
        names = [(int(label), str(name)) for label, name in (self.class_names or {}).items()]
        cache.store("detections", self._entry_key(chunk), _pack(frames) | {"class_names": names, "seconds": seconds})
        self.frames += frames
        self.seconds += seconds

    def _load(self) -> Iterator[dict[str, Any]]:
        for chunk in chunks(self.sequence):
            if (entry := cache.load("detections", self._entry_key(chunk))) is None:
                return
            yield entry

    def _redo(self, sample: _Sample) -> Floats | None:
        if sample.frame >= len(self.frames):
            return None
        frame = next(sequence_frames(self.choice, self.sequence, sample.frame))
        ((_, found),) = self.model.stream([frame], self.frames[sample.frame - 1] if sample.frame else None)
        return _as_numbers(found)


def _as_numbers(found: Detections) -> Floats:
    """Best first, and scaled so that a hundredth is about one pixel or one percent."""
    return np.column_stack((found.boxes / 100, found.scores, found.labels))[np.argsort(-found.scores, kind="stable")]


def _pack(frames: list[Detections]) -> dict[str, Any]:
    table = as_table(frames)
    masks = {"masks": pack_masks(table.extra["masks"])} if "masks" in table.extra else {}
    return {name: getattr(table, name) for name in ("offsets", "boxes", "scores", "labels", "ids")} | masks


def _unpack(entry: dict[str, Any]) -> list[Detections]:
    extra = {"masks": unpack_masks(entry["masks"])} if "masks" in entry else {}
    table = BoxTable(entry["offsets"], entry["boxes"], entry["scores"], entry["labels"], entry["ids"], extra)
    return [frame_of(table, frame) for frame in range(table.length)]


@dataclass(frozen=True)
class StoredVectors:
    """Where the cache holds the embeddings of a table. It is small, so it travels between processes.

    Attributes:
        keys: Those of its entries, by the row at which each starts.
        rows: (N,) The rows that are wanted, ascending.
    """

    keys: dict[int, str]
    rows: NDArray[np.int64]

    def select(self, rows: NDArray[np.int64]) -> "StoredVectors":
        return replace(self, rows=self.rows[rows])

    def load(self) -> NDArray[np.float32]:
        """(N, E)"""
        vectors = None
        for first_row, key in self.keys.items():
            if (entry := cache.load("embeddings", key)) is None:
                raise RunError("Embeddings left the cache while they were in use. Run the command again.")
            if vectors is None:
                vectors = np.zeros((len(self.rows), entry["vectors"].shape[1]), np.float32)
            own = first_row + entry["rows"]
            places = np.searchsorted(self.rows, own)
            wanted = np.searchsorted(self.rows, own, "right") > places
            vectors[places[wanted]] = entry["vectors"][wanted]
        return np.zeros((len(self.rows), 1), np.float32) if vectors is None else vectors


class CachedEmbeddings(_Entries):
    """One embedder's vectors for the boxes in every `stride`-th frame of one sequence.

    Attributes:
        keys: As in `StoredVectors`.
        seconds: What embedding every frame takes.
    """

    def __init__(self, choice: Choice, sequence: Sequence, loader: Loader, stride: int) -> None:
        super().__init__("embeddings", choice, sequence, loader, _footage_key(sequence))
        self._verify(self._redo)
        self.keys: dict[int, str] = {}
        self.seconds, self._stride = 0.0, stride

    def find(self, boxes: BoxTable, chunk: range, first_row: int) -> bool:
        """Whether the cache holds the vectors of `boxes`, which are those of `chunk`."""
        for stride in dict.fromkeys((1, self._stride)):
            if entry := cache.load("embeddings", key := self._entry_key(chunk, stride, boxes.offsets, boxes.boxes)):
                self.keys[first_row] = key
                self.seconds += entry["seconds"] * stride
                return True
        return False

    def add(self, boxes: BoxTable, chunk: range, first_row: int, vectors: NDArray[np.float32], seconds: float) -> None:
        frames = boxes.frames + chunk.start
        rows = np.flatnonzero(frames % self._stride == 0)
        if len(rows):
            shown = np.flatnonzero(frames[rows] == np.bincount(frames[rows]).argmax())[:_SAMPLE_BOXES]
            self._vouch(int(frames[rows[shown[0]]]), boxes.boxes[rows[shown]], vectors[shown])
        self.keys[first_row] = key = self._entry_key(chunk, self._stride, boxes.offsets, boxes.boxes)
        self.seconds += seconds * self._stride
        cache.store("embeddings", key, {"rows": rows, "vectors": vectors, "seconds": seconds})

    def _redo(self, sample: _Sample) -> Floats:
        assert self.sequence.pictures is not None
        (image,) = self.sequence.pictures.read([sample.frame])
        return self.model.embed(image, sample.boxes)


class CachedMotions:
    """The camera's motion in each frame of one sequence. If the cache lacks it, it must be shown every picture."""

    def __init__(self, method: str, sequence: Sequence) -> None:
        self._key = digest(_footage_key(sequence), method, digest_files([camera.__file__]))
        self._camera, self._length = camera.CameraMotion(method), sequence.length
        self._motions: list[camera.Motion] = []
        self._entry = cache.load("warps", self._key) or {}
        self.seconds, self.wants_pictures = self._entry.get("seconds", 0.0), not self._entry

    @property
    def warps(self) -> NDArray[np.float64]:
        """(T, 2, 3) From the pictures alone."""
        return self._entry["warps"]

    @property
    def cuts(self) -> NDArray[np.bool_]:
        return self._entry["cuts"]

    def show(self, image: Any) -> None:
        start = time.perf_counter()
        self._motions.append(self._camera.update(image))
        self.seconds += time.perf_counter() - start
        if len(self._motions) == self._length:
            warps, cuts, flows, shapes, factors = zip(*self._motions, strict=True)
            columns = {"warps": warps, "cuts": cuts, "shapes": shapes, "factors": factors, "counts": [*map(len, flows)]}
            self._entry = {name: np.array(column) for name, column in columns.items()}
            self._entry |= {"flow": np.concatenate(flows), "seconds": self.seconds}
            cache.store("warps", self._key, self._entry)

    def behind(self, boxes: BoxTable) -> NDArray[np.float64]:
        """(T, 2, 3) The warps of the background. Other boxes need no picture to be read again."""
        key, entry = digest(self._key, boxes.offsets, boxes.boxes, boxes.scores), self._entry
        if stored := cache.load("warps", key):
            return stored["warps"]
        flows = np.split(entry["flow"], entry["counts"].cumsum()[:-1])
        motions = map(camera.Motion, self.warps, self.cuts, flows, entry["shapes"], entry["factors"])
        warps = np.array([motion.behind(*frame_of(boxes, frame)[:2]) for frame, motion in enumerate(motions)])
        cache.store("warps", key, {"warps": warps})
        return warps
