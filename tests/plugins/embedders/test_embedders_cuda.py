import numpy as np
import pytest
import torch

from mottrack import create_embedder, devices
from mottrack.data.crops import cut_crops
from mottrack.plugin.embedders import embed_frames
from mottrack_plugins.embedders import reid
from mottrack_plugins.embedders.agw import AGW
from mottrack_plugins.embedders.torch_encoder import TorchEncoder

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

NETWORKS = {
    "osnet": (lambda: reid.torchreid_file("models/osnet").osnet_x0_25(pretrained=False), (3, 256, 128)),
    "mlfn": (lambda: reid.torchreid_file("models/mlfn").mlfn(1, pretrained=False), (3, 256, 128)),
    "hacnn": (lambda: reid.torchreid_file("models/hacnn").HACNN(1, use_gpu=False), (3, 160, 64)),
    "agw": (AGW, (3, 256, 128)),
}


def lowest_cosine(first, second):
    return (first * second).sum(axis=1).min()


def test_the_driver_and_torch_count_the_same_gpus():
    assert devices.resolve_device("auto") == "cuda:0"
    assert len(devices.list_devices("auto")) == torch.cuda.device_count()


@pytest.mark.parametrize("size", [(256, 128), (32, 32)])
def test_crops_cut_on_the_gpu_equal_the_cpus(picture, boxes, size):
    crops, _ = cut_crops(devices.upload(picture, "cuda"), boxes, size)
    assert crops.is_cuda
    assert np.abs(devices.download(crops).astype(int) - cut_crops(picture, boxes, size)[0]).max() <= 1


@pytest.mark.parametrize("name", NETWORKS)
def test_each_network_runs_on_the_gpu(name, seeded, plain, picture, boxes, tmp_path, monkeypatch):
    # Untrained networks amplify rounding, so precision is judged on real weights below.
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    network = seeded(*NETWORKS[name])
    torch.save(network.state_dict(), tmp_path / "model.pth")
    full, half = (create_embedder(name, weights=tmp_path / "model.pth", half=half) for half in (False, True))
    crops, _ = cut_crops(picture, boxes, full.input_size)
    assert lowest_cosine(full.encode(crops), plain(network, crops)) > 0.999
    assert np.linalg.norm(half.embed(picture, boxes), axis=1) == pytest.approx(1, abs=1e-5)


def test_real_osnet_in_half_precision_agrees_with_the_cpu(shared, plain, picture, boxes):
    path = shared / "weights/osnet_x0_25_market1501.pth"
    expected = plain(reid.load_osnet(path, None), cut_crops(picture, boxes, (256, 128))[0])
    assert lowest_cosine(create_embedder("osnet", weights=path).embed(picture, boxes), expected) > 0.999


@pytest.mark.parametrize("spec", ["odesa", "odesa:weights=plus", "hardnet:weights=bundled", "sosnet:weights=bundled"])
def test_descriptors_in_half_precision(spec, picture, boxes):
    half, full = create_embedder(spec), create_embedder(spec, half=False)
    assert lowest_cosine(half.embed(picture, boxes), full.embed(picture, boxes)) > 0.999
    for level in (0, 77, 255):
        assert np.linalg.norm(half.embed(np.full_like(picture, level), boxes), axis=1) == pytest.approx(1, abs=1e-5)


def test_one_uploaded_frame_serves_networks_and_the_histogram(picture, boxes):
    embedders = [create_embedder("odesa"), create_embedder("histogram")]
    expected = [embedder.embed(picture, boxes) for embedder in embedders]
    results = list(embed_frames(embedders, [(devices.upload(picture, "cuda:0"), boxes)] * 70))
    assert len(results) == 70
    for network, histogram in results:
        assert lowest_cosine(network, expected[0]) > 0.9999
        assert (histogram == expected[1]).all()


def test_an_overflow_in_half_precision_is_redone_in_full():
    layer = torch.nn.Linear(3, 1, bias=False)
    layer.weight.data.fill_(1e6)
    encoder = TorchEncoder(torch.nn.Sequential(torch.nn.Flatten(), layer), (1, 1), "cuda:0")
    assert encoder.encode(np.full((1, 1, 1, 3), 255, np.uint8)).item() == pytest.approx(3e6, rel=1e-2)


def test_a_real_out_of_memory_error_halves_the_batch():
    too_much = 2 * torch.cuda.get_device_properties(0).total_memory

    def allocate(batch):
        torch.empty(too_much if len(batch) > 2 else 1, dtype=torch.uint8, device="cuda")
        return len(batch)

    assert devices.Batcher(8).run(allocate, range(8)) == [2, 2, 2, 2]
