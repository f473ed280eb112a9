from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import save_file

from mottrack import MottrackError, create_tracker
from mottrack.data.boxes import BoxTable
from mottrack.plugin.datasets import open_data
from mottrack.scoring.matcher import Scorer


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
    x = np.where(objects == 2, 600, 300 + (2 * objects - 1) * (5 + 1.5 * np.abs(frames - 40)))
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
