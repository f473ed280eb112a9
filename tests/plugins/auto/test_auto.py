from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from mottrack import MottrackError, create_tracker
from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence
from mottrack.plugin.datasets import open_data
from mottrack.scoring.matcher import Scorer
from mottrack_plugins.auto.weights_file import BUNDLED


@pytest.fixture(scope="module")
def scenes():
    return [(sequence, sequence.public()) for sequence in open_data("demo")]


def hota(scenes, spec="auto", rescore=lambda scores: scores, embed=lambda sequence, detections: None):
    counts = []
    for sequence, detections in scenes:
        detections = replace(detections, scores=rescore(detections.scores))
        tracks = create_tracker(spec, fps=sequence.fps).track(detections, embed(sequence, detections))
        counts += Scorer(sequence).hota_counts(tracks).values()
    return sum(counts).hota


def walkers(count, fps, noise=0.0, score=0.9, seconds=3):
    """Well separated boxes in steady motion."""
    frames, lanes = np.divmod(np.arange(int(seconds * fps) * count), count)
    corners = np.stack((100 + 40 * frames / fps, 50 + 150.0 * lanes), axis=1)
    boxes = np.hstack((corners, corners + np.array([40, 100]))) + np.random.default_rng(0).normal(
        0, noise, (len(frames), 4)
    )
    return BoxTable.from_rows(frames[-1] + 1, frames, boxes, score, ids=lanes)


@pytest.mark.parametrize("count", [1, 5])
@pytest.mark.parametrize("fps", [2, 10, 30, 120])
@pytest.mark.parametrize("noise", [0.0, 2.0])
@pytest.mark.parametrize("score", [1.0, 0.9, 0.5, 0.0, -0.3, 87.0])
def test_plain_scenes_are_tracked_whatever_the_score_and_rate(count, fps, noise, score):
    detections = walkers(count, fps, noise, score)
    tracks = create_tracker("auto", fps=fps).track(detections)
    assert (tracks.extra["rows"] >= 0).all()
    assert len(set(zip(tracks.ids, detections.ids[tracks.extra["rows"]], strict=True))) == len(set(tracks.ids)) == count
    assert len(tracks) >= len(detections) - count * max(3, fps // 5)


def test_it_beats_bytetrack_on_a_scene_that_it_was_not_trained_on(scenes):
    assert hota(scenes) > hota(scenes, "bytetrack") + 2


@pytest.mark.parametrize(
    "rescore",
    [lambda s: np.log(s / (1.001 - s)), lambda s: 100 * s, lambda s: 5.3 * s - 0.5, lambda s: 1.0 * (s > 0.7)],
)
def test_the_scale_of_scores_matters_little(scenes, rescore):
    assert hota(scenes, rescore=rescore) > hota(scenes) - 4


def test_random_vectors_are_ignored(scenes):
    def noise(sequence, detections):
        return np.random.default_rng(0).normal(size=(len(detections), 64))

    assert hota(scenes, embed=noise) == pytest.approx(hota(scenes), abs=0.3)


def test_appearance_decides_what_motion_cannot():
    """Two boxes meet, vanish, and each goes back the way that it came. A third stands apart."""
    frames, objects = np.divmod(np.arange(3 * 80), 3)
    x = np.where(objects == 2, 600, 300 + (2 * objects - 1) * (3 * np.abs(frames - 40)))
    seen = (objects == 2) | (np.abs(frames - 40) > 6)
    table = BoxTable.from_rows(80, frames, np.stack((x, 0 * x, x + 40, 0 * x + 100), 1), 0.9, ids=objects).select(seen)
    vectors = np.eye(3, 16)[table.ids] + np.random.default_rng(0).normal(0, 0.05, (len(table), 16))

    def links(embeddings):
        tracks = create_tracker("auto").track(table, embeddings)
        rows = tracks.extra["rows"]
        return len(set(zip(tracks.ids[rows >= 0], table.ids[rows[rows >= 0]], strict=True)))

    assert links(vectors) == 3 < links(None)


@pytest.mark.parametrize("scale", [0.25, 8])
def test_the_size_of_the_picture_changes_nothing(scenes, scale):
    sequence, detections = scenes[0]
    plain, scaled = (
        create_tracker("auto", fps=sequence.fps).track(replace(detections, boxes=detections.boxes * factor))
        for factor in (1, scale)
    )
    assert np.array_equal(plain.ids, scaled.ids)
    assert np.allclose(plain.boxes * scale, scaled.boxes)


def test_other_files_are_refused_as_weights(tmp_path):
    save_file({"x": np.zeros(1)}, tmp_path / "other.safetensors")
    with pytest.raises(MottrackError, match="does not hold networks"):
        create_tracker("auto", weights=tmp_path / "other.safetensors")


def test_weights_of_the_first_format_still_run(scenes):
    assert hota(scenes, f"auto:weights={Path(__file__).with_name('first_format.safetensors')}") > 60


def test_a_file_that_is_cut_short_is_refused(tmp_path):
    (tmp_path / "cut.safetensors").write_bytes(BUNDLED.read_bytes()[:5000])
    with pytest.raises(MottrackError, match="not a whole safetensors file"):
        create_tracker("auto", weights=tmp_path / "cut.safetensors")


@pytest.mark.parametrize("factor", [0.01, 100])
def test_the_stated_rate_changes_nothing(scenes, factor):
    sequence, detections = scenes[0]
    right, wrong = (create_tracker("auto", fps=sequence.fps * it).track(detections) for it in (1, factor))
    assert np.array_equal(right.ids, wrong.ids) and np.array_equal(right.boxes, wrong.boxes)


def follow(frames, spec="auto", **inputs):
    tracker = create_tracker(spec, fps=30)
    return [
        tracker.update(boxes, [0.9] * len(boxes), **{name: values[at] for name, values in inputs.items()})
        for at, boxes in enumerate(frames)
    ]


def ids_in(results):
    return {int(one) for tracked in results for one in tracked.ids}


@pytest.mark.parametrize("step", [8, 16, 24])
def test_a_ball_may_outrun_its_own_size(step):
    results = follow([[[20 + step * at, 300, 32 + step * at, 312]] for at in range(40)])
    assert len(ids_in(results)) == 1 and sum((tracked.rows >= 0).any() for tracked in results) >= 35


@pytest.mark.parametrize("period", [2, 5, 12])
def test_the_detector_may_skip_frames(period):
    boxes = np.array([[[100 + 3 * at, 100, 160 + 3 * at, 250]] for at in range(150)])
    results = follow([box if at % period == 0 else [] for at, box in enumerate(boxes)])
    assert len(ids_in(results)) == 1
    assert np.abs(np.array([tracked.boxes for tracked in results[100:]]) - boxes[100:]).max() < 15


def test_dropped_frames_are_bridged_by_their_times():
    times = np.r_[0:30, 40:60] / 30
    frames = [
        [[600 * time + 200 * lane, 100, 600 * time + 200 * lane + 40, 200] for lane in range(3)] for time in times
    ]
    results = follow(frames, time=times)
    assert (
        results[-1].ids[np.argsort(results[-1].rows)].tolist() == results[20].ids[np.argsort(results[20].rows)].tolist()
    )


def test_a_cut_passes_no_id_across():
    results = follow([[[100, 100, 160, 250]]] * 40, cut=np.arange(40) == 20)
    assert ids_in(results[:20]) == {1} and ids_in(results[20:]) == {2}


def test_a_change_of_class_leaves_one_box():
    results = follow([[[100, 50, 260, 150]]] * 60, labels=[[7 if 20 <= at < 26 else 2] for at in range(60)])
    assert max(len(tracked.ids) for tracked in results) == 1 and results[-1].ids == results[19].ids


@pytest.mark.parametrize("spec", ["auto", "auto:lost_seconds=30"])
@pytest.mark.parametrize("leap", [0, 300])
def test_good_embeddings_recover_an_object_that_turned_back(spec, leap):
    rng, frames = np.random.default_rng(0), []
    for at in range(190):
        x = 620 + 4 * at if at < 120 else 1100 - leap - 4 * (at - 150)
        frames.append(
            [[300, 500, 360, 650], [600, 500, 660, 650], [x, 100, x + 60, 250]][: 2 if 120 <= at < 150 else 3]
        )
    looks = rng.normal(size=(3, 64))
    results = follow(frames, spec, embeddings=[looks[: len(it)] + rng.normal(0, 0.15, (len(it), 64)) for it in frames])
    assert len({int(one) for tracked in results for one in tracked.ids[tracked.rows == 2]}) == 1


def test_a_known_count_bounds_the_ids_and_hands_a_lost_one_on():
    """The second object vanishes, and turns up far away."""
    frames = [[[100, 100, 140, 140], [300, 100, 340, 140] if at < 40 else [1500, 900, 1540, 940]] for at in range(80)]
    known, unknown = follow(frames, "auto:objects=2"), follow(frames)
    assert ids_in(known) == set(known[-1].ids) == {1, 2} and set(known[-1].rows) == {0, 1}
    assert len(ids_in(unknown)) == 3
    assert len(ids_in(follow(frames, "auto:objects=1"))) == 1


def tank(seed, count=12, length=150):
    """Look-alike fish in a round tank, which swim about their own length from one frame to the next."""
    rng, boxes = np.random.default_rng(seed), []
    place, angle, speed = rng.uniform(-150, 150, (count, 2)), rng.uniform(0, 7, count), rng.uniform(8, 22, count)
    for _ in range(length):
        homeward = (np.arctan2(-place[:, 1], -place[:, 0]) - angle + np.pi) % (2 * np.pi) - np.pi
        angle = angle + rng.normal(0, 0.35, count) + (np.hypot(*place.T) > 260) * homeward.clip(-1, 1)
        speed = (0.8 * speed + 3 + rng.normal(0, 2.5, count)).clip(1, 35)
        heading = np.column_stack([np.cos(angle), np.sin(angle)])
        place = place + heading * speed[:, None]
        half = np.hypot(7 * heading, 2.5 * heading[:, ::-1])
        boxes.append(np.hstack([place - half, place + half]) + 320)
    frames, ids = np.divmod(np.arange(length * count), count)
    truth = BoxTable.from_rows(length, frames, np.vstack(boxes), ids=ids + 1)
    seen = replace(truth, boxes=truth.boxes + np.tile(rng.normal(0, 0.4, (len(truth), 2)), 2))
    return Sequence(f"tank{seed}", length, 2.0, truth_source=truth), seen.select(rng.random(len(truth)) < 0.97)


@pytest.mark.parametrize("spec", ["auto", "auto:objects=12"])
def test_small_fish_at_two_frames_a_second(spec):
    assert hota([tank(seed) for seed in range(3)], spec) > 80


def test_a_long_pause_ends_the_tracks():
    times = np.r_[0:20, 2000:2020] / 30
    assert len(ids_in(follow([[[100, 100, 160, 250]]] * 40, time=times))) == 2


def test_a_long_video_of_swaying_objects_stays_steady():
    """Estimates that feed on themselves may drift off, too slowly for a short clip to show."""
    frames, objects = np.divmod(np.arange(3000 * 4), 4)
    corners = np.stack([300.0 * objects + 60 * np.sin(frames / 9), 300 + 40 * np.sin(frames / 4)], 1)
    sizes = np.outer(1.5 + np.sin(frames / 200), [40, 100])
    boxes = np.hstack([corners, corners + sizes]) + np.random.default_rng(0).normal(0, 1, (len(frames), 4))
    tracker = create_tracker("auto")
    tracks = tracker.track(BoxTable.from_rows(3000, frames, boxes, 0.9))
    assert len(set(tracks.ids)) == 4 and np.abs(tracks.boxes - boxes[tracks.extra["rows"]])[-2000:].mean() < 2
    assert np.abs(tracker.tracks.extra["velocity"]).max() < 25
