"""Embeddings that were computed elsewhere: a ``.npy`` file for each sequence."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from mottrack.api import InputError
from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence

_MOT_COLUMNS = 10  # deep_sort puts a detection's line of MOT text in front of its vector


class Files:
    def __init__(self, path: Annotated[Path, "the folder with NAME.npy for each sequence, or one such file"]) -> None:
        self.path = path

    def files(self, sequence: Sequence) -> list[Path]:
        if self.path.is_file() and sequence.has_siblings:
            raise InputError(f"{self.path} is one file, and the data has several sequences. Give their folder.")
        file = self.path if self.path.is_file() else self.path / Path(sequence.file_name).with_suffix(".npy")
        if not file.is_file():
            raise InputError(f"There are no embeddings for {sequence.name}: {file} does not exist.")
        return [file]

    def read(self, sequence: Sequence, detections: BoxTable) -> NDArray[Any]:
        (file,) = self.files(sequence)
        table = _load(file)
        if not len(table) and not len(detections):
            return np.zeros((0, 1))
        if _starts_with_mot_lines(table):
            return table[_rows_by_box(file, table, sequence, detections), _MOT_COLUMNS:]
        rows, count = detections.file_rows or (np.arange(len(detections)), len(detections))
        if len(table) != count:
            raise InputError(
                f"{file} has {len(table):,} rows, and {sequence.name} has {count:,} detections. It needs a row for "
                "each line of the detections' file, in the same order, whatever the split or stride."
            )
        return table[rows]


def _load(file: Path) -> NDArray[Any]:
    try:
        table = np.load(file, allow_pickle=False)
    except (ValueError, EOFError):
        raise InputError(f"{file} is not an array of numbers, as numpy.save writes one.") from None
    if not isinstance(table, np.ndarray) or table.dtype.kind not in "fiub":
        raise InputError(f"{file} is not an array of numbers, as numpy.save writes one.")
    if table.size and table.ndim != 2:
        raise InputError(f"{file} has the shape {table.shape}, and must be (detections, length of a vector).")
    if not np.isfinite(table).all():
        raise InputError(f"{file}, row {np.isfinite(table).all(axis=1).argmin() + 1}: NaN or infinity.")
    return table.reshape(len(table), -1) if table.size else np.zeros((0, 1))


def _starts_with_mot_lines(table: NDArray[Any]) -> bool:
    """Whole frame numbers from 1, whole ids, and boxes of some pixels."""
    if table.dtype.kind != "f" or table.shape[1] <= _MOT_COLUMNS:
        return False
    counters = table[:, :2]
    has_boxes = (table[:, 0] >= 1).all() and np.median(table[:, 4:6]) > 1
    is_quantised = (table == table.round()).all()  # whole numbers throughout are a vector from its first column on
    return bool((counters == counters.round()).all() and has_boxes and not is_quantised)


def _rows_by_box(file: Path, table: NDArray[Any], sequence: Sequence, detections: BoxTable) -> NDArray[np.int64]:
    """deep_sort sorts its lines by frame, so each detection is looked up by its box."""
    in_frame = defaultdict(list)
    for row, frame in enumerate(table[:, 0].astype(int).tolist()):
        in_frame[frame - 1].append(row)
    boxes = np.hstack([table[:, 2:4], table[:, 2:4] + table[:, 4:6]])
    rows = np.zeros(len(detections), np.int64)
    for frame in np.unique(detections.frames).tolist():
        own, candidates = detections.rows(frame), np.array(in_frame[frame], np.int64)
        gaps = np.abs(detections.boxes[own, None] - boxes[candidates]).max(axis=2)
        if (gaps.min(axis=1, initial=np.inf) > 0.5).any():
            raise InputError(
                f"{file} starts each row with a line of MOT text, but none is that of a detection in frame {frame + 1} "
                f"of {sequence.name}. It has {len(table):,} rows for {len(detections):,} detections."
            )
        rows[own] = candidates[gaps.argmin(axis=1)]
    return rows
