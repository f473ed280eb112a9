"""Ways of running a recipe that must all give the same tracks."""

import copy

import numpy as np
import pytest

import mottrack
from mottrack.data.boxes import BoxTable
from mottrack.engine import Recipe, Stage
from mottrack.engine.compiler import assemble, prune
from mottrack.engine.tracker import RecipeTracker

VARIANTS = ["boosttrack:plus_plus=true", "ocsort:low_score=0.1", "odesa:preset=cvpr19", "odesa:preset=appearance"]


def never_compile(monkeypatch):
    monkeypatch.setenv("MOTTRACK_COMPILE", "0")


def never_prune(monkeypatch):
    monkeypatch.setattr(assemble, "find_window", lambda _: prune.EVERYWHERE)


def assert_unchanged_by(change, create, scene, monkeypatch):
    expected = scene.track(create())
    change(monkeypatch)
    tracker = create()
    assert bool(tracker.program.python_calls) or change is never_prune
    assert len(expected) > 100
    np.testing.assert_allclose(scene.track(tracker), expected, atol=1e-6)


@pytest.mark.parametrize("change", [never_compile, never_prune])
class TestCompilingAndPruningChangeNothing:
    def test_recipes(self, change, recipe, scene, monkeypatch):
        assert_unchanged_by(change, lambda: mottrack.create_tracker(recipe), scene, monkeypatch)

    @pytest.mark.parametrize("spec", VARIANTS)
    def test_variants(self, change, spec, scene, monkeypatch):
        assert_unchanged_by(change, lambda: mottrack.create_tracker(spec), scene, monkeypatch)

    def test_costs(self, change, cost, scene, monkeypatch):
        assert_unchanged_by(change, lambda: mottrack.create_tracker("bytetrack", cost=cost), scene, monkeypatch)

    @pytest.mark.parametrize(
        "spec", ["0.7*iou+0.3*cosine", "iou:limit=1.5", "2*center+buffered_iou:buffer=1", "mahalanobis:limit=90"]
    )
    def test_combined_costs(self, change, spec, scene, monkeypatch):
        assert_unchanged_by(change, lambda: mottrack.create_tracker("bytetrack", cost=spec), scene, monkeypatch)


STAGES = {
    "far pairs only": Stage(lambda p: p.center_distance, 9.0, gate=lambda p: (p.center_distance > 1) | (p.iou > 0.5)),
    "either distance": Stage(lambda p: p.center_distance, 9.0, gate=lambda p: (p.mahalanobis < 30) | (p.last_iou > 0)),
    "negated gate": Stage(lambda p: p.center_distance, 9.0, gate=lambda p: ~(p.position_mahalanobis >= 20)),
    "negative weight": Stage(lambda p: 1 - p.iou - p.detection.score / (1 + p.center_distance), 0.9),
    "share of a total": Stage(lambda p: 1 - p.iou * 20 / p.total(p.center_distance, per="track"), 0.9),
    "gate on the nearest": Stage(lambda p: 1 - p.iou, 0.9, gate=lambda p: p.rival(p.center_distance, "track") > 5),
    "called gate": Stage(lambda p: 1 - p.iou, 0.9, gate=lambda p: p.center_distance < np.median(p.center_distance)),
}


@pytest.mark.parametrize("name", STAGES)
def test_pruning_respects_unusual_stages(name, scene, monkeypatch):
    assert_unchanged_by(never_prune, lambda: RecipeTracker(Recipe((STAGES[name],))), scene, monkeypatch)


def test_every_recipe_is_compiled(recipe):
    assert mottrack.create_tracker(recipe).program.python_calls == []


def test_every_cost_is_compiled(cost):
    assert mottrack.create_tracker("bytetrack", cost=cost).program.python_calls == []


@pytest.mark.parametrize("spec", VARIANTS)
def test_every_variant_is_compiled(spec):
    assert mottrack.create_tracker(spec).program.python_calls == []


def test_a_whole_sequence_equals_update_on_each_frame(recipe, scene):
    whole, stepped = mottrack.create_tracker(recipe), mottrack.create_tracker(recipe)
    frames = [scene.update(stepped, frame) for frame in range(scene.table.length)]
    np.testing.assert_array_equal(np.concatenate(frames), scene.track(whole))
    assert whole.counts == stepped.counts


@pytest.mark.parametrize("length", [1, 13, 27])
def test_cutting_a_video_short_leaves_earlier_output_unchanged(recipe, length, scene):
    table, count = scene.table, scene.table.offsets[length]
    short = BoxTable(
        table.offsets[: length + 1], *(c[:count] for c in (table.boxes, table.scores, table.labels, table.ids))
    )
    cut = scene._replace(table=short, embeddings=scene.embeddings[:count], warps=scene.warps[:length])
    full = scene.track(mottrack.create_tracker(recipe))
    np.testing.assert_array_equal(cut.track(mottrack.create_tracker(recipe)), full[full[:, 0] < length])


def test_interleaved_trackers_equal_their_solo_runs(recipe, make_scene):
    scenes = make_scene(), make_scene(1)
    trackers = [mottrack.create_tracker(recipe) for _ in scenes]
    frames = [[scene.update(t, frame) for scene, t in zip(scenes, trackers, strict=True)] for frame in range(40)]
    for scene, found in zip(scenes, zip(*frames, strict=True), strict=True):
        np.testing.assert_array_equal(np.concatenate(found), scene.track(mottrack.create_tracker(recipe)))


def test_a_copy_carries_on_by_itself(recipe, scene):
    tracker = mottrack.create_tracker(recipe)
    for frame in range(15):
        scene.update(tracker, frame)
    twin = copy.deepcopy(tracker)
    expected = [scene.update(tracker, frame) for frame in range(15, 30)]
    np.testing.assert_array_equal(
        np.vstack([scene.update(twin, frame) for frame in range(15, 30)]), np.vstack(expected)
    )


def test_classes_are_tracked_as_if_alone(scene):
    together = scene.track(mottrack.create_tracker("ocsort"))
    for label in (1, 2):
        keep = scene.table.labels == label
        alone = scene._replace(table=scene.table.select(keep), embeddings=scene.embeddings[keep])
        alone, part = alone.track(mottrack.create_tracker("ocsort")), together[together[:, 3] == label]
        np.testing.assert_array_equal(alone[:, 3:], part[:, 3:])
        np.testing.assert_array_equal(alone[:, 1] - 1, np.unique(part[:, 1], return_inverse=True)[1])
