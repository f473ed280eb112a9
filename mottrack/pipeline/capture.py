"""What `track` reads: a video, a folder of pictures, a sequence, detections alone, a camera or a stream."""

import logging
import math
import time
from collections.abc import Iterator
from pathlib import Path

from mottrack.data.files import list_names
from mottrack.data.opencv import load_cv2
from mottrack.data.pictures import Picture, Pictures, is_picture, open_pictures
from mottrack.data.sequence import DEFAULT_FPS, Sequence
from mottrack.data.stream import Stream, Unending, is_stream
from mottrack.errors import InputError
from mottrack.plugin.datasets import open_data
from mottrack.plugin.registry import Registry

log = logging.getLogger(__name__)

_TABLE_SUFFIXES = (".txt", ".csv", ".tsv", ".json", ".xml")


class Camera(Unending):
    """A camera's pictures as they come."""

    def __init__(self, index: int) -> None:
        self.index = index
        self._capture = load_cv2().VideoCapture(index)
        if not self._capture.isOpened():
            raise InputError(f"Camera {index} cannot be opened. Check that it is connected, free and permitted.")

    @property
    def fps(self) -> float | None:
        return max(self._capture.get(load_cv2().CAP_PROP_FPS), 0) or None

    def close(self) -> None:
        self._capture.release()

    def timed(self) -> Iterator[tuple[float | None, Picture]]:
        cv2, started, seconds = load_cv2(), None, -math.inf
        period = 1 / (self.fps or DEFAULT_FPS)
        while (grabbed := self._capture.read())[0]:
            started = started or time.monotonic()
            # Pictures that waited in the camera's buffer arrive at once, but were not taken at once.
            seconds = max(time.monotonic() - started, seconds + period)
            yield seconds, cv2.cvtColor(grabbed[1], cv2.COLOR_BGR2RGB)
        raise InputError(f"Camera {self.index} stopped giving pictures.")


def is_table(source: object) -> bool:
    """Whether it names a file of boxes, not of pictures."""
    return not is_stream(source) and Path(str(source)).suffix.lower() in _TABLE_SUFFIXES


def open_source(source: str | int | Path, fps: float | None, registry: Registry, reconnect_seconds: float) -> Sequence:
    """The source as a sequence. A camera or a stream has the greatest length allowed."""
    pictures: Pictures
    path = None if is_stream(source) else Path(str(source)).expanduser()
    if path is None:
        pictures = Stream(str(source), reconnect_seconds)
        name = pictures.name
    elif isinstance(source, int) or (str(source).isdecimal() and not path.exists()):
        pictures, name = Camera(int(str(source))), f"Camera {source}"
    elif is_table(path) or (path / "img1").is_dir() or (path.is_dir() and not any(map(is_picture, list_names(path)))):
        sequence, *others = open_data(path, registry=registry, fps=fps)
        if others:
            raise InputError(f"{path} holds {len(others) + 1} sequences. Name one, or use mottrack compare.")
        return sequence
    else:
        pictures, name = open_pictures(path), path.resolve().stem
    if fps is None and (fps := pictures.fps) is None:
        log.info("%s states no frame rate; assuming %g. Set it with --fps.", path or name, fps := DEFAULT_FPS)
    return Sequence(name, len(pictures), fps, class_names={}, pictures=pictures, path=path)
