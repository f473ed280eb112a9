"""Arithmetic on whole tables of boxes, whose four axes are the centre and the logarithms of width and height."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mottrack_plugins.auto.weights_file import Layers

Array = NDArray[Any]


def as_axes(boxes: Array) -> Array:
    return np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, np.log(np.maximum(boxes[:, 2:] - boxes[:, :2], 1e-3))])


def as_boxes(axes: Array) -> Array:
    half = np.exp(axes[:, 2:]) / 2
    return np.hstack([axes[:, :2] - half, axes[:, :2] + half])


def paired_iou(a: Array, b: Array) -> Array:
    """Of each row of `a` with that of `b`."""
    a_size, b_size = np.exp(a[:, 2:]), np.exp(b[:, 2:])
    shared = np.minimum((a_size + b_size) / 2 - np.abs(a[:, :2] - b[:, :2]), np.minimum(a_size, b_size)).clip(0).prod(1)
    return shared / (a_size.prod(1) + b_size.prod(1) - shared)


def length(vectors: Array) -> Array:
    """Over the first two columns."""
    return np.sqrt(vectors[:, 0] ** 2 + vectors[:, 1] ** 2)


def squash(values: Any, middle: Any) -> Any:
    """Map 0 to 0, `middle` to 0.5 and infinity to 1, so that unusual footage stays within what was learned."""
    return values / (abs(values) + middle)


def run(layers: Layers, inputs: Array) -> Array:
    values = inputs.astype(np.float32)
    for at, layer in enumerate(layers):
        values = (np.maximum(values, 0) if at else values) @ layer[:-1] + layer[-1]
    return values
