"""`auto`: one configuration that adapts itself to the detector, the motion and the embedder. See docs/auto.md."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

from mottrack import Range
from mottrack.engine import FrameDetections, Lifecycle, Memory, Motion, Network, Noise, Pairs, Recipe, Stage, Values
from mottrack.engine.lifecycle import TrackRule
from mottrack.engine.recipe import PairRule
from mottrack_plugins.trackers import options
from mottrack_plugins.trackers.auto_appearance import appearance_evidence
from mottrack_plugins.trackers.auto_features import pair_features, track_features
from mottrack_plugins.trackers.auto_weights import read_weights


def auto(
    fps: float,
    min_match: Annotated[float, Range(0.05, 0.5), "the probability that a match needs"] = 0.2,
    min_show: Annotated[float, Range(0.2, 0.6), "the expected IoU with its object that a shown box needs"] = 0.39,
    lost_seconds: options.LostSeconds = 2.5,
    appearance_weight: Annotated[float, Range(0.5, 8.0, log=True), "scales the evidence of appearance"] = 4.0,
    weights: Annotated[Path | None, "networks from benchmarks/train_auto.py, in place of the bundled ones"] = None,
) -> Recipe:
    rules = learned_rules(read_weights(weights))
    return auto_recipe(*rules, fps, min_match, min_show, lost_seconds, appearance_weight)


def learned_rules(tensors: Mapping[str, Any]) -> tuple[PairRule, TrackRule]:
    """The log odds that a pair is one object, and those of the IoU that a track's box has with its object."""
    match, show = (Network([tensors[f"{name}.{layer}"] for layer in range(3)]) for name in ("match", "show"))
    return (lambda pairs: match(*pair_features(pairs))), (lambda track: show(*track_features(track)))


def auto_recipe(
    match: PairRule, show: TrackRule, fps: float, min_match: float, min_show: float, lost_seconds: float,
    appearance_weight: float,
) -> Recipe:  # fmt: skip
    def cost(pairs: Pairs) -> Values:
        """The probability that the pair is not one object."""
        return 1 / (1 + np.exp(match(pairs) + appearance_evidence(pairs, appearance_weight)))

    return Recipe(
        (Stage(cost, limit=1 - min_match, gate=_plausible),),
        _motion(fps),
        # Almost any box starts a track, which stays hidden until `show` believes in it.
        birth=lambda box: np.maximum(box.matched_iou, box.stronger_iou) < 0.4 + 0.3 * box.probability,
        lifecycle=Lifecycle(
            confirm=lambda track: track.hits >= 3,
            keep=lambda track: track.lost_at_most(lost_seconds) & (track.misses <= 2 * track.hits),
            show=lambda track: 1 / (1 + np.exp(-show(track))) > min_show,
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
