"""H.264 video that browsers and ordinary players open."""

from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace
from numpy.typing import NDArray

from mottrack.errors import InputError

_CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}
_TICK_SECONDS = Fraction(1, 90_000)
_BT709 = 1  # The same code for primaries, transfer and matrix in H.264.


def container_of(path: Path) -> str:
    if path.suffix.lower() not in _CONTAINERS:
        raise InputError(f"{path}: the name of an H.264 video must end in {', '.join(_CONTAINERS)}.")
    return _CONTAINERS[path.suffix.lower()]


class VideoWriter:
    """Writes RGB pictures of one size. Leaving the ``with`` block, by an exception too, completes the file.

    `quality` is x264's constant rate factor: lower is better and larger.
    """

    def __init__(self, path: str | Path, fps: float, quality: int = 23) -> None:
        path = Path(path)  # in text, FFmpeg would read "name:" as a protocol
        self._fps = fps
        self._count = 0
        self._start_seconds = 0.0
        self._last_tick = -1
        self._file = av.open(path, "w", format=container_of(path))
        options = {"crf": str(quality), "preset": "veryfast"}
        self._stream = self._file.add_stream("libx264", Fraction(fps).limit_denominator(1001), options)
        self._codec = codec = self._stream.codec_context
        codec.pix_fmt, codec.time_base = "yuv420p", _TICK_SECONDS
        # Without these tags, players guess the colours from the picture's size.
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        codec.color_range = ColorRange.MPEG

    def write(self, image: NDArray[np.uint8], seconds: float | None = None) -> None:
        """Append a picture (H, W, 3), taken at `seconds` on any clock, or else at the steady rate."""
        height, width = image.shape[:2]
        if height % 2 or width % 2:  # yuv420p holds even sizes only
            image = np.pad(image, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
        if not self._count:
            self._codec.height, self._codec.width = image.shape[:2]
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24").reformat(
            self._codec.width, self._codec.height, "yuv420p", dst_colorspace=Colorspace.ITU709
        )
        seconds = self._count / self._fps if seconds is None else seconds
        if not self._count:
            self._start_seconds = seconds
        frame.pts = self._last_tick = max(round((seconds - self._start_seconds) / _TICK_SECONDS), self._last_tick + 1)
        frame.time_base = _TICK_SECONDS
        self._file.mux(self._stream.encode(frame))
        self._count += 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._file:
            if self._count:
                self._file.mux(self._stream.encode())
