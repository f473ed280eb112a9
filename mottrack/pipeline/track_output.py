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

import numpy as np

from mottrack.data.drawing import TrackPainter
from mottrack.data.pictures import VIDEO_SUFFIXES, PictureFolder, is_picture
from mottrack.data.sequence import Sequence
from mottrack.data.writing import CSV_HEADER, class_column, csv_lines, json_line, mot_lines
from mottrack.engine.protocol import Tracked
from mottrack.errors import InputError, RunError
from mottrack.pipeline.run import Pipeline
from mottrack.plugin.detectors import Frame
from mottrack.wording import listed

log = logging.getLogger(__name__)

_TRAIL_SECONDS = 2
STANDARD_OUTPUT = Path("-")


class TrackOutput:
    """Text, and perhaps a video. Files that had these names wait beside them until the new ones are complete."""

    def __init__(
        self, out: Path, video: Path | None, sequence: Sequence, pipeline: Pipeline, with_labels: bool
    ) -> None:
        self.frames = 0
        self.labels: set[int] = set()
        self._paths = [path.resolve() if _is_file(path) else path for path in (out, video) if path]
        self._format = ".jsonl" if out == STANDARD_OUTPUT else out.suffix.lower()
        self._sequence, self._pipeline = sequence, pipeline
        self._with_labels = with_labels
        self._painter = TrackPainter(round(_TRAIL_SECONDS * sequence.fps))
        self._files, self._signals = ExitStack(), ExitStack()
        self._earlier: dict[Path, Path] = {}  # where each was moved
        self._text: BinaryIO | None = None
        self._video: Any = None
        self._size = 0

    def write(self, frame: Frame, tracked: Tracked) -> None:
        if not self._pipeline.needs.reads_detections:  # its boxes are its own findings, not predictions
            tracked = tracked._replace(rows=np.zeros_like(tracked.rows))
        lines = self._lines(frame, tracked).encode()
        with _stops_deferred():
            self._append(self._text or self._open(), lines)
            if self._video:
                self._video.write(
                    self._painter.draw(frame.image, tracked.ids, tracked.boxes, tracked.rows < 0), frame.time
                )
            self.frames += 1

    def _lines(self, frame: Frame, tracked: Tracked) -> str:
        ids, boxes, rows, scores, labels = tracked
        assert scores is not None and labels is not None
        if self._format not in (".csv", ".jsonl"):
            self.labels.update(labels.tolist() if self._with_labels else ())
            classes = class_column(self._sequence, labels) if self._with_labels else None
            return mot_lines(frame.index + 1, ids, boxes, scores, classes, rows < 0)
        names = [self._pipeline.class_names.get(label, str(label)) for label in labels.tolist()]
        seconds = frame.index / self._sequence.fps if frame.time is None else frame.time
        if self._format == ".jsonl":
            return json_line(frame.index + 1, seconds, ids, boxes, scores, names, rows < 0)
        return CSV_HEADER * (self.frames == 0) + csv_lines(
            frame.index + 1, seconds, ids, boxes, scores, names, rows < 0
        )

    def _append(self, text: BinaryIO, lines: bytes) -> None:
        """All of a frame's lines, or none."""
        try:
            written = 0
            while written < len(lines):
                written += text.write(lines[written:])
            text.flush()
        except BrokenPipeError:
            raise  # the reader has all that it wants
        except OSError as error:
            if _is_file(self._paths[0]):
                text.truncate(self._size)
            raise RunError(f"{self._paths[0]} could not be written: {error.strerror}.") from None
        self._size += written

    def _open(self) -> BinaryIO:
        for path in self._paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            if _is_file(path):
                self._earlier[path] = path.rename(_free_name(path, "earlier"))
        for video in self._paths[1:]:
            from mottrack.data.video_writer import VideoWriter

            self._video = self._files.enter_context(VideoWriter(video, self._sequence.fps))
        out = self._paths[0]  # unbuffered, since some follow it as it grows
        self._text = sys.stdout.buffer if out == STANDARD_OUTPUT else self._files.enter_context(out.open("wb", 0))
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
        if stop and self.frames and kept != [STANDARD_OUTPUT]:
            log.warning(
                "Stopped after frame %d. The tracks up to there are in %s.", self.frames, listed(map(str, kept))
            )


def _is_file(path: Path) -> bool:
    return path != STANDARD_OUTPUT and path.is_file()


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
