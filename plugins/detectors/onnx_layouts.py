"""What the outputs of exported detectors mean. Shapes are those of one picture, for C classes.

- ``yolo``: (4 + C + more, A) centre, size and a score for each class, in the input's pixels. It needs NMS.
- ``yolov5``: (A, 5 + C + more) the same, with the chance of any object after the size.
- ``yolo-nms``: (K, 6 + more) corners in the input's pixels, score and class.
- ``rtdetr``: (K, 6) centre and size in fractions, score and class; or (K, 4 + C), with a score for each class.
- ``detr``: (Q, 4) centre and size in fractions, and (Q, C + 1) logits, of which the last is for no object.
- ``detr-sigmoid``: the same with (Q, C) independent logits.
- ``detr-scored``: ``labels``, ``scores``, and ``boxes`` as corners in the picture's own pixels.
"""

from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from mottrack.api import LOWEST_SCORE, InputError, load_cv2

Layout = Literal["yolo", "yolov5", "yolo-nms", "rtdetr", "detr", "detr-sigmoid", "detr-scored"]
Array = NDArray[Any]

_MOST_BOXES = 300


def find_layout(path: Path, trial: dict[str, Array], given: Layout | None, classes: int, is_rtdetr: bool) -> Layout:
    """From the outputs for a blank picture. `classes` is 0 where they are not named."""
    layout = given or _guess(trial, classes, is_rtdetr)
    shapes = ", ".join(f"{name} {values.shape}" for name, values in trial.items())
    if layout is None:
        raise InputError(f"{path} gives {shapes}. Say what that is with layout={'|'.join(get_args(Layout))}.")
    first = next(iter(trial.values()))
    if layout.startswith("detr"):
        fits = {"labels", "boxes", "scores"} <= trial.keys() if layout == "detr-scored" else bool(_detr_outputs(trial))
    else:
        least = {"yolo": 4 + classes, "yolov5": 5 + classes, "yolo-nms": 6, "rtdetr": 5}[layout]
        fits = first.ndim == 2 and first.shape[layout != "yolo"] >= least
    if not fits:
        raise InputError(f"{path} gives {shapes}, which does not fit the layout {layout} with {classes} classes.")
    return layout


def _guess(trial: dict[str, Array], classes: int, is_rtdetr: bool) -> Layout | None:
    if {"labels", "boxes", "scores"} <= trial.keys():
        return "detr-scored"
    if pair := _detr_outputs(trial):  # a blank picture holds no object
        logits = pair[1]
        has_none = classes < logits.shape[1] and (logits.argmax(axis=1) == logits.shape[1] - 1).mean() > 0.5
        return "detr" if has_none and np.median(logits[:, -1]) > 0 else "detr-sigmoid"
    first = next(iter(trial.values()))
    if first.ndim != 2 or is_rtdetr:
        return "rtdetr" if is_rtdetr else None
    rows, columns = first.shape
    if 6 <= columns <= 100 and rows <= 1000 and _holds_classes(first):
        return "yolo-nms"
    if rows < columns:
        return "yolo"
    # YOLOX has YOLOv5's shape, but its boxes are still relative to their cells.
    return "yolov5" if columns >= 5 + classes and first[:, :2].max() > 16 else None


def _holds_classes(rows: Array) -> bool:
    return bool((rows[:, 5] == rows[:, 5].round()).all())


def _detr_outputs(outputs: dict[str, Array]) -> tuple[Array, Array] | None:
    """Boxes and logits."""
    for boxes, logits in (
        ("pred_boxes", "logits"),
        ("pred_boxes", "pred_logits"),
        ("boxes", "logits"),
        ("dets", "labels"),
    ):
        if boxes in outputs and logits in outputs and outputs[logits].ndim == 2:
            return outputs[boxes], outputs[logits]
    return None


def decode(
    layout: Layout, outputs: dict[str, Array], size: tuple[int, int], classes: int, max_iou: float
) -> tuple[Array, Array, Array]:
    """Corners, scores and labels. YOLO's corners are in the input's pixels, and the others' in those of `size`."""
    rows = next(iter(outputs.values()))
    if layout == "yolo":
        return _suppress(rows[:4].T, rows[4 : 4 + classes].T, max_iou)
    if layout == "yolov5":
        return _suppress(rows[:, :4], rows[:, 4:5] * rows[:, 5 : 5 + classes], max_iou)
    if layout == "yolo-nms":
        return rows[:, :4], rows[:, 4], rows[:, 5]
    if layout == "detr-scored":
        return outputs["boxes"], outputs["scores"], outputs["labels"]
    if layout == "rtdetr" and rows.shape[1] == 6 and (classes != 2 or _holds_classes(rows)):
        return _corners(rows[:, :4]) * np.tile(size, 2), rows[:, 4], rows[:, 5]
    boxes, scores = _detr_outputs(outputs) or (rows[:, :4], rows[:, 4:])
    if layout == "detr":
        scores = np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))[:, :-1]
    elif layout == "detr-sigmoid":
        scores = np.exp(-np.logaddexp(0, -scores))
    return _corners(boxes) * np.tile(size, 2), scores.max(axis=1), scores.argmax(axis=1)


def _corners(centred: Array) -> Array:
    return np.hstack((centred[:, :2] - centred[:, 2:] / 2, centred[:, :2] + centred[:, 2:] / 2))


def _suppress(centred: Array, class_scores: Array, max_iou: float) -> tuple[Array, Array, Array]:
    """Each box takes its best class, and gives way to a better box of that class."""
    scores = class_scores.max(axis=1)
    (likely,) = np.nonzero(scores >= LOWEST_SCORE)
    boxes, scores, labels = _corners(centred[likely]), scores[likely], class_scores[likely].argmax(axis=1)
    apart = boxes[:, :2] + labels[:, None] * 2.0 * (np.abs(boxes).max(initial=0) + 1)  # so that classes never overlap
    kept = load_cv2().dnn.NMSBoxes(np.hstack((apart, centred[likely, 2:])), scores, 0, max_iou)
    kept = np.array(kept[:_MOST_BOXES], np.int64)
    return boxes[kept], scores[kept], labels[kept]
