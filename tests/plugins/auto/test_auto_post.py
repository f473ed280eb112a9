from dataclasses import replace

import numpy as np
import pytest

from mottrack import PostContext, create_tracker, load_registry, open_data
from mottrack.data.boxes import BoxTable
from mottrack.plugin.posts import apply_post
from mottrack.scoring.matcher import Scorer
from mottrack_plugins.auto.simulation import simulate


def repair(tracks, detections, embeddings=None):
    return apply_post(load_registry().choose("post", "auto"), tracks, PostContext(30, detections, embeddings))


def crossing(noise=0.5):
    """Two walkers pass through each other at frame 40, and a third stands apart."""
    frames, objects = np.divmod(np.arange(3 * 80), 3)
    x = np.where(objects == 2, 900, 400 + (2 * objects - 1) * 4.0 * (frames - 40))
    boxes = np.stack((x, 0 * x + 300, x + 40, 0 * x + 400), 1)
    noisy = boxes + np.random.default_rng(0).normal(0, noise, boxes.shape)
    return BoxTable.from_rows(80, frames, noisy, 0.9, ids=objects), boxes


def as_tracks(detections, ids):
    return replace(detections, ids=ids, extra={"rows": np.arange(len(detections))})


def links(tracks, detections):
    rows = tracks.extra["rows"]
    return len(set(zip(tracks.ids[rows >= 0], detections.ids[rows[rows >= 0]], strict=True)))


def test_a_swap_at_a_crossing_is_undone():
    detections, _ = crossing()
    swapped = np.where((detections.frames > 40) & (detections.ids < 2), 1 - detections.ids, detections.ids)
    tracks = as_tracks(detections, swapped)
    assert links(tracks, detections) == 5
    away = repair(tracks, detections)
    assert links(away.select(np.abs(away.frames - 40) > 2), detections) == 3


def test_a_gap_is_joined_and_filled():
    everything, boxes = crossing()
    detections = everything.select((everything.ids != 0) | (everything.frames < 10) | (everything.frames >= 20))
    tracks = repair(
        as_tracks(detections, np.where(detections.frames >= 20, 7 * detections.ids + 3, detections.ids)), detections
    )
    assert len(set(tracks.ids)) == 3
    filled = tracks.extra["rows"] < 0
    assert tracks.frames[filled].tolist() == list(range(10, 20))
    assert np.abs(tracks.boxes[filled] - boxes[3 * np.arange(10, 20)]).max() < 3


def test_noisy_boxes_come_nearer_to_the_truth():
    detections, boxes = crossing(noise=2.0)
    tracks = repair(as_tracks(detections, detections.ids), detections)
    rows = tracks.extra["rows"][tracks.extra["rows"] >= 0]
    after = np.abs(tracks.boxes[tracks.extra["rows"] >= 0] - boxes[rows]).mean()
    assert after < 0.7 * np.abs(detections.boxes - boxes).mean()


def test_classes_are_never_joined():
    detections, _ = crossing()
    detections = replace(detections, labels=1 + (detections.frames >= 30))
    tracks = repair(as_tracks(detections, 2 * detections.ids + detections.labels), detections)
    assert len(set(zip(tracks.ids, tracks.labels, strict=True))) == len(set(tracks.ids)) == 6


@pytest.mark.parametrize("spec", ["auto", "bytetrack"])
def test_it_improves_on_the_demo(spec):
    before, after = [], []
    for sequence in open_data("demo"):
        detections, scorer = sequence.public(), Scorer(sequence)
        tracks = create_tracker(spec, fps=sequence.fps).track(detections)
        before += scorer.hota_counts(tracks).values()
        after += scorer.hota_counts(repair(tracks, detections)).values()
    assert sum(after).hota > sum(before).hota + 1


@pytest.mark.parametrize("count", [0, 1, 2, 4])
def test_a_few_boxes_are_enough(count):
    detections = crossing()[0].select(np.arange(240) < count)
    assert len(set(repair(as_tracks(detections, detections.ids), detections).ids)) <= count


@pytest.mark.parametrize("seed", range(4))
def test_any_clip_gives_valid_tracks_that_use_each_detection_once(seed):
    clip = simulate(seed)
    tracks = repair(create_tracker("auto").track(clip.detections, clip.embeddings), clip.detections, clip.embeddings)
    rows = tracks.extra["rows"]
    assert len(set(rows[rows >= 0])) == (rows >= 0).sum() > 0
    assert np.array_equal(tracks.frames[rows >= 0], clip.detections.frames[rows[rows >= 0]])


def test_a_detector_that_skips_frames_leaves_no_holes():
    everything, boxes = crossing()
    detections = everything.select(everything.frames % 4 == 1)
    tracks = repair(create_tracker("auto").track(detections), detections)
    assert np.array_equal(np.diff(tracks.offsets)[1:78], np.full(77, 3))
    assert np.abs(np.sort(tracks.boxes[tracks.rows(22), 0]) - np.sort(boxes[66:69, 0])).max() < 3


def test_a_tracker_that_finds_its_own_boxes_is_repaired_too():
    detections, _ = crossing()
    own = detections.select((detections.frames != 10) | (detections.ids != 2))
    tracks = repair(replace(own, extra={"rows": np.full(len(own), -1)}), own.select(np.zeros(len(own), bool)))
    assert len(tracks) == len(detections) and (tracks.extra["rows"] == -1).all()
