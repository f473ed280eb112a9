"""Each cost against its definition, and against torchvision where that has it."""

import numpy as np
import pytest

from mottrack.engine import NO_MOTION, Recipe, Stage, declare_cost
from mottrack.engine.tracker import RecipeTracker
from mottrack_plugins.costs import appearance, geometry

_RNG = np.random.default_rng(0)
_CORNERS = _RNG.uniform(0, 100, (2, 12, 2))
TRACKS, BOXES = np.concatenate([_CORNERS, _CORNERS + _RNG.uniform(10, 80, (2, 12, 2))], axis=2)
VECTORS = _RNG.normal(size=(2, 12, 8))
UNITS = VECTORS / np.linalg.norm(VECTORS, axis=2, keepdims=True)


def matrix(cost, *frames):
    """The cost of every track against every box of the last frame."""
    seen = []

    @declare_cost(appearance=True)
    def record(pairs):
        seen[:] = pairs.track.serial, pairs.detection.row, cost(pairs)
        return np.zeros(len(pairs))

    tracker = RecipeTracker(Recipe((Stage(record, 1.0),), NO_MOTION))
    for at, boxes in enumerate(frames or (TRACKS, BOXES)):
        tracker.update(boxes, np.ones(len(boxes)), None, VECTORS[at % 2, : len(boxes)])
    tracks, rows, values = seen
    found = np.full((tracks.max() + 1, rows.max() + 1), np.nan)
    found[tracks, rows] = values
    return found


def overlap(function="box_iou", buffer=0.0):
    import torch
    from torchvision import ops

    grown = (b + buffer * np.hstack([b[:, :2] - b[:, 2:], b[:, 2:] - b[:, :2]]) for b in (TRACKS, BOXES))
    return getattr(ops, function)(*map(torch.from_numpy, grown)).numpy()


def vertical_iou():
    (top, bottom), (other_top, other_bottom) = TRACKS.T[1::2, :, None], BOXES.T[1::2]
    shared = (np.minimum(bottom, other_bottom) - np.maximum(top, other_top)).clip(0)
    return shared / (bottom - top + other_bottom - other_top - shared)


def center_distance():
    gaps = (TRACKS[:, None, :2] + TRACKS[:, None, 2:] - BOXES[:, :2] - BOXES[:, 2:]) / 2
    return np.linalg.norm(gaps, axis=2) / np.sqrt((TRACKS[:, 2:] - TRACKS[:, :2]).prod(axis=1))[:, None]


DEFINITIONS = {
    geometry.iou: lambda: 1 - overlap(),
    geometry.giou: lambda: 1 - overlap("generalized_box_iou"),
    geometry.diou: lambda: 1 - overlap("distance_box_iou"),
    geometry.buffered_iou: lambda: 1 - overlap(buffer=0.3),
    geometry.height_iou: lambda: 1 - overlap() * vertical_iou(),
    geometry.center: center_distance,
    appearance.cosine: lambda: 1 - UNITS[0] @ UNITS[1].T,
    appearance.odesa: lambda: 0.9 * np.linalg.norm(UNITS[0, :, None] - UNITS[1], axis=2) / 2 + 0.1 * (1 - overlap()),
}


@pytest.mark.parametrize("cost", DEFINITIONS, ids=lambda cost: cost.__name__)
def test_a_cost_equals_its_definition(cost):
    np.testing.assert_allclose(matrix(cost), DEFINITIONS[cost](), atol=1e-6)


@pytest.mark.parametrize("turn", [geometry.center_turn, geometry.corner_turn])
def test_a_turn_runs_from_straight_on_to_back(turn):
    box, right, down = np.array([0, 0, 40, 100.0]), np.array([5, 0, 5, 0]), np.array([0, 5, 0, 5])
    options = np.array([box + 2 * right, box + right + down, box + down, box - right])
    np.testing.assert_allclose(matrix(turn, [box], [box + right], options), [[-0.5, -0.25, 0, 0.5]], atol=1e-3)
    np.testing.assert_allclose(matrix(turn, [box], options), 0, atol=1e-9)
