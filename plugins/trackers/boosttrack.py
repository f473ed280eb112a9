"""BoostTrack; BoostTrack+ with an embedder; BoostTrack++ with ``plus_plus=true``.

Departures: the shape term divides the height difference by a height, where the reference keeps a known bug. Only
boxes that touch a track enter its softmax and its boosts. Mahalanobis distances include the measurement noise.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np

from mottrack import Range
from mottrack.engine import BOOSTTRACK_MOTION, Boost, Detections, Pairs, Recipe, Stage, Values, show_by_streak
from mottrack_plugins.trackers import options
from mottrack_plugins.trackers.deepocsort import similarity, trusting_memory

_CHI_SQUARE_99 = 13.2767


def _confidence(pairs: Pairs) -> Values:
    return 0.9 ** np.where(pairs.track.age < 7, 7 - pairs.track.age, pairs.track.misses)


def _motion(pairs: Pairs) -> Values:
    weights = np.exp(_CHI_SQUARE_99 - np.minimum(pairs.mahalanobis, _CHI_SQUARE_99))
    return np.where(pairs.mahalanobis <= _CHI_SQUARE_99, weights / pairs.total(weights, per="track"), 0.0)


def _shape(pairs: Pairs) -> Values:
    sizes = (pairs.track.width, pairs.detection.width), (pairs.track.height, pairs.detection.height)
    return np.exp(-sum(np.abs(a - b) / np.maximum(a, b) for a, b in sizes))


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
        overlap = pairs.iou + (1 - _confidence(pairs)) * (pairs.buffered_iou(0.5) - pairs.iou)
        alike = (overlap + _motion(pairs) + _shape(pairs)) / 3
        over_bar = alike > np.maximum(0.95 - 0.15 * pairs.track.misses / 20, 0.8)
        return np.maximum(0.65 * pairs.detection.score + 0.35 * alike**1.5, over_bar * min_score)

    def lonely(box: Detections) -> Values:
        alone = (box.affinity == 0) & (box.stronger_iou <= 0.3) & (box.scene.frame > 0)
        return np.where(alone, np.maximum(box.score, min_score), box.score)

    def cost(pairs: Pairs) -> Values:
        trust = np.where(pairs.iou >= min_iou, _confidence(pairs) * pairs.detection.score, 0.0)
        return -(pairs.iou + trust * (pairs.iou / 2 + _shape(pairs) / 4) + _motion(pairs) / 4 + 3 * similarity(pairs))

    stage = Stage(
        cost,
        limit=0.0,
        detections=lambda box: box.score >= min_score,
        gate=lambda pairs: pairs.iou > 0,
        accept=lambda pairs: (pairs.iou >= min_iou) | ((pairs.iou >= min_iou / 2) & (similarity(pairs) >= 0.75)),
    )
    boosts = (
        Boost(lambda pairs: pairs.iou > 0, likely, lambda box: np.maximum(box.score, box.affinity)),
        Boost(lambda pairs: pairs.mahalanobis <= _CHI_SQUARE_99, lambda pairs: pairs.iou + 1, lonely),
    )
    motion, lifecycle = replace(BOOSTTRACK_MOTION, camera=True), show_by_streak(min_hits, lost_seconds)
    return Recipe((stage,), motion, stage.detections, lifecycle, trusting_memory(min_score, momentum), boosts)
