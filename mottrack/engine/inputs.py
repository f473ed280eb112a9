"""Checks and converts what callers pass to a tracker."""

import math
from collections.abc import Sized
from typing import Any

import numpy as np

from mottrack.data.boxes import find_bad_box
from mottrack.engine.kernels.layout import NO_FRAMES, Array
from mottrack.errors import InputError


def as_array(values: Any, dtype: type, name: str) -> Array:
    """A C-ordered array from an array, a list, or a torch tensor on any device."""
    if type(values) is not np.ndarray and hasattr(values, "detach"):
        values = values.detach().cpu().double()
    try:
        return np.ascontiguousarray(values, dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None


def as_boxes(values: Any, name: str = "boxes") -> Array:
    boxes = as_array(values, np.float64, name)
    if boxes.ndim == 2 and boxes.shape[1] == 4:
        return boxes
    if len(boxes) == 0:
        return NO_FRAMES.boxes
    raise InputError(f"{name} must have the shape (N, 4), holding x1, y1, x2, y2; got {boxes.shape}.")


def as_column(values: Any, dtype: type, count: int, name: str) -> Array:
    column = as_array(values, dtype, name)
    if column.ndim == 1 and len(column) == count:
        return column
    if column.shape == (count, 1):
        return column[:, 0]
    raise InputError(f"{name} must have the shape ({count},), one for each box; got {column.shape}.")


def as_labels(values: Any, count: int) -> Array:
    if type(values) is np.ndarray and values.dtype.kind in "iu":
        return as_column(values, np.int64, count, "labels")
    labels = as_column(values, np.float64, count, "labels")
    if not (np.abs(labels) < 2**53).all() or (labels != labels.round()).any():
        raise InputError("labels must be whole numbers. Are scores and labels the wrong way round?")
    return labels.astype(np.int64)


def as_embeddings(values: Any, count: int) -> Array:
    vectors = as_array(values, np.float32, "embeddings")
    if vectors.ndim != 2 or len(vectors) != count or not vectors.shape[1]:
        raise InputError(f"embeddings must have the shape ({count}, E), one row for each box; got {vectors.shape}.")
    return vectors


def as_warps(values: Any, count: int) -> Array:
    warps = as_array(values, np.float64, "warp")
    if warps.shape[-2:] != (2, 3) or warps.size != 6 * count or not np.isfinite(warps).all():
        raise InputError(f"A warp is a finite (2, 3) matrix, one for each frame; got the shape {warps.shape}.")
    return warps.reshape(count, 2, 3)


def as_times(values: Any, count: int, latest: float) -> Array:
    times = as_column(values, np.float64, count, "times")
    for time in times.tolist():
        if not latest <= time < math.inf or time == -math.inf:
            before = f"; the one before it is {latest}" if math.isfinite(latest) else ""
            raise InputError(f"A time is a finite number of seconds, and never decreases. One is {time}{before}.")
        latest = time
    return times


def as_numbers(values: Any, count: int, shape: tuple[int, ...], name: str) -> Array:
    numbers = as_array(values, np.float64, name)
    if numbers.shape != (count, *shape):
        raise InputError(f"{name} must have the shape {(count, *shape)}, one row for each box; got {numbers.shape}.")
    return numbers


def as_objects(values: Any, count: int, name: str) -> Array:
    if not isinstance(values, Sized) or len(values) != count:
        raise InputError(f"{name} must be a list of {count} items, one for each box.")
    return np.fromiter(values, object, count)  # type: ignore[call-overload]


def describe_bad_row(box: Array, score: float) -> str:
    if bad := find_bad_box(box[None]):
        return bad.problem
    return "the embedding is not finite" if np.isfinite(score) else f"the score is {score}"
