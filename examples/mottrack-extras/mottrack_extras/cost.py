from typing import Annotated

import numpy as np

from mottrack import Range
from mottrack.engine import Pairs, Values, declare_cost


@declare_cost(limit=0.9)
def steady_height(pairs: Pairs, weight: Annotated[float, Range(0.0, 3.0), "of the change in height"] = 1.0) -> Values:
    height_change = np.abs(np.log(pairs.detection.height / pairs.track.height))
    return 1 - pairs.iou + weight * height_change
