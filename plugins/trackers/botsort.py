"""BoT-SORT. Appearance can only favour a pair that already overlaps, so it tells embedders apart poorly.

Departures: those of `bytetrack`. The camera warp leaves the filter's variances alone. The appearance limit is set
without labels; the paper's is ``appearance_limit=0.5``.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np

from mottrack import Range
from mottrack.engine import BOTSORT_MOTION, FALSE_ACCEPT_RATE, Memory, Pairs, Recipe, Values, confirm_by_hits
from mottrack_plugins.trackers import options
from mottrack_plugins.trackers.bytetrack import byte_stages, scored_iou

MOTION = replace(BOTSORT_MOTION.frozen_when_lost(2, 3), predict_tentative=False)


def botsort(
    high_score: options.HighScore = 0.6,
    low_score: options.LowScore = 0.1,
    birth_score: options.BirthScore = 0.7,
    limit: options.Limit = 0.8,
    lost_seconds: options.LostSeconds = 1.0,
    appearance_iou: Annotated[float, Range(0.05, 0.8), "the overlap needed before appearance counts"] = 0.5,
    momentum: options.Momentum = 0.9,
    appearance_limit: options.AppearanceLimit = None,
    false_accept_rate: options.FalseAcceptRate = FALSE_ACCEPT_RATE,
    show_unconfirmed: Annotated[bool, "show a track from its birth, as the authors do; most ports do not"] = True,
) -> Recipe:
    def cost(pairs: Pairs) -> Values:
        alike = pairs.has_appearance & (pairs.iou >= appearance_iou) & (pairs.cosine_distance <= pairs.appearance_limit)
        return np.minimum(scored_iou(pairs), np.where(alike, pairs.cosine_distance / 2, 1.0))

    lifecycle = confirm_by_hits(2, lost_seconds, duplicate_iou=0.85)
    return Recipe(
        byte_stages(cost, limit, high_score, low_score),
        replace(MOTION, camera=True),
        birth=lambda box: box.score >= birth_score,
        lifecycle=replace(lifecycle, show=lambda track: track.misses == 0) if show_unconfirmed else lifecycle,
        memory=Memory(
            weight=lambda box: np.where(box.score > high_score, 1 - momentum, 0.0),
            limit=appearance_limit,
            false_accept_rate=false_accept_rate,
            required=False,
        ),
    )
