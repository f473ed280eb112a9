"""What `track` writes, frame by frame, so that the files are valid wherever it stops."""

import logging
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO, Self

from mottrack.data.drawing import TrackPainter
from mottrack.data.pictures import VIDEO_SUFFIXES, PictureFolder, is_picture
from mottrack.data.sequence import Sequence
from mottrack.data.writing import class_column, mot_lines
from mottrack.engine.protocol import Tracked
from mottrack.errors import InputError, RunError
from mottrack.wording import listed

log = logging.getLogger(__name__)

_TRAIL_SECONDS = 2


class TrackOutput:
    """MOT text and an optional video. Files that had these names wait beside them until the new ones are complete."""

    def __init__(self, out: Path, video: Path | None, sequence: Sequence, with_labels: bool) -> None:
        self.frames = 0
        self.labels: set[int] = set()
        self._paths = [path.resolve() if path.is_file() else path for path in (out, video) if path]
        self._sequence = sequence
        self._with_labels = with_labels
        self._painter = TrackPainter(round(_TRAIL_SECONDS * sequence.fps))
        self._files, self._signals = ExitStack(), ExitStack()
        self._earlier: dict[Path, Path] = {}  # where each was moved
        self._text: BinaryIO | None = None
        self._video: Any = None
        self._size = 0

    def write(self, tracked: Tracked, image: Any, seconds: float | None) -> None:
        assert tracked.scores is not None
        labels = tracked.labels if self._with_labels else None
        self.labels.update(() if labels is None else labels.tolist())
        classes = None if labels is None else class_column(self._sequence, labels)
        lines = mot_lines(self.frames + 1, tracked.ids, tracked.boxes, tracked.scores, classes).encode()
        with _stops_deferred():
            self._append(self._text or self._open(), lines)
            if self._video:
                self._video.write(self._painter.draw(image, tracked.ids, tracked.boxes), seconds)
            self.frames += 1

    def _append(self, text: BinaryIO, lines: bytes) -> None:
        """All of a frame's lines, or none."""
        try:
            written = 0
            while written < len(lines):
                written += text.write(lines[written:])
        except OSError as error:
            if text.seekable():
                text.truncate(self._size)
            raise RunError(f"{self._paths[0]} could not be written: {error.strerror}.") from None
        self._size += written

    def _open(self) -> BinaryIO:
        for path in self._paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_file():
                self._earlier[path] = path.rename(_free_name(path, "earlier"))
        for video in self._paths[1:]:
            from mottrack.data.video_writer import VideoWriter

            self._video = self._files.enter_context(VideoWriter(video, self._sequence.fps))
        self._text = self._files.enter_context(self._paths[0].open("wb", buffering=0))  # some follow it as it grows
        return self._text

    def __enter__(self) -> Self:
        self._signals.enter_context(_handling([signal.SIGTERM], lambda number, _: sys.exit(128 + number)))
        return self

    def __exit__(self, stop: type[BaseException] | None, *details: object) -> None:
        with self._signals, _stops_deferred():
            try:
                self._files.close()
            except (RunError, OSError) as error:
                stop = type(error)
                raise
            finally:
                self._settle(stop)

    def _settle(self, stop: type[BaseException] | None) -> None:
        """Earlier files go only after a whole run. They get their names back unless the user chose to stop."""
        kept = list(self._paths)
        for path, earlier in self._earlier.items():
            if stop is None:
                earlier.unlink()
            elif stop is KeyboardInterrupt:
                log.warning("The earlier %s is now %s.", path, earlier)
            else:
                if path.exists():
                    kept[kept.index(path)] = path.rename(_free_name(path, "partial"))
                earlier.rename(path)
        if stop and self.frames:
            log.warning(
                "Stopped after frame %d. The tracks up to there are in %s.", self.frames, listed(map(str, kept))
            )


def _free_name(path: Path, word: str) -> Path:
    names = (path.with_stem(f"{path.stem}.{word}{number or ''}") for number in count())
    return next(name for name in names if not name.exists())


def check_outputs(out: Path, video: Path | None, sequence: Sequence, inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work, to write over an input or to a name that is clearly meant for something else."""
    footage = sequence.pictures.path if sequence.pictures else None
    only_pictures = isinstance(sequence.pictures, PictureFolder) and footage == sequence.path
    given = [path for path in (*(() if only_pictures else (sequence.path, footage)), *inputs) if path]
    for path in filter(None, (out, video)):
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file.")
        if path.exists() and any(_is_part_of(path, source) for source in given if source.exists()):
            raise InputError(f"{path} is part of the input, and would be overwritten. Choose another name.")
    if out.suffix.lower() in VIDEO_SUFFIXES or is_picture(out.name):
        raise InputError(f"--out is for the tracks as text, not {out.name}. For an annotated video, use --video.")
    if video:
        from mottrack.data.video_writer import container_of

        container_of(video)


def _is_part_of(path: Path, source: Path) -> bool:
    """All files in a folder count, since labels and detections lie among them."""
    return path.samefile(source) or path.resolve().is_relative_to(source.resolve())


@contextmanager
def _handling(signals: list[int], handler: Callable[[int, Any], Any]) -> Iterator[None]:
    on_main_thread = threading.current_thread() is threading.main_thread()  # only that one gets signals
    before = {number: signal.signal(number, handler) for number in signals if on_main_thread}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


@contextmanager
def _stops_deferred() -> Iterator[None]:
    """Ctrl-C and SIGTERM take effect after the block."""
    caught: list[int] = []
    try:
        with _handling([signal.SIGINT, signal.SIGTERM], lambda number, _: caught.append(number)):
            yield
    finally:
        if caught:
            signal.raise_signal(caught[0])
