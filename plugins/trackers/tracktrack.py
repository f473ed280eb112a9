"""TrackTrack.

Departures: there is no third tier of boxes that NMS discarded, since detections arrive after NMS. Without appearance
the overlap takes the whole weight. A candidate for birth is refused by any stronger box, even a refused one.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np

from mottrack import Range
from mottrack.engine import BOTSORT_MOTION, FrameDetections, Memory, Pairs, Recipe, Stage, Values, confirm_by_hits
from mottrack_plugins.costs.geometry import corner_turn, height_iou
from mottrack_plugins.trackers import options
from mottrack_plugins.trackers.ocsort import capped


def _doubt(box: FrameDetections) -> Values:
    """The measurement's variance is multiplied by 1 - score, which is kept above 0."""
    return np.sqrt(np.clip(1 - box.score, 1e-4, 1))


def tracktrack(
    high_score: options.HighScore = 0.6,
    low_score: options.LowScore = 0.1,
    birth_score: options.BirthScore = 0.7,
    limit: options.Limit = 0.7,
    birth_iou: Annotated[float, Range(0.3, 0.9), "no track starts where another overlaps more"] = 0.55,
    min_hits: options.MinHits = 3,
    lost_seconds: options.LostSeconds = 2.0,
    momentum: options.Momentum = 0.95,
) -> Recipe:
    def cost(pairs: Pairs) -> Values:
        box, track, overlap = pairs.detection, pairs.track, height_iou(pairs)
        looks = np.where(pairs.has_appearance, np.minimum(pairs.cosine_distance, 1), overlap)
        jump = np.abs(capped(box.score) - (2 * capped(track.score) - capped(track.previous_score)))
        turn = (corner_turn(pairs) + 0.5) * capped(box.score)
        return (overlap + looks) / 2 + 0.1 * jump + 0.05 * turn + 0.2 * (box.score <= high_score)

    stage = Stage(
        cost,
        limit,
        tracks=lambda track: track.confirmed,
        detections=lambda box: box.score > low_score,
        gate=lambda pairs: pairs.iou > 0.1,
        solver="iterative",
        limit_step=0.05,
    )
    return Recipe(
        (stage, replace(stage, tracks=lambda track: ~track.confirmed, detections=lambda box: box.score > high_score)),
        replace(BOTSORT_MOTION.frozen_when_lost(2, 3), camera=True, noise_factor=_doubt),
        birth=lambda box: (box.score > birth_score) & (np.maximum(box.matched_iou, box.stronger_iou) <= birth_iou),
        lifecycle=confirm_by_hits(min_hits, lost_seconds, trust_first_frame=False),
        memory=Memory(weight=lambda box: (1 - momentum) * np.clip(box.score, 0, 1), required=False),
    )
