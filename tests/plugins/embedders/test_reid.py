import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from mottrack import create_embedder
from mottrack.data.crops import cut_crops
from mottrack.errors import InputError
from mottrack_plugins.embedders import reid
from mottrack_plugins.embedders.agw import AGW, NonLocal
from mottrack_plugins.embedders.pixel_scale import IMAGENET
from mottrack_plugins.embedders.torch_encoder import TorchEncoder

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # torchreid's own


def torchreid_model(name):
    from torchreid.reid.models import build_model

    return build_model(name, num_classes=751, pretrained=False, use_gpu=False)


def save_as_torchreid_does(network, path):
    state = {f"module.{name}": value for name, value in network.state_dict().items()}
    torch.save({"state_dict": state, "epoch": 3, "rank1": np.float32(0.9)}, path)
    return path


@pytest.fixture(scope="module")
def osnet(seeded, tmp_path_factory):
    network = seeded(lambda: torchreid_model("osnet_x0_25"), (3, 256, 128))
    return network, save_as_torchreid_does(network, tmp_path_factory.mktemp("osnet") / "model.pth.tar-3")


def test_osnet_equals_the_plain_network_and_restarts_without_torch(osnet, plain, picture, boxes):
    network, path = osnet
    vectors = create_embedder(f"osnet:variant=x0_25,weights={path}", device="cpu").embed(picture, boxes)
    assert vectors == pytest.approx(plain(network, cut_crops(picture, boxes, (256, 128))[0]), abs=1e-4)
    assert (vectors @ vectors.T).min() < 0.9
    code = (
        "import sys, numpy, mottrack;"
        "embedder = mottrack.create_embedder('osnet:variant=x0_25', weights=sys.argv[1], device='cpu');"
        "assert embedder.embed(numpy.zeros((9, 9, 3), 'uint8'), [[0, 0, 9, 9]]).shape == (1, 512);"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True)


def test_the_torch_path_equals_the_plain_network(osnet, plain, picture, boxes):
    network, path = osnet
    crops, _ = cut_crops(torch.tensor(picture), boxes, (256, 128))
    vectors = TorchEncoder(reid.load_osnet(path, None), (256, 128), "cpu", scale=IMAGENET).encode(crops)
    assert torch.nn.functional.normalize(vectors).numpy() == pytest.approx(plain(network, crops), abs=1e-4)


@pytest.mark.parametrize("variant", ["x0_5", "x0_75", "x1_0", "ibn_x1_0", "ain_x0_25", "ain_x1_0"])
def test_the_variant_is_read_from_the_file(variant, tmp_path):
    network = torchreid_model(f"osnet_{variant}")
    path = save_as_torchreid_does(network, tmp_path / "model.pth")
    assert torch.equal(reid.load_osnet(path, None).conv5.conv.weight, network.conv5.conv.weight)
    with pytest.raises(InputError, match=f"variant={variant}"):
        create_embedder("osnet:variant=x0_25", weights=path)


@pytest.mark.parametrize(("name", "size"), [("mlfn", (256, 128)), ("hacnn", (160, 64))])
def test_torchreid_checkpoints_give_torchreids_vectors(name, size, seeded, plain, picture, boxes, tmp_path):
    network = seeded(lambda: torchreid_model(name), (3, *size))
    embedder = create_embedder(name, weights=save_as_torchreid_does(network, tmp_path / "model.pth.tar"), device="cpu")
    vectors = embedder.embed(picture, boxes[:3])
    assert vectors == pytest.approx(plain(network, cut_crops(picture, boxes[:3], size)[0]), abs=1e-3)
    assert (vectors @ vectors.T).min() < 0.99


def test_agw_loads_its_authors_layout(picture, boxes, tmp_path):
    from torchvision.models import resnet50

    state = {f"base.{name}": value for name, value in resnet50().state_dict().items() if not name.startswith("fc.")}
    for stage, count, channels in ((2, 2, 512), (3, 3, 1024)):
        for block in range(count):
            layers = {name: torch.nn.Conv2d(channels, 1, 1) for name in ("g", "theta", "phi")}
            layers |= {"W.0": torch.nn.Conv2d(1, channels, 1), "W.1": torch.nn.BatchNorm2d(channels)}
            layers["W.1"].weight.data.zero_()  # as its training starts
            for name, layer in layers.items():
                state |= layer.state_dict(prefix=f"base.NL_{stage}.{block}.{name}.")
    state |= torch.nn.BatchNorm1d(2048).state_dict(prefix="bottleneck.")
    state |= {"global_pool.p": torch.tensor([2.9]), "classifier.weight": torch.zeros(751, 2048)}
    torch.save(state, tmp_path / "agw.pth")
    assert create_embedder("agw", weights=tmp_path / "agw.pth").embed(picture, boxes[:1]).shape == (1, 2048)
    assert AGW().base(torch.zeros(1, 3, 64, 32)).shape == (1, 2048, 4, 2)


def test_agws_attention_equals_the_full_matrix():
    block, maps = NonLocal(8).eval(), torch.randn(2, 8, 6, 5)
    theta, phi, g = (layer(maps).flatten(2) for layer in (block.theta, block.phi, block.g))
    attended = (theta.mT @ phi / 30) @ g.mT
    assert torch.allclose(block(maps), maps + block.W(attended.reshape(2, 1, 6, 5)), atol=1e-6)


@pytest.mark.parametrize("name", ["mlfn", "hacnn"])
def test_another_networks_weights_are_refused(name, osnet):
    with pytest.raises(InputError, match="do not fit"):
        create_embedder(name, weights=osnet[1])


def test_real_osnet_agrees_with_the_feature_extractor(shared):
    from torchreid.reid.utils import FeatureExtractor

    path = shared / "weights/osnet_x0_25_market1501.pth"
    picture = np.asarray(Image.open(shared / "data/MOT15/train/TUD-Campus/img1/000001.jpg"))
    boxes = [[399, 182, 520, 411], [282, 201, 374, 385], [63, 153, 145, 441], [192, 206, 254, 343]]
    extractor = FeatureExtractor("osnet_x0_25", str(path), device="cpu", verbose=False)
    expected = torch.nn.functional.normalize(extractor([picture[y1:y2, x1:x2] for x1, y1, x2, y2 in boxes])).numpy()
    vectors = create_embedder("osnet", weights=path).embed(picture, boxes)
    assert (vectors * expected).sum(axis=1).min() >= 0.999
