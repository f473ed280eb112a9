"""From frames to checked detections, through any detector plugin."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from mottrack.data.masks import encode_masks
from mottrack.data.sequence import Sequence
from mottrack.devices import Batcher, download, numerics, prefetch
from mottrack.errors import InputError, MottrackError, PluginError
from mottrack.pipeline.components.detector_classes import Selection
from mottrack.pipeline.components.detector_protocol import NO_DETECTIONS, Detections, Frame, frame_of
from mottrack.pipeline.components.embedders import checked_image
from mottrack.plugin.component import Choice
from mottrack.plugin.registry import Registry, load_registry


class Detector:
    """A detector plugin, with batching in front of it and checks behind it.

    Attributes:
        class_names: The meaning of its raw labels, or None if they are the data's own.
    """

    def __init__(self, choice: Choice, device: str = "auto") -> None:
        numerics(device)  # refuses a mistyped device, even for a plugin that takes none
        self.choice = choice
        self.inputs = detector_inputs(choice)
        self.model = choice.create(device=device)
        if not callable(getattr(self.model, "detect", None)):
            raise self._broken("must have detect(frames)")
        names = getattr(self.model, "class_names", None)
        self.class_names: dict[int, str] | None = dict(enumerate(names)) if isinstance(names, list | tuple) else names
        self.batcher = Batcher(1 if "previous" in self.inputs else max(getattr(self.model, "batch_size", 1), 1))

    @cached_property
    def selection(self) -> Selection:
        """What `detect` keeps. Its `class_names` name the labels that `detect` returns."""
        return Selection(self.choice, self.class_names)

    def detect(self, image: Any) -> Detections:
        """The boxes in one (H, W, 3) uint8 RGB picture that pass ``min_score`` and ``classes``."""
        if self.inputs != {"pictures"}:
            raise InputError(f"The {self.choice.component} needs a whole sequence: use mottrack.track.")
        image = download(checked_image(image))
        return self.selection.frame(self._detect_batch([Frame(0, (image.shape[1], image.shape[0]), image)])[0])

    def stream(self, frames: Iterable[Frame], previous: Detections | None = None) -> Iterator[tuple[Frame, Detections]]:
        """Each frame with its raw detections. If `frames` raises an error, the frames before it are yielded first."""
        for batch in self._batches(frames):
            if "previous" in self.inputs:
                batch[0].previous = NO_DETECTIONS if previous is None else previous
            try:
                found = [one for part in self.batcher.run(self._detect_batch, batch) for one in part]
            except MottrackError:
                raise
            except Exception as error:
                raise self.choice.component.failure(error) from error
            yield from zip(batch, found, strict=True)
            previous = found[-1]

    def _batches(self, frames: Iterable[Frame]) -> Iterator[list[Frame]]:
        batch: list[Frame] = []
        try:
            for frame in frames:
                if batch and frame.size != batch[0].size:
                    yield batch
                    batch = []
                batch.append(frame)
                if len(batch) >= self.batcher.size:
                    yield batch
                    batch = []
        except Exception:
            if batch:
                yield batch
            raise
        if batch:
            yield batch

    def _detect_batch(self, frames: list[Frame]) -> list[Detections]:
        found = list(self.model.detect(frames))
        if len(found) != len(frames):
            raise self._broken(f"returned {len(found)} results for {len(frames)} frames")
        return [self._checked(Detections(*one), frame) for one, frame in zip(found, frames, strict=True)]

    def _checked(self, found: Detections, frame: Frame) -> Detections:
        boxes, scores, labels = (download(column).astype(np.float64) for column in found[:3])
        boxes = boxes if boxes.size else boxes.reshape(0, 4)
        where = f"in frame {frame.index + 1}"
        if boxes.shape[1:] != (4,) or not scores.shape == labels.shape == boxes.shape[:1]:
            shapes = f"{boxes.shape}, {scores.shape}, {labels.shape}"
            raise self._broken(f"returned the shapes {shapes} {where}; expected (N, 4), (N,), (N,)")
        if not all(np.isfinite(column).all() for column in (boxes, scores, labels)):
            raise self._broken(f"returned NaN or infinity {where}")
        if (boxes[:, 2:] < boxes[:, :2]).any():
            raise self._broken(f"returned a box with swapped corners {where}; boxes are x1, y1, x2, y2")
        if self.class_names and (unnamed := set(labels.tolist()) - set(self.class_names)):
            raise self._broken(f"returned the label {unnamed.pop():g} {where}, which its class_names lack")
        masks = None if found.masks is None else download(found.masks)
        if masks is not None and len(masks) != len(boxes):
            raise self._broken(f"returned {len(masks)} masks for {len(boxes)} boxes {where}")
        if masks is not None and masks.dtype != object:
            if masks.size and frame.size and masks.shape[1:] != frame.size[::-1]:
                raise self._broken(f"returned masks of shape {masks.shape} {where}; they must cover the picture")
            masks = encode_masks(masks > 0.5) if masks.size else np.empty(0, object)
        return Detections(boxes, scores, labels.astype(np.int64), masks)

    def _broken(self, what: str) -> PluginError:
        return PluginError(f"The {self.choice.component} from {self.choice.component.provider} {what}.")


def create_detector(spec: str, *, device: str = "auto", registry: Registry | None = None, **options: Any) -> Detector:
    """Load the detector that `spec` names. `options` override those in its text."""
    return Detector((registry or load_registry()).choose("detector", spec, options), device)


def network_options(choice: Choice) -> dict[str, Any]:
    """The options that change a detector's raw output, for cache keys: not ``min_score`` or ``classes``."""
    return {name: choice.options[name] for name in choice.component.options}


def detector_inputs(choice: Choice) -> frozenset[str]:
    """Which of ``"pictures"``, ``"truth"``, ``"public"`` and ``"previous"`` a detector reads."""
    needs = frozenset(choice.component.entry.needs) & {"pictures", "truth", "public", "previous"}
    return needs if needs & {"truth", "public"} else needs | {"pictures"}


def sequence_frames(
    choice: Choice, sequence: Sequence, start: int = 0, images: Iterable[Any] | None = None
) -> Iterator[Frame]:
    """The inputs that a detector reads, from frame `start` on. `images` replace the sequence's pictures."""
    inputs = detector_inputs(choice)
    at_hand = {"pictures": sequence.pictures, "truth": sequence.has_truth, "public": sequence.has_public}
    for name, what in (("pictures", "pictures"), ("truth", "ground truth"), ("public", "public detections")):
        if name in inputs and not at_hand[name]:
            raise InputError(f"The {choice.component} needs {what}, and {sequence.name} has none.")
    truth = sequence.scored_truth() if "truth" in inputs else None
    public = sequence.public() if "public" in inputs else None
    frames = range(start, sequence.length)
    if images is None:
        images = (
            sequence.pictures.read(frames) if sequence.pictures and "pictures" in inputs else repeat(None, len(frames))
        )
    return (
        Frame(
            sequence.source_frames[frame],
            sequence.size if image is None else (image.shape[1], image.shape[0]),
            image,
            truth=None if truth is None else frame_of(truth, frame),
            public=None if public is None else frame_of(public, frame),
        )
        for image, frame in zip(images, frames, strict=False)
    )


def detect_frames(
    detector: Detector, sequence: Sequence, start: int = 0, previous: Detections | None = None
) -> Generator[tuple[Frame, Detections], None, None]:
    """Each frame from `start` on with its raw detections. To resume, `previous` is those of the frame before."""
    frames = sequence_frames(detector.choice, sequence, start)
    with closing(prefetch(frames, 2 * detector.batcher.size)) as decoded:
        yield from detector.stream(decoded, previous)
