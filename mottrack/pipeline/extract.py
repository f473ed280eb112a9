"""The stages that read pictures: detections, embeddings and camera warps. Only what the cache lacks is computed."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence, take_frames
from mottrack.devices import numerics, prefetch
from mottrack.digests import digest
from mottrack.pipeline.camera import chain_cuts, chain_warps
from mottrack.pipeline.execute import Executor
from mottrack.pipeline.reuse import CachedDetections, CachedEmbeddings, CachedMotions, StoredVectors, chunks
from mottrack.pipeline.worker import Call, Failure
from mottrack.plugin.datasets import require_inputs
from mottrack.plugin.detectors import Detections, Frame, Selection, as_table, detect_frames, detector_inputs, frame_of
from mottrack.plugin.embedders import embed_frames
from mottrack.plugin.loader import Loader
from mottrack.progress import advance


class Stage(NamedTuple):
    """A ``detector`` or ``embedder`` with its SPEC, or the ``camera`` with its method."""

    kind: str
    spec: str

    def __str__(self) -> str:
        return "camera motion" if self.kind == "camera" else f"{self.kind} {self.spec}"


class Embeddings(Protocol):
    """The vectors of a table's boxes, which stay on disk until the process that tracks them loads them."""

    def select(self, rows: NDArray[np.int64]) -> "Embeddings": ...

    def load(self) -> NDArray[np.float32]: ...


@dataclass(frozen=True)
class Inputs:
    """All that methods read of one sequence.

    Attributes:
        embeddings: Those of the detections, by the embedder's SPEC.
        warps: (T, 2, 3) from each frame's predecessor to it, judged by what lies behind the detections.
        raw_warps: The same from the pictures alone, for methods that read no detections.
        cuts: (T,) Whether each frame starts a new shot.
        seconds: What each stage took when it was first computed.
        failures: The message of each stage that failed.
        devices: The kinds of device that networks ran on.
    """

    sequence: Sequence
    detections: BoxTable
    embeddings: Mapping[str, Embeddings] = field(default_factory=dict)
    warps: NDArray[np.float64] | None = None
    raw_warps: NDArray[np.float64] | None = None
    cuts: NDArray[np.bool_] | None = None
    seconds: Mapping[Stage, float] = field(default_factory=dict)
    failures: Mapping[Stage, str] = field(default_factory=dict)
    devices: frozenset[str] = frozenset()

    @classmethod
    def without_boxes(cls, sequence: Sequence) -> "Inputs":
        return cls(sequence, BoxTable.from_rows(sequence.length, [], []))

    @cached_property
    def detections_digest(self) -> str:
        return digest(self.detections)

    def with_detections(self, detections: BoxTable) -> "Inputs":
        """Other boxes, which have no embeddings yet."""
        failures = {stage: message for stage, message in self.failures.items() if stage.kind != "embedder"}
        return replace(self, detections=detections, embeddings={}, failures=failures)

    def thinned(self, stride: int, keep: NDArray[np.bool_]) -> "Inputs":
        """Every `stride`-th frame, with those of its detections that `keep` (N,) allows."""
        frames = range(0, self.sequence.length, stride)
        detections, rows = take_frames(self.detections, frames)
        return replace(
            self,
            sequence=self.sequence.strided(stride),
            detections=detections.select(keep[rows]),
            embeddings={spec: vectors.select(rows[keep[rows]]) for spec, vectors in self.embeddings.items()},
            warps=None if self.warps is None else chain_warps(self.warps, frames),
            raw_warps=None if self.raw_warps is None else chain_warps(self.raw_warps, frames),
            cuts=None if self.cuts is None else chain_cuts(self.cuts, frames),
            seconds={stage: seconds / stride for stage, seconds in self.seconds.items()},
        )


def extract_all(
    every: list[Inputs], stages: list[Stage], loader: Loader, executor: Executor, stride: int = 1
) -> list[Inputs]:
    """`extract` for each sequence. Where a pass fails, its stages run one by one, so only the faulty one is lost."""
    every = list(every)

    def attempt(indices: list[int], stages: list[Stage]) -> dict[int, str]:
        what = ", ".join(map(str, stages))
        calls = [
            Call(f"{what} on {every[index].sequence.name}", partial(extract, every[index], stages, loader, stride))
            for index in indices
        ]
        network, failed = any(_runs_a_network(stage, loader) for stage in stages), {}
        for position, found in executor.run(calls, "Reading pictures", network):
            index = indices[position]
            if not isinstance(found, Failure):
                every[index] = replace(found, sequence=every[index].sequence)  # whose labels are read already
            elif found.bad_input:
                raise found.as_error()
            else:
                failed[index] = f"{calls[position].name}: {found.message}"
        return failed

    failed = attempt(list(range(len(every))), stages) if stages else {}
    for stage in stages:
        for index, message in (attempt(sorted(failed), [stage]) if len(stages) > 1 else failed).items():
            every[index] = replace(every[index], failures={**every[index].failures, stage: message})
    return every


def _runs_a_network(stage: Stage, loader: Loader) -> bool:
    return stage.kind != "camera" and loader.choose(*stage).takes("device")


def extract(inputs: Inputs, stages: list[Stage], loader: Loader, stride: int = 1) -> Inputs:
    """`inputs` with the results of `stages` added. Each picture is decoded at most once.

    Args:
        stride: Only the boxes of every `stride`-th frame are embedded.
    """
    sequence, detections, seconds = inputs.sequence, inputs.detections, dict(inputs.seconds)
    walk = _Walk(sequence, [stage for stage in stages if stage.kind != "detector"], loader, stride)
    if detector := next((stage for stage in stages if stage.kind == "detector"), None):
        raw = CachedDetections(loader.choose(*detector), sequence, loader)
        if "pictures" not in detector_inputs(raw.choice):  # first, since its boxes' embeddings may be cached
            _Walk(sequence, [], loader, stride).over_detector(raw)
        if raw.frames:
            walk.over_boxes(_selection(raw).table(as_table(raw.frames)))
        walk.over_detector(raw)
        detections, seconds[detector] = _selection(raw).table(as_table(raw.frames)), raw.seconds
    else:
        walk.over_boxes(detections)
    advance(sequence.name, sequence.length, sequence.length)
    rows = np.arange(len(detections))
    vectors = {stage.spec: StoredVectors(cached.keys, rows) for stage, cached in walk.embeddings.items()}
    devices = {numerics(loader.device) for stage in stages if _runs_a_network(stage, loader)}
    inputs = replace(inputs, detections=detections)
    for cached in walk.cameras.values():
        inputs = replace(inputs, warps=cached.behind(detections), raw_warps=cached.warps, cuts=cached.cuts)
    return replace(
        inputs,
        embeddings={**inputs.embeddings, **vectors},
        seconds=seconds
        | {stage: cached.seconds for stage, cached in walk.embeddings.items()}
        | {stage: cached.seconds for stage, cached in walk.cameras.items()},
        devices=inputs.devices | devices,
    )


def embed_boxes(
    sequence: Sequence, boxes: BoxTable, embedders: Iterable[str], loader: Loader | None = None
) -> list[NDArray[np.float32]]:
    """(N, E) vectors from each embedder's SPEC, by way of the cache."""
    stages = [Stage("embedder", spec) for spec in embedders]
    found = extract(Inputs(sequence, boxes), stages, loader or Loader())
    return [found.embeddings[stage.spec].load() for stage in stages]


def _selection(raw: CachedDetections) -> Selection:
    return Selection(raw.choice, raw.class_names, raw.sequence)


class _Walk:
    """One pass through a sequence: first the frames whose boxes are known, then those left to the detector."""

    def __init__(self, sequence: Sequence, stages: list[Stage], loader: Loader, stride: int) -> None:
        for stage in stages:
            require_inputs(f"The {stage}", ["pictures"], [sequence])
        self.sequence, self.stride, self.next_row = sequence, stride, 0
        self.cameras = {stage: CachedMotions(stage.spec, sequence) for stage in stages if stage.kind == "camera"}
        self.embeddings = {
            stage: CachedEmbeddings(loader.choose(*stage), sequence, loader, stride)
            for stage in stages
            if stage.kind == "embedder"
        }
        self.watchers = [camera for camera in self.cameras.values() if camera.wants_pictures]

    def over_boxes(self, boxes: BoxTable) -> None:
        work, wanted = [], []
        for chunk in chunks(self.sequence):
            if chunk.start >= boxes.length or not (self.embeddings or self.watchers):
                break
            part, first_row = as_table(frame_of(boxes, frame) for frame in chunk), int(boxes.offsets[chunk.start])
            missing = [one for one in self.embeddings.values() if len(part) and not one.find(part, chunk, first_row)]
            frames = [frame for frame in chunk if self.watchers or (missing and len(self._due(boxes, frame)))]
            wanted += frames
            work += [(chunk, part, first_row, missing, frames)] if missing or frames else []
        self.next_row = len(boxes)
        if not work:
            return
        assert self.sequence.pictures is not None
        with closing(prefetch(map(self._show, self.sequence.pictures.read(wanted)))) as images:
            for chunk, part, first_row, missing, frames in work:
                advance(self.sequence.name, chunk.start, self.sequence.length)
                pairs = ((next(images), self._due(boxes, frame)) for frame in frames)
                for cached, vectors, seconds in _embed(missing, pairs):
                    cached.add(part, chunk, first_row, vectors, seconds)

    def over_detector(self, raw: CachedDetections) -> None:
        start, previous = len(raw.frames), raw.frames[-1] if raw.frames else None
        if start == self.sequence.length:
            return
        advance(self.sequence.name, start, self.sequence.length)
        raw.class_names = raw.model.class_names
        selection = _selection(raw)

        def pairs(stream: Iterator[tuple[Frame, Detections]], chunk: range) -> Iterator[tuple[Any, Any]]:
            found, seconds, resumed = [], 0.0, time.perf_counter()
            for index, (frame, detections) in zip(chunk, islice(stream, len(chunk)), strict=True):
                seconds += time.perf_counter() - resumed
                found.append(detections)
                advance(self.sequence.name, index + 1, self.sequence.length)
                self._show(frame.image)
                if self.embeddings and index % self.stride == 0:
                    yield frame.pixels, selection.frame(detections).boxes
                resumed = time.perf_counter()
            raw.add(found, seconds)

        with closing(detect_frames(raw.model, self.sequence, start, previous)) as stream:
            for chunk in (chunk for chunk in chunks(self.sequence) if chunk.start >= start):
                embedded = _embed(list(self.embeddings.values()), pairs(stream, chunk))
                part = selection.table(as_table(raw.frames[chunk.start :]))
                for cached, vectors, seconds in embedded if len(part) else ():
                    cached.add(part, chunk, self.next_row, vectors, seconds)
                self.next_row += len(part)

    def _due(self, boxes: BoxTable, frame: int) -> NDArray[np.float64]:
        """The boxes of a frame that are to be embedded."""
        return boxes.boxes[boxes.rows(frame) if frame % self.stride == 0 else slice(0)]

    def _show(self, image: Any) -> Any:
        for camera in self.watchers:
            camera.show(image)
        return image


def _embed(
    missing: list[CachedEmbeddings], pairs: Iterable[tuple[Any, Any]]
) -> list[tuple[CachedEmbeddings, NDArray[np.float32], float]]:
    """Use up `pairs` of a picture and its boxes. For each of `missing`: its vectors, and the seconds that they took."""
    embedders = [cached.model for cached in missing]
    before = [embedder.seconds for embedder in embedders]
    frames = list(embed_frames(embedders, pairs) if embedders else ([] for _ in pairs))
    results = []
    for position, embedder in enumerate(embedders):
        vectors = [frame[position] for frame in frames] or [np.zeros((0, embedder.dimensions), np.float32)]
        results.append((missing[position], np.concatenate(vectors), embedder.seconds - before[position]))
    return results
