"""Decodes video files with FFmpeg, through PyAV, and finds out which frames they hold.

A header's counts and rates are often wrong, and not every packet is a frame. So the frames of a video are those that
decode. They are counted from the packets where a short trial shows that this gives the same, and otherwise by decoding.
"""

import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mottrack.data.limits import check_size
from mottrack.errors import InputError

_TRIAL_PACKETS = 4
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67\x01"  # its id, and the mark of a size in seven bytes
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_FLV_SIZE = b"\x00\x08filesize\x00"  # a key of its metadata, and the mark of a double


class Survey(NamedTuple):
    """What a video holds.

    Attributes:
        timestamps: (T,) Seconds from the first frame, ascending.
        fps: The average rate, leaving out pauses in the recording.
        is_regular: Each packet is a frame, so one that fails to decode is damage.
        is_deep: It holds a sensor's values, grey of more than 8 bits or colour of more than 12, and is not graded.
    """

    timestamps: NDArray[np.float64]
    fps: float | None
    is_regular: bool
    is_cut_short: bool
    is_deep: bool


def survey_video(path: Path) -> Survey:
    with _open(path) as stream:
        rate = stated_rate(stream)
        is_cut_short = _states_more_bytes(path, stream)
        ticks, tick_seconds = _packet_ticks(stream), float(stream.time_base)
        pixel_format = stream.codec_context.format
        bits = [channel.bits for channel in pixel_format.components] if pixel_format else [8]
        is_deep = max(bits, default=8) > (8 if len(bits) == 1 else 12)
        container = stream.container.format.name
    is_regular = ticks is not None and _first_packets_are_frames(path)
    if not is_regular:
        ticks = [frame.pts for frame in decode_video(path, strict=False)]
        if container == "avi" and None not in ticks:  # AVI has the times of decoding alone
            ticks.sort()
    if not ticks:
        raise InputError(f"{path} is damaged or cut short: no frame could be decoded.")
    timestamps = _seconds(ticks, tick_seconds, rate or 30)
    # JPEGs in a row have no rate, and FFmpeg makes one up.
    fps = None if container in ("mjpeg", "jpeg_pipe") else _average_rate(timestamps, rate)
    return Survey(timestamps, fps, is_regular, is_cut_short, is_deep)


def decode_video(path: Path, strict: bool) -> Any:
    """A generator of PyAV's frames. Unless `strict`, it passes over the packets that do not decode, as players do."""
    with _open(path) as stream:
        stream.codec_context.thread_type = "AUTO"
        yield from decode_packets(stream, stream.container.demux(stream), strict)


def decode_packets(stream: Any, packets: Iterable[Any], strict: bool) -> Iterator[Any]:
    import av

    for packet in packets:
        try:
            yield from stream.decode(packet)
        except av.FFmpegError:
            if strict:
                raise


def upright(frame: Any, size: tuple[int, int], pixel_format: str = "rgb24") -> NDArray[Any]:
    """The RGB picture of a decoded frame, at the width and height of the first, since a stream may change its size."""
    picture = frame.to_ndarray(format=pixel_format, width=size[0], height=size[1])
    # Phones store sideways frames with an angle, which PyAV gives counter-clockwise.
    return np.ascontiguousarray(np.rot90(picture, round(frame.rotation / 90)))


def best_stream(container: Any, name: Path | str) -> Any:
    import av

    stream = container.streams.best("video")  # not a cover picture
    if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
        raise InputError(f"{name} holds no video that FFmpeg can decode.")
    check_size(name, stream.codec_context.width or 1, stream.codec_context.height or 1)
    return stream


def stated_rate(stream: Any) -> float:
    """Or 0. For a bare stream, which has no times, the container's rate is a default and the codec's is real."""
    codec_rate = stream.codec_context.framerate if stream.start_time is None else None
    return float(codec_rate or stream.average_rate or stream.guessed_rate or 0)


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    import av

    try:
        # A `Path` is never taken for an address or a pattern, and a playlist may not name an address.
        with av.open(path, options={"protocol_whitelist": "file"}) as container:
            yield best_stream(container, path)
    except av.FFmpegError as error:
        raise InputError(f"{path} is damaged, cut short or not a video: {error.strerror}.") from None


def _packet_ticks(stream: Any) -> list[Any] | None:
    """The times of the packets in the order shown, or None at a sign that they are not all frames."""
    codec = stream.codec_context.name
    if codec == "vp8":  # its hidden reference frames have packets of their own
        return None
    ticks, previous, seen = [], None, False
    for packet in stream.container.demux(stream):
        if not packet.size:
            continue
        repeats_picture = codec == "mpeg4" and packet.size < 10  # Xvid's marker, which decodes to nothing
        clock_reset = None not in (previous, packet.dts) and packet.dts < previous
        joins_late = not seen and not packet.is_keyframe
        if packet.is_corrupt or repeats_picture or clock_reset or joins_late:
            return None
        previous, seen = packet.dts, True
        if not packet.is_discard:
            ticks.append(packet.dts if stream.container.format.name == "avi" else packet.pts)
    return ticks if None in ticks else sorted(ticks)


def _first_packets_are_frames(path: Path) -> bool:
    """They are not if each is one field of a frame, or if some refer to frames from before the recording."""
    with _open(path) as stream:
        packets = list(islice((packet for packet in stream.container.demux(stream) if packet.size), _TRIAL_PACKETS))
        decoded = sum(1 for _ in decode_packets(stream, [*packets, None], strict=False))
        return decoded == sum(not packet.is_discard for packet in packets)


def _seconds(ticks: list[int | None], tick_seconds: float, rate: float) -> NDArray[np.float64]:
    """A frame that has no time, or one that is no later than the last, follows it at the usual step."""
    steps = np.diff(np.array(ticks, float)) * tick_seconds
    sound = steps > 0
    usual = np.median(steps[sound]) if sound.any() else 1 / rate
    return np.append(0, np.where(sound, steps, usual).cumsum())


def _average_rate(timestamps: NDArray[np.float64], stated: float) -> float | None:
    """The header's rate if the times bear it out, since they may be rounded to milliseconds."""
    steps = np.diff(timestamps)
    if not len(steps):
        return stated or None
    measured = 1 / steps[steps <= max(1, 10 * np.median(steps))].mean()
    is_steady = (np.abs(steps * stated - 1) < 0.1).mean() >= 0.9  # but for some lost frames
    return stated if is_steady or abs(stated / measured - 1) < 0.02 else round(float(measured), 6)


def _states_more_bytes(path: Path, stream: Any) -> bool:
    """FFmpeg ends quietly at a cut. A recording that was never closed states no size, and is read as far as it goes."""
    with path.open("rb") as file:
        head = file.read(1024)
    stated = 0
    if head.startswith(b"RIFF") and head[4:8] != b"\xff" * 4:
        stated = int.from_bytes(head[4:8], "little")
    elif head.startswith(b"FLV") and len(size := head.partition(_FLV_SIZE)[2][:8]) == 8:
        stated = struct.unpack(">d", size)[0]
    elif len(properties := head.partition(_ASF_PROPERTIES)[2]) > 72 and not properties[72] & 1:  # 1: a live stream
        stated = int.from_bytes(properties[24:32], "little")
    elif (size := head[:128].partition(_MATROSKA_SEGMENT)[2][:7]) and size != b"\xff" * 7:
        stated = int.from_bytes(size, "big")
    if len(index := stream.index_entries):
        stated = max(stated, index[-1].pos + index[-1].size)
    return stated > path.stat().st_size
