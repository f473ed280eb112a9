"""torchvision through the plugin, with seeded random weights."""

import hashlib
import re
from urllib.error import URLError

import numpy as np
import pytest
import torch
from torchvision import models

from mottrack import create_detector
from mottrack.data.masks import decode_mask
from mottrack.errors import InputError
from mottrack.plugin.detectors import LOWEST_SCORE
from mottrack_plugins.detectors.torchvision import TorchvisionDetector

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
PICTURE = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)


def shrink(network):
    network.transform.min_size, network.rpn._post_nms_top_n = (64,), {"testing": 3}
    network.roi_heads.score_thresh = LOWEST_SCORE
    return network.eval()


@pytest.mark.parametrize("device", DEVICES)
def test_mask_rcnn_gives_torchvisions_own_boxes_and_masks(tmp_path, device):
    torch.manual_seed(0)
    network = shrink(models.detection.maskrcnn_resnet50_fpn(weights=None, weights_backbone=None, num_classes=3))
    torch.save(network.state_dict(), tmp_path / "own.pth")
    spec = f"torchvision:model=maskrcnn_resnet50_fpn,weights={tmp_path / 'own.pth'},names=cat+dog,min_score=0"
    detector = create_detector(spec, device=device)
    shrink(detector.model.network)
    found = detector.detect(PICTURE)
    assert detector.selection.class_names == {1: "cat", 2: "dog"}
    assert len(found.boxes) == len(found.masks) > 0
    if device == "cpu":  # a random network's near ties fall differently in half precision
        with torch.no_grad():
            (expected,) = network([torch.from_numpy(PICTURE).permute(2, 0, 1) / 255])
        np.testing.assert_allclose(found.boxes, expected["boxes"], atol=0.05)
        np.testing.assert_array_equal(found.labels, expected["labels"])
        assert (decode_mask(found.masks[0]) == (expected["masks"][0, 0] > 0.5).numpy()).mean() > 0.99


def test_no_network_is_an_error_and_not_random_weights(monkeypatch):
    def offline(*arguments, **keywords):
        raise URLError("no network")

    monkeypatch.setattr(models.WeightsEnum, "get_state_dict", offline)
    with pytest.raises(InputError, match=r"Cannot download https://.*ssdlite"):
        create_detector("torchvision:model=ssdlite320_mobilenet_v3_large")
    with pytest.raises(InputError, match="Did you mean 'fcos_resnet50_fpn'"):
        create_detector("torchvision:model=fcos_resnet50")


def test_the_published_file_with_its_older_names_loads_as_in_torchvision(tmp_path, monkeypatch):
    torch.manual_seed(0)
    state = models.detection.fasterrcnn_resnet50_fpn(weights=None, weights_backbone=None).state_dict()
    older = {
        re.sub(r"(_blocks\.\d)\.0\.", r"\1.", name).replace("head.conv.0.0.", "head.conv."): value
        for name, value in state.items()
        if not name.endswith("num_batches_tracked")
    }
    assert len(older.keys() - state.keys()) == 18
    torch.save(older, tmp_path / "coco.pth")
    published = models.detection.FasterRCNN_ResNet50_FPN_Weights.COCO_V1
    checksum = hashlib.sha256((tmp_path / "coco.pth").read_bytes()).hexdigest()
    monkeypatch.setattr(published.value, "url", f"coco-{checksum[:8]}.pth")
    monkeypatch.setattr(models.WeightsEnum, "get_state_dict", lambda *arguments, **keywords: dict(older))
    theirs = models.detection.fasterrcnn_resnet50_fpn(weights=published).eval()
    spec = "torchvision:model=fasterrcnn_resnet50_fpn"
    ours = create_detector(spec, weights=tmp_path / "coco.pth", device="cpu").model.network
    assert all(torch.equal(value, ours.state_dict()[name]) for name, value in theirs.state_dict().items())
    assert ours.backbone.body.bn1.eps == theirs.backbone.body.bn1.eps == 0


def test_half_false_turns_tf32_off():
    seen = []

    def network(pictures):
        seen.append(torch.backends.cudnn.allow_tf32)
        return []

    for half in (False, True):
        TorchvisionDetector(network, {}, "cpu", half, 1).detect([])
    assert seen == [False, True]
