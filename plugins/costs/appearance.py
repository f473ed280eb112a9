"""Costs that read embeddings. Their default limits follow the label-free appearance limit."""

from typing import Annotated

import numpy as np

from mottrack import Range
from mottrack.engine import Pairs, Values, declare_cost

IouWeight = Annotated[float, Range(0.0, 0.9), "the paper's lambda: the share of 1 - IoU in the cost"]


@declare_cost(limit=lambda pairs: pairs.appearance_limit, appearance=True)
def cosine(pairs: Pairs) -> Values:
    return pairs.cosine_distance


def odesa_limit(pairs: Pairs, iou_weight: float) -> Values:
    """The cost of a pair that does not overlap, at the appearance limit. The paper does not give its own."""
    return (1 - iou_weight) * np.sqrt(pairs.appearance_limit / 2) + iou_weight


@declare_cost(limit=odesa_limit, appearance=True)
def odesa(pairs: Pairs, iou_weight: IouWeight = 0.1) -> Values:
    half_distance = np.sqrt(pairs.cosine_distance / 2)  # Euclidean, between unit vectors
    return (1 - iou_weight) * half_distance + iou_weight * (1 - pairs.last_iou)
