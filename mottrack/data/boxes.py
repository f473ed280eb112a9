"""The one table for detections, ground truth and tracks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True, eq=False)
class BoxTable:
    """The boxes of a sequence as flat, read-only columns, ordered by frame. Frames count from 0.

    Attributes:
        offsets: (T + 1,) Frame f owns the rows ``offsets[f]:offsets[f + 1]``.
        boxes: (N, 4) x1, y1, x2, y2 in pixels, as the file has them: no shift and no +1.
        scores: (N,)
        labels: (N,) Keys of `Sequence.class_names`.
        ids: (N,) -1 for detections.
        extra: Further (N,) columns. Tracks have ``rows``: the source detection of each, or -1.
    """

    offsets: NDArray[np.int64]
    boxes: NDArray[np.float64]
    scores: NDArray[np.float64]
    labels: NDArray[np.int64]
    ids: NDArray[np.int64]
    extra: Mapping[str, NDArray[Any]] = field(default_factory=dict)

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
            return np.broadcast_to(np.asarray(values, dtype), frames.shape)[order]

        return cls(
            np.searchsorted(frames[order], np.arange(length + 1)),
            np.asarray(boxes, np.float64).reshape(-1, 4)[order],
            column(scores, np.float64),
            column(labels, np.int64),
            column(ids, np.int64),
            {name: column(values) for name, values in extra.items()},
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

    def rows(self, frame: int) -> slice:
        return slice(self.offsets[frame], self.offsets[frame + 1])

    def select(self, keep: NDArray[np.bool_]) -> Self:
        """The rows where `keep` is true, over the same frames."""
        offsets = np.concatenate(([0], np.cumsum(keep)))[self.offsets]
        extra = {name: column[keep] for name, column in self.extra.items()}
        return type(self)(offsets, self.boxes[keep], self.scores[keep], self.labels[keep], self.ids[keep], extra)


def areas(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
