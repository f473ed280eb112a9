"""Cuts boxes out of a picture, on the CPU or on the device that holds it."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mottrack.data.boxes import checked_boxes


def cut_crops(image: Any, boxes: ArrayLike, size: tuple[int, int]) -> tuple[Any, NDArray[np.bool_]]:
    """Round each box to pixels, clip it to the picture, and stretch it to `size` (height, width).

    Args:
        image: (H, W, 3) uint8, an array or a torch tensor.
        boxes: (N, 4) x1, y1, x2, y2.

    Returns:
        The (M, height, width, 3) uint8 crops, of the same kind as `image`, and (N,) which boxes hold a pixel.
    """
    height, width = image.shape[:2]
    corners = np.clip(np.floor(checked_boxes(boxes) + 0.5), 0, (width, height, width, height)).astype(np.int64)
    filled = (corners[:, 2] > corners[:, 0]) & (corners[:, 3] > corners[:, 1])
    regions = [image[y1:y2, x1:x2] for x1, y1, x2, y2 in corners[filled].tolist()]
    if isinstance(image, np.ndarray):
        return _resize_arrays(regions, size), filled
    return (_resize_tensors(regions, size) if regions else image.new_empty((0, *size, 3))), filled


def _resize_arrays(regions: list[NDArray[np.uint8]], size: tuple[int, int]) -> NDArray[np.uint8]:
    from mottrack.data.resample import resize_into  # numba is slow to import, and a cached run cuts no crops

    crops = np.empty((len(regions), *size, 3), np.uint8)
    for region, crop in zip(regions, crops, strict=True):
        resize_into(np.ascontiguousarray(region), crop)
    return crops


def _resize_tensors(regions: list[Any], size: tuple[int, int]) -> Any:
    import torch

    crops = [
        torch.nn.functional.interpolate(region.permute(2, 0, 1)[None].float(), size, mode="bilinear", antialias=True)
        for region in regions
    ]
    return torch.cat(crops).round_().to(torch.uint8).permute(0, 2, 3, 1)
