"""OC-SORT.

Departures: boxes that do not touch a track take no part in the assignment, where the reference lets them displace
a valid match and then rejects them. After a gap the real observation is applied once, not twice.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np

from mottrack.api import PairRule
from mottrack.engine import SORT_MOTION, Pairs, Recipe, Stage, Values, show_by_streak
from mottrack_plugins.costs.geometry import center_turn, iou
from mottrack_plugins.trackers import options


def capped(score: Values) -> Values:
    """A score as a term of a cost. Uncapped, a detector that scores in the tens would drown the overlap."""
    return np.minimum(score, 1)


def touching(pairs: Pairs, cost: Values) -> Values:
    """Forbid pairs that do not overlap. As part of the cost, this goes when ``--cost`` replaces it."""
    return np.where(pairs.iou > 0, cost, np.inf)


def recovery_stage(min_score: float, min_iou: float, overlap: PairRule = lambda pairs: pairs.last_iou) -> Stage:
    """Match what is left against each track's last detection."""
    return Stage(
        lambda pairs: 1 - overlap(pairs),
        limit=1.0,
        detections=lambda box: box.score > min_score,
        accept=lambda pairs: overlap(pairs) >= min_iou,
    )


def ocsort(
    min_score: options.MinScore = 0.6,
    min_iou: options.MinIou = 0.3,
    min_hits: options.MinHits = 3,
    lost_seconds: options.LostSeconds = 1.0,
    turn_weight: options.TurnWeight = 0.2,
    low_score: Annotated[float | None, "if set, boxes between this and min_score get a stage of their own"] = None,
) -> Recipe:
    def cost(pairs: Pairs) -> Values:
        return touching(pairs, 1 - pairs.iou + turn_weight * capped(pairs.detection.score) * center_turn(pairs))

    first = Stage(cost, 1.0, detections=lambda box: box.score > min_score, accept=lambda pairs: pairs.iou >= min_iou)
    low = replace(first, cost=iou, detections=lambda box: (box.score > low_score) & (box.score <= min_score))
    return Recipe(
        (first, *([] if low_score is None else [low]), recovery_stage(min_score, min_iou)),
        replace(SORT_MOTION, replay=True),
        birth=first.detections,
        lifecycle=show_by_streak(min_hits, lost_seconds, show_detections=True),
    )
