"""Deep OC-SORT.

Departures: those of `ocsort`. The gap between the best and the second-best similarity is taken over the boxes that
touch a track, not over all boxes.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np

from mottrack import Range
from mottrack.engine import FrameDetections, Memory, Pairs, Recipe, Values
from mottrack_plugins.trackers import options
from mottrack_plugins.trackers.ocsort import ocsort


def trusting_memory(min_score: float, momentum: float) -> Memory:
    """A running average that takes in more of a box the higher it scores."""

    def weight(box: FrameDetections) -> Values:
        return (1 - momentum) * np.clip((box.score - min_score) / max(1 - min_score, 1e-6), 0, 1)

    return Memory(weight=weight, required=False)


def similarity(pairs: Pairs) -> Values:
    """Cosine similarity, which is 0 without appearance."""
    return 1 - pairs.cosine_distance


def nearby(pairs: Pairs, buffer: float) -> Values:
    """Boxes that touch or, with appearance, lie near. Without those that only lie near, any touch would earn the
    similarity that even strangers have, and two poor matches would displace a good one."""
    return (pairs.iou > 0) | (pairs.has_appearance & (pairs.buffered_iou(buffer) > 0))


def deepocsort(
    min_score: options.MinScore = 0.6,
    min_iou: options.MinIou = 0.3,
    min_hits: options.MinHits = 3,
    lost_seconds: options.LostSeconds = 1.0,
    turn_weight: options.TurnWeight = 0.2,
    appearance_weight: Annotated[float, Range(0.1, 3.0), "the authors use 1.25 for DanceTrack"] = 0.75,
    max_gap: Annotated[float, Range(0.0, 1.0), "the most that a clear winner adds to that weight"] = 0.5,
    momentum: options.Momentum = 0.95,
) -> Recipe:
    base = ocsort(min_score, min_iou, min_hits, lost_seconds, turn_weight)
    first, recovery = base.stages
    geometry = first.cost
    assert callable(geometry)

    def cost(pairs: Pairs) -> Values:
        alike = similarity(pairs)
        gaps = [np.minimum(np.abs(alike - pairs.rival(alike, per)), max_gap) for per in ("track", "detection")]
        return geometry(pairs) - (appearance_weight + sum(gaps) / 2) * alike

    return replace(
        base,
        stages=(replace(first, cost=cost, gate=lambda pairs: pairs.iou > 0), recovery),
        motion=replace(base.motion, camera=True),
        memory=trusting_memory(min_score, momentum),
    )
