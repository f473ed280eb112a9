import subprocess
import sys

import pytest
import torch

from mottrack import create_embedder
from mottrack.data.crops import cut_crops
from mottrack.errors import InputError

timm = pytest.importorskip("timm")


@pytest.mark.parametrize("model", ["test_resnet", "test_vit", "levit_128s"])
def test_equals_timms_pooled_features(model, plain, picture, boxes, tmp_path):
    network = timm.create_model(model, num_classes=7).eval()
    torch.save(network.state_dict(), tmp_path / "tuned.pth")
    network.reset_classifier(0)
    config = network.pretrained_cfg
    crops, _ = cut_crops(picture, boxes, config["input_size"][1:])
    vectors = create_embedder("timm", model=model, weights=tmp_path / "tuned.pth", device="cpu").embed(picture, boxes)
    assert vectors == pytest.approx(plain(network, crops, config["mean"], config["std"]), abs=1e-5)


def test_a_transformer_takes_another_size(picture, boxes, tmp_path):
    torch.save(timm.create_model("test_vit").state_dict(), tmp_path / "vit.pth")
    embedder = create_embedder("timm:model=test_vit,height=128,width=64", weights=tmp_path / "vit.pth")
    assert embedder.input_size == (128, 64)
    assert len(embedder.embed(picture, boxes)) == 5


def test_a_mistyped_model_gets_suggestions():
    with pytest.raises(InputError, match="resnet18"):
        create_embedder("timm:model=resnet18x")


def test_a_model_that_was_seen_before_is_looked_up_without_torch():
    from mottrack_plugins.embedders.timm_backbone import _config

    assert _config("timm/resnet18.a1_in1k")["hf_hub_id"] == "timm/resnet18.a1_in1k"
    code = (
        "import sys; from mottrack_plugins.embedders.timm_backbone import _config;"
        "_config('resnet18.a1_in1k'); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
