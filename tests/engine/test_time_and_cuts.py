"""Times, cuts, and the tracker as an object: its tracks, pickling, resetting and threads."""

import pickle
import threading

import numpy as np
import pytest

import mottrack
from mottrack import MottrackError, Tracked
from mottrack.engine import BOOSTTRACK_MOTION, SORT_MOTION, Recipe, Stage, confirm_by_hits
from mottrack.engine.sequence import checked, track_frame, track_sequence
from mottrack.engine.tracker import RecipeTracker
from mottrack.errors import InputError, PluginError


def see(tracker, x=0.0, **given):
    return tracker.update([[x, 0, x + 40, 100]], [0.9], None, [[1, 0]], **given).ids.tolist()


@pytest.mark.parametrize("fps", [7, 30000 / 1001, 240])
def test_regular_times_change_nothing_even_when_rounded(recipe, fps, scene):
    times = np.round(1.7e9 + np.arange(scene.table.length) / fps, 3)
    plain, timed = (
        mottrack.create_tracker(recipe, fps=fps).track(scene.table, scene.embeddings, times=it) for it in (None, times)
    )
    np.testing.assert_array_equal(plain.ids, timed.ids)
    np.testing.assert_array_equal(plain.boxes, timed.boxes)


def test_an_id_survives_half_a_second_of_dropped_frames(recipe):
    tracker = mottrack.create_tracker(recipe)
    for frame in range(30):
        see(tracker, 8 * frame, time=frame / 30)
    assert see(tracker, 8 * 45, time=45 / 30) == [1]


def test_an_id_survives_a_variable_rate(recipe):
    tracker, rng = mottrack.create_tracker(recipe), np.random.default_rng(0)
    times = np.r_[np.ones(10), rng.uniform(0.2, 7, 60)].cumsum() / 30
    assert [see(tracker, 200 * time, time=time) for time in times][4:] == [[1]] * 66


def test_no_track_outlives_a_long_break(recipe):
    tracker = mottrack.create_tracker(recipe)
    for frame in range(30):
        see(tracker, time=frame / 30)
    assert [see(tracker, time=60 + frame / 30) for frame in range(10)][-1] == [2]


@pytest.mark.parametrize("motion", [SORT_MOTION, BOOSTTRACK_MOTION])
def test_dropped_frames_move_the_filter_as_empty_ones_do(motion):
    recipe = Recipe((Stage(lambda pairs: pairs.center_distance, 9.0),), motion, lifecycle=confirm_by_hits(1))
    dropped, empty, rng = RecipeTracker(recipe), RecipeTracker(recipe), np.random.default_rng(0)
    for frame in range(60):
        if frame and rng.random() < 0.7:
            empty.update([], [])
        else:
            box = [np.array([0, 0, 40, 100]) + 2 * frame + rng.normal(0, 1, 4)]
            np.testing.assert_allclose(dropped.update(box, [1], time=frame / 30).boxes, empty.update(box, [1]).boxes)


@pytest.mark.parametrize(("gap", "ids"), [(10, [1]), (11, [2])])
def test_a_lifetime_counts_missed_and_dropped_frames_together(gap, ids):
    tracker = mottrack.create_tracker("odesa:min_hits=1,lost_seconds=1", fps=10)
    see(tracker, time=0)
    tracker.update([], [], time=0.4)
    assert see(tracker, time=(gap + 1) / 10) == ids


@pytest.mark.parametrize("time", [0.9, np.nan, np.inf, "soon"])
def test_a_bad_time_is_refused_and_changes_nothing(time):
    tracker = mottrack.create_tracker("bytetrack")
    see(tracker, time=1)
    with pytest.raises(InputError, match="time"):
        see(tracker, time=time)
    assert see(tracker, time=1) == [1]


def test_no_id_crosses_a_cut(recipe, scene):
    cuts, live = np.arange(scene.table.length) == 12, mottrack.create_tracker(recipe)
    found = track_sequence(mottrack.create_tracker(recipe), scene.table, embeddings=scene.embeddings, cuts=cuts)
    assert found.ids[found.frames < 12].max() < found.ids[found.frames >= 12].min()
    stepped = [live.update(*scene.frame(frame), cut=cut).ids for frame, cut in enumerate(cuts)]
    np.testing.assert_array_equal(np.concatenate(stepped), found.ids)


class Outsider:
    accepts = ("time",)

    def update(self, boxes, scores, labels, embeddings, time=None):
        self.time = time
        return Tracked(np.arange(len(boxes)) + 1, boxes, np.arange(len(boxes)))


def test_an_outside_tracker_gets_times_and_new_ids_after_a_cut(scene):
    outsider, frames = Outsider(), np.arange(scene.table.length)
    found = track_sequence(outsider, scene.table, times=frames / 2, cuts=frames == 12)
    assert found.ids[found.frames < 12].max() < found.ids[found.frames >= 12].min()
    assert outsider.time == frames[-1] / 2
    live = checked(Outsider())
    stepped = [track_frame(live, *scene.frame(frame), cut=frame == 12).ids for frame in frames]
    np.testing.assert_array_equal(np.concatenate(stepped), found.ids)


def test_a_pickled_tracker_carries_on(recipe, scene):
    tracker = mottrack.create_tracker(recipe)
    for frame in range(15):
        scene.update(tracker, frame)
    restored = pickle.loads(pickle.dumps(tracker))
    for frame in range(15, 30):
        np.testing.assert_array_equal(scene.update(restored, frame), scene.update(tracker, frame))


def test_a_cost_a_filter_and_groups_are_pickled_too():
    tracker = mottrack.create_tracker("bytetrack:classes=1+2", cost="giou", public_filter="iou")
    see(tracker, public=[[0, 0, 40, 100]])
    restored = pickle.loads(pickle.dumps(tracker))
    assert see(restored, public=[]) == [1]
    assert restored.counts["births_admitted"] == 1


def test_a_reset_tracker_is_a_new_one(recipe, scene):
    tracker = mottrack.create_tracker(recipe)
    expected = scene.track(tracker)
    tracker.reset()
    np.testing.assert_array_equal(scene.track(tracker), expected)


def test_tracks_lists_lost_and_unconfirmed_tracks_as_read_only_copies():
    tracker = mottrack.create_tracker("bytetrack")
    assert len(tracker.tracks) == 0
    tracker.update([[0, 0, 40, 100], [200, 0, 240, 100]], [0.9, 0.8], [3, 4])
    tracker.update([[0, 0, 40, 100], [400, 0, 440, 100]], [0.9, 0.75], [3, 5])
    tracks = tracker.tracks
    tracker.update([], [])
    assert (tracks.ids.tolist(), tracks.labels.tolist(), tracks.misses.tolist()) == ([1, 2, -1], [3, 4, 5], [0, 1, 0])
    assert (tracks.shown.tolist(), tracks.confirmed.tolist()) == ([True, False, False], [True, True, False])
    np.testing.assert_allclose(tracks.boxes[:, 0], [0, 200, 400], atol=1e-9)
    with pytest.raises(ValueError, match="read-only"):
        tracks.boxes[0] = 0


def test_a_second_thread_gets_a_clear_error():
    inside, done = threading.Event(), threading.Event()

    def wait(box):
        inside.set()
        done.wait(30)
        return box.score > 0

    tracker = RecipeTracker(Recipe((Stage(lambda pairs: 1 - pairs.iou, 0.9),), birth=wait))
    first = threading.Thread(target=see, args=(tracker,))
    first.start()
    inside.wait(30)
    with pytest.raises(MottrackError, match="Two threads"):
        see(tracker)
    done.set()
    first.join()
    assert see(tracker) == [1]


@pytest.mark.parametrize(
    "cost", [lambda p: p.iou / (p.scene.frame - 2) * 0, lambda p: p.iou * [0, 0][p.scene.frame[0]]]
)
def test_a_failing_rule_names_the_frame(cost):
    tracker = RecipeTracker(Recipe((Stage(cost, 0.9),)))
    with pytest.raises(PluginError, match="Frame 3: The cost"):
        for _ in range(3):
            see(tracker)
