"""ByteTrack.

Departures: a score exactly on `high_score` counts as low, where the reference drops it. The benchmark script's
per-sequence thresholds and its filter on pedestrian shapes are not part of the algorithm, and are left out.
"""

from dataclasses import replace
from typing import Annotated

from mottrack.api import PairRule
from mottrack.engine import DEEPSORT_MOTION, Pairs, Recipe, Stage, Values, confirm_by_hits
from mottrack_plugins.costs.geometry import iou
from mottrack_plugins.trackers import options


def scored_iou(pairs: Pairs) -> Values:
    return 1 - pairs.iou * pairs.detection.score


def byte_stages(
    cost: PairRule, limit: float, high_score: float, low_score: float, low_cost: PairRule = iou
) -> tuple[Stage, ...]:
    """Confirmed tracks with high scores; those that are not lost with low scores; new tracks with what is left."""
    high = Stage(cost, limit, lambda track: track.confirmed, lambda box: box.score > high_score)
    low = Stage(
        low_cost,
        limit=0.5,
        tracks=lambda track: track.confirmed & (track.misses == 0),
        detections=lambda box: (box.score > low_score) & (box.score <= high_score),
    )
    return high, low, replace(high, limit=0.7, tracks=lambda track: ~track.confirmed)


def bytetrack(
    high_score: options.HighScore = 0.6,
    low_score: options.LowScore = 0.1,
    birth_margin: Annotated[float, "a track starts this far above high_score"] = 0.1,
    limit: options.Limit = 0.9,
    lost_seconds: options.LostSeconds = 1.0,
    fuse_score: Annotated[bool, "multiply IoU by the score; the authors turn it off for MOT20"] = True,
) -> Recipe:
    return Recipe(
        byte_stages(scored_iou if fuse_score else iou, limit, high_score, low_score),
        replace(DEEPSORT_MOTION.frozen_when_lost(3), predict_tentative=False),
        birth=lambda box: box.score >= high_score + birth_margin,
        lifecycle=confirm_by_hits(2, lost_seconds, duplicate_iou=0.85),
    )
