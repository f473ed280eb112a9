"""The per-axis filters against full-matrix ones."""

import copy
from dataclasses import replace

import numpy as np
import pytest

from mottrack import engine
from mottrack.engine import Recipe, Stage, confirm_by_hits
from mottrack.engine.tracker import RecipeTracker

MODELS = ["sort", "deepsort", "botsort", "boosttrack"]
GAPS = {7, 15, 16, 17, 18, 30, 31}


@pytest.fixture
def boxes():
    rng, time = np.random.default_rng(0), np.arange(40)[:, None]
    return np.array([100, 50, 140, 150]) + time * np.array([3, 1, 3.4, 2]) + rng.normal(0, 1.5, (40, 4))


def follower(motion, distances=None):
    """A tracker that matches any box, and shows its estimate in every frame."""

    def cost(pairs):
        (distances if distances is not None else []).extend(pairs.mahalanobis)
        return np.zeros(len(pairs))

    return RecipeTracker(Recipe((Stage(cost, 1.0),), motion, lifecycle=confirm_by_hits(1, shown_misses=30)))


def step(tracker, box, score=1.0, **extras):
    return tracker.update(*(([], []) if box is None else ([box], [score])), **extras).boxes[0]


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("model", MODELS)
def test_estimates_and_distances_equal_the_full_filter(model, noisy, boxes, plain):
    motion, distances = getattr(engine, f"{model.upper()}_MOTION"), []
    tracker = follower(replace(motion, noise_factor=lambda box: 1 - box.score) if noisy else motion, distances)
    oracle, scores = plain.Kalman(model, boxes[0]), np.linspace(0.2, 0.95, len(boxes))
    step(tracker, boxes[0])
    for frame in range(1, len(boxes)):
        found = step(tracker, None if frame in GAPS else boxes[frame], scores[frame])
        oracle.predict()
        if frame not in GAPS:
            assert distances[-1] == pytest.approx(oracle.mahalanobis(boxes[frame]))
            oracle.correct(boxes[frame], 1 - scores[frame] if noisy else 1.0)
        np.testing.assert_allclose(found, oracle.box, rtol=1e-8)


def test_replay_refits_along_a_straight_path(boxes, plain):
    tracker, oracle = follower(replace(engine.SORT_MOTION, replay=True)), plain.Kalman("sort", boxes[0])
    step(tracker, boxes[0])
    last = 0
    for frame in range(1, len(boxes)):
        found = step(tracker, None if frame in GAPS else boxes[frame])
        if frame not in GAPS:
            for box in np.linspace(boxes[last], boxes[frame], frame - last + 1)[1:]:
                oracle.predict()
                oracle.correct(box)
            np.testing.assert_allclose(found, oracle.box, rtol=1e-8)
            last = frame


@pytest.mark.parametrize("model", MODELS)
def test_a_pan_that_the_warp_explains_changes_nothing(model, boxes):
    motion = replace(getattr(engine, f"{model.upper()}_MOTION"), camera=True, replay=True)
    still, panned = follower(motion), follower(motion)
    shifts = np.random.default_rng(1).normal(0, 20, (len(boxes), 2))
    for frame, (box, shift, total) in enumerate(zip(boxes, shifts, np.tile(shifts.cumsum(0), 2), strict=True)):
        found = step(panned, None if frame in GAPS else box + total, warp=np.column_stack([np.eye(2), shift]))
        np.testing.assert_allclose(found - total, step(still, None if frame in GAPS else box))


@pytest.mark.parametrize("model", MODELS)
def test_a_zoom_scales_the_prediction(model, boxes):
    tracker = follower(replace(getattr(engine, f"{model.upper()}_MOTION"), camera=True))
    for box in boxes:
        step(tracker, box)
    zoomed = copy.deepcopy(tracker)
    np.testing.assert_allclose(step(zoomed, None, warp=[[1.5, 0, 0], [0, 1.5, 0]]), 1.5 * step(tracker, None))


@pytest.mark.parametrize("model", MODELS)
def test_a_shrinking_box_keeps_an_area_while_lost(model):
    tracker = follower(getattr(engine, f"{model.upper()}_MOTION"))
    for size in (100, 80, 60, 40, 20):
        step(tracker, [0, 0, size, size])
    for _ in range(25):
        x1, y1, x2, y2 = step(tracker, None)
        assert x2 > x1 and y2 > y1
