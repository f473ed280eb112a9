"""Detector plugins: what they are given and return, and the batching, checks and class selection around them."""

from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable, find_bad_box
from mottrack.data.classes import match_class
from mottrack.data.masks import encode_masks
from mottrack.data.sequence import ANY_OBJECT, Sequence
from mottrack.devices import Batcher, download, numerics, prefetch, upload
from mottrack.errors import InputError, suggest
from mottrack.plugin.component import Choice
from mottrack.plugin.datasets import require_inputs
from mottrack.plugin.model import Model, batches, checked_image
from mottrack.plugin.registry import Registry, load_registry

# The built-in networks report boxes down to this score, so that any threshold can be applied to cached output.
LOWEST_SCORE = 0.01


class Detections(NamedTuple):
    """The boxes of one frame. A plugin may fill it with arrays, lists or tensors.

    Attributes:
        boxes: (N, 4) x1, y1, x2, y2 in the picture's pixels.
        scores: (N,) From 0 to 1.
        labels: (N,) Keys of the detector's `class_names`.
        masks: None, or from a plugin (N, H, W) booleans. The core hands them on as (N,) COCO run-length codes.
    """

    boxes: Any
    scores: Any
    labels: Any
    masks: Any = None

    def select(self, keep: Any) -> "Detections":
        masks = None if self.masks is None else self.masks[keep]
        return Detections(self.boxes[keep], self.scores[keep], self.labels[keep], masks)


NO_DETECTIONS = Detections(np.empty((0, 4)), np.empty(0), np.empty(0, np.int64))


@dataclass(eq=False)
class Frame:
    """A detector's inputs for one frame. Those that its `Entry.needs` does not name are None.

    Attributes:
        index: The frame's place in the whole sequence, from 0.
        size: Width and height, if known.
        image: (H, W, 3) RGB, for ``"pictures"``.
        truth: The labelled boxes that count in a score, for ``"truth"``.
        public: The sequence's own detections, for ``"public"``.
        previous: All that this detector returned for the frame before, for ``"previous"``.
        time: In seconds, where the source records it.
        columns: Further columns of the boxes that a file gives for this frame.
    """

    index: int = 0
    size: tuple[int, int] | None = None
    image: Any = None
    truth: Any = None
    public: Any = None
    previous: Any = None
    time: float | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    _tensor: Any = field(default=None, repr=False)

    def tensor(self, device: str) -> Any:
        """The picture as an (H, W, 3) uint8 tensor. It is uploaded once, and embedders crop from the same copy."""
        self._tensor = upload(self.image if self._tensor is None else self._tensor, device)
        return self._tensor

    @property
    def pixels(self) -> Any:
        """The picture where it is cheapest to crop: on the GPU if it is there already."""
        return self._tensor if self._tensor is not None and self._tensor.is_cuda else self.image


class DetectorPlugin(Protocol):
    """What a detector's factory returns. It keeps no state between calls, so that a run can resume at any frame.

    Two attributes are optional:

    - ``class_names``: ``{label: name}``. Without it, labels are taken to be the data's own.
    - ``batch_size``: the most frames it wants in one call, 1 by default.
    """

    def detect(self, frames: list[Frame]) -> list[Detections]: ...


def as_table(frames: Iterable[Detections]) -> BoxTable:
    """Join the detections of consecutive frames."""
    boxes, scores, labels, masks = zip(NO_DETECTIONS, *frames, strict=True)
    masked = [column for column in masks if column is not None]
    extra: dict[str, NDArray[Any]] = {"masks": np.concatenate(masked)} if masked else {}
    offsets = np.cumsum([len(column) for column in scores])
    return BoxTable(
        offsets, np.concatenate(boxes), np.concatenate(scores), np.concatenate(labels), np.full(offsets[-1], -1), extra
    )


def frame_of(table: BoxTable, frame: int) -> Detections:
    return Detections(table.boxes, table.scores, table.labels, table.extra.get("masks")).select(table.rows(frame))


class Selection:
    """Applies the options ``min_score`` and ``classes``, and translates labels by name.

    Args:
        detector_names: The detector's classes, or None if its labels are already the data's.
        sequence: The data, whose scored classes are the targets. If it has none, classes are numbered from 1.

    Attributes:
        class_names: The meaning of the labels that come out.
    """

    def __init__(
        self, choice: Choice, detector_names: Mapping[int, str] | None, sequence: Sequence | None = None
    ) -> None:
        self._min_score = choice.options["min_score"]
        self._labels: dict[int, int] | None = None
        self.class_names = dict(sequence.class_names) if sequence else {}
        classes, detector = choice.options["classes"], f"The {choice.component}"
        if not detector_names and not classes:
            return
        sources = detector_names or self.class_names
        targets = _targets(classes, sources, detector)
        if sequence is None or not self.class_names:
            self.class_names = scored = dict(enumerate(dict.fromkeys(targets.values()), 1))
        else:
            scored = {label: sequence.class_names[label] for label in sequence.scored_classes}
        if scored == ANY_OBJECT and (classes or len(sources) == 1):
            self._labels = dict.fromkeys(targets, *scored)
        elif classes and classes != "all":
            self._labels = {label: _find(name, scored, "The data") for label, name in targets.items()}
        else:
            matches = {label: match_class(name, scored) for label, name in targets.items()}
            self._labels = {label: match for label, match in matches.items() if match is not None}
        if not self._labels:
            detected = [name for name in dict.fromkeys(sources.values()) if name != "N/A"]  # COCO's unused numbers
            example = next(iter(detected), "all")
            example += "" if scored == ANY_OBJECT else f":{next(iter(scored.values()), '')}"
            raise InputError(
                f"{detector} has no class named like the data's ({', '.join(scored.values())}). Say which to use "
                f"in its options, as in classes={example}. It detects: {', '.join(detected)}."
            )

    def frame(self, raw: Detections) -> Detections:
        kept = raw.select(self._keeps(raw))
        return kept._replace(labels=self._translate(kept.labels))

    def table(self, raw: BoxTable) -> BoxTable:
        kept = raw.select(self._keeps(raw))
        return replace(kept, labels=self._translate(kept.labels))

    def _keeps(self, raw: Detections | BoxTable) -> Any:
        confident = raw.scores >= self._min_score
        return confident if self._labels is None else confident & np.isin(raw.labels, list(self._labels))

    def _translate(self, labels: NDArray[np.int64]) -> NDArray[np.int64]:
        if self._labels is None:
            return labels
        return np.array([self._labels[label] for label in labels.tolist()], np.int64)


def _targets(classes: str | None, sources: Mapping[int, str], detector: str) -> dict[int, str]:
    """For ``person+truck:car``, each chosen label of the detector and the name that it is to have."""
    if classes in (None, "all"):
        return dict(sources)
    items = (item.partition(":") for item in str(classes).replace(",", "+").split("+") if item.strip())
    return {_find(source.strip(), sources, detector): (target or source).strip() for source, _, target in items}


def _find(name: str, names: Mapping[int, str], owner: str) -> int:
    label = match_class(name, names)
    if label is None:
        raise InputError(f"{owner} has no class {name!r}. {suggest(name, set(names.values()))}")
    return label


class Detector(Model):
    """A detector plugin, with batching in front of it and checks behind it.

    Attributes:
        class_names: The meaning of its raw labels, or None if they are the data's own.
    """

    def __init__(self, choice: Choice, device: str = "auto", **supplied: Any) -> None:
        super().__init__(choice, device, **supplied)
        self.inputs = detector_inputs(choice)
        if not callable(getattr(self.model, "detect", None)):
            raise self._broken("must have detect(frames)")
        names = getattr(self.model, "class_names", None)
        self.class_names: dict[int, str] | None = dict(enumerate(names)) if isinstance(names, list | tuple) else names
        size = 1 if "previous" in self.inputs else max(getattr(self.model, "batch_size", 1), 1)
        # A GPU rounds differently at each batch size, and detections must be the same in every run.
        self.batcher = Batcher(size, self.device, halves=numerics(self.device) == "cpu")

    @cached_property
    def selection(self) -> Selection:
        """What `detect` keeps. Its `class_names` name the labels that `detect` returns."""
        return Selection(self.choice, self.class_names)

    def detect(self, image: Any) -> Detections:
        """The boxes in one (H, W, 3) uint8 RGB picture that pass ``min_score`` and ``classes``."""
        if self.inputs != {"pictures"}:
            raise InputError(f"The {self.choice.component} needs a whole sequence: use mottrack.track.")
        image = download(checked_image(image))
        ((_, raw),) = self.stream([Frame(0, (image.shape[1], image.shape[0]), image)])
        return self.selection.frame(raw)

    def stream(self, frames: Iterable[Frame], previous: Detections | None = None) -> Iterator[tuple[Frame, Detections]]:
        """Each frame with its raw detections. If `frames` raises an error, the frames before it are yielded first."""
        runs = batches(
            frames,
            fits=lambda batch, frame: frame.size == batch[0].size,
            is_full=lambda batch: len(batch) >= self.batcher.size,
        )
        for batch in runs:
            if "previous" in self.inputs:
                batch[0].previous = NO_DETECTIONS if previous is None else previous
            found = [one for part in self._run(self._detect_batch, batch) for one in part]
            yield from zip(batch, found, strict=True)
            previous = found[-1]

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
        if bad := find_bad_box(boxes):
            raise self._broken(f"returned a bad box {where}: {bad.problem}")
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


def create_detector(spec: str, *, device: str = "auto", registry: Registry | None = None, **options: Any) -> Detector:
    """Load the detector that `spec` names. `options` override those in its text."""
    return Detector((registry or load_registry()).choose("detector", spec, options), device)


def detector_inputs(choice: Choice) -> frozenset[str]:
    """Which of ``"pictures"``, ``"truth"``, ``"public"`` and ``"previous"`` a detector reads."""
    needs = frozenset(choice.component.entry.needs) & {"pictures", "truth", "public", "previous"}
    return needs if needs & {"truth", "public"} else needs | {"pictures"}


def sequence_frames(choice: Choice, sequence: Sequence, start: int = 0) -> Iterator[Frame]:
    """The inputs that a detector reads, from frame `start` on."""
    inputs = detector_inputs(choice)
    require_inputs(f"The {choice.component}", inputs, [sequence])
    truth = sequence.scored_truth() if "truth" in inputs else None
    public = sequence.public() if "public" in inputs else None
    frames = range(start, sequence.length)
    images = sequence.pictures.read(frames) if sequence.pictures and "pictures" in inputs else repeat(None, len(frames))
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
