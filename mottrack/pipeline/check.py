"""Says what a data set holds and what looks wrong with it, and draws its boxes."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mottrack.data.boxes import BoxTable, areas
from mottrack.data.drawing import color_of, draw_box
from mottrack.data.files import safe_name, write_atomically
from mottrack.data.reading import read_detections, read_tracks
from mottrack.data.sequence import Sequence, take_frames
from mottrack.errors import InputError
from mottrack.plugin.datasets import Data, describe_data, find_data
from mottrack.plugin.registry import load_registry
from mottrack.progress import progress_bars
from mottrack.scoring.alignment import Misfit, find_misfit

T = TypeVar("T")

_DRAWN_FRAMES = 3
_GREY, _WHITE = (150, 150, 150), (255, 255, 255)


@dataclass
class Checkup:
    """One sequence. Errors would stop a run; warnings are for the user to judge."""

    name: str
    frames: int
    fps: float
    protocol: str
    size: tuple[int, int] | None
    has_pictures: bool
    labelled_frames: int | None = None
    match_distance: float | None = None  # for points
    classes: dict[str, int] = field(default_factory=dict)  # scored boxes
    objects: int | None = None
    detections: int | None = None
    score_range: tuple[float, float] | None = None
    errors: list[str] = field(default_factory=list)
    misfits: list[Misfit] = field(default_factory=list)  # the errors of boxes that do not line up with the labels
    warnings: list[str] = field(default_factory=list)
    drawings: list[str] = field(default_factory=list)


@dataclass
class Findings:
    layout: str
    description: list[str]
    sequences: list[Checkup]

    def to_json(self) -> str:
        return json.dumps({"format": 1, **asdict(self)}, indent=1)

    def print(self) -> None:
        console = Console(markup=False, highlight=False, emoji=False)
        if not console.is_terminal:
            console.width = 200
        console.print(*self.description, sep="\n", soft_wrap=True)
        console.print(self._table())
        classes = sum((Counter(one.classes) for one in self.sequences), Counter[str]())
        counted = ", ".join(f"{name} ({count:,} boxes)" for name, count in classes.items())
        lines = [f"Classes: {counted}"] if classes else []
        lines += [f"Warning: {one.name}: {warning}" for one in self.sequences for warning in one.warnings]
        lines += [f"Error: {error}" for one in self.sequences for error in one.errors]
        lines += [f"Drew {path}" for one in self.sequences for path in one.drawings]
        if not any(one.errors or one.warnings for one in self.sequences):
            lines.append("Nothing looks wrong.")
        console.print(*lines, sep="\n", soft_wrap=True)

    def _table(self) -> Table:
        table = Table(box=box.SIMPLE_HEAD)
        table.add_column("Sequence", overflow="fold")
        for title in ("Frames", "Labelled", "fps", "Size", "Pictures", "Objects", "Detections", "Scores"):
            table.add_column(title, justify="right", overflow="fold")
        for one in self.sequences:
            table.add_row(
                Text(one.name),
                *("-" if count is None else f"{count:,}" for count in (one.frames, one.labelled_frames)),
                f"{one.fps:.4g}",
                "{}x{}".format(*one.size) if one.size else "-",
                "yes" if one.has_pictures else "no",
                *("-" if count is None else f"{count:,}" for count in (one.objects, one.detections)),
                "{:.3g} to {:.3g}".format(*one.score_range) if one.score_range else "-",
            )
        return table


@dataclass(frozen=True)
class _Files:
    """The user's boxes, and how to read them."""

    detections: Path | None
    results: Path | None
    whole_results: bool
    shift: int | None
    class_map: str | None

    def read_detections(self, sequence: Sequence) -> BoxTable | None:
        if self.detections is None:
            return sequence.whole.public()
        return read_detections(self.detections, sequence, shift=self.shift or 0, class_map=self.class_map)

    def read_results(self, sequence: Sequence) -> BoxTable | None:
        if self.results is None:
            return None
        covered = sequence.whole if self.whole_results else sequence
        return read_tracks(self.results, covered, shift=self.shift or 0, class_map=self.class_map)


def check(
    data: Data,
    *,
    detections: Path | None = None,
    results: Path | None = None,
    draw: Path | None = None,
    split: str = "all",
    stride: int = 1,
    whole_results: bool = False,
    labelled_frames: str | None = None,
    shift_frames: int | None = None,
    class_map: str | None = None,
    plugins: Iterable[str | Path] = (),
    **opening: Any,
) -> Findings:
    """Reads the labels, detections, results and a few pictures. `draw` is a folder for pictures with their boxes."""
    layout, found = find_data(data, registry=load_registry(plugins), **opening)
    sequences = [one.with_labelled_frames(labelled_frames).part(split).strided(stride) for one in found]
    files = _Files(detections, results, whole_results, shift_frames, class_map)
    with progress_bars() as bars:
        checked = [_check(one, files, draw) for one in bars.track(sequences, description="Checking")]
    return Findings(layout, describe_data(sequences, layout), checked)


def _check(sequence: Sequence, files: _Files, draw: Path | None) -> Checkup:
    found = Checkup(
        sequence.name, sequence.length, sequence.fps, sequence.protocol, sequence.size, bool(sequence.pictures)
    )

    def attempt(step: Callable[..., T], *arguments: Any) -> T | None:
        try:
            return step(*arguments)
        except (InputError, OSError) as error:  # one bad file should not hide what is wrong with the others
            found.errors.append(str(error))
            return None

    truth = attempt(sequence.truth) if sequence.has_truth else None
    boxes, tracks = attempt(files.read_detections, sequence), attempt(files.read_results, sequence)
    if truth is not None:
        given = {kind: table for kind, table in (("Detections", boxes), ("Results", tracks)) if table is not None}
        for kind, table in given.items() or [("Labels", None)]:
            source = files.results if table is tracks else None
            if misfit := attempt(find_misfit, sequence, table, files.shift, files.class_map, source):
                found.misfits.append(misfit)
                found.errors.append(f"{kind}: {misfit}")
        scored = sequence.scored_truth()
        found.labelled_frames, found.match_distance = int(sequence.labelled.sum()), sequence.match_distance
        found.classes = {sequence.class_names[label]: n for label, n in sorted(Counter(scored.labels.tolist()).items())}
        found.objects = len(np.unique(scored.ids + 1j * scored.labels))
        found.warnings += _odd_labels(sequence, scored)
    boxes, tracks = (None if table is None else sequence.in_view(table) for table in (boxes, tracks))
    attempt(_check_pictures, sequence, found, draw, truth, boxes, tracks)
    if boxes is not None:
        found.detections = len(boxes)
        if len(boxes):
            found.score_range = float(boxes.scores.min()), float(boxes.scores.max())
            found.warnings += _odd_scores(boxes)
    for kind, table in (("labelled boxes", truth), ("detections", boxes), ("tracked boxes", tracks)):
        if table is not None:
            found.warnings += (
                f"{count:,} of {len(table):,} {kind} {what}." for count, what in _odd_boxes(table, found.size) if count
            )
    return found


def _odd_boxes(table: BoxTable, size: tuple[int, int] | None) -> Iterator[tuple[int, str]]:
    boxes = table.boxes
    yield 0 if table.holds_points else int((areas(boxes) <= 0).sum()), "have no area"
    yield len(table) * bool(len(table) and np.abs(boxes).max() <= 2), "look like fractions of the picture, not pixels"
    keys = np.column_stack([table.frames, table.labels, boxes])
    yield len(table) - len(np.unique(keys.view("V48"))), "repeat another box of their frame exactly"
    if size:
        yield int(((boxes[:, :2] >= size) | (boxes[:, 2:] <= 0)).any(axis=1).sum()), "lie wholly outside the picture"


def _odd_labels(sequence: Sequence, truth: BoxTable) -> Iterator[str]:
    if not len(truth):
        yield "The ground truth has no box that is scored."
        return
    if len(np.unique(truth.frames)) > 2 and len(np.unique(truth.ids)) == len(truth):
        yield "No id appears in two frames. Is column 2 a row counter?"
    if truth.holds_points:
        return
    order = np.lexsort((truth.ids, truth.labels))
    boxes, frames, ids = truth.boxes[order], truth.frames[order], truth.ids[order]
    follows = (np.diff(ids) == 0) & (np.diff(truth.labels[order]) == 0) & (np.diff(frames) == 1)
    moved = np.abs(np.diff(boxes[:, :2] + boxes[:, 2:], axis=0)).max(axis=1) / 2
    if (jumps := follows & (moved > 5 * (boxes[1:, 2:] - boxes[1:, :2]).max(axis=1))).any():
        first = jumps.argmax() + 1
        frame = sequence.source_frames[frames[first]] + sequence.first_label_frame
        yield (
            f"{jumps.sum():,} boxes jump more than five times their size in one frame, such as id {ids[first]} in "
            f"frame {frame}. Is an id used for two objects?"
        )


def _odd_scores(detections: BoxTable) -> Iterator[str]:
    values = np.unique(detections.scores)
    if len(values) <= 2 < len(detections):
        yield (
            f"The detections' only scores are {' and '.join(f'{value:g}' for value in values)}, which fixed "
            "thresholds do not suit."
        )
    elif values[0] < 0 or values[-1] > 1:
        yield (
            f"The detections' scores run from {values[0]:g} to {values[-1]:g}, and published thresholds assume 0 to 1."
        )


def _check_pictures(sequence: Sequence, found: Checkup, folder: Path | None, *tables: BoxTable | None) -> None:
    if sequence.pictures is None:
        if folder:
            found.warnings.append("There are no pictures to draw on.")
        return
    sequence.pictures.verify(sequence.length)
    filled = next(
        (np.unique(table.frames) for table in tables if table is not None and len(table)), np.arange(sequence.length)
    )
    frames = np.unique(filled[np.linspace(0, len(filled) - 1, _DRAWN_FRAMES if folder else 1).astype(int)]).tolist()
    for frame, picture in zip(frames, sequence.pictures.read(frames), strict=True):
        found.size = picture.shape[1], picture.shape[0]
        if sequence.size not in (None, found.size):
            found.warnings.append(
                "The labels are for pictures of {}x{}, but these are {}x{}.".format(*sequence.size or (), *found.size)
            )
        if folder:
            path = (
                folder
                / f"check-{safe_name(sequence.name)}-{sequence.source_frames[frame] + sequence.first_frame:06d}.jpg"
            )
            _draw(sequence, frame, picture.copy(), path, *tables)
            found.drawings.append(str(path))


def _draw(sequence: Sequence, frame: int, picture: Any, path: Path, *tables: BoxTable | None) -> None:
    """Labels in the colour of their id, or grey if they do not count; detections and results in white."""
    from PIL import Image

    truth, detections, tracks = (
        None if table is None else take_frames(table, np.array([frame]))[0] for table in tables
    )
    for table in (detections, tracks):
        for corners, id_ in () if table is None else zip(table.boxes, table.ids.tolist(), strict=True):
            draw_box(picture, corners, _WHITE, f"track {id_}" if table is tracks else "")
    if truth is not None:
        counts = np.isin(truth.labels, sequence.scored_classes) & ~truth.extra["ignored"] & ~truth.extra["region"]
        for corners in truth.boxes[~counts]:
            draw_box(picture, corners, _GREY)
        truth = truth.select(counts)
        for corners, label, id_ in zip(truth.boxes, truth.labels.tolist(), truth.ids.tolist(), strict=True):
            draw_box(picture, corners, color_of(id_), f"{sequence.class_names[label]} {id_}")
    with write_atomically(path) as temporary:
        Image.fromarray(picture).save(temporary, quality=90)
