from typing import Annotated

import numpy as np


class Thumbnail:
    def __init__(self, width: Annotated[int, "in pixels; the height is twice this"] = 4) -> None:
        self.input_size = (2 * width, width)

    def encode(self, crops: np.ndarray) -> np.ndarray:
        """(N, height, width, 3) uint8 RGB -> (N, E). mottrack scales each row to unit length."""
        return crops.reshape(len(crops), -1) - 127.5
