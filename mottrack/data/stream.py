"""Video from an address or from standard input, which may be live, break off and come back."""

import logging
import re
import ssl
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from mottrack.data.limits import MAX_FRAMES
from mottrack.data.pictures import Picture, Pictures
from mottrack.data.sequence import DEFAULT_FPS
from mottrack.data.video import best_stream, decode_packets, stated_rate, upright
from mottrack.errors import InputError

log = logging.getLogger(__name__)

STANDARD_INPUT = "-"
_SCHEMES = ("rtsp", "rtsps", "http", "https")
_ADDRESS = re.compile(r"\s*([A-Za-z][A-Za-z0-9+.-]+)://(.*)", re.DOTALL)
_OPEN_SECONDS, _SILENT_SECONDS, _RETRY_SECONDS = 15, 10, 0.1
_LATE_SECONDS = 0.5  # a picture that has waited longer is dropped
_VERY_LATE_SECONDS = 2.0  # and then it is not even decoded
_PACE_SECONDS = 2.0
_MOST_PACKETS, _MOST_BYTES = 2000, 2**27


def is_stream(source: object) -> bool:
    return isinstance(source, str) and (source == STANDARD_INPUT or bool(_ADDRESS.match(source)))


def public_name(address: str) -> str:
    """The scheme and host alone, since cameras also take passwords in the path and the query."""
    if not (match := _ADDRESS.match(address)):
        return "standard input"
    before, _, after = match[2].rpartition("@")
    # After a slash, an @ may end a password or lie within one.
    host = "..." if re.search("[/?#]", before) else re.split(r"[/?#;&\s]", after)[0]
    return f"{match[1].lower()}://{host}"


class Unending(Pictures):
    """Pictures that can be read once, as they come.

    Attributes:
        dropped: How many have been passed over so far, or were lost in a break.
        is_live: Whether they may come no faster than they are taken.
    """

    dropped = 0
    is_live = True

    def __len__(self) -> int:
        return MAX_FRAMES

    @property
    def digest(self) -> str:
        raise InputError("The pictures of a camera or a stream cannot be cached.")

    def read(self, frames: Iterable[int] | None = None) -> Iterator[Picture]:
        return (image for _, image in self.timed())

    def close(self) -> None:
        """Let go of the source."""


class Stream(Unending):
    """A recording is read whole. A live source loses the pictures that are late, and is opened again after a break."""

    def __init__(self, address: str, reconnect_seconds: float) -> None:
        self.name, self._address, self._reconnect_seconds = public_name(address), address.strip(), reconnect_seconds
        if address != STANDARD_INPUT:
            scheme, _, rest = self._address.partition(":")
            if scheme.lower() not in _SCHEMES:
                raise InputError(f"{self.name}: an address must start with {', '.join(_SCHEMES)}.")
            self._address = f"{scheme.lower()}:{rest}"
        self._deadline = 0.0  # for reconnecting
        self._connection = _Connection(self._address, self.name)
        self.is_live, self._fps = not self._connection.is_file, self._connection.fps

    @property
    def fps(self) -> float | None:
        return self._fps

    def close(self) -> None:
        self._connection.close()

    def timed(self) -> Iterator[tuple[float | None, Picture]]:
        period, size = 1 / (self.fps or DEFAULT_FPS), None
        seconds, step = 0.0, 0.0
        while True:
            connection, last_stamp = self._connection, None
            for frame, stamp, is_late in connection.frames():
                if last_stamp is None:
                    step += connection.undecoded * period
                else:
                    step = stamp - last_stamp if stamp > last_stamp else period  # a clock may be reset
                seconds, last_stamp = seconds + step, stamp
                size = size or (frame.width, frame.height)
                self.dropped, connection.undecoded = self.dropped + connection.undecoded + is_late, 0
                if not is_late:
                    yield seconds, upright(frame, size)
            if connection.is_file or self._address == STANDARD_INPUT:
                if connection.problem or size is None:
                    raise InputError(f"{self.name} broke off: {connection.problem or 'no frame could be decoded'}.")
                return
            self._reconnect()
            # Each connection has a clock of its own, so the gap is measured on ours.
            step = max(self._connection.started - connection.last_arrival, period) if size else 0.0
            self.dropped += max(round(step / period) - 1, 0)

    def _reconnect(self) -> None:
        broken, problem = self._connection, self._connection.problem or "it ended"
        broken.close()
        if broken.received:
            self._deadline = time.monotonic() + self._reconnect_seconds
            log.warning("%s broke off: %s. Reconnecting for up to %g s.", self.name, problem, self._reconnect_seconds)
        while time.monotonic() < self._deadline:
            time.sleep(_RETRY_SECONDS * (1 if time.monotonic() < broken.last_arrival + 5 else 10))
            try:
                self._connection = _Connection(self._address, self.name)
                return
            except InputError as error:
                problem = str(error)
        raise InputError(f"{self.name} did not come back (see --reconnect-seconds): {problem.rstrip('.')}.")


def _options(address: str) -> dict[str, str]:
    scheme = address.partition(":")[0]
    # A playlist may name no local file, and one from a pipe no address either.
    allowed = "pipe" if address == STANDARD_INPUT else "http,https,tcp,tls,rtp,udp,crypto"
    options = {"protocol_whitelist": allowed, "analyzeduration": "500000"}  # microseconds
    if scheme.startswith("rtsp"):
        options["rtsp_flags"] = "prefer_tcp"  # UDP loses packets whenever the machine is busy
    if scheme.endswith("s"):
        authorities = ssl.get_default_verify_paths().cafile  # PyAV's own FFmpeg may not know where the system's are
        options |= {"tls_verify": "1"} | ({"ca_file": authorities} if authorities else {})
    return options


class _Arrived(NamedTuple):
    """A packet, when it came, and when a player would show it. They differ where packets come in bursts."""

    packet: Any
    arrival: float
    due: float


class _Connection:
    """Takes packets as they come, in a thread, so that it knows how long each has waited.

    Attributes:
        is_file: Whether the server has stated a length.
        problem: Why it ended, if not in good order.
        undecoded: Packets passed over, since the reader last set this to 0.
    """

    def __init__(self, address: str, name: str) -> None:
        import av

        self._is_pipe = address == STANDARD_INPUT
        self.started = self.last_arrival = time.monotonic()
        self._container: Any = None
        try:
            self._container = av.open(
                "pipe:0" if self._is_pipe else address,
                container_options=_options(address),
                timeout=None if self._is_pipe else (_OPEN_SECONDS, _SILENT_SECONDS),
            )
        except av.FFmpegError as error:  # its text holds the whole address
            failure = "it does not answer" if isinstance(error, av.error.ExitError) else error.strerror
        if self._container is None:  # outside the handler, so that no traceback leads to that error
            raise InputError(f"{name} cannot be opened: {failure}.")
        self._stream = best_stream(self._container, name)
        self.fps = rate if 0 < (rate := stated_rate(self._stream)) <= 1000 else None
        kind = self._container.format
        is_sized = (self._container.size or 0) > 0 and kind.name != "hls"  # that is the size of its playlist
        self.is_file = not self._is_pipe and (is_sized or bool(self._container.duration))
        self._timed_by_arrival = not (self._is_pipe or self.is_file) and bool(
            kind.flags & av.format.Flags.no_timestamps.value
        )
        self._stream.codec_context.thread_type = "AUTO" if self.is_file else "SLICE"  # frame threads add delay
        self.problem: str | None = None
        self.received = self.undecoded = self._bytes = self._keyframes = 0
        self._waiting: deque[_Arrived] = deque()
        self._recent: deque[tuple[float, float]] = deque(maxlen=_MOST_PACKETS)  # arrivals, and seconds of video
        self._changed = threading.Condition()
        self._ended = self._closed = False
        self._opened = time.monotonic()
        threading.Thread(target=self._receive, name="mottrack-stream", daemon=True).start()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def frames(self) -> Iterator[tuple[Any, float, bool]]:
        """Each decoded frame, its time in seconds on any clock, and whether it is too late to be worth tracking."""
        stamp, seeking = 0.0, False
        while arrived := self._take():
            packet, delay = arrived.packet, self._delay(arrived)
            seeking = (seeking and not packet.is_keyframe) or (delay > _VERY_LATE_SECONDS and self._keyframes > 0)
            if seeking:
                self.undecoded += 1
                continue
            for frame in decode_packets(self._stream, [packet], strict=False):
                stamp = stamp if frame.time is None else frame.time
                yield frame, arrived.arrival if self._timed_by_arrival else stamp, delay > _LATE_SECONDS

    def _take(self) -> _Arrived | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._ended)
            if not self._waiting:
                return None
            arrived = self._waiting.popleft()
            self._bytes -= arrived.packet.size
            self._keyframes -= arrived.packet.is_keyframe
            self._changed.notify_all()
            return arrived

    def _delay(self, arrived: _Arrived) -> float:
        """How far behind a live source this packet is. The newest is never late."""
        with self._changed:
            if self.is_file or not self._waiting or (self._is_pipe and not self._keeps_pace()):
                return 0.0
        return time.monotonic() - arrived.due

    def _keeps_pace(self) -> bool:
        """A pipe is live if video comes at about the speed that it plays, although there is room for more."""
        since = time.monotonic() - _PACE_SECONDS
        if self._ended or self._is_full(0.5) or self._opened > since:
            return False
        return sum(step for arrival, step in self._recent if arrival > since) < 1.5 * _PACE_SECONDS

    def _is_full(self, share: float = 1.0) -> bool:
        return len(self._waiting) >= share * _MOST_PACKETS or self._bytes >= share * _MOST_BYTES

    def _receive(self) -> None:
        import av

        due = 0.0
        with self._container:
            try:
                for packet in self._container.demux(self._stream):
                    arrival = time.monotonic()
                    step = float((packet.duration or 0) * self._stream.time_base) or 1 / (self.fps or DEFAULT_FPS)
                    is_paced = not (self._is_pipe or self._timed_by_arrival)
                    due = max(arrival, due + 0.9 * step * is_paced)  # a little fast, so that a delay is made up
                    with self._changed:
                        self._changed.wait_for(lambda: self._closed or not self._is_full())
                        if self._closed:
                            return
                        self._waiting.append(_Arrived(packet, arrival, due))
                        self._recent.append((arrival, step))
                        self._bytes += packet.size
                        self._keyframes += packet.is_keyframe
                        if packet.size:  # the last is empty, and flushes the decoder
                            self.received, self.last_arrival = self.received + 1, arrival
                        self._changed.notify_all()
            except av.FFmpegError as error:
                self.problem = "it fell silent" if isinstance(error, av.error.ExitError) else error.strerror
            finally:
                with self._changed:
                    self._ended = True
                    self._changed.notify_all()
                    self._changed.wait_for(lambda: self._closed)  # the decoder needs the container until then
