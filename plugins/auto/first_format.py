"""The recipe that weights files of the format ``mottrack-auto/1`` were trained in: a Kalman filter and two networks."""

import math
from collections.abc import Mapping
from typing import Literal

import numpy as np

from mottrack.engine import (
    FrameDetections,
    Lifecycle,
    Memory,
    Motion,
    Network,
    Noise,
    Pairs,
    Recipe,
    Stage,
    Tracks,
    Values,
)
from mottrack_plugins.auto.arrays import squash
from mottrack_plugins.auto.weights_file import Layers
from mottrack_plugins.costs.geometry import center_turn


def first_recipe(
    layers: Mapping[str, Layers], fps: float, min_match: float, min_show: float, lost_seconds: float,
    appearance_weight: float,
) -> Recipe:  # fmt: skip
    match, show = Network(layers["match"]), Network(layers["show"])

    def cost(pairs: Pairs) -> Values:
        """The probability that the pair is not one object."""
        return 1 / (1 + np.exp(match(*_pair_features(pairs)) + _appearance_evidence(pairs, appearance_weight)))

    return Recipe(
        (Stage(cost, limit=1 - min_match, gate=_plausible),),
        _motion(fps),
        # Almost any box starts a track, which stays hidden until `show` believes in it.
        birth=lambda box: np.maximum(box.matched_iou, box.stronger_iou) < 0.4 + 0.3 * box.probability,
        lifecycle=Lifecycle(
            confirm=lambda track: track.hits >= 3,
            keep=lambda track: track.lost_at_most(lost_seconds) & (track.misses <= 2 * track.hits),
            show=lambda track: 1 / (1 + np.exp(-show(*_track_features(track)))) > min_show,
        ),
        memory=Memory(weight=min(0.1 * math.sqrt(30 / fps), 0.6), required=False),
    )


def _plausible(pairs: Pairs) -> Values:
    growth = pairs.detection.height / pairs.track.height
    return ((pairs.iou > 0.05) | (pairs.position_mahalanobis <= 12)) & (growth > 0.4) & (growth < 2.5)


def _doubt(box: FrameDetections) -> Values:
    """A box moves its track less when its score is poor, its match unsure, or a stronger box overlaps it."""
    return np.exp(
        1.7 * (0.8 - box.reliability) + 1.5 * (0.8 - box.gain) + 0.4 * (1 - box.probability) + box.stronger_iou
    )


def _motion(fps: float) -> Motion:
    """Starting values, in box sizes at 30 frames a second. The engine then fits them to each class."""
    step = 30 / fps

    def noise(scale: Literal["width", "height"], error: float, drift: float, speed: float, seconds: float) -> Noise:
        kept = math.exp(-1 / (fps * seconds))
        return Noise(error, 0.02 * step**0.5, drift * step**1.5, 1.5 * error, speed * step**0.75, scale, kept)

    centre = noise("width", 0.05, 0.0015, 0.08, 4.0), noise("height", 0.05, 0.0015, 0.08, 4.0)
    size = noise("width", 0.065, 0.001, 0.016, 0.15), noise("height", 0.065, 0.001, 0.016, 0.15)
    shake_memory = math.exp(-1 / (fps * 0.6))
    return Motion("width_height", centre + size, _doubt, camera=True, adaptive=True, shake_memory=shake_memory)


def _history(track: Tracks) -> tuple[Values, ...]:
    fps = track.scene.fps
    return (
        track.misses == 0,
        squash(track.lost_frames / fps, 0.3),
        squash(track.hits, 3),
        squash(track.hits / fps, 1.5),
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
        squash(np.sqrt(track.spread[0]) / track.width, 0.2),
        squash(np.abs(track.velocity_x) * fps / track.width, 1.0),
    )


def _pair_features(pairs: Pairs) -> tuple[Values, ...]:
    track, box = pairs.track, pairs.detection
    x, y, width, height = pairs.innovation
    claim = pairs.iou * squash(track.hits, 3) * (1 - squash(track.lost_frames / pairs.scene.fps, 1.0))
    offer = pairs.iou * (box.reliability + box.probability) / 2
    return (
        *_history(track),
        pairs.iou,
        pairs.last_iou,
        pairs.height_iou,
        *(squash(gap * gap / spread, 4.0) for gap, spread in zip(pairs.innovation, track.spread, strict=True)),
        squash(np.abs(x) / track.width, 0.3),
        squash(np.abs(y) / track.height, 0.1),
        squash(np.abs(box.y1 - track.y1) / track.height, 0.1),
        squash(np.abs(box.y2 - track.y2) / track.height, 0.1),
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


def _track_features(track: Tracks) -> tuple[Values, ...]:
    extent = track.scene.extent
    across = np.minimum(track.x1 - extent.x1, extent.x2 - track.x2) / track.width
    down = np.minimum(track.y1 - extent.y1, extent.y2 - track.y2) / track.height
    drift = np.abs(track.center_x - track.last.center_x) / track.width
    return (
        *_history(track),
        track.gain,
        track.hits == 1,
        squash(track.misses, 2),
        squash(track.streak, 3),
        track.age == track.scene.frame,
        np.clip(across, -1, 1),
        np.clip(down, -1, 1),
        squash(drift, 0.5),
        np.clip(track.height / (extent.height), 0, 1) ** 0.5,
    )


def _appearance_evidence(pairs: Pairs, weight: float) -> Values:
    """A term to add to the log odds of a match. It is 0 until the embedder has told objects apart beyond chance."""
    scene = pairs.scene
    span = scene.other_mean - scene.same_mean
    separation = span / np.sqrt((scene.same_variance + scene.other_variance) / 2 + 1e-6)
    trust = np.clip(separation - 0.5 - 3 / np.sqrt(scene.other_count + 1e-3), 0, 3)
    # 0 is the usual distance to a track's own next box, and 1 the usual distance to another object.
    place = (np.sqrt(pairs.cosine_distance / 2) - scene.same_mean) / np.maximum(span, 1e-6)
    # An object looks less like itself after a gap.
    seconds = pairs.track.lost_frames / scene.fps
    neutral = 0.5 + 0.2 * seconds / (seconds + 0.3)
    return np.where(pairs.has_appearance, np.clip(weight * trust * (neutral - place), -6, 5), 0.0)
