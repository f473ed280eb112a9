"""A colour histogram in horizontal stripes. It needs no weights, and is hard to beat on people."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from mottrack import Limits
from mottrack.api import InputError

_MAX_LENGTH = 2**15
Bins = Annotated[int, Limits(1, 32)]


class Histogram:
    """Square-rooted HSV histograms, so that the cosine of two vectors is their Bhattacharyya coefficient."""

    input_size = (64, 32)

    def __init__(
        self,
        stripes: Annotated[int, Limits(1, 64), "horizontal stripes, each with its own histogram"] = 4,
        hue_bins: Bins = 8,
        saturation_bins: Bins = 4,
        value_bins: Bins = 4,
        width: Annotated[float, Limits(0.01, 1), "the middle share of the box's width that counts"] = 0.62,
    ) -> None:
        rows, columns = self.input_size
        self.bins = (hue_bins, saturation_bins, value_bins)
        if stripes * hue_bins * saturation_bins * value_bins > _MAX_LENGTH:
            raise InputError(f"The histogram's stripes times its bins can be at most {_MAX_LENGTH:,}.")
        margin = min(round(columns * (1 - width) / 2), columns // 2 - 1)
        self.columns = slice(margin, columns - margin)
        self.stripes = stripes
        self.stripe_of_row = np.arange(rows) * stripes // rows

    def encode(self, crops: NDArray[np.uint8]) -> NDArray[np.float32]:
        cells = np.arange(len(crops))[:, None, None] * self.stripes + self.stripe_of_row[:, None]
        for share, count in zip(_hsv(crops[:, :, self.columns]), self.bins, strict=True):
            cells = cells * count + np.minimum((share * count).astype(np.int32), count - 1)
        counts = np.bincount(cells.ravel(), minlength=len(crops) * self.stripes * int(np.prod(self.bins)))
        return np.sqrt(counts.reshape(len(crops), -1), dtype=np.float32)


def _hsv(rgb: NDArray[np.uint8]) -> tuple[NDArray[np.floating], ...]:
    """Hue, saturation and value in 0..1. OpenCV would make this embedder need libGL."""
    red, green, blue = (rgb[..., channel].astype(np.float32) for channel in range(3))
    value = np.maximum(np.maximum(red, green), blue)
    chroma = value - np.minimum(np.minimum(red, green), blue)
    sector = np.where(
        value == red,
        green - blue + 6 * chroma * (green < blue),
        np.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma),
    )
    return sector / np.maximum(6 * chroma, 1), chroma / np.maximum(value, 1), value / 255
