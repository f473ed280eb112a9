"""Each solver against SciPy or plain numpy, on cost matrices that a cost function looks up."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from mottrack.engine import NO_MOTION, Recipe, Stage, confirm_by_hits
from mottrack.engine.tracker import RecipeTracker

LIMIT = 0.8


def solve(costs, misses=None, limit=LIMIT, accept_under=None, **stage):
    """The engine's matches as (track, detection), for tracks with these misses."""
    misses = np.zeros(len(costs), int) if misses is None else misses
    now = {}

    def cost(pairs):
        return now["costs"][pairs.track.serial, pairs.detection.row]

    accept = accept_under and (lambda pairs: cost(pairs) < accept_under)
    stages = (Stage(cost, limit, accept=accept, **stage),)
    tracker = RecipeTracker(Recipe(stages, NO_MOTION, lambda box: box.scene.frame == 0, confirm_by_hits(1)))

    def update(matrix):
        now["costs"], count = matrix, matrix.shape[1]
        tracked = tracker.update(np.tile([0, 0, 10, 10], (count, 1)), np.ones(count))
        return set(zip((tracked.ids - 1).tolist(), tracked.rows.tolist(), strict=True))

    update(np.eye(len(costs)))
    for frames_left in range(misses.max(), 0, -1):
        update(np.where(np.diag(misses < frames_left), 0.0, np.inf))
    return update(costs)


def optimum(costs, limit=LIMIT):
    rows, columns = linear_sum_assignment(np.minimum(costs, limit))
    return {(row, column) for row, column in zip(rows, columns, strict=True) if costs[row, column] < limit}


def random_costs(count, seed):
    """From dense to so sparse that they fall into many components; square, wide and tall."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        shape = rng.integers(1, rng.choice([4, 12, 50]), 2)
        yield np.where(rng.random(shape) < rng.choice([0.05, 0.3, 1.0]), rng.uniform(-0.2, 1, shape), np.inf)


def test_the_assignment_is_optimal():
    for costs in random_costs(150, seed=0):
        assert solve(costs) == optimum(costs)


def test_ties_still_give_an_optimum():
    for costs in random_costs(100, seed=1):
        costs = np.round(costs * 4) / 4
        found = solve(costs)
        assert len({track for track, _ in found}) == len({box for _, box in found}) == len(found)
        assert sum(LIMIT - costs[at] for at in found) == pytest.approx(sum(LIMIT - costs[at] for at in optimum(costs)))


def test_the_limit_and_the_filter_rule_differ_as_published():
    costs = np.array([[0.1, 0.5], [0.5, 1.0]])
    assert solve(costs) == {(0, 0)}
    assert solve(costs, limit=1.0, accept_under=LIMIT) == {(0, 1), (1, 0)}


def test_a_cost_on_the_limit_is_refused():
    assert solve(np.array([[LIMIT]])) == set()


def test_the_filter_rule_solves_first_and_discards_afterwards():
    for costs in random_costs(60, seed=2):
        expected = {at for at in optimum(costs, 1.0) if costs[at] < 0.3}
        assert solve(costs, limit=1.0, accept_under=0.3) == expected


def test_the_cascade_is_optimal_for_the_freshest_tracks_first():
    rng = np.random.default_rng(3)
    for costs in random_costs(60, seed=3):
        misses, left, expected = rng.integers(0, 4, len(costs)), costs.copy(), set()
        for level in range(4):
            found = optimum(np.where((misses == level)[:, None], left, np.inf))
            left[:, [box for _, box in found]] = np.inf
            expected |= found
        assert solve(costs, misses, solver="cascade") == expected


def test_iterative_matching_takes_mutual_best_pairs_under_a_falling_limit():
    for costs in random_costs(60, seed=4):
        left, limit, expected = costs.copy(), LIMIT, set()
        while found := [
            (track, box)
            for track, box in enumerate(left.argmin(1))
            if left[:, box].argmin() == track and left[track, box] < limit
        ]:
            for track, box in found:
                left[track], left[:, box] = np.inf, np.inf
            expected, limit = expected | set(found), limit - 0.15
        assert solve(costs, solver="iterative", limit_step=0.15) == expected


@pytest.mark.parametrize("side", [150, 600, 3000])
def test_crowded_frames_are_matched_optimally(side, plain):
    rng = np.random.default_rng(side)
    corners = rng.uniform(0, side, (400, 2))
    before = np.hstack([corners, corners + rng.uniform(10, 80, (400, 2))])
    after = rng.permutation(before + np.tile(rng.normal(0, 12, (400, 2)), 2))[:370]
    tracker = RecipeTracker(Recipe((Stage(lambda pairs: 1 - pairs.iou, 0.9),), NO_MOTION))
    tracker.update(before, np.ones(400))
    tracked = tracker.update(after, np.ones(370))
    assert set(zip(tracked.ids - 1, tracked.rows, strict=True)) == optimum(1 - plain.iou(before, after), 0.9)
