"""Contract checks for plugin authors' own tests. Each takes a SPEC, and raises if the component breaks its contract.

Pass ``plugins=["file.py"]`` for a plugin that is not installed. The inputs come from the synthetic demo scene.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence
from mottrack.engine.protocol import inputs_of
from mottrack.engine.sequence import track_frame, track_sequence
from mottrack.plugin.datasets import open_data
from mottrack.plugin.detectors import create_detector, detect_frames
from mottrack.plugin.embedders import create_embedder
from mottrack.plugin.registry import load_registry
from mottrack.plugin.trackers import create_tracker

Files = Iterable[str | Path]


def check_embedder(spec: str, plugins: Files = ()) -> None:
    """Vectors are finite, repeatable, independent of the batch, and not the same for everything."""
    embedder = create_embedder(spec, device="cpu", registry=load_registry(plugins))
    sequence, detections = _scene()
    assert sequence.pictures
    image, boxes = next(iter(sequence.pictures)), detections.boxes[detections.rows(0)]
    vectors = embedder.embed(image, boxes)
    _require(
        np.allclose(vectors, embedder.embed(image, boxes), atol=1e-5), spec, "gives other vectors on a second call"
    )
    alone = np.concatenate([embedder.embed(image, box[None]) for box in boxes])
    _require(
        np.allclose(vectors, alone, atol=1e-3), spec, "gives a crop a vector that depends on the rest of its batch"
    )
    _require(np.ptp(vectors, axis=0).max() > 1e-6, spec, "gives every crop the same vector")
    for level in (0, 255):
        embedder.embed(np.full_like(image, level), boxes)  # raises on a vector that is not finite


def check_tracker(spec: str, plugins: Files = (), **settings: Any) -> None:
    """Output is valid, empty frames included; it is repeatable; and two instances share no state.

    `settings` go to `create_tracker`.
    """
    registry = load_registry(plugins)
    sequence, detections = _scene()
    detections = detections.select(detections.frames % 10 != 7)
    vectors = np.random.default_rng(0).normal(size=(len(detections), 16)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    solo, *pair = (create_tracker(spec, fps=sequence.fps, registry=registry, **settings) for _ in range(3))
    assert sequence.pictures
    images = list(sequence.pictures) if "image" in inputs_of(solo) else None
    expected = track_sequence(solo, detections, embeddings=vectors, public=detections, images=images)
    _require(len(expected) > 0, spec, "shows no track")
    for frame in range(detections.length):
        at, shown = detections.rows(frame), expected.rows(frame)
        inputs = detections.boxes[at], detections.scores[at], detections.labels[at], vectors[at]
        for tracker in pair:
            tracked = track_frame(tracker, *inputs, public=inputs[0], image=images[frame] if images else None)
            same = np.array_equal(tracked.ids, expected.ids[shown]) and np.allclose(
                tracked.boxes, expected.boxes[shown]
            )
            _require(same, spec, f"differs between instances in frame {frame + 1}: is it random, or is state shared?")


def check_cost(spec: str, plugins: Files = ()) -> None:
    """It gives one number per pair, never NaN, is repeatable, and lets some pairs match."""
    check_tracker("sort", plugins, cost=spec)
    tracker = create_tracker("sort:min_hits=1", cost=spec, registry=load_registry(plugins))
    ids = [
        track_frame(tracker, np.array([[0.0, 0, 20, 40]]), np.ones(1), np.ones(1, int), np.ones((1, 4))).ids
        for _ in range(4)
    ]
    _require(np.array_equal(ids[0], ids[-1]), spec, "does not match a box to itself; lower must be better")


def check_filter(spec: str, plugins: Files = ()) -> None:
    """It gives one boolean per candidate, with or without public boxes, and is repeatable."""
    check_tracker("sort", plugins, public_filter=spec)
    tracker = create_tracker("sort", public_filter=spec, registry=load_registry(plugins))
    track_frame(tracker, np.array([[0.0, 0, 20, 40]]), np.ones(1), np.ones(1, int), public=np.zeros((0, 4)))


def check_detector(spec: str, plugins: Files = ()) -> None:
    """Its output is valid, and a run that resumes gives what an unbroken one does."""
    detector = create_detector(spec, device="cpu", registry=load_registry(plugins))
    sequence = _scene()[0].window(range(3))
    _, before, last = (found for _, found in detect_frames(detector, sequence))
    ((_, resumed),) = detect_frames(detector, sequence, start=2, previous=before)
    same = resumed.boxes.shape == last.boxes.shape and np.allclose(resumed.boxes, last.boxes, atol=0.1)
    _require(same, spec, "gives other boxes when a run resumes: is it random, or does it keep state?")


def _scene() -> tuple[Sequence, BoxTable]:
    sequence = open_data("demo")[0].window(range(30))
    detections = sequence.public()
    assert detections is not None
    return sequence, detections


def _require(holds: Any, spec: str, failure: str) -> None:
    if not holds:
        raise AssertionError(f"{spec} {failure}")
