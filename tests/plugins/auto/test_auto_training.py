import numpy as np
import pytest
from click.testing import CliRunner

from mottrack import create_tracker, open_data
from mottrack.cli.main import main
from mottrack.plugin.footage import has_seen
from mottrack.scoring.matcher_kernels import box_pairs
from mottrack_plugins.auto.simulation import scenes, simulate
from mottrack_plugins.auto.simulation.chance import Chance
from mottrack_plugins.auto.simulation.world import Clock
from mottrack_plugins.auto.weights_file import describe_weights, read_networks


def test_a_seed_gives_one_clip():
    one, same, other = simulate(5), simulate(5), simulate(6)
    assert np.array_equal(one.detections.boxes, same.detections.boxes)
    assert len(one.detections) != len(other.detections)


@pytest.mark.parametrize("kind", scenes.KINDS, ids=lambda kind: kind.film.__name__)
def test_every_kind_of_scene_has_moving_objects_with_one_box_a_frame(kind):
    scene = kind.film(Chance(0), Clock(60, 25.0, 1))
    assert np.nanmax(np.abs(np.diff(scene.boxes, axis=0))) > 0
    for ids in scene.ids:
        assert len(set(ids[ids >= 0])) == (ids >= 0).sum()


@pytest.mark.parametrize("seed", range(5))
def test_detections_lie_on_the_objects_that_they_name(seed):
    clip = simulate(seed)
    truth, detections = clip.truth, clip.detections
    objects, rows, iou = box_pairs(truth.offsets, truth.boxes, detections.offsets, detections.boxes)
    own = truth.ids[objects] == detections.ids[rows]
    assert np.median(iou[own]) > 0.5 and own.sum() > 0.8 * (detections.ids >= 0).sum()


def test_wandering_noise_has_the_variance_and_memory_that_it_claims():
    noise = Chance(0).wander((400, 300), steps=10)
    assert noise.var() == pytest.approx(1, abs=0.06)
    assert (noise[10:] * noise[:-10]).mean() == pytest.approx(np.exp(-1), abs=0.06)
    assert Chance(0).wander((400, 300), 10, smooth=4).var() == pytest.approx(1, abs=0.06)


def test_the_bundled_networks_have_seen_no_footage():
    assert describe_weights({"weights": None}).footage == ()


def train(*arguments):
    pytest.importorskip("torch")
    return CliRunner().invoke(main, ["train", "auto", *map(str, arguments)])


def test_training_on_simulation_is_repeatable(tmp_path):
    files = tmp_path / "one.safetensors", tmp_path / "two.safetensors"
    for file in files:
        assert train("--effort", 0.002, "--out", file).exit_code == 0
    one, two = (read_networks(file).layers for file in files)
    assert one.keys() == read_networks(None).layers.keys()
    assert all(np.array_equal(a, b) for name in one for a, b in zip(one[name], two[name], strict=True))


def test_weights_that_learned_from_labels_know_them_again(tmp_path):
    taught, other, *_ = open_data("demo")
    out = tmp_path / "own.safetensors"
    assert train("demo", "--sequences", taught.name, "--effort", 0.02, "--out", out).exit_code == 0
    weights = describe_weights({"weights": out})
    assert has_seen(weights, taught) and not has_seen(weights, other)
    assert len(create_tracker("auto", weights=out).track(taught.public())) > len(taught.public()) / 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("--effort", 0), "--effort"), (("--sequences", "x"), "none was given"), ((), "--overwrite")],
)
def test_bad_options_are_refused_and_the_old_file_stays(tmp_path, arguments, message):
    out = tmp_path / "kept.safetensors"
    out.write_text("earlier")
    result = train("--out", out, *arguments, *(["--overwrite"] if arguments else []))
    assert result.exit_code and message in result.output
    assert out.read_text() == "earlier"
