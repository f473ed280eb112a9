"""Says what a data set holds and what looks wrong with it, and draws its boxes."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mottrack.data.boxes import BoxTable, areas
from mottrack.data.drawing import color_of, draw_box
from mottrack.data.files import safe_name, write_atomically
from mottrack.data.reading import read_detections, read_tracks
from mottrack.data.sequence import Sequence
from mottrack.errors import InputError
from mottrack.pipeline.check_findings import Checkup, Findings
from mottrack.plugin.datasets import Data, describe_data, find_data
from mottrack.plugin.registry import load_registry
from mottrack.progress import progress_bars
from mottrack.scoring.diagnosis import diagnose

T = TypeVar("T")

_DRAWN_FRAMES = 3
_GREY, _WHITE = (150, 150, 150), (255, 255, 255)


def check(
    data: Data,
    *,
    detections: Path | None = None,
    results: Path | None = None,
    draw: Path | None = None,
    shift_frames: int = 0,
    class_map: str | None = None,
    plugins: Iterable[str | Path] = (),
    **opening: Any,
) -> Findings:
    """Reads the labels, detections, results and a few pictures. `draw` is a folder for pictures with their boxes."""
    layout, sequences = find_data(data, registry=load_registry(plugins), **opening)
    reading = {"shift": shift_frames, "class_map": class_map}
    with progress_bars() as bars:
        checked = [
            _check(one, detections, results, draw, reading) for one in bars.track(sequences, description="Checking")
        ]
    return Findings(layout, describe_data(sequences, layout), checked)


def _check(
    sequence: Sequence, detections: Path | None, results: Path | None, draw: Path | None, reading: dict[str, Any]
) -> Checkup:
    found = Checkup(
        sequence.name, sequence.length, sequence.fps, sequence.protocol, sequence.size, bool(sequence.pictures)
    )

    def attempt(step: Callable[..., T], *arguments: Any, **options: Any) -> T | None:
        try:
            return step(*arguments, **options)
        except (InputError, OSError) as error:  # one bad file should not hide what is wrong with the others
            found.errors.append(str(error))
            return None

    truth = attempt(sequence.truth) if sequence.has_truth else None
    boxes = attempt(read_detections, detections, sequence, **reading) if detections else attempt(sequence.public)
    tracks = attempt(read_tracks, results, sequence, **reading) if results else None
    attempt(_check_pictures, sequence, found, draw, truth, boxes, tracks)
    if truth is not None:
        scored = sequence.scored_truth()
        found.classes = {sequence.class_names[label]: n for label, n in sorted(Counter(scored.labels.tolist()).items())}
        found.objects = len(np.unique(scored.ids + 1j * scored.labels))
        found.warnings += _odd_labels(sequence, scored)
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
            if truth is not None and table is not truth and (cause := diagnose(sequence, table)):
                found.warnings.append(f"{kind.capitalize()} of {cause}")
    return found


def _odd_boxes(table: BoxTable, size: tuple[int, int] | None) -> Iterator[tuple[int, str]]:
    boxes = table.boxes
    yield int((areas(boxes) <= 0).sum()), "have no area"
    yield len(table) * bool(len(table) and np.abs(boxes).max() <= 2), "look like fractions of the picture, not pixels"
    rows = np.column_stack([table.frames, table.labels, boxes])
    yield len(table) - len(np.unique(rows.view("V48"))), "repeat another box of their frame exactly"
    if size:
        yield int(((boxes[:, :2] >= size) | (boxes[:, 2:] <= 0)).any(axis=1).sum()), "lie wholly outside the picture"


def _odd_labels(sequence: Sequence, truth: BoxTable) -> Iterator[str]:
    if not len(truth):
        yield "The ground truth has no box that is scored."
        return
    labelled = np.flatnonzero(np.diff(sequence.truth().offsets))
    if len(labelled) < sequence.length / 2:
        yield (
            f"Only {len(labelled):,} of {sequence.length:,} frames have labels. Predictions in the others can "
            "be false positives."
        )
    if len(labelled) > 2 and len(np.unique(truth.ids)) == len(truth):
        yield "No id appears in two frames. Is column 2 a row counter?"
    order = np.lexsort((truth.ids, truth.labels))
    boxes, frames, ids = truth.boxes[order], truth.frames[order], truth.ids[order]
    follows = (np.diff(ids) == 0) & (np.diff(truth.labels[order]) == 0) & (np.diff(frames) == 1)
    moved = np.abs(np.diff(boxes[:, :2] + boxes[:, 2:], axis=0)).max(axis=1) / 2
    if (jumps := follows & (moved > 5 * (boxes[1:, 2:] - boxes[1:, :2]).max(axis=1))).any():
        first = jumps.argmax() + 1
        yield (
            f"{jumps.sum():,} boxes jump more than five times their size in one frame, such as id {ids[first]} in "
            f"frame {frames[first] + sequence.first_frame}. Is an id used for two objects?"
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
            path = folder / f"check-{safe_name(sequence.name)}-{frame + sequence.first_frame:06d}.jpg"
            _draw(sequence, frame, picture.copy(), path, *tables)
            found.drawings.append(str(path))


def _draw(sequence: Sequence, frame: int, picture: Any, path: Path, *tables: BoxTable | None) -> None:
    """Labels in the colour of their id, or grey if they do not count; detections and results in white."""
    from PIL import Image

    truth, detections, tracks = tables
    for table in (detections, tracks, truth):
        for row in range(0) if table is None else range(table.offsets[frame], table.offsets[frame + 1]):
            assert table is not None
            label, id_ = int(table.labels[row]), int(table.ids[row])
            if table is not truth:
                draw_box(picture, table.boxes[row], _WHITE, f"track {id_}" if table is tracks else "")
            elif label in sequence.scored_classes and not (table.extra["ignored"][row] or table.extra["region"][row]):
                draw_box(picture, table.boxes[row], color_of(id_), f"{sequence.class_names[label]} {id_}")
            else:
                draw_box(picture, table.boxes[row], _GREY)
    with write_atomically(path) as temporary:
        Image.fromarray(picture).save(temporary, quality=90)
