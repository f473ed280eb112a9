"""Which costs are compiled, which are called, and what each sees."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from mottrack.engine import NO_MOTION, Network, Recipe, Stage, declare_cost
from mottrack.engine.tracker import RecipeTracker
from mottrack.errors import PluginError


def tracker_with(cost, limit=0.9):
    return RecipeTracker(Recipe((Stage(cost, limit),)))


def gains(cost, scene):
    """Limit - cost of every match, as the kernel or the function computed it."""
    seen = []

    def show(track):
        seen.extend(track.gain)
        return track.confirmed

    recipe = Recipe((Stage(cost, 1e3),))
    tracker = RecipeTracker(replace(recipe, lifecycle=replace(recipe.lifecycle, show=show)))
    scene.track(tracker)
    return 1e3 - np.array(seen), len(tracker.program.python_calls) > 1


_RNG = np.random.default_rng(0)
NETWORK = Network([_RNG.normal(0, 0.3, shape) for shape in ((3, 32), (33, 32), (33, 1))])
ELEMENTWISE = {
    "arithmetic": lambda p: (2 - p.iou) * 3 / (1 + p.detection.score) - -p.track.misses + 1 / p.track.hits,
    "powers": lambda p: p.iou**2 + 0.5**p.iou + p.detection.score**1.5 + np.square(p.last_iou),
    "functions": lambda p: np.log(p.track.area) + np.exp(-p.iou) + np.arccos(p.iou) + np.sqrt(abs(p.track.x1)),
    "bounds": lambda p: np.clip(p.iou, 0.2, 0.6) + p.iou.clip(max=0.1) + np.maximum(0.5, p.detection.score),
    "flags": lambda p: np.where(~(p.iou > 0.3) & (p.track.hits != 2) | (p.track.misses == 1), 2, p.iou <= 0.7),
    "a flag as a factor": lambda p: p.track.confirmed * p.iou + np.logical_not(p.has_appearance) / 2,
    "total": lambda p: p.total(p.iou, per="track") - p.total(p.track.hits, per="detection") * p.iou,
    "rival": lambda p: p.rival(p.iou, per="track", floor=0.1) + p.rival(-p.track.hits, "detection", floor=-9),
    "network": lambda p: NETWORK(p.iou, p.detection.score),
}


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_a_compiled_formula_gives_what_numpy_gives(name, make_scene, monkeypatch):
    formula, scene = ELEMENTWISE[name], make_scene(objects=8, frames=12)

    def cost(pairs):
        return 5 * pairs.center_distance + formula(pairs)

    compiled, was_called = gains(cost, scene)
    assert not was_called
    monkeypatch.setenv("MOTTRACK_COMPILE", "0")
    np.testing.assert_allclose(compiled, gains(cost, scene)[0], atol=1e-5 if name == "network" else 1e-9)


def masked(pairs):
    cost = 1 - pairs.iou
    cost[pairs.track.misses > 3] = np.inf
    return cost


def guarded(pairs):
    try:
        return 1 - pairs.iou / pairs.iou.max()
    except:  # noqa: E722
        return 1 - pairs.iou


def in_place(pairs):
    overlap = pairs.iou
    overlap *= 2
    return 1 - overlap + pairs.iou


WEIGHTS, COUNTER = {"iou": 1.0}, itertools.count()
CALLED = {
    "a reduction": lambda p: 1 - p.iou + p.iou.mean() / 10,
    "a function of the whole array": lambda p: 1 - p.iou + np.argsort(p.iou) / 1e6,
    "its length": lambda p: 1 - p.iou + 1 / len(p),
    "an unknown function": lambda p: 1 - np.tanh(p.iou),
    "a sum of flags": lambda p: 1 - p.iou + ((p.iou < 0.3) + (p.iou < 0.2)),
    "a branch": lambda p: 1 - p.iou if (p.iou > 0).any() else p.center_distance,
    "masked assignment": masked,
    "a caught exception": guarded,
    "randomness": lambda p: 1 - p.iou + np.random.random() / 1e6,
    "a mutable global": lambda p: 1 - WEIGHTS["iou"] * p.iou,
    "an iterator": lambda p: 1 - p.iou + next(COUNTER) / 1e9,
    "matrices": lambda p: np.abs(p.track.boxes - p.detection.boxes).mean(axis=1) / 30,
}


@pytest.mark.parametrize("name", CALLED)
def test_what_is_not_pure_and_elementwise_is_called(name, scene):
    tracker = tracker_with(CALLED[name])
    assert tracker.program.python_calls
    assert len(scene.track(tracker)) > 300


def test_reading_twice_is_not_changed_by_an_update_in_place(scene, monkeypatch):
    found = gains(in_place, scene)[0]
    monkeypatch.setenv("MOTTRACK_COMPILE", "0")
    np.testing.assert_allclose(found, gains(in_place, scene)[0], atol=1e-9)


def test_a_cost_with_state_is_never_frozen():
    calls = 0

    def tiring(pairs):
        nonlocal calls
        calls += 1
        return pairs.iou * 0 + calls / 4

    tracker = tracker_with(tiring)
    assert [len(tracker.update([[0, 0, 9, 9]], [1]).ids) for _ in range(5)] == [1, 1, 1, 1, 0]


def test_a_called_cost_sees_boxes_and_embeddings_pair_by_pair(plain):
    rng, seen = np.random.default_rng(0), {}

    @declare_cost(appearance=True)
    def cost(pairs):
        seen.update(track=pairs.track.serial, row=pairs.detection.row, iou=pairs.iou, cosine=pairs.cosine_distance)
        seen.update(boxes=pairs.detection.boxes, vectors=pairs.track.embedding, own=pairs.detection.embedding)
        return np.ones(len(pairs))

    corners, vectors = rng.uniform(0, 50, (2, 6, 2)), rng.normal(size=(2, 6, 8))
    boxes, units = np.concatenate([corners, corners + 30], 2), vectors / np.linalg.norm(vectors, axis=2, keepdims=True)
    tracker = RecipeTracker(Recipe((Stage(cost, 0.5),), NO_MOTION))
    for frame in range(2):
        tracker.update(boxes[frame], np.ones(6), None, vectors[frame])
    track, row = seen["track"], seen["row"]
    assert len(set(zip(track, row, strict=True))) == 36
    np.testing.assert_allclose(seen["iou"], plain.iou(*boxes)[track, row], atol=1e-12)
    np.testing.assert_allclose(seen["cosine"], 1 - (units[0] @ units[1].T)[track, row], atol=1e-6)
    np.testing.assert_allclose([seen["vectors"], seen["own"]], [units[0, track], units[1, row]], atol=1e-6)
    np.testing.assert_array_equal(seen["boxes"], boxes[1, row])


def test_disjoint_lets_a_called_cost_skip_pairs_without_changing_tracks(scene):
    counts = []

    def cost(pairs):
        counts.append(len(pairs))
        return 1 - pairs.iou

    expected, everything = scene.track(tracker_with(cost)), sum(counts)
    np.testing.assert_array_equal(scene.track(tracker_with(declare_cost(disjoint=1.0)(cost))), expected)
    assert sum(counts) - everything < everything / 3


def test_a_called_cost_must_declare_that_it_reads_appearance(scene):
    with pytest.raises(PluginError, match=r"declare_cost\(appearance=True\)"):
        scene.track(tracker_with(lambda pairs: np.tanh(pairs.cosine_distance)))


@pytest.mark.parametrize(
    ("cost", "reason"),
    [
        (lambda p: 1 - WEIGHTS["iou"] * p.iou, "WEIGHTS is a dict"),
        (lambda p: 1 - np.sinh(p.iou), "np.sinh"),
        (lambda p: 1 - p.iou + np.random.random() / 1e6, "uses random"),
    ],
)
def test_a_called_rule_says_once_why(cost, reason, caplog):
    tracker_with(cost), tracker_with(cost)
    assert len(caplog.records) == 1
    assert reason in caplog.text and "test_tracing.py, line" in caplog.text
