"""A file's boxes as it numbers them, and the checks on the way to a `BoxTable`."""

import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable, FileRows, find_bad_box, ids_across_classes, repeats
from mottrack.data.limits import MAX_BOXES_PER_FRAME, MAX_COORDINATE, MAX_FRAMES, MAX_ID
from mottrack.errors import InputError

log = logging.getLogger(__name__)

Format = Literal["mot", "csv", "kitti", "mots", "yolo", "coco", "scalabel", "cvat"]
_NO_ID = {"", "-1", "-1.0", "none", "null", "nan", "na", "n/a"}


@dataclass(frozen=True)
class ParsedFile:
    """What every format's parser returns.

    Attributes:
        where: Names the place of a row in messages, such as ``gt.txt, line 12``.
        frames: (N,) The file's own frame numbers.
        boxes: (N, 4) x1, y1, x2, y2, upright.
        classes: (N,) Numbers or names, or None if the file has no classes.
        extra: The (N,) columns that have a meaning here, such as ``masks``, ``region`` and ``sequence``.
        own_columns: A CSV's other columns of numbers, by the names in its header.
        first_frame: The number of the first frame, where the format fixes it.
        unit: That of the boxes: ``pixel``, ``fraction`` of the picture, or another that the file names.
    """

    path: Path
    format: Format
    where: Callable[[int], str]
    frames: NDArray[Any]
    ids: NDArray[Any]
    boxes: NDArray[np.float64]
    scores: NDArray[np.float64]
    classes: NDArray[Any] | None = None
    extra: dict[str, NDArray[Any]] = field(default_factory=dict)
    own_columns: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    first_frame: int | None = None
    unit: str = "pixel"
    file_rows: FileRows | None = None

    def __len__(self) -> int:
        return len(self.frames)

    def refuse(self, bad: NDArray[np.bool_], problem: str | Callable[[int], str]) -> None:
        """Raise for the first row that is `bad`, if any."""
        if bad.any():
            row = int(np.argmax(bad))
            raise InputError(f"{self.where(row)}: {problem if isinstance(problem, str) else problem(row)}")

    def select(self, keep: NDArray[np.bool_]) -> "ParsedFile":
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def take(self, rows: NDArray[np.int64] | list[int]) -> "ParsedFile":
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
            own_columns={name: column[kept] for name, column in self.own_columns.items()},
            file_rows=self.file_rows and self.file_rows._replace(rows=self.file_rows.rows[kept]),
        )

    @cached_property
    def groups(self) -> dict[str, list[int]]:
        """The rows of each COCO image, or of each sequence if the file names sequences."""
        groups = defaultdict(list)
        for row, key in enumerate(self.extra.get("image", self.extra.get("sequence", ()))):
            groups[key].append(row)
        return dict(groups)

    @property
    def regions(self) -> NDArray[np.bool_]:
        """(N,) Which boxes of ground truth are areas to ignore, and so need no id."""
        return self.extra.get("region", np.zeros(len(self), bool))

    @property
    def lacks_ids(self) -> bool:
        return len(self) > 0 and bool((self.ids == -1).all())

    def with_ids(self) -> "ParsedFile":
        """Less the boxes that belong to no track, as trackers write unconfirmed ones and CVAT its plain shapes."""
        keep = ~(self.ids < 0) | self.regions
        if keep.all():
            return self
        if self.select(~self.regions).lacks_ids:
            raise InputError(f"{self.path}: every id is -1. These are detections, not tracks.")
        log.warning("%s: %d of %d boxes have no id, and are left out.", self.path, (~keep).sum(), len(self))
        return self.select(keep)

    def whole_numbers(self, values: NDArray[Any], name: str, limit: int) -> NDArray[np.int64]:
        self.refuse(values != np.floor(values), lambda row: f"the {name} {values[row]:g} is not a whole number.")
        self.refuse(
            np.abs(values) > limit, lambda row: f"the {name} {values[row]:.16g} is past the limit of {limit:,}."
        )
        return values.astype(np.int64)

    def frame_numbers(self) -> NDArray[np.int64]:
        return self.whole_numbers(self.frames, "frame number", MAX_FRAMES)

    def check_boxes(self, allow_swapped: bool = False) -> None:
        if bad := find_bad_box(self.boxes, allow_swapped):
            problem = "has a negative width or height. Are its corners swapped?"
            if find_bad_box(self.boxes, allow_swapped=True):
                problem = f"is not finite, or lies past the limit of {MAX_COORDINATE:,.0f} pixels."
            raise InputError(f"{self.where(bad.row)}: the box {problem}")

    def track_ids(self, labels: NDArray[np.int64], merge_classes: bool = False) -> NDArray[np.int64]:
        """The ids, which must not repeat within a frame and class."""
        if merge_classes and self.classes is not None:
            own = np.unique(self.classes, return_inverse=True)[1]
            return ids_across_classes(self.frames, own, self.track_ids(own))
        ids = self.whole_numbers(self.ids, "id", MAX_ID)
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
        self.refuse(~np.isfinite(self.scores), "the score is not a finite number.")
        table = BoxTable.from_rows(length, numbers - first, self.boxes, self.scores, labels, ids)
        order = np.argsort(numbers, kind="stable")
        table = replace(
            table,
            extra={name: column[order] for name, column in self.extra.items()},  # a user's may be called "length"
            file_rows=self.file_rows and self.file_rows._replace(rows=self.file_rows.rows[order]),
        )
        counts = np.diff(table.offsets)
        if counts.max() > MAX_BOXES_PER_FRAME:
            raise InputError(
                f"{self.path}: frame {counts.argmax() + first} has {counts.max():,} boxes, "
                f"and the limit is {MAX_BOXES_PER_FRAME:,}."
            )
        return table


def upright(path: Path, boxes: NDArray[np.float64], degrees: NDArray[np.float64]) -> NDArray[np.float64]:
    """The upright boxes around `boxes` that are turned about their centres. Swapped corners stay, to be reported."""
    turned = (degrees != 0) & ~(boxes[:, 2:] < boxes[:, :2]).any(axis=1)
    if not turned.any():
        return boxes
    log.warning("%s: %d boxes are rotated, and the upright box around each is used.", path, turned.sum())
    with np.errstate(all="ignore"):  # what is not finite is reported later, with its line
        angles = np.radians(degrees)[:, None]
        middle, half = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
        reach = half * np.abs(np.cos(angles)) + half[:, ::-1] * np.abs(np.sin(angles))
        return np.where(turned[:, None], np.hstack([middle - reach, middle + reach]), boxes)


def numbers_or_names(values: NDArray[Any]) -> NDArray[Any]:
    """Floats if all `values` are numbers, and otherwise strings."""
    try:
        return values.astype(np.float64)
    except (ValueError, TypeError, OverflowError):
        return np.array([str(value) for value in values], object)


def numbered_ids(values: NDArray[Any]) -> NDArray[Any]:
    """Ids that are names get numbers from 1. A missing one becomes -1."""
    ids = numbers_or_names(values)
    if ids.dtype == object:
        missing = np.array([name.lower() in _NO_ID for name in ids], bool)
        ids = numbers_or_names(np.where(missing, "-1", ids))
    if ids.dtype == object:
        return np.where(missing, -1, np.unique(ids, return_inverse=True)[1] + 1)
    return np.where(np.isnan(ids), -1, ids)


def objects(values: list[Any]) -> NDArray[Any]:
    return np.fromiter(values, object, len(values))
