"""A plugin's own state, motion model and columns, by way of the example package."""

import logging
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import mottrack
from mottrack.engine import NO_MOTION, Extension, Recipe, Stage, apply_layer, confirm_by_hits, for_each
from mottrack.engine.sequence import track_sequence
from mottrack.engine.tracker import RecipeTracker
from mottrack.errors import InputError, PluginError

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples/mottrack-extras/mottrack_extras/extending"
BOX, OVERLAP = [0, 0, 40, 100], Stage(lambda pairs: 1 - pairs.iou, 0.9)


@pytest.fixture
def create(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES.parents[1])
    from mottrack_extras.extending import column, motion, state

    recipes = {"pace": state.pace, "glide": motion.glide, "pose": lambda: Recipe((Stage(column.pose, 0.5),))}
    return lambda name: RecipeTracker(recipes[name]())


@pytest.fixture
def posed(scene):
    table = scene.table
    poses = table.boxes[:, None, :2] + np.random.default_rng(0).uniform(0, 40, (25, 17, 2))[table.ids]
    return replace(table, extra={"pose": poses})


def tracker_with(extension, stage=OVERLAP):
    return RecipeTracker(Recipe((stage,), NO_MOTION, lifecycle=confirm_by_hits(1), extensions=(extension,)))


def test_the_manual_shows_the_examples_as_they_are():
    manual = (ROOT / "docs/engine.md").read_text(encoding="utf-8")
    assert [file.read_text() in manual for file in EXAMPLES.glob("*.py")] == [True] * 4


@pytest.mark.parametrize("name", ["pace", "glide", "pose"])
def test_compiled_and_python_functions_give_the_same_tracks(name, create, posed, monkeypatch):
    compiled = create(name)
    monkeypatch.setenv("MOTTRACK_COMPILE", "0")
    called = create(name)
    assert not compiled.program.python_calls
    assert any(call.startswith("function") for call in called.program.python_calls) or name == "pose"
    found, expected = compiled.track(posed), called.track(posed)
    assert len(found) > 500
    np.testing.assert_array_equal(found.ids, expected.ids)
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=1e-9)


@pytest.mark.parametrize("name", ["pace", "glide", "pose"])
def test_updates_with_a_pickle_halfway_equal_the_whole_sequence(name, create, posed):
    tracker, ids = create(name), []
    for frame in range(posed.length):
        at = posed.rows(frame)
        columns = {"pose": posed.extra["pose"][at]} if name == "pose" else {}
        ids += tracker.update(posed.boxes[at], posed.scores[at], posed.labels[at], **columns).ids.tolist()
        tracker = pickle.loads(pickle.dumps(tracker)) if frame == 15 else tracker
    assert ids == track_sequence(create(name), posed).ids.tolist()


def test_state_follows_its_track_when_others_end_and_starts_afresh(create):
    tracker = create("pace")
    for frame in range(80):
        boxes = (
            [[500, 0, 510, 10]] * (frame < 3)
            + [[2 * frame, 0, 2 * frame + 10, 10]]
            + [[900, 0, 910, 10]] * (frame == 79)
        )
        tracker.update(boxes, np.ones(len(boxes)))
    assert tracker.tracks.extra["own_step"] == pytest.approx([0.2, 0])


def test_a_motion_model_predicts_in_place_of_the_filter(create):
    tracker = create("glide")
    for frame in range(6):
        tracker.update([np.add(BOX, [7 * frame, 0, 7 * frame, 0])], [1], time=frame / 30)
    tracker.update([], [], time=9 / 30)
    np.testing.assert_allclose(tracker.tracks.boxes, [[63, 0, 103, 100]])
    np.testing.assert_allclose(tracker.tracks.velocities, [[210, 0]])


def test_a_column_decides_between_equal_boxes(create):
    tracker, poses = create("pose"), np.random.default_rng(0).uniform(0, 40, (2, 17, 2))
    tracker.update([BOX] * 2, [1, 1], pose=poses)
    assert tracker.update([BOX] * 2, [1, 1], pose=poses[::-1]).rows.tolist() == [1, 0]
    np.testing.assert_array_equal(tracker.tracks.extra["pose"], poses)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({}, "needs the column 'pose'"),
        ({"pose": np.zeros((1, 17, 3))}, r"pose must have the shape \(1, 17, 2\)"),
        ({"poses": np.zeros((1, 17, 2))}, "no argument 'poses'"),
    ],
)
def test_a_wrong_column_is_explained(columns, message, create):
    with pytest.raises(InputError, match=message):
        create("pose").update([BOX], [1], **columns)


def test_rows_of_numbers_compile_and_skip_boxes_without_area():
    stage = Stage(lambda p: abs(p.track.depth - p.detection.depth) + abs(p.track.at - p.detection.at).sum(axis=1), 1.0)
    tracker = tracker_with(Extension(columns={"depth": (), "at": (3,)}), stage)
    tracker.update([BOX] * 2, [1, 1], depth=[5, 9], at=np.eye(2, 3))
    found = tracker.update([[0, 0, 0, 0], BOX, BOX], [1, 1, 1], depth=[5, 9, 5], at=np.eye(3)[[0, 1, 0]])
    assert (found.rows.tolist(), tracker.program.python_calls) == ([2, 1], [])


def test_a_column_of_objects_reaches_a_cost_and_is_let_go():
    def cost(pairs):
        return [1 - len(a & b) / len(a | b) for a, b in zip(pairs.track.mask, pairs.detection.mask, strict=True)]

    tracker, masks = tracker_with(Extension(columns={"mask": object}), Stage(cost, 0.5)), [{1, 2, 3}, {7, 8}]
    for frame in range(50):
        found = tracker.update([BOX] * 2, [1, 1], mask=masks[:: -1 if frame % 2 else 1])
        tracker.update([], [])
    assert (found.ids.tolist(), found.rows.tolist()) == ([1, 2], [1, 0])
    assert tracker.tracks.extra["mask"].tolist() == masks
    assert len(tracker._machine.objects["mask"]) == 4


def test_a_function_for_each_track_or_detection_is_a_rule():
    wide = for_each(lambda box, scene: box.box.x2 - box.box.x1 > 30)
    twice_seen = for_each(lambda track, scene: track.hits >= 2)
    tracker = RecipeTracker(Recipe((OVERLAP,), birth=wide, lifecycle=replace(confirm_by_hits(), show=twice_seen)))
    assert [tracker.update([[90, 0, 99, 9], BOX], [1, 1]).rows.tolist() for _ in range(2)] == [[], [1]]
    assert not tracker.program.python_calls


@pytest.mark.parametrize("compiled", ["1", "0"])
def test_a_function_of_pairs_gets_further_values(compiled, scene, monkeypatch):
    def plain(pairs):
        return 1 - pairs.iou * pairs.detection.score + 0.1 * pairs.rival(pairs.iou, "track")

    own = for_each(lambda track, box, scene, values: 1 - values[0] * box.score + 0.1 * values[1])
    expected = scene.track(RecipeTracker(Recipe((Stage(plain, 0.9),))))
    monkeypatch.setenv("MOTTRACK_COMPILE", compiled)
    tracker = RecipeTracker(Recipe((Stage(lambda p: own(p, p.iou, p.rival(p.iou, "track")), 0.9),)))
    assert bool(tracker.program.python_calls) == (compiled == "0")
    np.testing.assert_array_equal(scene.track(tracker), expected)


def test_a_stage_runs_its_function_after_the_earlier_matches():
    def count(tracks, detections, scene):
        for track in tracks:
            scene.early += track.match >= 0

    stages = replace(OVERLAP, detections=lambda box: box.score > 0.5), replace(OVERLAP, before=count)
    tracker = RecipeTracker(Recipe(stages, extensions=(Extension(scene={"early": 0}),)))
    for score in (1, 1, 0.2):
        assert tracker.update([BOX], [score]).ids.tolist() == [1]
    assert tracker.scene["early"] == 1


def test_what_numba_refuses_runs_in_python_and_says_why_once(caplog):
    seen = []

    def keep_notes(tracks, detections, scene):
        seen.append(len(detections))

    with caplog.at_level(logging.WARNING):
        for _ in range(2):
            tracker_with(Extension(after_update=keep_notes)).update([BOX], [1])
    assert seen == [1, 1]
    assert caplog.text.count("'keep_notes' runs in Python") == 1


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("compiled", ["1", "0"])
def test_an_index_out_of_range_is_an_error_that_names_the_frame(compiled, monkeypatch):
    def overrun(tracks, detections, scene):
        scene.slots[scene.frame] = 1.0

    monkeypatch.setenv("MOTTRACK_COMPILE", compiled)
    tracker = tracker_with(Extension(scene={"slots": np.zeros(2)}, after_update=overrun))
    with pytest.raises(PluginError, match="Frame 3: The function 'overrun'"):
        for _ in range(3):
            tracker.update([BOX], [1])


@pytest.mark.parametrize("name", ["hits", "width", "size"])
def test_a_field_cannot_take_a_name_that_is_in_use(name):
    with pytest.raises(PluginError, match=f"cannot be named '{name}'"):
        tracker_with(Extension(track={name: 0.0}))


PLUGIN = """
import helper
from numba.core import event
from mottrack.engine import Extension, Recipe, Stage
from mottrack.engine.tracker import RecipeTracker

def mark(tracks, detections, scene):
    for track in tracks:
        track.mark = helper.value()

with event.install_recorder("numba:compile") as compiled:
    marks = Extension(track={"mark": 0.0}, after_update=mark)
    tracker = RecipeTracker(Recipe((Stage(lambda pairs: 1 - pairs.iou, 0.5),), extensions=(marks,)))
tracker.update([[0, 0, 9, 9]], [1])
core = any("advance" in str(it.data["dispatcher"]) for _, it in compiled.buffer)
print(tracker.tracks.extra["mark"][0], core, bool(compiled.buffer))
"""


def test_the_cache_serves_a_new_process_and_notices_a_change_in_another_file(tmp_path):
    mottrack.create_tracker("sort")
    (tmp_path / "plugin.py").write_text(PLUGIN)

    def run(value):
        (tmp_path / "helper.py").write_text(f"NUMBER = {value}\ndef value():\n    return NUMBER\n")
        return subprocess.run(
            [sys.executable, "-B", tmp_path / "plugin.py"], capture_output=True, text=True
        ).stdout.split()

    assert run(1.5)[:2] == ["1.5", "False"]
    assert run(1.5) == ["1.5", "False", "False"]
    assert run(2.5)[:2] == ["2.5", "False"]


def test_numba_still_leaves_reference_counting_out_of_the_kernels():
    from numba.core.errors import NumbaError

    from mottrack.engine.kernels.jit import entry_point

    def allocate(count):
        return np.zeros(count)[0]

    with pytest.raises(NumbaError, match=r"NRT|returning of array"):
        entry_point(allocate, (1,))


@pytest.mark.parametrize(("inputs", "outputs"), [(1, 8), (6, 5), (33, 32)])
def test_a_compiled_layer_equals_numpy(inputs, outputs):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=inputs).astype("f4"), rng.normal(size=(inputs + 1, outputs)).astype("f4")

    def run(tracks, detections, scene):
        apply_layer(scene.x, scene.weights, scene.y, 0.0)

    layer = Extension(scene={"x": x, "weights": weights, "y": np.full(40, -1, "f4")}, after_update=run)
    tracker = RecipeTracker(Recipe((OVERLAP,), extensions=(layer,)))
    tracker.update([BOX], [1])
    assert not tracker.program.python_calls
    assert tracker.scene["y"][:outputs] == pytest.approx(np.maximum(x @ weights[:-1] + weights[-1], 0), abs=1e-5)
    assert (tracker.scene["y"][outputs:] == -1).all()
