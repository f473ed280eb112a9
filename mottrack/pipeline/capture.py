"""What `track` reads: a video, a folder of pictures, a sequence folder or a camera."""

import logging
import math
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from mottrack.data.files import list_names
from mottrack.data.limits import MAX_FRAMES
from mottrack.data.opencv import load_cv2
from mottrack.data.pictures import Picture, Pictures, is_picture, open_pictures
from mottrack.data.sequence import DEFAULT_FPS, Sequence
from mottrack.errors import InputError
from mottrack.plugin.datasets import open_data
from mottrack.plugin.registry import Registry

log = logging.getLogger(__name__)


class Camera(Pictures):
    """A camera's pictures as they come."""

    def __init__(self, index: int) -> None:
        self.index = index
        self._capture = load_cv2().VideoCapture(index)
        if not self._capture.isOpened():
            raise InputError(f"Camera {index} cannot be opened. Check that it is connected, free and permitted.")

    def __len__(self) -> int:
        return MAX_FRAMES

    @property
    def digest(self) -> str:
        raise InputError("A camera's pictures cannot be cached.")

    @property
    def fps(self) -> float | None:
        return max(self._capture.get(load_cv2().CAP_PROP_FPS), 0) or None

    def read(self, frames: Iterable[int] | None = None) -> Iterator[Picture]:
        return (image for _, image in self.timed())

    def timed(self) -> Iterator[tuple[float | None, Picture]]:
        cv2, started, seconds = load_cv2(), None, -math.inf
        period = 1 / (self.fps or DEFAULT_FPS)
        try:
            while (grabbed := self._capture.read())[0]:
                started = started or time.monotonic()
                # Pictures that waited in the camera's buffer arrive at once, but were not taken at once.
                seconds = max(time.monotonic() - started, seconds + period)
                yield seconds, cv2.cvtColor(grabbed[1], cv2.COLOR_BGR2RGB)
        finally:
            self._capture.release()
        raise InputError(f"Camera {self.index} stopped giving pictures.")


def open_source(source: str | int | Path, fps: float | None, registry: Registry) -> Sequence:
    """The source as a sequence. A camera has the greatest length allowed."""
    path = Path(str(source)).expanduser()
    pictures: Pictures
    if isinstance(source, int) or (str(source).isdecimal() and not path.exists()):
        pictures = Camera(int(str(source)))
    elif (path / "img1").is_dir() or (path.is_dir() and not any(map(is_picture, list_names(path)))):
        return _open_sequence_folder(path, fps, registry)
    else:
        pictures = open_pictures(path)
    if fps is None and (fps := pictures.fps) is None:
        log.info("%s states no frame rate; assuming %g. Set it with --fps.", source, fps := DEFAULT_FPS)
    return Sequence(path.resolve().stem, len(pictures), fps, class_names={}, pictures=pictures, path=path)


def _open_sequence_folder(path: Path, fps: float | None, registry: Registry) -> Sequence:
    sequence, *others = open_data(path, registry=registry, fps=fps)
    if others:
        raise InputError(f"{path} holds {len(others) + 1} sequences. Name one, or use mottrack compare.")
    if not sequence.pictures:
        raise InputError(f"{path} has no pictures. To track its detections, use mottrack compare.")
    return sequence
