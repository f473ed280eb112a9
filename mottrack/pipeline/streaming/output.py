"""What `track` writes, frame by frame, so that the files are valid wherever it stops."""

import logging
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self, TextIO

from mottrack.data.drawing import TrackPainter
from mottrack.data.pictures import VIDEO_SUFFIXES, PictureFolder, is_picture
from mottrack.data.sequence import Sequence
from mottrack.data.writing import mot_lines
from mottrack.engine.protocol import Tracked
from mottrack.errors import InputError

log = logging.getLogger(__name__)

_TRAIL_SECONDS = 2


class TrackOutput:
    """MOT text and an optional video. Earlier files are left alone until there is a first frame to write."""

    def __init__(self, out: Path, video: Path | None, fps: float, with_labels: bool) -> None:
        self.frames = 0
        self.labels: set[int] = set()
        self._paths = out, video
        self._fps = fps
        self._with_labels = with_labels
        self._painter = TrackPainter(round(_TRAIL_SECONDS * fps))
        self._files = ExitStack()
        self._text: TextIO | None = None
        self._video: Any = None

    def write(self, tracked: Tracked, image: Any, seconds: float | None) -> None:
        assert tracked.scores is not None
        labels = tracked.labels if self._with_labels else None
        self.labels.update(() if labels is None else labels.tolist())
        lines = mot_lines(self.frames + 1, tracked.ids, tracked.boxes, tracked.scores, labels)
        with _interrupt_deferred():
            text = self._text or self._open()
            text.write(lines)
            text.flush()  # for those who follow the file
            if self._video:
                self._video.write(self._painter.draw(image, tracked.ids, tracked.boxes), seconds)
            self.frames += 1

    def _open(self) -> TextIO:
        out, video = self._paths
        for path in filter(None, self._paths):
            path.parent.mkdir(parents=True, exist_ok=True)
        if video:
            from mottrack.data.video_writer import VideoWriter

            self._video = self._files.enter_context(VideoWriter(video, self._fps))
        self._text = self._files.enter_context(out.open("w", encoding="utf-8", newline="\n"))
        return self._text

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type | None, *details: object) -> None:
        with _interrupt_deferred():
            self._files.close()
        if exception_type and self.frames:
            kept = " and ".join(str(path) for path in self._paths if path)
            log.warning("Stopped after frame %d. The tracks up to there are in %s.", self.frames, kept)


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
def _interrupt_deferred() -> Iterator[None]:
    """Ctrl-C takes effect after the block."""
    if threading.current_thread() is not threading.main_thread():  # only that one is interrupted
        yield
        return
    caught: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if caught:
            signal.raise_signal(signal.SIGINT)
