"""Gathers what the rows of a grid read on each sequence, once for all of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import gcd

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable
from mottrack.data.masks import require_masks
from mottrack.data.sequence import Sequence
from mottrack.errors import InputError
from mottrack.pipeline.caching.entries import EmbeddingEntries
from mottrack.pipeline.caching.models import uses_device
from mottrack.pipeline.controls import jittered
from mottrack.pipeline.extract import Extracted, extract, no_boxes
from mottrack.pipeline.workers.executors import Executor
from mottrack.pipeline.workers.toolbox import Toolbox
from mottrack.pipeline.workers.worker import Failure


@dataclass
class Feed:
    """One sequence's detections under one jitter, with their embeddings and the camera's warps.

    Attributes:
        detections: None while a detector has not given them, or if no row reads them.
        failures: The message of each embedder that failed, by its SPEC, and of ``"--detector"`` and ``"--camera"``.
    """

    sequence: Sequence
    detections: BoxTable | None
    embeddings: dict[str, EmbeddingEntries] = field(default_factory=dict)
    warps: NDArray[np.float64] | None = None
    seconds: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Request:
    """One pass through a sequence's pictures. `source` is its detections, or a detector's SPEC."""

    toolbox: Toolbox
    sequence: Sequence
    source: BoxTable | str
    embedders: tuple[str, ...]
    camera: str | None
    stride: int

    @property
    def parts(self) -> list[str]:
        detector, camera = ["--detector"] * isinstance(self.source, str), ["--camera"] * bool(self.camera)
        return [*detector, *self.embedders, *camera]

    @property
    def network(self) -> bool:
        specs = [("detector", self.source)] if isinstance(self.source, str) else []
        specs += [("embedder", spec) for spec in self.embedders]
        return any(uses_device(self.toolbox.choose(kind, spec)) for kind, spec in specs)


def gather_feeds(
    feeds: list[Feed],
    detector: str | None,
    embedders: Mapping[float, tuple[str, ...]],
    camera: str | None,
    strides: tuple[int, ...],
    seed: int,
    executor: Executor,
) -> dict[float, list[Feed]]:
    """Fill `feeds`, and derive from them those of each jitter.

    Args:
        embedders: The SPECs that are wanted under each jitter. A jittered box is cropped afresh.
    """

    def request(feed: Feed, jitter: float) -> _Request:
        source = feed.detections if feed.detections is not None else detector or no_boxes(feed.sequence)
        method = camera if feed.sequence.pictures and not jitter else None
        return _Request(executor.toolbox, feed.sequence, source, embedders.get(jitter, ()), method, gcd(*strides))

    _fill([(feed, request(feed, 0.0)) for feed in feeds], executor)
    found = {0.0: feeds}
    for feed in feeds:
        if feed.detections is not None:
            require_masks(feed.sequence, feed.detections)
    for jitter in embedders.keys() - {0.0}:
        found[jitter] = [_jitter_feed(feed, jitter, seed) for feed in feeds]
        _fill([(feed, request(feed, jitter)) for feed in found[jitter] if feed.detections is not None], executor)
    return found


def _jitter_feed(feed: Feed, jitter: float, seed: int) -> Feed:
    detections = None if feed.detections is None else jittered(feed.detections, jitter, seed)
    return replace(feed, detections=detections, embeddings={}, failures=dict(feed.failures))


def _fill(requests: list[tuple[Feed, _Request]], executor: Executor) -> None:
    """When a shared pass fails, each of its parts runs alone, so that only the one at fault is lost."""
    failed = _attempt(requests, executor)
    _attempt([(feed, replace(request, embedders=(), camera=None)) for feed, request in failed], executor)
    alone = []
    for feed, request in failed:
        alone.append((feed, replace(request, source=no_boxes(feed.sequence), embedders=())))
        if feed.detections is not None:
            alone += [
                (feed, replace(request, source=feed.detections, embedders=(spec,), camera=None))
                for spec in request.embedders
            ]
    _attempt(alone, executor)


def _attempt(requests: list[tuple[Feed, _Request]], executor: Executor) -> list[tuple[Feed, _Request]]:
    """Returns the requests that failed with more than one part."""
    requests = [(feed, request) for feed, request in requests if request.parts]
    network, failed = any(request.network for _, request in requests), []
    for index, result in executor.map(_serve, [request for _, request in requests], network, "Reading pictures"):
        feed, request = requests[index]
        if not isinstance(result, Failure):
            _take(feed, request, result)
        elif result.bad_input:
            raise InputError(result.message)
        elif len(request.parts) > 1:
            failed.append((feed, request))
        else:
            (part,) = request.parts
            name = {"--detector": f"detector {request.source}", "--camera": "camera motion"}.get(
                part, f"embedder {part}"
            )
            feed.failures[part] = f"{name} on {feed.sequence.name}: {result.message}"
    return failed


def _take(feed: Feed, request: _Request, found: Extracted) -> None:
    feed.embeddings.update(zip(request.embedders, found.embeddings, strict=True))
    if isinstance(request.source, str):
        feed.detections, feed.seconds["detect"] = found.detections, found.detect_seconds
    if request.camera:
        feed.warps, feed.seconds["camera"] = found.warps, found.camera_seconds


def _serve(request: _Request) -> Extracted:
    toolbox = request.toolbox
    source = toolbox.choose("detector", request.source) if isinstance(request.source, str) else request.source
    embedders = [toolbox.choose("embedder", spec) for spec in request.embedders]
    return extract(request.sequence, source, embedders, request.camera, toolbox.models, request.stride)
