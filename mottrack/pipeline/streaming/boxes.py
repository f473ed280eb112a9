"""Where `track` gets its boxes: from a detector, a file, or the sequence's own detections."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.data.limits import MAX_FRAMES
from mottrack.data.reading import read_detections
from mottrack.data.sequence import Sequence
from mottrack.errors import InputError
from mottrack.pipeline.streaming.source import Camera
from mottrack.plugin.component import Choice
from mottrack.plugin.detectors import NO_DETECTIONS, Detections, Detector, Frame, Selection, frame_of, sequence_frames


class Boxes(NamedTuple):
    """Each frame with its detections, and what their labels mean."""

    stream: Iterator[tuple[Frame, Detections]]
    class_names: dict[int, str]
    several_classes: bool


def detected_boxes(sequence: Sequence, images: Iterable[Any], choice: Choice, device: str) -> Boxes:
    frames = sequence_frames(choice, sequence, images=images)
    detector = Detector(choice, device)
    if isinstance(sequence.pictures, Camera):
        detector.batcher.size = 1  # waiting for a batch would delay every frame
    selection = Selection(choice, detector.class_names, sequence)
    stream = ((frame, selection.frame(raw)) for frame, raw in detector.stream(frames))
    return Boxes(stream, selection.class_names, len(sequence.scored_classes or selection.class_names) != 1)


def given_boxes(sequence: Sequence, images: Iterable[Any], path: Path | None, **options: Any) -> Boxes:
    """The boxes in `path`, or else the sequence's own, or else none. `options` are those of `read_detections`."""
    table = _read_file(path, sequence, **options) if path else sequence.public()
    stream = (
        (Frame(index, image=image), NO_DETECTIONS if table is None else frame_of(table, index))
        for index, image in enumerate(images)
    )
    classes = sequence.scored_classes or (() if table is None else np.unique(table.labels))
    return Boxes(stream, dict(sequence.class_names), len(classes) > 1 or (table is None and not sequence.class_names))


def _read_file(path: Path, sequence: Sequence, **options: Any) -> BoxTable:
    """A file of detections, which may run past the pictures only when those are a video that breaks off."""
    if isinstance(sequence.pictures, Camera):
        raise InputError("A camera needs --detector, not a file of detections.")
    if sequence.length < MAX_FRAMES or not sequence.pictures:
        return read_detections(path, sequence, **options)
    try:
        return read_detections(path, replace(sequence, length=len(sequence.pictures)), **options)
    except InputError as fault:
        try:
            table = read_detections(path, sequence, **options)
        except InputError:
            raise fault from None
        try:
            deque(sequence.pictures, maxlen=0)
        except InputError:
            return table
        raise
