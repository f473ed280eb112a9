"""To and from the ``Detections`` of Roboflow's supervision, for its zones, counters and annotators."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mottrack.data.masks import decode_mask, encode_masks
from mottrack.engine.protocol import Tracked
from mottrack.extras import require
from mottrack.plugin.detectors import Detections


def from_supervision(detections: Any) -> Detections:
    """What `Pipeline.step` takes in place of boxes. Where they are missing, scores are 1 and labels 0."""
    count = len(detections)
    scores = np.ones(count) if detections.confidence is None else detections.confidence
    labels = np.zeros(count) if detections.class_id is None else detections.class_id
    masks = None if detections.mask is None or not count else encode_masks(np.asarray(detections.mask))
    return Detections(np.asarray(detections.xyxy, float), np.asarray(scores, float), labels.astype(np.int64), masks)


def to_supervision(tracked: Tracked, detections: Any = None, class_names: Mapping[int, str] | None = None) -> Any:
    """The tracks as supervision's ``Detections``, with `tracker_id`, and ``data["predicted"]`` for those unmatched.

    Args:
        tracked: One frame's result.
        detections: Those that were tracked, as supervision's or mottrack's. Each track takes the mask and the `data`
            of its own. A predicted track gets an empty mask, and zeros, empty text or None.
        class_names: For ``data["class_name"]``. By default, those that `detections` have there.
    """
    require("supervision", "to_supervision")
    import supervision

    rows, is_theirs = tracked.rows, isinstance(detections, supervision.Detections)
    given = detections.data if is_theirs else {}
    data = {name: _take(column, rows) for name, column in given.items()} | {"predicted": rows < 0}
    if class_names is None and "class_name" in given and detections.class_id is not None:
        class_names = dict(zip(detections.class_id.tolist(), given["class_name"], strict=True))
    if class_names is not None and tracked.labels is not None:
        data["class_name"] = np.array([class_names.get(label, str(label)) for label in tracked.labels.tolist()], str)
    masks = detections.mask if is_theirs else getattr(detections, "masks", None)
    if masks is not None and (masks := np.asarray(masks)).dtype == object:
        masks = np.array([decode_mask(mask) for mask in masks], bool)
    return supervision.Detections(
        tracked.boxes.copy(),
        mask=_take(masks, rows) if masks is not None and masks.ndim == 3 else None,
        confidence=tracked.scores,
        class_id=tracked.labels,
        tracker_id=tracked.ids,
        data=data,
        metadata=dict(detections.metadata) if is_theirs else {},
    )


def _take(column: Any, rows: NDArray[np.int64]) -> Any:
    if isinstance(column, list):
        return [None if row < 0 else column[row] for row in rows.tolist()]
    shape = (len(rows), *column.shape[1:])
    taken = np.full(shape, None) if column.dtype == object else np.zeros(shape, column.dtype)
    taken[rows >= 0] = column[rows[rows >= 0]]
    return taken
