from functools import partial

import huggingface_hub.constants
import numpy as np
import pytest
import torch
from kornia.feature import HardNet, SOSNet, TFeat

from mottrack import create_embedder
from mottrack.data.crops import cut_crops
from mottrack.data.files import cache_folder
from mottrack.errors import InputError
from mottrack.plugin.registry import load_registry
from mottrack_plugins.embedders.network import network_embedder

NETWORKS = {
    "hardnet": (HardNet, "HardNetPP.pth"),
    "sosnet": (SOSNet, "sosnet_32x32_hpatches_a.pth"),
    "tfeat": (TFeat, "tfeat-liberty.params"),
}


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """An empty hub cache with no network behind it. Call it to get the path of a file in that cache."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)

    def place(repository, name):
        folder = tmp_path / f"models--{repository.replace('/', '--')}"
        (folder / "snapshots" / ("0" * 40)).mkdir(parents=True, exist_ok=True)
        (folder / "refs").mkdir(exist_ok=True)
        (folder / "refs/main").write_text("0" * 40)
        return folder / "snapshots" / ("0" * 40) / name

    return place


@pytest.mark.parametrize("name", NETWORKS)
def test_hub_weights_give_kornias_vectors(name, hub, seeded, picture, boxes):
    create, file = NETWORKS[name]
    network = seeded(lambda: create(pretrained=False), (1, 32, 32))
    state = {key: value for key, value in network.state_dict().items() if "num_batches" not in key}
    path = hub(f"kornia/{name}", file)
    torch.save({"state_dict": state} if name == "hardnet" else state, path, _use_new_zipfile_serialization=False)
    grey = cut_crops(picture, boxes, (32, 32))[0] @ np.array([0.299, 0.587, 0.114], np.float32) / 255
    with torch.no_grad():
        expected = torch.nn.functional.normalize(network(torch.tensor(grey)[:, None])).numpy()
    embedder = create_embedder(name, device="cpu")
    assert embedder.embed(picture, boxes) == pytest.approx(expected, abs=1e-4)
    assert embedder.choice.weights().files == (path,)
    flat = np.full((3, 32, 32, 3), np.reshape([0, 77, 255], (3, 1, 1, 1)), np.uint8)
    assert np.linalg.norm(embedder.encode(flat), axis=1) == pytest.approx(1)


def test_changed_weights_are_exported_again(tmp_path, picture, boxes):
    vectors = []
    for _ in range(2):
        torch.save(TFeat(pretrained=False).state_dict(), tmp_path / "same-name.pth")
        vectors.append(create_embedder("tfeat", weights=tmp_path / "same-name.pth").embed(picture, boxes))
    assert np.abs(vectors[0] - vectors[1]).max() > 0.01


def test_a_damaged_export_is_replaced(tmp_path, picture, boxes):
    torch.save(TFeat(pretrained=False).state_dict(), tmp_path / "tfeat.pth")
    create = partial(create_embedder, "tfeat", weights=tmp_path / "tfeat.pth", device="cpu")
    expected = create().embed(picture, boxes)
    (export,) = cache_folder().glob("networks/*.onnx")
    content = export.read_bytes()
    export.write_bytes(content[:500_000] + bytes(50_000) + content[550_000:])
    assert (create().embed(picture, boxes) == expected).all()


def test_a_closure_cannot_identify_an_export():
    with pytest.raises(TypeError, match="module-level"):
        network_embedder(lambda: TFeat(pretrained=False), input_size=(32, 32), device="cpu")


@pytest.mark.parametrize(
    ("spec", "advice"),
    [
        ("hardnet", "hardnet:weights=bundled"),
        ("sosnet:weights=liberty", "sosnet:weights=bundled"),
        ("tfeat", "tfeat:weights=PATH"),
        ("tfeat:weights=bundled", "liberty, notredame, yosemite"),
        ("osnet", "osnet:weights=PATH"),
        ("osnet:variant=ibn_x1_0", "osnet:weights=PATH"),
        ("osnet:weights=typo.pth", "typo.pth do not exist"),
        ("mlfn:weights=.", "folder"),
        ("onnx:weights=typo.onnx", "typo.onnx do not exist"),
    ],
)
def test_missing_weights_say_what_to_do(spec, advice):
    with pytest.raises(InputError, match=advice):
        create_embedder(spec)
    with pytest.raises(InputError, match=advice):
        load_registry().choose("embedder", spec).weights()


@pytest.mark.parametrize("name", ["hardnet", "sosnet"])
def test_bundled_weights_run_and_are_labelled(name, picture, boxes):
    embedder = create_embedder(f"{name}:weights=bundled")
    assert embedder.embed(picture, boxes).shape == (5, 128)
    assert embedder.input_size == (32, 32)
    assert "not the authors' weights" in embedder.choice.weights().trained_on


def test_real_tfeat_prefers_the_same_place(shared, picture, boxes):
    embedder = create_embedder("tfeat", weights=shared / "weights/tfeat-liberty.params")
    similarity = embedder.embed(picture, boxes) @ embedder.embed(picture // 2, boxes + 2).T
    assert similarity.argmax(axis=1).tolist() == [0, 1, 2, 3, 4]
