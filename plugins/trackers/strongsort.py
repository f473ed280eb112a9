"""StrongSORT. Its two offline steps are ``--post`` plugins.

Departures: the noise factor is kept above 0, so that a score of 1 cannot freeze the filter. The limit is set without
labels; the paper's is ``appearance_limit=0.45``.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np

from mottrack import Range
from mottrack.engine import DEEPSORT_MOTION, FALSE_ACCEPT_RATE, Memory, Pairs, Recipe, Values
from mottrack_plugins.costs.geometry import CHI_SQUARE_95
from mottrack_plugins.trackers import options
from mottrack_plugins.trackers.deepsort import deepsort


def strongsort(
    min_score: options.MinScore = 0.6,
    min_iou: options.MinIou = 0.3,
    min_hits: options.MinHits = 3,
    lost_seconds: options.LostSeconds = 1.0,
    motion_weight: Annotated[float, Range(0.0, 0.1), "the share of the Mahalanobis distance in the cost"] = 0.02,
    momentum: options.Momentum = 0.9,
    appearance_limit: options.AppearanceLimit = None,
    false_accept_rate: options.FalseAcceptRate = FALSE_ACCEPT_RATE,
) -> Recipe:
    def cost(pairs: Pairs) -> Values:
        return (1 - motion_weight) * pairs.cosine_distance + motion_weight * pairs.mahalanobis

    def learned_limit(pairs: Pairs) -> Values:
        """Leave room for the motion term of a pair halfway to the gate, whatever the embedder's range."""
        return (1 - motion_weight) * pairs.appearance_limit + motion_weight * CHI_SQUARE_95 / 2

    base = deepsort(min_score, min_iou, min_hits, lost_seconds)
    cascade, overlap = base.stages
    limit = learned_limit if appearance_limit is None else appearance_limit
    return replace(
        base,
        stages=(replace(cascade, cost=cost, limit=limit, solver="optimal"), overlap),
        motion=replace(DEEPSORT_MOTION, camera=True, noise_factor=lambda box: np.clip(1 - box.score, 1e-4, 1)),
        memory=Memory(weight=1 - momentum, limit=appearance_limit, false_accept_rate=false_accept_rate),
    )
