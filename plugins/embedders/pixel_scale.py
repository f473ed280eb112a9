"""The ranges in which networks expect their pixels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class PixelScale(NamedTuple):
    """A network gets ``(level / 255 - mean) / std``. Each holds one value for all channels, or one for each."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    def factors(self) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
        """The (C, 1, 1) gain and offset that make this ``level * gain - offset``."""
        mean, std = (np.array(values, np.float32).reshape(-1, 1, 1) for values in self)
        return 1 / (255 * std), mean / std


UNIT = PixelScale((0.0,), (1.0,))
IMAGENET = PixelScale((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
