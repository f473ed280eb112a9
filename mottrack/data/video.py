"""Video files, decoded by FFmpeg through PyAV."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mottrack.data.files import digest_files
from mottrack.data.pictures import Picture, Pictures, check_size
from mottrack.errors import InputError

_UNDECODABLE = 16  # a clip cut from a longer video may open with frames that refer to earlier ones


class Video(Pictures):
    """Frames are numbered in the order shown, and none is dropped or repeated to even out a variable rate."""

    path: Path

    def __init__(self, path: Path) -> None:
        self.path = path

    def __len__(self) -> int:
        return len(self.timestamps)

    @cached_property
    def digest(self) -> str:
        return digest_files([self.path])

    @cached_property
    def fps(self) -> float | None:
        """The average rate."""
        with self._open() as stream:
            rate = stream.average_rate or stream.guessed_rate
            return float(rate) if rate else None

    @property
    def timestamps(self) -> NDArray[np.float64]:
        """(T,) Seconds from the first frame. Found without decoding."""
        return self._survey[0]

    @cached_property
    def _survey(self) -> tuple[NDArray[np.float64], bool]:
        """The timestamps, and whether the file is cut short."""
        with self._open() as stream:
            packets = _Packets(stream)
            ticks = [packet.pts for packet in packets if packet.size and not packet.is_discard]
            if None in ticks or not ticks:
                return np.arange(len(ticks)) / (self.fps or 30), packets.ended_early()
            return (np.sort(ticks) - min(ticks)) * float(stream.time_base), packets.ended_early()

    def verify(self, length: int) -> None:
        if self._survey[1]:
            raise InputError(f"{self.path} is cut short after {len(self)} frames.")
        super().verify(length)

    def timed(self) -> Iterator[tuple[float | None, Picture]]:
        """Each frame with its time in seconds, where it has one, in a single pass."""
        with closing(self._decode()) as decoded:
            yield from ((frame.time, _upright_rgb(frame)) for frame in decoded)

    def read(self, frames: Iterable[int] | None = None) -> Iterator[Picture]:
        with closing(self._decode()) as decoded:
            if frames is None:
                yield from map(_upright_rgb, decoded)
                return
            position, frame = -1, None
            for wanted in frames:
                if wanted < position:
                    raise ValueError("The frames of a video must be read in ascending order.")
                while position < wanted:
                    position, frame = position + 1, next(decoded, None)
                    if frame is None:
                        raise InputError(f"{self.path} ends after {position} frames, before frame {wanted + 1}.")
                yield _upright_rgb(frame)

    def _decode(self) -> Any:
        with self._open() as stream:
            stream.codec_context.thread_type = "AUTO"
            packets, decoded = _Packets(stream), 0
            for packet in packets:
                for frame in packet.decode():
                    decoded += 1
                    yield frame
            if not decoded or packets.ended_early() or decoded < packets.count - _UNDECODABLE:
                raise InputError(f"{self.path} is damaged or cut short: only {decoded} frames could be decoded.")

    @contextmanager
    def _open(self) -> Iterator[Any]:
        import av

        try:
            # A `Path` is never taken for an address or a pattern, and a playlist may not name an address.
            with av.open(self.path, options={"protocol_whitelist": "file"}) as container:
                if not container.streams.video or container.streams.video[0].codec_context is None:
                    raise InputError(f"{self.path} holds no video that FFmpeg can decode.")
                stream = container.streams.video[0]
                check_size(self.path, stream.codec_context.width, stream.codec_context.height)
                yield stream
        except av.FFmpegError as error:
            raise InputError(f"{self.path} is damaged, cut short or not a video: {error.strerror}.") from None


class _Packets:
    """The packets of a video stream. FFmpeg ends quietly at a cut, so they are held against the stated duration."""

    def __init__(self, stream: Any) -> None:
        self._stream, self.count, self._end_seconds = stream, 0, 0.0

    def __iter__(self) -> Iterator[Any]:
        for packet in self._stream.container.demux():  # all streams, since the duration covers the sound too
            if packet.pts is not None:
                end = float((packet.pts + (packet.duration or 0)) * packet.time_base)
                self._end_seconds = max(self._end_seconds, end)
            if packet.stream.index == self._stream.index:
                self.count += packet.size > 0 and not packet.is_discard
                yield packet

    def ended_early(self) -> bool:
        stream, rate = self._stream, float(self._stream.average_rate or 30)
        stated_seconds = (stream.container.duration or 0) / 1e6
        if stream.container.format.name == "avi":
            stated_seconds = stream.frames / rate  # FFmpeg shortens the duration of a cut AVI
        # Edits make a header's frame count too high, so a short count only tightens the test of the duration.
        return self._end_seconds < stated_seconds - (2.5 / rate if stream.frames > self.count else max(0.5, 2 / rate))


def _upright_rgb(frame: Any) -> Picture:
    # Phones store sideways frames with an angle, which PyAV gives counter-clockwise.
    return np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90)))
