import colorsys
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file

from mottrack import create_embedder
from mottrack.data.crops import cut_crops
from mottrack.errors import InputError
from mottrack.plugin.datasets import open_data
from mottrack.plugin.embedders import embed_frames
from mottrack.scoring.retrieval import rank1
from mottrack_plugins.odesa.model_file import (
    ARCHITECTURES,
    BUNDLED,
    Architecture,
    Description,
    find_model,
    read_description,
    save_model,
)
from mottrack_plugins.odesa.networks import build_network, colour_counts, load_model, to_hsv, to_wheel


def test_hsv_is_that_of_the_standard_library():
    colours = np.vstack([np.random.default_rng(0).integers(0, 256, (200, 3)) / 255, list(np.ndindex(2, 2, 2))])
    found = to_hsv(torch.from_numpy(colours)[..., None, None])[..., 0, 0]
    np.testing.assert_allclose(found, [colorsys.rgb_to_hsv(*colour) for colour in colours], atol=1e-9)


def test_the_wheel_has_no_seam_at_red():
    reds = torch.tensor([[0.8, 0.11, 0.1], [0.8, 0.1, 0.11]])[..., None, None]
    assert to_hsv(reds).diff(dim=0).abs().max() > 0.9
    assert to_wheel(reds).diff(dim=0).abs().max() < 0.15


def test_the_grey_32_pixel_network_is_kornias_hardnet():
    from kornia.feature import HardNet

    ours, theirs = build_network(Architecture("l2net", "gray", 32)).eval(), HardNet(pretrained=False).eval()
    theirs.load_state_dict(dict(zip(theirs.state_dict(), ours.state_dict().values(), strict=True)))
    grey = torch.rand(3, 1, 32, 32, generator=torch.Generator().manual_seed(0))
    vectors = torch.nn.functional.normalize(ours(grey.expand(-1, 3, -1, -1)))
    torch.testing.assert_close(vectors, theirs(grey), atol=1e-4, rtol=0)


def test_soft_histograms_are_interpolated_counts():
    random = np.random.default_rng(0)
    pixels = to_wheel(torch.from_numpy(random.random((1, 3, 6, 6))))
    weights = random.dirichlet(np.ones(36), size=2)

    def shares(values, low, high, bins=5):
        return [np.interp(values, np.linspace(low, high, bins), one_bin) for one_bin in np.eye(bins)]

    across, along, brightness = pixels.numpy().reshape(3, -1)
    tints = [shares(axis / (abs(axis) + 0.6), -0.7, 0.7) for axis in (across, along)]
    counts = np.einsum("pn,vn,an,bn->pvab", weights, shares(brightness, -1.3, 0.9, 3), *tints)
    found = colour_counts(pixels, torch.from_numpy(weights[None]), 5, 3, 0.9)[0]
    np.testing.assert_allclose(found, counts.ravel(), atol=1e-9)


@pytest.mark.parametrize("architecture", ARCHITECTURES, ids=lambda each: each.graph_name)
def test_each_stored_graph_computes_what_its_network_does(architecture, tmp_path):
    torch.manual_seed(0)
    network, path = build_network(architecture), tmp_path / "model.safetensors"
    for name, values in network.state_dict().items():
        if values.is_floating_point() and values.ndim:
            values.add_(0.3 * torch.rand_like(values) if "running" in name else 0.02 * torch.randn_like(values))
    save_model(path, network, Description(architecture, "nothing"))
    crops = torch.randint(256, (2, architecture.size, architecture.size, 3), dtype=torch.uint8)
    with torch.no_grad():
        expected = torch.nn.functional.normalize(load_model(path)(crops.permute(0, 3, 1, 2) / 255))
    found = create_embedder("odesa", weights=path, device="cpu").encode(crops.numpy())
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_stored_parts_model_gives_the_vectors_that_it_always_gave(tmp_path):
    """The file and its vectors are from commit bb03c0a. Its large weights repeat, so that it packs small."""
    shutil.unpack_archive(Path(__file__).with_name("parts-model.zip"), tmp_path)
    path, expected = tmp_path / "parts.safetensors", np.load(tmp_path / "expected.npz")
    found = create_embedder("odesa", weights=path, device="cpu").encode(expected["crops"])
    np.testing.assert_allclose(found, expected["vectors"], atol=1e-5)
    found = load_model(path)(torch.from_numpy(expected["crops"]).permute(0, 3, 1, 2) / 255)
    np.testing.assert_allclose(found.detach(), expected["vectors"], atol=1e-5)


def test_bundled_models_run_without_torch():
    program = (
        "import sys; sys.modules.update(torch=None, kornia=None, onnx=None)\n"
        "import mottrack\n"
        "for spec in ('odesa', 'odesa:weights=plus', 'hardnet:weights=bundled', 'sosnet:weights=bundled'):\n"
        "    print(mottrack.create_embedder(spec, device='cpu').dimensions)\n"
    )
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert list(map(int, printed.split())) == [read_description(find_model(n)).architecture.outputs for n in BUNDLED]


def test_the_bundle_is_small_carded_and_free_of_footage():
    paths = [find_model(name) for name in BUNDLED]
    assert sum(path.stat().st_size for path in paths) <= 20_000_000
    for path in paths:
        assert {array.dtype for array in load_file(path).values() if array.ndim} == {np.dtype("float16")}
        assert read_description(path).footage == ()
        assert "mottrack train" in path.with_suffix(".md").read_text()
    paper, hardnet, sosnet = (read_description(find_model(name)) for name in ("paper", "hardnet", "sosnet"))
    assert (paper.architecture.colour, paper.architecture.size, paper.architecture.outputs) == ("hsv", 64, 128)
    for key in ("data", "steps", "batch"):
        assert paper.training[key] == hardnet.training[key] == sosnet.training[key]


@pytest.mark.parametrize("name", ["paper", "plus"])
def test_the_embedder_gives_the_networks_vectors(name, picture):
    image = np.hstack([picture, np.zeros_like(picture)])
    boxes = [[10, 10, 60, 130], [14, 12, 65, 133], [120, 20, 170, 140], [300, 0, 350, 90]]
    embedder = create_embedder("odesa", weights=name, device="cpu")
    vectors = embedder.embed(image, boxes)
    crops = torch.from_numpy(cut_crops(image, boxes, embedder.input_size)[0]).permute(0, 3, 1, 2) / 255
    with torch.no_grad():
        expected = torch.nn.functional.normalize(load_model(find_model(name))(crops))
    np.testing.assert_allclose(vectors, expected, atol=1e-3)
    near, far = 1 - vectors[1:3] @ vectors[0]
    assert near < far / 2


@pytest.mark.parametrize(("name", "least"), [("paper", 0.88), ("plus", 0.94)])
def test_bundled_models_find_people_again(shared, name, least):
    (sequence,) = open_data(shared / "data/MOT15/train/PETS09-S2L1")
    sequence = sequence.strided(7)
    truth = sequence.scored_truth()
    frames = ((image, truth.boxes[truth.rows(frame)]) for frame, image in enumerate(sequence.pictures))
    vectors = np.vstack([each for (each,) in embed_frames([create_embedder("odesa", weights=name)], frames)])
    hits, trials = rank1(truth, vectors, 1)
    assert hits / trials >= least


def test_wrong_weights_are_refused(tmp_path):
    path = tmp_path / "model.safetensors"
    with pytest.raises(InputError, match="neither a file nor a bundled model"):
        create_embedder("odesa", weights=path)
    path.write_bytes(find_model("plus").read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        create_embedder("odesa", weights=path)
    save_file({"weight": np.zeros(3)}, path)
    with pytest.raises(InputError, match="not a model that `mottrack train` wrote"):
        create_embedder("odesa", weights=path)
    save_file({"weight": np.zeros(3)}, path, {"mottrack.descriptor": json.dumps({"format": 2})})
    with pytest.raises(InputError, match="has format 2"):
        create_embedder("odesa", weights=path)
    for name, message in (("l2net", "do not fit its network"), ("unheard-of", "its network is unknown")):
        architecture = Architecture(name)
        save_model(path, build_network(Architecture(size=32)), Description(architecture, "nothing"))
        with pytest.raises(InputError, match=message):
            create_embedder("odesa", weights=path, device="cpu")
