"""BoostTrack's measures of how well a detection suits a track."""

import numpy as np

from mottrack.engine import BOOSTTRACK_MOTION, Pairs, Values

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
