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
from mottrack_plugins.trackers.deepocsort import nearby, similarity, trusting_memory

_CHI_SQUARE_99 = 13.2767  # four degrees of freedom
_MEASUREMENT_VARIANCES = tuple(noise.measurement**2 for noise in BOOSTTRACK_MOTION.axes)


def confidence(pairs: Pairs) -> Values:
    """Lower for young tracks and for lost ones."""
    return 0.9 ** np.where(pairs.track.age < 7, 7 - pairs.track.age, pairs.track.misses)


def _distance(pairs: Pairs) -> Values:
    """Squared Mahalanobis distance without the measurement noise, so never below `pairs.mahalanobis`."""
    axes = zip(pairs.innovation, pairs.track.spread, _MEASUREMENT_VARIANCES, strict=True)
    return sum(gap**2 / (spread - noise) for gap, spread, noise in axes)


def may_reach(pairs: Pairs) -> Values:
    """Holds wherever `reaches` does, in a form from which the engine can work out a search window."""
    return pairs.mahalanobis <= _CHI_SQUARE_99


def reaches(pairs: Pairs) -> Values:
    return _distance(pairs) <= _CHI_SQUARE_99


def closeness(pairs: Pairs) -> Values:
    """A softmax of the negated distance over a track's detections; 0 out of reach."""
    distance = _distance(pairs)
    weights = np.exp(_CHI_SQUARE_99 - np.minimum(distance, _CHI_SQUARE_99))
    return np.where(distance <= _CHI_SQUARE_99, weights / pairs.total(weights, per="track"), 0.0)


def shape(pairs: Pairs) -> Values:
    sizes = (pairs.track.width, pairs.detection.width), (pairs.track.height, pairs.detection.height)
    return np.exp(-sum(np.abs(a - b) / np.maximum(a, b) for a, b in sizes))


def likeness(pairs: Pairs) -> Values:
    """BoostTrack++'s mean of overlap, motion and shape. The less confident the track, the more buffered the overlap."""
    overlap = pairs.iou + (1 - confidence(pairs)) * (pairs.buffered_iou(0.5) - pairs.iou)
    return (overlap + closeness(pairs) + shape(pairs)) / 3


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
