"""The one table for detections, ground truth and tracks, and the geometry of its boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mottrack.data.limits import MAX_COORDINATE
from mottrack.errors import InputError


class FileRows(NamedTuple):
    """(N,) The place of each box among the `total` that its file has for the sequence, some perhaps left out since."""

    rows: NDArray[np.int64]
    total: int


@dataclass(frozen=True, eq=False)
class BoxTable:
    """The boxes of a sequence as flat, read-only columns, ordered by frame. Frames count from 0.

    Attributes:
        offsets: (T + 1,) Frame f owns the rows ``offsets[f]:offsets[f + 1]``.
        boxes: (N, 4) x1, y1, x2, y2 in pixels, as the file has them: no shift and no +1. A point is a box of no size.
        scores: (N,)
        labels: (N,) Keys of `Sequence.class_names`.
        ids: (N,) -1 for detections.
        extra: Further (N, ...) columns, such as a mask or a pose. Tracks have ``rows``: the source detection of
            each, or -1.
        file_rows: For detections from a file, which need not be in the order of the frames.
    """

    offsets: NDArray[np.int64]
    boxes: NDArray[np.float64]
    scores: NDArray[np.float64]
    labels: NDArray[np.int64]
    ids: NDArray[np.int64]
    extra: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    file_rows: FileRows | None = None

    def __post_init__(self) -> None:
        for column in (self.offsets, self.boxes, self.scores, self.labels, self.ids, *self.extra.values()):
            column.flags.writeable = False

    @classmethod
    def from_rows(
        cls,
        length: int,
        frames: ArrayLike,
        boxes: ArrayLike,
        scores: ArrayLike = 1.0,
        labels: ArrayLike = 1,
        ids: ArrayLike = -1,
        **extra: ArrayLike,
    ) -> Self:
        """Build a table of `length` frames from rows in any order. Rows of one frame keep their order."""
        frames = np.asarray(frames, np.int64)
        order = np.argsort(frames, kind="stable")

        def column(values: ArrayLike, dtype: Any = None) -> NDArray[Any]:
            array = np.asarray(values, dtype)
            return np.broadcast_to(array, frames.shape + array.shape[1:])[order]

        return cls(
            np.searchsorted(frames[order], np.arange(length + 1)),
            np.asarray(boxes, np.float64).reshape(-1, 4)[order],
            column(scores, np.float64),
            column(labels, np.int64),
            column(ids, np.int64),
            {name: column(values) for name, values in extra.items()},
        )

    @classmethod
    def concatenate(cls, tables: Sequence[Self]) -> Self:
        """The frames of `tables`, one table after the other. Those with boxes must have the same extra columns."""
        filled = [table for table in tables if len(table)] or tables[:1]
        return cls(
            np.concatenate([[0], *(np.diff(table.offsets) for table in tables)]).cumsum(),
            np.concatenate([table.boxes for table in filled]),
            np.concatenate([table.scores for table in filled]),
            np.concatenate([table.labels for table in filled]),
            np.concatenate([table.ids for table in filled]),
            {name: np.concatenate([table.extra[name] for table in filled]) for name in filled[0].extra},
        )

    def __len__(self) -> int:
        return len(self.boxes)

    @property
    def length(self) -> int:
        """The number of frames, empty ones included."""
        return len(self.offsets) - 1

    @property
    def frames(self) -> NDArray[np.int64]:
        """(N,) The frame of each row."""
        return np.repeat(np.arange(self.length), np.diff(self.offsets))

    @property
    def holds_points(self) -> bool:
        """Whether there are boxes, and none has a size."""
        return len(self) > 0 and np.array_equal(self.boxes[:, :2], self.boxes[:, 2:])

    def rows(self, frame: int) -> slice:
        return slice(self.offsets[frame], self.offsets[frame + 1])

    def select(self, keep: NDArray[np.bool_]) -> Self:
        """The rows where `keep` is true, over the same frames."""
        offsets = np.concatenate(([0], np.cumsum(keep)))[self.offsets]
        extra = {name: column[keep] for name, column in self.extra.items()}
        file_rows = self.file_rows and self.file_rows._replace(rows=self.file_rows.rows[keep])
        columns = self.boxes[keep], self.scores[keep], self.labels[keep], self.ids[keep]
        return type(self)(offsets, *columns, extra, file_rows)


def areas(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def centres(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def corners(x: NDArray[Any], y: NDArray[Any], width: NDArray[Any], height: NDArray[Any]) -> NDArray[np.float64]:
    """(N, 4) x1, y1, x2, y2 from the top left corner and the size."""
    with np.errstate(all="ignore"):  # what is not finite is reported later, with its line
        return np.column_stack([x, y, x + width, y + height])


def iou_matrix(first: NDArray[np.float64], second: NDArray[np.float64]) -> NDArray[np.float64]:
    """(N, M) The IoU of each of the `first` boxes with each of the `second`. It is 0 between boxes of no area."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    shared = sides.clip(min=0).prod(axis=2)
    return shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-12)


class BadBox(NamedTuple):
    """`problem` is a clause such as "the box [9.0, 0.0, 1.0, 5.0] has swapped corners; ..."."""

    row: int
    problem: str


def find_bad_box(boxes: NDArray[Any], allow_swapped: bool = False) -> BadBox | None:
    """The first of the (N, 4) `boxes` that is not finite or is out of range, or else has swapped corners."""
    if not -MAX_COORDINATE <= boxes.min(initial=0) <= boxes.max(initial=0) <= MAX_COORDINATE:
        bad = ~(np.abs(boxes) <= MAX_COORDINATE).all(axis=1)
        problem = f"is not finite, or lies beyond {MAX_COORDINATE:.0e} pixels"
    elif not allow_swapped and (bad := (boxes[:, 2] < boxes[:, 0]) | (boxes[:, 3] < boxes[:, 1])).any():
        problem = "has swapped corners; boxes are x1, y1, x2, y2, not x, y, width, height"
    else:
        return None
    row = int(bad.argmax())
    return BadBox(row, f"the box {boxes[row].tolist()} {problem}")


def checked_boxes(boxes: ArrayLike) -> NDArray[np.float64]:
    """A user's `boxes` as an (N, 4) array of finite corners in the right order."""
    array = np.asarray(boxes, np.float64)
    if array.size == 0:
        return array.reshape(0, 4)
    if array.ndim != 2 or array.shape[1] != 4:
        raise InputError(f"Boxes must have the shape (N, 4), as x1, y1, x2, y2; these have {array.shape}.")
    if bad := find_bad_box(array):
        raise InputError(f"In row {bad.row}, {bad.problem}.")
    return array


def repeats(frames: NDArray[Any], labels: Any, ids: NDArray[np.int64]) -> NDArray[np.bool_]:
    """(N,) Whether an earlier row has the same frame, label and id."""
    repeated = np.zeros(len(ids), bool)
    # Sorting one hash is several times quicker than sorting by three keys, and nearly always shows that all is well.
    with np.errstate(invalid="ignore"):
        hashes = np.sort(frames.astype(np.int64) + (ids + labels * 1_000_003) * 16_777_259)
    if (hashes[1:] == hashes[:-1]).any():
        keys = np.stack(np.broadcast_arrays(ids, labels, frames))
        order = np.lexsort(keys)
        repeated[order[1:]] = (np.diff(keys[:, order]) == 0).all(axis=0)
    return repeated


def ids_across_classes(frames: NDArray[Any], labels: NDArray[Any], ids: NDArray[np.int64]) -> NDArray[np.int64]:
    """Ids that stay unique when the classes are merged. They change only if each class has numbered its own."""
    if not (repeats(frames, 0, ids) & (ids >= 0)).any():
        return ids
    return np.unique(np.column_stack([labels, ids]), axis=0, return_inverse=True)[1].ravel() + 1
