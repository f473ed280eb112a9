"""What the two networks of `auto` see. Nothing here is in pixels, in a detector's score scale or tied to a class."""

import numpy as np

from mottrack.engine import Pairs, Tracks, Values
from mottrack_plugins.costs.geometry import center_turn


def _squash(value: Values, middle: float) -> Values:
    """Map 0 to 0, `middle` to 0.5 and infinity to 1, so that unusual footage stays within what was learned."""
    return value / (value + middle)


def _history(track: Tracks) -> tuple[Values, ...]:
    fps = track.scene.fps
    return (
        track.misses == 0,
        _squash(track.lost_frames / fps, 0.3),
        _squash(track.hits, 3),
        _squash(track.hits / fps, 1.5),
        track.hit_rate,
        track.fit,
        track.mean_fit,
        track.mean_gain,
        track.class_fit,
        track.reliability,
        track.mean_reliability,
        track.mean_rank,
        track.probability,
        track.mean_probability,
        track.scene.mean_fit,
        track.occluded,
        track.matched_iou,
        _squash(np.sqrt(track.spread[0]) / track.width, 0.2),
        _squash(np.abs(track.velocity_x) * fps / track.width, 1.0),
    )


def pair_features(pairs: Pairs) -> tuple[Values, ...]:
    track, box = pairs.track, pairs.detection
    x, y, width, height = pairs.innovation
    claim = pairs.iou * _squash(track.hits, 3) * (1 - _squash(track.lost_frames / pairs.scene.fps, 1.0))
    offer = pairs.iou * (box.reliability + box.probability) / 2
    return (
        *_history(track),
        pairs.iou,
        pairs.last_iou,
        pairs.height_iou,
        *(_squash(gap * gap / spread, 4.0) for gap, spread in zip(pairs.innovation, track.spread, strict=True)),
        _squash(np.abs(x) / track.width, 0.3),
        _squash(np.abs(y) / track.height, 0.1),
        _squash(np.abs(box.y1 - track.y1) / track.height, 0.1),
        _squash(np.abs(box.y2 - track.y2) / track.height, 0.1),
        width / (box.width + track.width),
        height / (box.height + track.height),
        center_turn(pairs),
        box.rank,
        box.probability,
        np.abs(box.probability - track.probability),
        box.reliability,
        np.abs(box.rank - track.mean_rank),
        box.stronger_iou,
        claim - pairs.rival(claim, per="detection"),
        offer - pairs.rival(offer, per="track"),
        pairs.rival(pairs.iou, per="detection"),
        pairs.rival(pairs.iou, per="track"),
    )


def track_features(track: Tracks) -> tuple[Values, ...]:
    extent = track.scene.extent
    across = np.minimum(track.x1 - extent.x1, extent.x2 - track.x2) / track.width
    down = np.minimum(track.y1 - extent.y1, extent.y2 - track.y2) / track.height
    drift = np.abs(track.center_x - track.last.center_x) / track.width
    return (
        *_history(track),
        track.gain,
        track.hits == 1,
        _squash(track.misses, 2),
        _squash(track.streak, 3),
        track.age == track.scene.frame,
        np.clip(across, -1, 1),
        np.clip(down, -1, 1),
        _squash(drift, 0.5),
        np.clip(track.height / (extent.height), 0, 1) ** 0.5,
    )
