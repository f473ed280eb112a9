"""Result and detection files in each benchmark's own format."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mottrack.data.boxes import BoxTable, corners
from mottrack.data.classes import NamedClasses
from mottrack.data.files import write_atomically
from mottrack.data.masks import require_masks, without_overlaps
from mottrack.data.sequence import Sequence

_BOX_DECIMALS, _SCORE_DECIMALS = 3, 6
_BOX, _SCORE = f"%.{_BOX_DECIMALS}f", f"%.{_SCORE_DECIMALS}f"
_ROW = f"%d,%d,{_BOX},{_BOX},{_BOX},{_BOX},{_SCORE},%s"
CSV_HEADER = "frame,id,left,top,width,height,score,class,predicted,time\n"
_KITTI = f"%d %d %s -1 -1 -10 {_BOX} {_BOX} {_BOX} {_BOX} -1 -1 -1 -1000 -1000 -1000 -10 {_SCORE}\n"


def write_tracks(path: str | Path, sequence: Sequence, table: BoxTable) -> None:
    _write(path, format_tracks(sequence, table))


def write_detections(path: str | Path, sequence: Sequence, table: BoxTable) -> None:
    """As tracks with the id -1. Masks are written as MOTS text with a score, and keep their overlaps."""
    table = replace(table, ids=np.full(len(table), -1))
    if "masks" in table.extra and sequence.suffix == ".txt":
        _write(path, _mots_lines(sequence, table, f" {_SCORE}", table.scores))
    else:
        _write(path, _format_boxes(sequence, _rounded(sequence, table)))


def format_tracks(sequence: Sequence, table: BoxTable) -> str:
    """The text of a result file. A split or strided sequence is numbered from its own start."""
    table = as_written(sequence, table)
    return _mots_lines(sequence, table) if sequence.rules.masks else _format_boxes(sequence, table)


def as_written(sequence: Sequence, table: BoxTable) -> BoxTable:
    """What reading its result file would give, so that scores from memory equal scores from the file."""
    if not sequence.rules.masks:
        return _rounded(sequence, table)
    require_masks(sequence, table)
    return without_overlaps(_writable(sequence, table)) if len(table) else table


def mot_lines(
    frames: ArrayLike, ids: ArrayLike, boxes: ArrayLike, scores: ArrayLike, labels: ArrayLike | None = None,
    predicted: ArrayLike | None = None,
) -> str:  # fmt: skip
    """MOTChallenge rows for (N, 4) x1, y1, x2, y2 `boxes`. `frames` is one frame number as written, or N of them.

    The boxes that are `predicted` get 0 in the last column, a world coordinate that 2D readers do not use.
    """
    columns = frames, ids, *_sized(boxes), scores, -1 if labels is None else labels
    if predicted is None:
        return _lines(_ROW + ",-1,-1\n", *columns)
    return _lines(_ROW + ",-1,%d\n", *columns, np.where(predicted, 0, -1))


def csv_lines(
    frame: int, seconds: float, ids: ArrayLike, boxes: ArrayLike, scores: ArrayLike, names: list[str],
    predicted: ArrayLike,
) -> str:  # fmt: skip
    """One frame's rows under `CSV_HEADER`."""
    # A spreadsheet would run a name that starts like a formula.
    cells = [_cell("'" + name if re.match(r"\s*[=+@-](?!\d+$)", name) else name) for name in names]
    return _lines(_ROW + ",%d,%.3f\n", frame, ids, *_sized(boxes), scores, np.array(cells, object), predicted, seconds)


def json_line(frame: int, seconds: float, ids: Any, boxes: Any, scores: Any, names: list[str], predicted: Any) -> str:
    """One frame, with or without tracks."""
    columns = ids.tolist(), boxes.round(_BOX_DECIMALS).tolist(), scores.round(_SCORE_DECIMALS).tolist(), names
    keys = "id", "box", "score", "class", "predicted"
    tracks = [dict(zip(keys, row, strict=True)) for row in zip(*columns, predicted.tolist(), strict=True)]
    return json.dumps({"format": 1, "frame": frame, "time": round(seconds, 3), "tracks": tracks}) + "\n"


def _sized(boxes: ArrayLike) -> tuple[NDArray[np.float64], ...]:
    x1, y1, x2, y2 = np.asarray(boxes, np.float64).reshape(-1, 4).T
    return x1, y1, x2 - x1, y2 - y1


def _cell(name: str) -> str:
    name = " ".join(name.split())
    return '"' + name.replace('"', '""') + '"' if set(name) & set(',"') else name


def class_column(sequence: Sequence, labels: NDArray[np.int64]) -> NDArray[Any] | None:
    """What `mot_lines` is to write for these labels: the classes as the data's own files give them."""
    if _has_one_class(sequence):
        return None  # TrackEval refuses a class above 1 in MOTChallenge's files
    if not isinstance(sequence.class_names, NamedClasses):
        return labels
    present, indices = np.unique(labels, return_inverse=True)
    return np.array([_cell(sequence.class_names[label]) for label in present.tolist()], object)[indices]


def _has_one_class(sequence: Sequence) -> bool:
    return len(sequence.scored_classes) == 1


def _writable(sequence: Sequence, table: BoxTable) -> BoxTable:
    """A file without classes cannot hold others than the scored one, and none can hold a class without a name."""
    if not sequence.class_names:
        return table
    known = np.isin(table.labels, sequence.scored_classes if _has_one_class(sequence) else list(sequence.class_names))
    return table if known.all() else table.select(known)


def _rounded(sequence: Sequence, table: BoxTable) -> BoxTable:
    table = _writable(sequence, table)
    boxes = table.boxes.round(_BOX_DECIMALS)
    if sequence.file_format not in ("kitti", "bdd100k"):
        boxes = corners(*boxes[:, :2].T, *(boxes[:, 2:] - boxes[:, :2]).round(_BOX_DECIMALS).T)
    return replace(table, boxes=boxes, scores=table.scores.round(_SCORE_DECIMALS))


def _format_boxes(sequence: Sequence, table: BoxTable) -> str:
    if sequence.file_format == "bdd100k":
        return _scalabel(sequence, table)
    frames = table.frames + sequence.first_frame
    if sequence.file_format == "kitti":
        names = {label: name.capitalize().replace(" ", "_") for label, name in sequence.class_names.items()}
        types = np.array([names[label] for label in table.labels.tolist()], object)
        return _lines(_KITTI, frames, table.ids, types, *table.boxes.T, table.scores)
    return mot_lines(frames, table.ids, table.boxes, table.scores, class_column(sequence, table.labels))


def _mots_lines(sequence: Sequence, table: BoxTable, more: str = "", *columns: NDArray[Any]) -> str:
    texts = ["{} {} {}".format(*mask["size"], mask["counts"].decode()) for mask in table.extra.get("masks", ())]
    frames = table.frames + sequence.first_frame
    return _lines(f"%d %d %d %s{more}\n", frames, table.ids, table.labels, np.array(texts, object), *columns)


def _scalabel(sequence: Sequence, table: BoxTable) -> str:
    columns = (table.ids, table.labels, table.boxes, table.scores)
    labels = [
        {
            "id": str(id_),
            "category": sequence.class_names[label],
            "score": score,
            "box2d": dict(zip(("x1", "y1", "x2", "y2"), box, strict=True)),
        }
        for id_, label, box, score in zip(*(column.tolist() for column in columns), strict=True)
    ]
    frames = [
        # TrackEval reads `index`, and BDD100K's own toolkit `frameIndex`.
        {
            "name": f"{sequence.name}-{source + 1:07d}.jpg",
            "videoName": sequence.name,
            "index": frame,
            "frameIndex": frame,
            "labels": labels[table.rows(frame)],
        }
        for frame, source in enumerate(sequence.source_frames)
    ]
    return json.dumps(frames) + "\n"


def _lines(template: str, *columns: ArrayLike) -> str:
    """One formatting call for all rows is about twice as quick as one for each."""
    values = np.empty((np.broadcast(*columns).size, len(columns)), object)
    for index, column in enumerate(columns):
        values[:, index] = column
    return (template * len(values)) % tuple(values.ravel().tolist())


def _write(path: str | Path, text: str) -> None:
    with write_atomically(path) as temporary:
        temporary.write_bytes(text.encode())
