import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image

from mottrack import create_embedder, open_data
from mottrack.cli.main import main
from mottrack.errors import InputError
from mottrack.plugin.footage import has_seen
from mottrack.plugin.registry import load_registry
from mottrack_plugins.embedders import osnet_trainer, reid
from mottrack_plugins.embedders.labelled import from_sequences


@pytest.fixture
def start(tmp_path, monkeypatch):
    """A random OSNet. Crops are small, to be quick."""
    monkeypatch.setattr(reid, "INPUT_SIZE", (32, 16))
    torch.manual_seed(0)
    torch.save(reid.torchreid_file("models/osnet").osnet_x0_25(pretrained=False).state_dict(), tmp_path / "start.pth")
    return tmp_path / "start.pth"


def make_scene(folder, objects=3, frames=12):
    """Objects with one faint colour each, under light that changes far more from crop to crop."""
    (folder / "img1").mkdir(parents=True)
    (folder / "gt").mkdir()
    random, rows = np.random.default_rng(0), []
    for frame in range(1, frames + 1):
        image = np.zeros((40, 80, 3), np.uint8)
        for identity in range(objects):
            image[4:36, 20 * identity : 20 * identity + 16] = random.integers(30, 200) + 25 * np.eye(3)[identity]
            rows.append(f"{frame},{identity + 1},{20 * identity},4,16,32,1,-1,-1,-1\n")
        Image.fromarray(image).save(folder / "img1" / f"{frame:06}.png")
    (folder / "gt/gt.txt").write_text("".join(rows))
    return folder


class Linear(torch.nn.Linear):
    """Stands in for OSNet, which takes too long to learn from random weights."""

    def forward(self, pixels):
        return None, super().forward(pixels.mean((2, 3)))


def test_it_learns_to_tell_objects_apart_in_later_frames(start, tmp_path):
    scene = make_scene(tmp_path / "scene", frames=40)
    first, (second,) = (
        osnet_trainer._cut_objects(from_sequences(open_data(scene, split=half)), np.random.default_rng(0))
        for half in ("train-half", "val-half")
    )
    gain, offset = osnet_trainer.IMAGENET.factors()
    pixels = torch.tensor(np.concatenate(second).transpose(0, 3, 1, 2) * gain - offset)
    identities = np.repeat(np.arange(3), [len(crops) for crops in second])

    def share_of_own_neighbours(network):
        vectors = torch.nn.functional.normalize(network(pixels)[1])
        return (identities[(vectors @ vectors.T).topk(len(second[0])).indices] == identities[:, None]).mean()

    network = Linear(3, 8)
    assert share_of_own_neighbours(network) < 0.6
    osnet_trainer._fit(network, first, "cpu", tmp_path / "checkpoint", {"steps": 150, "learning_rate": 0.05, "seed": 0})
    assert share_of_own_neighbours(network) > 0.95


def test_the_command_writes_weights_that_know_their_footage(start, tmp_path):
    scene, out = make_scene(tmp_path / "scene"), tmp_path / "tuned.safetensors"
    arguments = [scene, "--start", start, "--out", out, "--steps", 2, "--device", "cpu"]
    result = CliRunner().invoke(main, ["train", "osnet", *map(str, arguments)])
    assert result.exit_code == 0, result.output
    assert not torch.equal(*(reid.load_osnet(path, None).conv1.conv.weight for path in (start, out)))
    embedder = create_embedder("osnet", weights=out)
    assert embedder.dimensions == 512
    weights = embedder.choice.weights()
    assert weights.trained_on.endswith("start.pth, then scene (frames 1-7)")
    assert has_seen(weights, open_data(scene.rename(tmp_path / "renamed"))[0])
    assert not has_seen(weights, open_data(tmp_path / "renamed", split="val-half")[0])


def test_large_data_is_sampled(start, tmp_path, monkeypatch):
    monkeypatch.setattr(osnet_trainer, "_MOST_CROPS", 15)
    source = from_sequences(open_data(make_scene(tmp_path / "scene")))
    (objects,) = osnet_trainer._cut_objects(source, np.random.default_rng(0))
    assert [crops.shape for crops in objects] == [(5, 32, 16, 3)] * 3


def test_it_stops_before_any_work(start, tmp_path):
    with pytest.raises(InputError, match="two objects"):
        osnet_trainer.train(str(make_scene(tmp_path / "lone", objects=1)), tmp_path / "out", start=start)
    with pytest.raises(InputError, match="--overwrite"):
        osnet_trainer.train("nowhere", start)
    with pytest.raises(InputError, match="steps=0"):
        load_registry().choose("trainer", "osnet:data=nowhere,steps=0")
