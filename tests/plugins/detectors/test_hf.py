"""transformers through the plugin, on a tiny RT-DETRv2 with seeded random weights. test_mmdet.py runs real DETR."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from mottrack import create_detector
from mottrack.errors import InputError

transformers = pytest.importorskip("transformers")

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
PICTURE = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)


@pytest.fixture
def saved(tmp_path):
    torch.manual_seed(0)
    backbone = transformers.RTDetrResNetConfig(
        embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, layer_type="basic", out_indices=[2, 3, 4]
    )
    config = transformers.RTDetrV2Config(
        backbone_config=backbone,
        encoder_in_channels=[8] * 3,
        encoder_hidden_dim=32,
        decoder_in_channels=[32] * 3,
        d_model=32,
        decoder_layers=2,
        num_queries=6,
        id2label={0: "person", 1: "car"},
    )
    network = transformers.RTDetrV2ForObjectDetection(config).eval()
    processor = transformers.RTDetrImageProcessor(size={"height": 64, "width": 64})
    network.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    return tmp_path, network, processor


@pytest.mark.parametrize("device", DEVICES)
def test_a_saved_model_gives_what_transformers_gives(saved, device):
    folder, network, processor = saved
    with torch.no_grad():
        outputs = network(**processor(images=PICTURE, return_tensors="pt"))
    (expected,) = processor.post_process_object_detection(outputs, threshold=0.01, target_sizes=[(60, 80)])
    found = create_detector(f"hf:model={folder},min_score=0", device=device).detect(PICTURE)
    assert len(found.boxes) == len(expected["boxes"]) > 0
    np.testing.assert_allclose(found.scores, expected["scores"], atol=1e-4 if device == "cpu" else 0.05)
    if device == "cpu":
        np.testing.assert_allclose(found.boxes, expected["boxes"], atol=1e-2)


def test_missing_weights_are_not_filled_at_random(saved):
    file = saved[0] / "model.safetensors"
    save_file({name: value.clone() for name, value in load_file(file).items() if "enc_score_head" not in name}, file)
    with pytest.raises(InputError, match="not a trained detector"):
        create_detector(f"hf:model={saved[0]}")
