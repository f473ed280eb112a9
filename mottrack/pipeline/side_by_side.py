"""A video of two rows' tracks on the same pictures."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from mottrack.data.drawing import TrackPainter, draw_box
from mottrack.data.files import write_atomically
from mottrack.data.opencv import load_cv2
from mottrack.data.pictures import Picture
from mottrack.data.reading import read_tracks
from mottrack.data.sequence import Sequence
from mottrack.data.video_writer import VideoWriter
from mottrack.devices import prefetch
from mottrack.errors import InputError, suggest
from mottrack.pipeline.merge import open_run_data
from mottrack.progress import progress_bars
from mottrack.records import COMBINED, Row
from mottrack.report.leaderboard import Leaderboard

_PANEL_PIXELS = 960  # the width of each half, so that the whole plays anywhere


def side_by_side(board: Leaderboard, left: str, right: str, path: str | Path, sequence: str | None = None) -> str:
    """Write the video of a saved or merged leaderboard's two rows, and return the name of the sequence shown.

    Args:
        board: With its tracks on disk.
        left: The ``id`` of a row.
        right: That of the other.
        path: An ``.mp4``, ``.mov`` or ``.mkv`` file.
        sequence: Its name. By default, the one where their HOTA differs most.
    """
    rows = _find(board, left), _find(board, right)
    if len({(row.data, row.stride) for row in rows}) > 1:
        raise InputError("The two rows of a video must have the same data and stride.")
    shown = _choose_sequence(board, rows, sequence).strided(rows[0].stride)
    assert shown.pictures
    panels = [_Panel(board, row, shown) for row in rows]
    with write_atomically(path) as temporary, VideoWriter(temporary, shown.fps) as video, progress_bars() as bars:
        pictures = prefetch(shown.pictures.read(range(shown.length)))
        for frame, picture in enumerate(bars.track(pictures, shown.length, description="Drawing")):
            scale = _PANEL_PIXELS / picture.shape[1]
            cv2 = load_cv2()
            method = cv2.INTER_AREA if scale <= 0.5 else cv2.INTER_LINEAR
            resized = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=method)
            video.write(np.hstack([panel.draw(resized, frame, scale) for panel in panels]))
    return shown.name


class _Panel:
    """One row's half: its tracks, its name, and its identity switches so far."""

    def __init__(self, board: Leaderboard, row: Row, sequence: Sequence) -> None:
        if board.folder is None:
            raise InputError("A video needs the tracks on disk: run compare with out=FOLDER.")
        self.tracks = read_tracks(board.folder / str(row.tracks), sequence)
        self.name, self.painter = board.names.method(row), TrackPainter(round(sequence.fps))
        classes = [other for other in board if other.tracks == row.tracks and other.class_name not in COMBINED]
        evidence = [other.sequences.get(sequence.name, {}).get("evidence") for other in classes]
        spans = (span for one in evidence if one for span in pairwise(one["spans"]))
        self.switches = (
            np.sort([after[1] for before, after in spans if before[0] == after[0]]) if any(evidence) else None
        )

    def draw(self, picture: Picture, frame: int, scale: float) -> Picture:
        rows = self.tracks.rows(frame)
        image = self.painter.draw(picture, self.tracks.ids[rows], scale * self.tracks.boxes[rows])
        count = "" if self.switches is None else f"  |  switches: {self.switches.searchsorted(frame, 'right')}"
        draw_box(image, (0, 0, image.shape[1], image.shape[0]), (255, 255, 255), self.name + count)
        return image


def _find(board: Leaderboard, name: str) -> Row:
    """By its id, with or without the run's name in front."""
    rows = {row.id: row for row in reversed(board.rows) if row.tracks}
    found = [rows[name]] if name in rows else [row for key, row in rows.items() if key.endswith(f"/{name}")]
    if len(found) != 1:
        choices = [row.id for row in found or rows.values()]
        raise InputError(f"{name!r} is not the id of one row. Choose from: {', '.join(sorted(choices))}.")
    return found[0]


def _choose_sequence(board: Leaderboard, rows: tuple[Row, Row], name: str | None) -> Sequence:
    run = next(run for run in board.run.get("runs", [board.run]) if run.get("name") in (None, rows[0].source))
    sequences = open_run_data(run.get("experiment", {}), board.run.get("plugins", ()))
    if not (pictured := {sequence.name: sequence for sequence in sequences if sequence.pictures}):
        raise InputError("A video needs pictures, and this data has none.")
    if name is not None and name not in pictured:
        raise InputError(f"There is no sequence with pictures named {name!r}. {suggest(name, pictured)}")

    def gap(name: str) -> float:
        left, right = (row.sequences.get(name, {}).get("HOTA", 0) for row in rows)
        return float(abs(left - right))

    return pictured[name or max(pictured, key=gap)]
