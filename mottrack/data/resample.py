"""Antialiased bilinear resizing: the filter of Pillow and torchvision, which re-id networks were trained with.

Pillow takes up to 2 ms for a large box, more than a small network does, and OpenCV has no such filter.
"""

import numpy as np
from numba import types
from numpy.typing import NDArray

from mottrack.jit import cached

_PICTURE = types.Array(types.uint8, 3, "C")


@cached(nogil=True)
def _taps(source: int, target: int) -> tuple[NDArray[np.uint64], NDArray[np.float32]]:
    """For each target pixel, its first source pixel and the (target, K) weights from there on."""
    scale = source / target
    reach = max(scale, 1.0)
    count = min(int(np.ceil(2 * reach)), source)
    starts = np.empty(target, np.uint64)
    weights = np.empty((target, count), np.float32)
    for pixel in range(target):
        centre = (pixel + 0.5) * scale
        start = min(max(int(centre - reach + 0.5), 0), source - count)
        total = 0.0
        for k in range(count):
            weights[pixel, k] = max(0.0, 1 - abs(start + k + 0.5 - centre) / reach)
            total += weights[pixel, k]
        for k in range(count):
            weights[pixel, k] /= total
        starts[pixel] = start
    return starts, weights


@cached(types.void(_PICTURE.copy(readonly=True), _PICTURE), nogil=True, fastmath=True)
def resize_into(source: NDArray[np.uint8], target: NDArray[np.uint8]) -> None:
    """Stretch `source` (H, W, 3) over `target` (h, w, 3). Both are contiguous."""
    tops, row_weights = _taps(source.shape[0], target.shape[0])
    lefts, column_weights = _taps(source.shape[1], target.shape[1])
    rows = source.reshape(source.shape[0], -1)
    line = np.empty(rows.shape[1], np.float32)
    pixels = line.reshape(-1, 3)
    for y in range(target.shape[0]):
        line[:] = 0.5  # so that truncation rounds
        for k in range(row_weights.shape[1]):
            row, weight = rows[tops[y] + np.uint64(k)], row_weights[y, k]
            for i in range(len(line)):
                line[i] += weight * np.float32(row[i])
        for x in range(target.shape[1]):
            red = green = blue = np.float32(0)
            for k in range(column_weights.shape[1]):
                # Unsigned indices spare the check for negative ones.
                column, weight = lefts[x] + np.uint64(k), column_weights[x, k]
                red += weight * pixels[column, 0]
                green += weight * pixels[column, 1]
                blue += weight * pixels[column, 2]
            target[y, x, 0], target[y, x, 1], target[y, x, 2] = np.uint8(red), np.uint8(green), np.uint8(blue)
