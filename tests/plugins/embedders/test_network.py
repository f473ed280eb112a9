"""`network_embedder` with networks that are not ours."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from mottrack.devices import download
from mottrack_plugins.embedders import torch_encoder
from mottrack_plugins.embedders.network import network_embedder
from mottrack_plugins.embedders.onnx_encoder import OnnxEncoder
from mottrack_plugins.embedders.torch_encoder import TorchEncoder

SIZE = (20, 8)
CROPS = np.random.default_rng(1).integers(0, 256, (7, *SIZE, 3), np.uint8)


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, maps):
        return self.function(maps)


ENDINGS = {
    "plain": lambda: nn.Flatten(),
    "uneven stripes": lambda: nn.Sequential(nn.AdaptiveAvgPool2d((4, 1)), nn.Flatten()),
    "no such operator": lambda: Apply(lambda maps: torch.fft.rfft2(maps).abs().flatten(1)),
    "fixed batch": lambda: Apply(lambda maps: torch.stack([one.flatten() for one in maps])),
    "traced constant": lambda: Apply(lambda maps: torch.tensor(maps.detach().numpy()).flatten(1) + 0 * maps.flatten(1)),
    "setting": lambda: Apply(lambda maps: maps.flatten(1) + float(os.environ["SHIFT"])),
}


def build(ending):
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 4, 3), ENDINGS[ending]())


def build_from_folder(folder):
    network = build("plain")
    network.load_state_dict(torch.load(Path(folder) / "weights.pth"))
    return network


def embed(build, *arguments):
    """The encoder, once its vectors have been found to be torch's."""
    encoder = network_embedder(build, *arguments, input_size=SIZE, device="cpu")
    with torch.no_grad():
        expected = build(*arguments)(torch.tensor(CROPS).permute(0, 3, 1, 2) / 255)
    assert download(encoder.encode(CROPS)) == pytest.approx(expected.numpy(), abs=1e-4)
    return encoder


def test_an_export_is_made_once(monkeypatch):
    assert isinstance(embed(build, "plain"), OnnxEncoder)
    monkeypatch.delattr(torch_encoder, "export_onnx")
    assert isinstance(embed(build, "plain"), OnnxEncoder)


@pytest.mark.parametrize("ending", ["uneven stripes", "no such operator", "fixed batch", "traced constant"])
def test_a_network_that_cannot_be_exported_runs_quietly_in_torch(ending, capfd, monkeypatch):
    assert isinstance(embed(build, ending), TorchEncoder)
    assert capfd.readouterr() == ("", "")
    monkeypatch.delattr(torch_encoder, "export_onnx")  # it is not tried again
    embed(build, ending)


@pytest.mark.parametrize("kind", [str, Path])
def test_weights_that_no_argument_names_are_never_stale(kind, tmp_path):
    for seed in (1, 2):
        torch.manual_seed(seed)
        torch.save(nn.Sequential(nn.Conv2d(3, 4, 3)).state_dict(), tmp_path / "weights.pth")
        assert isinstance(embed(build_from_folder, kind(tmp_path)), OnnxEncoder)


def test_a_setting_that_is_no_weight_is_never_stale(monkeypatch):
    for shift in ("0", "1"):
        monkeypatch.setenv("SHIFT", shift)
        assert isinstance(embed(build, "setting"), OnnxEncoder)


def test_only_the_crops_that_overflow_get_float32_vectors(monkeypatch):
    """With the CPU's autocast in place of CUDA's."""
    monkeypatch.setattr(torch_encoder, "half_precision", lambda device: torch.autocast("cpu", torch.float16))
    layer = nn.Linear(3, 1, bias=False)
    layer.weight.data.fill_(30_001)
    encoder = TorchEncoder(nn.Sequential(nn.Flatten(), layer), (1, 1), "cpu")
    encoder.half = True
    dim, bright = (np.full((1, 1, 1, 3), level, np.uint8) for level in (7, 255))
    together = encoder.encode(np.concatenate([dim, bright]))
    assert together[0] == encoder.encode(dim) != pytest.approx(90_003 * 7 / 255, abs=0.01)
    assert together[1].item() == pytest.approx(90_003)


def build_pooled():
    return nn.AdaptiveAvgPool2d(1)


@pytest.mark.parametrize("export", [True, False])
def test_pooled_maps_count_as_vectors(export):
    encoder = network_embedder(build_pooled, input_size=SIZE, device="cpu", export=export)
    assert isinstance(encoder, OnnxEncoder if export else TorchEncoder)
    assert download(encoder.encode(CROPS)) == pytest.approx(CROPS.mean((1, 2)) / 255, abs=1e-5)
