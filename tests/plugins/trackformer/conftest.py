"""Tiny, randomly initialised detectors, and a clip small enough to learn by heart."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from mottrack_plugins.trackformer.settings import PRESETS

COLOURS = [(230, 40, 40), (40, 90, 230), (40, 200, 60)]


@pytest.fixture(scope="session")
def detectors(tmp_path_factory):
    """The folders of a plain and of a deformable detector, as transformers saves them."""
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    shape = {
        "backbone_config": {
            "model_type": "timm_backbone",
            "backbone": "test_resnet",
            "use_pretrained_backbone": False,
            "out_indices": [2, 3],
        },
        "id2label": {0: "car", 1: "person"},
        "d_model": 64,
        "num_queries": 8,
        "encoder_layers": 1,
        "decoder_layers": 3,
        "encoder_ffn_dim": 64,
        "decoder_ffn_dim": 64,
        "encoder_attention_heads": 4,
        "decoder_attention_heads": 4,
        "dropout": 0.0,
        "init_std": 0.1,
    }
    configs = {
        "plain": transformers.DetrConfig(**shape),
        "deformable": transformers.DeformableDetrConfig(**shape, num_feature_levels=3, with_box_refine=True),
    }
    folders = {form: tmp_path_factory.mktemp(form) for form in configs}
    for form, config in configs.items():
        torch.manual_seed(0)
        detector = transformers.AutoModelForObjectDetection.from_config(config)
        for name, values in detector.named_buffers():
            values.uniform_(*((0.8, 1.2) if name.endswith(("weight", "running_var")) else (-0.1, 0.1)))
        detector.save_pretrained(folders[form])
    return folders


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """A MOT sequence of 6 frames. One box stays throughout, one leaves after frame 4, and one enters in frame 3."""
    folder = tmp_path_factory.mktemp("data") / "clip"
    (folder / "img1").mkdir(parents=True)
    (folder / "gt").mkdir()
    rows = []
    for frame in range(1, 7):
        image = np.full((64, 96, 3), 110, np.uint8)
        places = [
            (4 + 4 * frame, 4),
            (72 - 3 * frame, 6) if frame <= 4 else None,
            (10 * frame, 38) if frame > 2 else None,
        ]
        for identity, place in enumerate(places):
            if place:
                left, top = place
                image[top : top + 22, left : left + 18] = COLOURS[identity]
                rows.append(f"{frame},{identity + 1},{left},{top},18,22,1,-1,-1,-1\n")
        Image.fromarray(image).save(folder / "img1" / f"{frame:06}.png")
    (folder / "gt" / "gt.txt").write_text("".join(rows))
    (folder / "seqinfo.ini").write_text("[Sequence]\nname=clip\nseqLength=6\nframeRate=10\nimWidth=96\nimHeight=64\n")
    return folder


@pytest.fixture
def tiny_settings(detectors):
    def settings(form, **changes):
        return replace(PRESETS["cpu"], **{"start": str(detectors[form]), "short_side": 64, "epochs": 2, **changes})

    return settings
