"""The rows of a file as it numbers them, and the checks on the way to a `BoxTable`."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable
from mottrack.data.limits import MAX_BOXES_PER_FRAME, MAX_COORDINATE, MAX_FRAMES, MAX_ID
from mottrack.errors import InputError


@dataclass(frozen=True)
class Rows:
    """What every format's parser returns.

    Attributes:
        where: Names the place of a row in messages, such as ``gt.txt, line 12``.
        frames: (N,) The file's own frame numbers.
        boxes: (N, 4) x1, y1, x2, y2.
        classes: (N,) Numbers or names, or None if the file has no classes.
        first_frame: The number of the first frame, where the format fixes it.
    """

    path: Path
    where: Callable[[int], str]
    frames: NDArray[Any]
    ids: NDArray[Any]
    boxes: NDArray[np.float64]
    scores: NDArray[np.float64]
    classes: NDArray[Any] | None = None
    extra: dict[str, NDArray[Any]] = field(default_factory=dict)
    first_frame: int | None = None

    def __len__(self) -> int:
        return len(self.frames)

    def refuse(self, bad: NDArray[np.bool_], problem: str | Callable[[int], str]) -> None:
        """Raise for the first row that is `bad`, if any."""
        if bad.any():
            row = int(np.argmax(bad))
            raise InputError(f"{self.where(row)}: {problem if isinstance(problem, str) else problem(row)}")

    def select(self, keep: NDArray[np.bool_]) -> "Rows":
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def take(self, rows: NDArray[np.int64] | list[int]) -> "Rows":
        kept = np.asarray(rows, np.int64)
        return replace(
            self,
            where=lambda row: self.where(int(kept[row])),
            frames=self.frames[kept],
            ids=self.ids[kept],
            boxes=self.boxes[kept],
            scores=self.scores[kept],
            classes=None if self.classes is None else self.classes[kept],
            extra={name: column[kept] for name, column in self.extra.items()},
        )

    @cached_property
    def groups(self) -> dict[str, list[int]]:
        """The rows of each COCO image, or of each sequence if the file names sequences."""
        groups = defaultdict(list)
        for row, key in enumerate(self.extra.get("image", self.extra.get("sequence", ()))):
            groups[key].append(row)
        return dict(groups)

    def whole_numbers(self, values: NDArray[Any], name: str, limit: int) -> NDArray[np.int64]:
        self.refuse(values != np.floor(values), lambda row: f"the {name} {values[row]:g} is not a whole number.")
        self.refuse(
            np.abs(values) > limit, lambda row: f"the {name} {values[row]:.16g} is past the limit of {limit:,}."
        )
        return values.astype(np.int64)

    def frame_numbers(self) -> NDArray[np.int64]:
        return self.whole_numbers(self.frames, "frame number", MAX_FRAMES)

    def check_corners(self) -> None:
        self.refuse(
            (self.boxes[:, 2] < self.boxes[:, 0]) | (self.boxes[:, 3] < self.boxes[:, 1]),
            "the box has a negative width or height. Are its corners swapped?",
        )

    def track_ids(self, labels: NDArray[np.int64], merge_classes: bool = False) -> NDArray[np.int64]:
        """The ids, which must not be negative nor repeat within a frame and class."""
        if merge_classes and self.classes is not None:
            own = np.unique(self.classes, return_inverse=True)[1]
            return ids_across_classes(self.frames, own, self.track_ids(own))
        ids = self.whole_numbers(self.ids, "id", MAX_ID)
        if len(ids) and (ids == -1).all():
            raise InputError(f"{self.path}: every id is -1. These are detections, not tracks.")
        self.refuse(ids < 0, lambda row: f"the id {ids[row]} belongs to no track. Give the box an id, or remove it.")
        self.refuse(
            repeats(self.frames, labels, ids),
            lambda row: f"the id {ids[row]} appears twice in frame {self.frames[row]:.0f}.",
        )
        return ids

    def table(self, first: int, length: int, labels: Any, ids: Any, advice: str = "") -> BoxTable:
        """A table of `length` frames, of which the file calls the first `first`. `advice` is for frames outside."""
        numbers = self.frame_numbers()
        self.refuse(
            (numbers < first) | (numbers >= first + length),
            lambda row: (
                f"frame {numbers[row]} is outside the sequence. The file has frames {numbers.min()} to "
                f"{numbers.max()}, and the sequence has frames {first} to {first + length - 1}. {advice}"
            ).strip(),
        )
        if not np.abs(self.boxes).max(initial=0) <= MAX_COORDINATE:
            self.refuse(
                ~(np.abs(self.boxes).max(axis=1) <= MAX_COORDINATE),
                f"the box is not finite, or lies past the limit of {MAX_COORDINATE:,.0f} pixels.",
            )
        self.refuse(~np.isfinite(self.scores), "the score is not a finite number.")
        table = BoxTable.from_rows(length, numbers - first, self.boxes, self.scores, labels, ids, **self.extra)
        counts = np.diff(table.offsets)
        if counts.max() > MAX_BOXES_PER_FRAME:
            raise InputError(
                f"{self.path}: frame {counts.argmax() + first} has {counts.max():,} boxes, "
                f"and the limit is {MAX_BOXES_PER_FRAME:,}."
            )
        return table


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


def numbers_or_names(values: NDArray[Any]) -> NDArray[Any]:
    """Floats if all `values` are numbers, and otherwise strings."""
    try:
        return values.astype(np.float64)
    except (ValueError, TypeError, OverflowError):
        return np.array([str(value) for value in values], object)


def numbered_ids(values: NDArray[Any]) -> NDArray[Any]:
    """Ids that are names get numbers from 1. An empty one becomes -1."""
    ids = numbers_or_names(np.where(values == "", "-1", values))
    if ids.dtype != object:
        return ids
    return np.where(ids == "-1", -1, np.unique(ids, return_inverse=True)[1] + 1)
