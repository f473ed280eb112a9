"""BoostTrack; BoostTrack+ with an embedder; BoostTrack++ with ``plus_plus=true``.

Departures: the shape term divides the height difference by a height, where the reference keeps a known bug. Only
boxes near a track compete for it, and only those that touch it are boosted by it. The soft buffer of ++ is a
blend of two IoUs.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np

from mottrack import Range
from mottrack.engine import BOOSTTRACK_MOTION, Boost, FrameDetections, Pairs, Recipe, Stage, Values, show_by_streak
from mottrack_plugins.trackers import options
from mottrack_plugins.trackers.boosttrack_cues import closeness, confidence, likeness, may_reach, reaches, shape
from mottrack_plugins.trackers.deepocsort import nearby, similarity, trusting_memory


def boosttrack(
    min_score: options.MinScore = 0.6,
    min_iou: options.MinIou = 0.3,
    min_hits: options.MinHits = 3,
    lost_seconds: options.LostSeconds = 2.0,
    boost: Annotated[float, Range(0.3, 0.9), "a score rises to this times its best IoU with a track"] = 0.65,
    plus_plus: Annotated[bool, "boost by overlap, motion and shape together, with a bar that falls"] = False,
    momentum: options.Momentum = 0.95,
) -> Recipe:
    def likely(pairs: Pairs) -> Values:
        if not plus_plus:
            return boost * pairs.iou
        alike = likeness(pairs)
        over_bar = alike > np.maximum(0.95 - 0.15 * pairs.track.misses / 20, 0.8)
        return np.maximum(0.65 * pairs.detection.score + 0.35 * alike**1.5, over_bar * min_score)

    def lonely(box: FrameDetections) -> Values:
        alone = (box.affinity == 0) & (box.stronger_iou <= 0.3) & (box.scene.frame > 0)
        return np.where(alone, np.maximum(box.score, min_score), box.score)

    def cost(pairs: Pairs) -> Values:
        trust = np.where(pairs.iou >= min_iou, confidence(pairs) * pairs.detection.score, 0.0)
        geometry = pairs.iou + trust * (pairs.iou / 2 + shape(pairs) / 4) + closeness(pairs) / 4
        return 1 - geometry - 3 * similarity(pairs)

    stage = Stage(
        cost,
        limit=1.0,
        detections=lambda box: box.score >= min_score,
        gate=lambda pairs: nearby(pairs, buffer=4.0),
        accept=lambda pairs: (pairs.iou >= min_iou) | ((pairs.iou >= min_iou / 2) & (similarity(pairs) >= 0.75)),
    )
    boosts = (
        Boost(lambda pairs: pairs.iou > 0, likely, lambda box: np.maximum(box.score, box.affinity)),
        Boost(may_reach, reaches, lonely),
    )
    motion, lifecycle = replace(BOOSTTRACK_MOTION, camera=True), show_by_streak(min_hits, lost_seconds)
    return Recipe((stage,), motion, stage.detections, lifecycle, trusting_memory(min_score, momentum), boosts)
