"""What a detector plugin is given, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable
from mottrack.devices import upload

# The built-in networks report boxes down to this score, so that any threshold can be applied to cached output.
LOWEST_SCORE = 0.01


class Detections(NamedTuple):
    """The boxes of one frame. A plugin may fill it with arrays, lists or tensors.

    Attributes:
        boxes: (N, 4) x1, y1, x2, y2 in the picture's pixels.
        scores: (N,) From 0 to 1.
        labels: (N,) Keys of the detector's `class_names`.
        masks: None, or from a plugin (N, H, W) booleans. The core hands them on as (N,) COCO run-length codes.
    """

    boxes: Any
    scores: Any
    labels: Any
    masks: Any = None

    def select(self, keep: Any) -> "Detections":
        masks = None if self.masks is None else self.masks[keep]
        return Detections(self.boxes[keep], self.scores[keep], self.labels[keep], masks)


NO_DETECTIONS = Detections(np.empty((0, 4)), np.empty(0), np.empty(0, np.int64))


@dataclass(eq=False)
class Frame:
    """A detector's inputs for one frame. Those that its `Entry.needs` does not name are None.

    Attributes:
        index: The frame's place in the whole sequence, from 0.
        size: Width and height, if known.
        image: (H, W, 3) RGB, for ``"pictures"``.
        truth: The labelled boxes that count in a score, for ``"truth"``.
        public: The sequence's own detections, for ``"public"``.
        previous: All that this detector returned for the frame before, for ``"previous"``.
    """

    index: int = 0
    size: tuple[int, int] | None = None
    image: Any = None
    truth: Any = None
    public: Any = None
    previous: Any = None
    _tensor: Any = field(default=None, repr=False)

    def tensor(self, device: str) -> Any:
        """The picture as an (H, W, 3) uint8 tensor. It is uploaded once, and embedders crop from the same copy."""
        self._tensor = upload(self.image if self._tensor is None else self._tensor, device)
        return self._tensor

    @property
    def pixels(self) -> Any:
        """The picture where it is cheapest to crop: on the GPU if it is there already."""
        return self.image if self._tensor is None or self._tensor.is_cpu else self._tensor


class DetectorPlugin(Protocol):
    """What a detector's factory returns. It keeps no state between calls, so that a run can resume at any frame.

    Two attributes are optional:

    - ``class_names``: ``{label: name}``. Without it, labels are taken to be the data's own.
    - ``batch_size``: the most frames it wants in one call, 1 by default.
    """

    def detect(self, frames: list[Frame]) -> list[Detections]: ...


def as_table(frames: Sequence[Detections]) -> BoxTable:
    """Join the detections of consecutive frames."""
    boxes, scores, labels, masks = zip(NO_DETECTIONS, *frames, strict=True)
    masked = [column for column in masks if column is not None]
    extra: dict[str, NDArray[Any]] = {"masks": np.concatenate(masked)} if masked else {}
    offsets = np.cumsum([len(column) for column in scores])
    return BoxTable(
        offsets, np.concatenate(boxes), np.concatenate(scores), np.concatenate(labels), np.full(offsets[-1], -1), extra
    )


def frame_of(table: BoxTable, frame: int) -> Detections:
    return Detections(table.boxes, table.scores, table.labels, table.extra.get("masks")).select(table.rows(frame))
