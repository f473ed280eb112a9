"""Hybrid-SORT, with the authors' DanceTrack settings.

Departures: only boxes near a track compete for it, and after a gap the real observation is applied once. A corner's
heading is its move over the last three frames, not a sum of unit vectors.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np

from mottrack import Range
from mottrack.engine import SORT_MOTION, Memory, Noise, Pairs, Recipe, Stage, Values, show_by_streak
from mottrack_plugins.costs.geometry import corner_turn, height_iou, last_height_iou
from mottrack_plugins.trackers import options
from mottrack_plugins.trackers.deepocsort import nearby, similarity
from mottrack_plugins.trackers.ocsort import capped, recovery_stage

_SCORE_AXIS = Noise(measurement=10**0.5, position=1.0, velocity=0.01, first_position=10**0.5, first_velocity=100.0)


def hybridsort(
    high_score: options.HighScore = 0.6,
    low_score: options.LowScore = 0.1,
    min_iou: options.MinIou = 0.15,
    min_hits: options.MinHits = 3,
    lost_seconds: options.LostSeconds = 1.0,
    turn_weight: options.TurnWeight = 0.2,
    score_weight: Annotated[float, Range(0.0, 2.0), "the weight of a jump in the score"] = 1.0,
    appearance_weight: Annotated[float, Range(0.0, 6.0), "the low-score stage uses 1.1 times this"] = 4.0,
    momentum: options.Momentum = 0.9,
) -> Recipe:
    def high_cost(pairs: Pairs) -> Values:
        score = capped(pairs.detection.score)
        jump = np.abs(score - np.clip(pairs.track.predicted_score, high_score, 1))
        cues = score_weight * jump + turn_weight * score * corner_turn(pairs)
        return height_iou(pairs) + cues - appearance_weight * similarity(pairs)

    def low_overlap(pairs: Pairs) -> Values:
        expected = np.clip(2 * pairs.track.score - pairs.track.previous_score, low_score, high_score)
        return 1 - height_iou(pairs) - score_weight * np.abs(pairs.detection.score - expected)

    high = Stage(
        high_cost,
        limit=1 + score_weight * (1 - high_score),  # the largest jump cannot undo an overlap
        detections=lambda box: box.score > high_score,
        gate=lambda pairs: nearby(pairs, buffer=2.0),
        accept=lambda pairs: 1 - height_iou(pairs) >= min_iou,
    )
    low = Stage(
        lambda pairs: 1 - low_overlap(pairs) - 1.1 * appearance_weight * similarity(pairs),
        limit=1.0,
        detections=lambda box: (box.score > low_score) & (box.score <= high_score),
        gate=high.gate,
        accept=lambda pairs: low_overlap(pairs) >= min_iou,
    )
    return Recipe(
        (high, low, recovery_stage(high_score, min_iou, last_height_iou)),
        replace(SORT_MOTION, axes=(*SORT_MOTION.axes, _SCORE_AXIS), replay=True),
        birth=high.detections,
        lifecycle=show_by_streak(min_hits, lost_seconds, show_detections=True),
        memory=Memory(weight=lambda box: np.where(box.score > high_score, 1 - momentum, 0.0), required=False),
    )
