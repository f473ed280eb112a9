"""The stages that read pictures: detections, embeddings and camera warps. Only what the cache lacks is computed."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence
from mottrack.devices import prefetch
from mottrack.digests import digest
from mottrack.errors import InputError
from mottrack.pipeline import cache
from mottrack.pipeline.caching.entries import DetectionEntries, EmbeddingEntries, chunks, footage_key, warps_key
from mottrack.pipeline.caching.models import Models
from mottrack.pipeline.camera import CameraMotion
from mottrack.plugin.component import Choice
from mottrack.plugin.detectors import Detections, Frame, Selection, as_table, detect_frames, detector_inputs, frame_of
from mottrack.plugin.embedders import embed_frames
from mottrack.progress import advance


@dataclass(frozen=True)
class Extracted:
    """What `extract` found or computed. Seconds are those that the work took when it was first done.

    Attributes:
        embeddings: One for each embedder, for the rows of `detections`.
        warps: (T, 2, 3), or None if no method was given.
    """

    detections: BoxTable
    embeddings: list[EmbeddingEntries]
    warps: NDArray[np.float64] | None
    detect_seconds: float
    camera_seconds: float


def extract(
    sequence: Sequence,
    source: BoxTable | Choice,
    embedders: Iterable[Choice],
    camera: str | None,
    models: Models,
    stride: int = 1,
) -> Extracted:
    """Run a detector, or take given boxes, and embed them, decoding each picture at most once.

    Args:
        stride: Only the boxes of every `stride`-th frame are embedded.
    """
    embedders = list(embedders)
    if (embedders or camera) and sequence.pictures is None:
        raise InputError(f"The sequence {sequence.name} has no pictures.")
    walk = _Walk(sequence, embedders, camera, models, stride)
    if isinstance(source, BoxTable):
        walk.over_boxes(source)
        return walk.finish(source, 0.0)
    raw = DetectionEntries.find(sequence, source, models.key(source))
    if len(raw.frames) < sequence.length and "pictures" not in detector_inputs(source):
        _Walk(sequence, [], None, models, stride).over_detector(source, raw)
    if raw.frames:
        walk.over_boxes(Selection(source, raw.class_names, sequence).table(as_table(raw.frames)))
    if len(raw.frames) < sequence.length:
        walk.over_detector(source, raw)
    return walk.finish(Selection(source, raw.class_names, sequence).table(as_table(raw.frames)), raw.seconds)


def cached_detections(sequence: Sequence, detector: Choice, device: str = "auto") -> BoxTable:
    """The boxes that pass the detector's ``min_score`` and ``classes``, with the data's labels."""
    return extract(sequence, detector, [], None, Models(device)).detections


def cached_embeddings(
    sequence: Sequence, boxes: BoxTable, embedders: Iterable[Choice], device: str = "auto"
) -> list[NDArray[np.float32]]:
    """(N, E) vectors from each embedder."""
    found = extract(sequence, boxes, embedders, None, Models(device))
    return [entries.load(np.arange(len(boxes))) for entries in found.embeddings]


def cached_warps(sequence: Sequence, method: str = "flow") -> NDArray[np.float64]:
    """(T, 2, 3) warps from each frame's predecessor to it."""
    warps = extract(sequence, no_boxes(sequence), [], method, Models()).warps
    assert warps is not None
    return warps


def no_boxes(sequence: Sequence) -> BoxTable:
    return BoxTable.from_rows(sequence.length, [], [])


class _Camera:
    """The warps of a sequence. If the cache lacks them, it must be shown every picture."""

    def __init__(self, sequence: Sequence, method: str) -> None:
        self._key, self._motion, self._length = warps_key(sequence, method), CameraMotion(method), sequence.length
        entry = cache.load("warps", self._key) or {"warps": (), "seconds": 0.0}
        self.warps, self.seconds = list(entry["warps"]), entry["seconds"]
        self.wants_pictures = not self.warps

    def show(self, image: Any) -> None:
        start = time.perf_counter()
        self.warps.append(self._motion.update(image))
        self.seconds += time.perf_counter() - start
        if len(self.warps) == self._length:
            cache.store("warps", self._key, {"warps": np.array(self.warps), "seconds": self.seconds})


class _Walk:
    """One pass through a sequence: first the frames whose boxes are known, then those left to the detector."""

    def __init__(
        self, sequence: Sequence, embedders: list[Choice], camera: str | None, models: Models, stride: int
    ) -> None:
        self.sequence, self.embedders, self.models, self.stride = sequence, embedders, models, stride
        self.entries = [EmbeddingEntries(digest(models.key(choice), footage_key(sequence))) for choice in embedders]
        self.camera = _Camera(sequence, camera) if camera else None
        self.watcher = self.camera if self.camera and self.camera.wants_pictures else None
        self.next_row = 0

    def over_boxes(self, boxes: BoxTable) -> None:
        plan, wanted = [], []
        for chunk in chunks(self.sequence):
            if chunk.start >= boxes.length or not (self.embedders or self.watcher):
                break
            part, first_row = as_table([frame_of(boxes, frame) for frame in chunk]), int(boxes.offsets[chunk.start])
            missing = [
                index
                for index, entries in enumerate(self.entries)
                if len(part) and not entries.find(part, chunk, first_row, self.stride)
            ]
            frames = [frame for frame in chunk if self.watcher or (missing and len(self._due(boxes, frame)))]
            wanted += frames
            plan += [(chunk, part, first_row, missing, frames)] if missing or frames else []
        self.next_row = len(boxes)
        if not plan:
            return
        assert self.sequence.pictures is not None
        with closing(prefetch(self._shown(self.sequence.pictures.read(wanted)))) as images:
            for chunk, part, first_row, missing, frames in plan:
                advance(self.sequence.name, chunk.start, self.sequence.length)
                pairs = ((next(images), self._due(boxes, frame)) for frame in frames)
                self._store(missing, self._embed(missing, pairs), part, chunk, first_row)

    def over_detector(self, choice: Choice, raw: DetectionEntries) -> None:
        advance(self.sequence.name, len(raw.frames), self.sequence.length)
        detector = self.models.load(choice)
        raw.class_names = detector.class_names
        selection = Selection(choice, raw.class_names, self.sequence)
        start, previous = len(raw.frames), raw.frames[-1] if raw.frames else None
        everyone = list(range(len(self.embedders)))

        def pairs(stream: Iterator[tuple[Frame, Detections]], chunk: range) -> Iterator[tuple[Any, Any]]:
            found, seconds, resumed = [], 0.0, time.perf_counter()
            for index, (frame, detections) in zip(chunk, islice(stream, len(chunk)), strict=True):
                seconds += time.perf_counter() - resumed
                found.append(detections)
                advance(self.sequence.name, index + 1, self.sequence.length)
                if self.watcher:
                    self.watcher.show(frame.image)
                if everyone and index % self.stride == 0:
                    yield frame.pixels, selection.frame(detections).boxes
                resumed = time.perf_counter()
            raw.add(found, seconds)

        with closing(detect_frames(detector, self.sequence, start, previous)) as stream:
            for chunk in (chunk for chunk in chunks(self.sequence) if chunk.start >= start):
                results = self._embed(everyone, pairs(stream, chunk))
                part = selection.table(as_table(raw.frames[chunk.start :]))
                self._store(everyone, results, part, chunk, self.next_row)
                self.next_row += len(part)

    def finish(self, detections: BoxTable, detect_seconds: float) -> Extracted:
        advance(self.sequence.name, self.sequence.length, self.sequence.length)
        warps, camera_seconds = (np.array(self.camera.warps), self.camera.seconds) if self.camera else (None, 0.0)
        return Extracted(detections, self.entries, warps, detect_seconds, camera_seconds)

    def _due(self, boxes: BoxTable, frame: int) -> NDArray[np.float64]:
        """The boxes of a frame that are to be embedded."""
        return boxes.boxes[boxes.rows(frame) if frame % self.stride == 0 else slice(0)]

    def _shown(self, images: Iterable[Any]) -> Iterator[Any]:
        for image in images:
            if self.watcher:
                self.watcher.show(image)
            yield image

    def _embed(self, indices: list[int], pairs: Iterable[tuple[Any, Any]]) -> list[tuple[NDArray[np.float32], float]]:
        """Use up `pairs` of a picture and its boxes. For each of these embedders: the vectors, and their seconds."""
        embedders = [self.models.load(self.embedders[index]) for index in indices]
        before = [embedder.seconds for embedder in embedders]
        frames = list(embed_frames(embedders, pairs) if embedders else (() for _ in pairs))
        results = []
        for position, embedder in enumerate(embedders):
            vectors = [frame[position] for frame in frames] or [np.zeros((0, embedder.dimensions), np.float32)]
            results.append((np.concatenate(vectors), embedder.seconds - before[position]))
        return results

    def _store(self, indices: list[int], results: list[Any], part: BoxTable, chunk: range, first_row: int) -> None:
        for index, (vectors, seconds) in zip(indices, results, strict=True):
            if len(part):
                self.entries[index].add(part, chunk, first_row, self.stride, vectors, seconds)
