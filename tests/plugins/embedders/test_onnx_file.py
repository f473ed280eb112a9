import numpy as np
import onnx
import pytest
import torch

from mottrack import create_embedder
from mottrack.data.crops import cut_crops
from mottrack.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture
def network():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Conv2d(3, 16, 5), torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())


@pytest.fixture
def export(network, tmp_path):
    def write(batch=1, free=()):
        path, axes = tmp_path / "network.onnx", {"x": {axis: f"axis{axis}" for axis in free}}
        torch.onnx.export(
            network, torch.zeros(batch, 3, 24, 12), path, input_names=["x"], dynamic_axes=axes, dynamo=False
        )
        return path

    return write


@pytest.mark.parametrize(("batch", "free"), [(1, ()), (4, ()), (1, (0,))])
def test_fixed_and_free_batch_sizes(export, network, plain, picture, boxes, batch, free):
    vectors = create_embedder("onnx", weights=export(batch, free)).embed(picture, boxes)
    assert vectors == pytest.approx(plain(network, cut_crops(picture, boxes, (24, 12))[0]), abs=1e-5)


@pytest.mark.parametrize(("pixels", "mean", "std"), [("unit", 0, 1), ("signed", 0.5, 0.5), ("raw", 0, 1 / 255)])
def test_pixel_scales_and_channel_order(export, network, plain, picture, boxes, pixels, mean, std):
    vectors = create_embedder("onnx", weights=export(), pixels=pixels, bgr=True).embed(picture, boxes)
    crops, _ = cut_crops(picture[..., ::-1], boxes, (24, 12))
    assert vectors == pytest.approx(plain(network, crops, mean, std), abs=1e-5)


def test_the_size_must_be_known_and_possible(export):
    with pytest.raises(InputError, match="only takes height=24,width=12"):
        create_embedder("onnx:height=64", weights=export())
    free = export(free=(0, 2, 3))
    with pytest.raises(InputError, match="height="):
        create_embedder("onnx", weights=free)
    assert create_embedder("onnx:height=64,width=32", weights=free).input_size == (64, 32)


def test_weights_in_a_second_file_are_listed(export, picture, boxes):
    path = export()
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="network.data")
    embedder = create_embedder("onnx", weights=path)
    assert [file.name for file in embedder.choice.weights().files] == ["network.onnx", "network.data"]
    assert np.linalg.norm(embedder.embed(picture, boxes), axis=1) == pytest.approx(1)


def test_another_kind_of_file_is_refused(network, tmp_path):
    torch.save(network.state_dict(), tmp_path / "network.pth")
    with pytest.raises(InputError, match=r"cannot load .*network\.pth"):
        create_embedder("onnx", weights=tmp_path / "network.pth")
