"""H.264 video that browsers and ordinary players open."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace
from numpy.typing import NDArray

from mottrack.errors import InputError, RunError

_CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}
# The file is written in fragments that play by themselves, and becomes an ordinary MP4 when it is closed.
# They must start at keyframes, or FFmpeg may leave the last frame out of the duration.
_FRAGMENTS = {"movflags": "hybrid_fragmented+delay_moov+frag_keyframe", "flush_packets": "1"}
_TICK_SECONDS = Fraction(1, 90_000)
_BT709 = 1  # The same code for primaries, transfer and matrix in H.264.


def container_of(path: Path) -> str:
    if path.suffix.lower() not in _CONTAINERS:
        raise InputError(f"{path}: the name of an H.264 video must end in {', '.join(_CONTAINERS)}.")
    return _CONTAINERS[path.suffix.lower()]


class VideoWriter:
    """Writes RGB pictures of one size. Leaving the ``with`` block, by an exception too, completes the file.

    After a full disk or a kill, it plays up to the last keyframe that was written.
    `quality` is x264's constant rate factor: lower is better and larger.
    """

    def __init__(self, path: str | Path, fps: float, quality: int = 23) -> None:
        self._path = path = Path(path)  # in text, FFmpeg would read "name:" as a protocol
        self._fps = fps
        self._count = 0
        self._start_seconds = 0.0
        self._last_tick = -1
        container = container_of(path)
        self._file = av.open(path, "w", container, container_options={} if container == "matroska" else _FRAGMENTS)
        options = {"crf": str(quality), "preset": "veryfast"}
        self._stream = self._file.add_stream("libx264", Fraction(fps).limit_denominator(1001), options)
        self._codec = codec = self._stream.codec_context
        codec.gop_size = min(max(round(2 * fps), 1), 250)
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
        self._count += 1
        with self._naming_the_file():
            self._file.mux(self._stream.encode(frame))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type | None, *details: object) -> None:
        # A failure to close must not hide the error that ended the block.
        with suppress(*[RunError] if exception_type else []), self._naming_the_file(), self._file:
            if self._count:
                self._file.mux(self._stream.encode())

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except (OSError, av.FFmpegError) as error:
            raise RunError(f"{self._path} could not be written: {error.strerror}.") from None
