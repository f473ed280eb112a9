"""Costs that read only boxes."""

from typing import Annotated

import numpy as np

from mottrack import Range
from mottrack.engine import Pairs, Values, declare_cost

CHI_SQUARE_95 = 9.4877  # four degrees of freedom


@declare_cost(limit=0.7)
def iou(pairs: Pairs) -> Values:
    return 1 - pairs.iou


def _hull(pairs: Pairs) -> tuple[Values, Values]:
    a, b = pairs.track, pairs.detection
    return np.maximum(a.x2, b.x2) - np.minimum(a.x1, b.x1), np.maximum(a.y2, b.y2) - np.minimum(a.y1, b.y1)


# GIoU and DIoU are published as losses, with no limit for tracking. 1.2 admits boxes that narrowly miss each other.
@declare_cost(limit=1.2)
def giou(pairs: Pairs) -> Values:
    width, height = _hull(pairs)
    union = (pairs.track.area + pairs.detection.area) / (1 + pairs.iou)
    return 1 - pairs.iou + np.maximum(1 - union / (width * height), 0)


@declare_cost(limit=1.2)
def diou(pairs: Pairs) -> Values:
    width, height = _hull(pairs)
    a, b = pairs.track, pairs.detection
    gap = (a.center_x - b.center_x) ** 2 + (a.center_y - b.center_y) ** 2
    return 1 - pairs.iou + np.abs(gap / (width**2 + height**2))


@declare_cost(limit=0.8)
def buffered_iou(
    pairs: Pairs, buffer: Annotated[float, Range(0.1, 1.0), "growth on each side, as a share of the size"] = 0.3
) -> Values:
    return 1 - pairs.buffered_iou(buffer)


@declare_cost(limit=0.85)
def height_iou(pairs: Pairs) -> Values:
    return 1 - pairs.iou * pairs.height_iou


def last_height_iou(pairs: Pairs) -> Values:
    """Height-modulated IoU with the track's last detection. Higher is better."""
    a, b = pairs.track.last, pairs.detection
    shared = np.minimum(a.y2, b.y2) - np.maximum(a.y1, b.y1)
    return pairs.last_iou * (shared / (a.height + b.height - shared))


@declare_cost(limit=1.0)
def center(pairs: Pairs) -> Values:
    return pairs.center_distance


@declare_cost(limit=CHI_SQUARE_95)
def mahalanobis(pairs: Pairs) -> Values:
    return pairs.mahalanobis


def _turn(heading_x: Values, heading_y: Values, step_x: Values, step_y: Values) -> Values:
    lengths = (np.hypot(heading_x, heading_y) + 1e-6) * (np.hypot(step_x, step_y) + 1e-6)
    return np.arccos(np.clip((heading_x * step_x + heading_y * step_y) / lengths, -1, 1)) / np.pi - 0.5


def center_turn(pairs: Pairs) -> Values:
    """How far the match would turn the track's centre: -0.5 is straight on, 0.5 back, and 0 if it has no heading."""
    heading, anchor, box = pairs.track.heading, pairs.track.anchor, pairs.detection
    return _turn(heading.center_x, heading.center_y, box.center_x - anchor.center_x, box.center_y - anchor.center_y)


def corner_turn(pairs: Pairs) -> Values:
    """The mean of the same over the four corners."""
    heading, anchor, box = pairs.track.heading, pairs.track.anchor, pairs.detection
    across = (heading.x1, box.x1 - anchor.x1), (heading.x2, box.x2 - anchor.x2)
    down = (heading.y1, box.y1 - anchor.y1), (heading.y2, box.y2 - anchor.y2)
    return sum(_turn(x, y, step_x, step_y) for x, step_x in across for y, step_y in down) / 4
