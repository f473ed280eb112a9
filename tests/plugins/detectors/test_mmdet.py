"""mmdet through the plugin. Small models have seeded random weights: they show that code runs and agrees, no more."""

import json
from fractions import Fraction
from importlib.util import find_spec

import numpy as np
import pytest
from PIL import Image

from mottrack import create_detector, load_registry
from mottrack.data.masks import decode_mask
from mottrack.errors import InputError, PluginError
from mottrack.plugin.detectors import Frame

if not find_spec("mmdet"):
    pytest.skip("mmdet is not installed", allow_module_level=True)

import torch

from mottrack_plugins.detectors import mmdet_files
from mottrack_plugins.detectors.mmdet_model import build_model, import_mmdet, read_config

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
PICTURE = np.random.default_rng(0).integers(0, 256, (90, 120, 3), np.uint8)
FASTER, CASCADE = "faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py", "cascade_rcnn/cascade-rcnn_r50_fpn_1x_coco.py"
SMALL = """
_base_ = "mmdet::{base}"
model = dict(
    backbone=dict(depth=18, base_channels=8, stem_channels=8, init_cfg=None),
    neck=dict(in_channels=[8, 16, 32, 64]),
    test_cfg=dict(rpn=dict(max_per_img=8), rcnn=dict(max_per_img=5)),
)
test_dataloader = dict(dataset=dict(pipeline=[
    dict(type="LoadImageFromFile"), dict(type="Resize", scale=(128, 96), keep_ratio=True), dict(type="PackDetInputs")
]))
"""


def small_model(folder, base, **saved):
    """The SPEC of a shrunken zoo model, and the model."""
    config, weights = folder / "small.py", folder / "small.pth"
    config.write_text(SMALL.format(base=base))
    torch.manual_seed(0)
    model = build_model(config).eval()
    torch.save({"state_dict": model.state_dict(), **saved}, weights)
    return f"mmdet:config={config},weights={weights},min_score=0", model


@pytest.fixture(scope="module")
def faster(tmp_path_factory):
    return small_model(tmp_path_factory.mktemp("faster"), FASTER)


@pytest.mark.parametrize("base", [FASTER, CASCADE])
def test_two_stage_models_give_what_mmdet_itself_gives(tmp_path, base):
    spec, model = small_model(tmp_path, base)
    from mmdet.apis import inference_detector

    expected = inference_detector(model, PICTURE[..., ::-1].copy()).pred_instances
    found = create_detector(spec, device="cpu").detect(PICTURE)
    assert len(found.boxes) == 5
    np.testing.assert_allclose(found.boxes, expected.bboxes, atol=1e-2)
    np.testing.assert_array_equal(found.labels, expected.labels + 1)


@pytest.mark.parametrize("device", DEVICES)
def test_a_segmenter_gives_masks_of_the_picture(tmp_path, device):
    spec, _ = small_model(tmp_path, "mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py")
    found = create_detector(spec, device=device).detect(PICTURE)
    assert [decode_mask(mask).shape for mask in found.masks] == [PICTURE.shape[:2]] * 5


@pytest.mark.parametrize(
    "name", ["ssdlite_mobilenetv2-scratch_8xb24-600e_coco", "centernet_r18_8xb16-crop512-140e_coco"]
)
def test_zoo_models_with_quirks_run(tmp_path, name):
    torch.manual_seed(0)
    torch.save(build_model(name).state_dict(), tmp_path / "random.pth")
    detector = create_detector(f"mmdet:config={name},weights={tmp_path / 'random.pth'},min_score=0", device="cpu")
    assert len(detector.detect(PICTURE).boxes)


def test_detr_agrees_with_transformers_on_a_real_frame(shared):
    pytest.importorskip("transformers")
    try:
        ours = create_detector("mmdet:config=detr-r50,min_score=0.5,classes=person", device="cpu")
    except InputError as error:
        if "Cannot download" not in str(error):
            raise
        pytest.skip(str(error))
    theirs = create_detector("hf:model=facebook/detr-resnet-50,min_score=0.5,classes=person", device="cpu")
    # At this size neither library resizes, which they do with different filters.
    frame = np.array(Image.open(shared / "data/MOT15/train/TUD-Campus/img1/000001.jpg").resize((1066, 800)))[
        :, 200:1000
    ]
    first, second = (found.select(np.argsort(found.scores)) for found in (ours.detect(frame), theirs.detect(frame)))
    assert len(first.boxes) >= 4
    np.testing.assert_allclose(first.boxes, second.boxes.clip(0, 800), atol=0.02)
    np.testing.assert_allclose(first.scores, second.scores, atol=1e-4)


@pytest.mark.parametrize("legacy", [False, True])
def test_checkpoints_with_mmengine_logs_load_and_name_the_classes(tmp_path, faster, legacy):
    from mmengine import ConfigDict, MessageHub

    hub = MessageHub(f"legacy {legacy}")
    hub.update_scalar("train/loss", 0.5)
    meta = {
        "dataset_meta": {"CLASSES": [f"kind {n}" for n in range(80)]},
        "best": np.float64(1),
        "cfg": ConfigDict(a=1),
    }
    saved = {"state_dict": faster[1].state_dict(), "meta": meta, "message_hub": hub.state_dict()}
    torch.save(saved, tmp_path / "zoo.pth", _use_new_zipfile_serialization=not legacy)
    assert create_detector(faster[0], weights=tmp_path / "zoo.pth", device="cpu").class_names[79] == "kind 79"


def test_a_checkpoint_with_other_objects_is_refused(tmp_path, faster):
    torch.save({"state_dict": faster[1].state_dict(), "meta": {"rate": Fraction(1, 2)}}, tmp_path / "odd.pth")
    with pytest.raises(InputError, match="Python objects"):
        create_detector(faster[0], weights=tmp_path / "odd.pth")


@pytest.mark.parametrize("change", [{"rpn_head.rpn_cls.bias": None}, {"extra": 1}, {"rpn_head.rpn_cls.bias": 7}])
def test_weights_that_do_not_fit_are_refused(tmp_path, faster, change):
    state = faster[1].state_dict() | {name: length and torch.zeros(length) for name, length in change.items()}
    torch.save({name: value for name, value in state.items() if value is not None}, tmp_path / "other.pth")
    with pytest.raises(InputError, match=f"does not fit.*{next(iter(change))}"):
        create_detector(faster[0], weights=tmp_path / "other.pth")


def test_there_are_never_random_weights():
    with pytest.raises(InputError, match="No trained weights"):
        create_detector("mmdet:config=odesa-car")
    with pytest.raises(InputError, match="do not exist"):
        create_detector("mmdet:config=odesa-car,weights=absent.pth")
    with pytest.raises(InputError, match="Did you mean rtmdet_tiny_8xb32-300e_coco"):
        create_detector("mmdet:config=rtmdet_tiny")


def test_a_zoo_name_downloads_its_published_checkpoint_once(monkeypatch):
    addresses = []

    def download(address, path, progress):
        addresses.append(address)
        torch.save({}, path)

    monkeypatch.setattr(torch.hub, "download_url_to_file", download)
    for _ in range(2):
        weights = load_registry().choose("detector", "mmdet:config=faster-rcnn_r50_fpn_1x_coco").weights()
    assert [address.split("/")[-2] for address in addresses] == ["faster_rcnn_r50_fpn_1x_coco"]
    assert weights.trained_on == "COCO"
    assert "coco_detection.py" in [file.name for file in weights.files]


def test_inherited_configs_count_as_weights(tmp_path):
    for name, text in {"a.py": "_base_ = ['b.py']", "b.py": "with read_base():\n from .c import *", "c.py": ""}.items():
        (tmp_path / name).write_text(text)
    files = mmdet_files.mmdet_weights({"config": tmp_path / "a.py", "weights": __file__}).files
    assert [file.name for file in files[1:]] == ["a.py", "b.py", "c.py"]


@pytest.mark.parametrize("pad", ["", "dict(type='Pad', size=(160, 160), pad_val=dict(img=(114, 114, 114))),"])
def test_resizing_on_the_device_matches_the_pipeline(tmp_path, pad):
    (tmp_path / "padded.py").write_text(SMALL.format(base=FASTER).replace("True),", f"True), {pad}"))
    model = build_model(tmp_path / "padded.py")
    from mottrack_plugins.detectors.mmdet_model import MmdetInputs

    inputs = MmdetInputs(model)
    frames = [Frame(image=image) for image in (PICTURE, 255 - PICTURE, np.tile(PICTURE, (2, 3, 1)))]
    expected = inputs(frames)
    inputs.resizes_on_device = True
    found = inputs(frames)
    for index in range(len(frames)):
        np.testing.assert_allclose(found["inputs"][index], expected["inputs"][index], atol=1)
        assert found["data_samples"][index].metainfo == expected["data_samples"][index].metainfo


@pytest.mark.parametrize("device", DEVICES)
def test_supplied_ops_compute_the_right_values(device):
    import_mmdet()
    from mmcv import ops

    boxes = torch.tensor([[0.0, 0, 10, 10], [1, 1, 11, 11], [20, 20, 30, 30]], device=device)
    assert ops.nms(boxes, torch.tensor([0.8, 0.9, 0.7], device=device), 0.5)[1].tolist() == [1, 2]
    ramp = torch.arange(16.0, device=device).expand(1, 1, 16, 16).contiguous()
    pooled = ops.RoIAlign(2, spatial_scale=0.5)(ramp, torch.tensor([[0.0, 8, 8, 16, 16]], device=device))
    assert pooled.flatten().tolist() == [4.5, 6.5, 4.5, 6.5]
    # Sampling one pixel to the right is a plain convolution of the picture moved left.
    picture = torch.rand(1, 4, 8, 8, device=device)
    offset = torch.tensor([0.0, 1] * 9, device=device)[None, :, None, None].repeat(1, 1, 6, 6)
    first, second = ops.DeformConv2d(4, 4, 3, groups=2), ops.ModulatedDeformConv2d(4, 4, 3, groups=2, bias=False)
    half_mask = torch.full_like(offset[:, :9], 0.5)
    for layer, found in (
        (first, first.to(device)(picture, offset)),
        (second, 2 * second.to(device)(picture, offset, half_mask)),
    ):
        expected = torch.nn.functional.conv2d(picture[..., 1:], layer.weight, groups=2)
        torch.testing.assert_close(found[..., :-1], expected, atol=2e-3, rtol=0)
    attention = ops.MultiScaleDeformableAttention(8, num_heads=2, num_levels=1).to(device)
    shapes = {"spatial_shapes": [[2, 2]], "level_start_index": [0], "reference_points": [[[[0.5, 0.5]]] * 4]}
    keywords = {name: torch.tensor(value, device=device) for name, value in shapes.items()}
    assert attention(torch.rand(4, 1, 8, device=device), **keywords).shape == (4, 1, 8)


def test_another_op_is_named_when_it_is_missing():
    import_mmdet()
    from mmcv import ops

    if find_spec("mmcv._ext").origin:
        pytest.skip("the compiled ops are installed")
    with pytest.raises(PluginError, match="'softnms'"):
        ops.soft_nms(torch.rand(2, 4), torch.rand(2))


def test_the_papers_detector_builds_and_runs():
    torch.manual_seed(0)
    model = build_model("odesa-pedestrian").eval()
    parts = {type(module).__name__ for module in model.modules()}
    assert {"ResNeXt", "ModulatedDeformConv2dPack", "ContextBlock", "FPN", "BFP", "BalancedL1Loss"} <= parts
    assert [head.num_classes for head in model.roi_head.bbox_head] == [2, 2, 2]
    from mottrack_plugins.detectors.mmdet_model import MmdetDetector

    model.dataset_meta = model.cfg.test_dataloader.dataset.metainfo
    model.cfg.test_dataloader.dataset.pipeline[1].scale = (96, 64)
    model.test_cfg.rpn.max_per_img = 8
    detector = MmdetDetector(model, half=False, batch_size=1)
    assert detector.class_names == {0: "pedestrian", 1: "cyclist"}
    assert len(detector.detect([Frame(image=PICTURE)])[0].boxes)


@pytest.mark.parametrize("name", ["odesa-car", "odesa-cvpr19"])
def test_the_papers_schedule(name):
    settings = read_config(name)
    from mmengine.optim import OptimWrapper
    from mmengine.registry import PARAM_SCHEDULERS

    optimizer = OptimWrapper(torch.optim.SGD([torch.zeros(1)], settings.optim_wrapper.optimizer.lr))
    warm_up, decay = (PARAM_SCHEDULERS.build({**step, "optimizer": optimizer}) for step in settings.param_scheduler)
    rates = []
    for scheduler in [warm_up] * 500 + [decay] * settings.train_cfg.max_epochs:
        rates += optimizer.get_lr()["lr"]
        optimizer.step()
        scheduler.step()
    assert [rates[0], *rates[500:]] == pytest.approx([3e-4] + [1e-2] * 15 + [1e-3] * 10)


def test_a_narrow_copy_of_the_papers_detector_trains_and_loads_again(tmp_path):
    from mottrack_plugins.detectors.mmdet import train_mmdet

    Image.fromarray(PICTURE).save(tmp_path / "0.png")
    labels = {
        "images": [{"id": 0, "file_name": "0.png", "width": 120, "height": 90}],
        "categories": [{"id": 1, "name": "car"}, {"id": 2, "name": "van"}],
        "annotations": [{"id": 1, "image_id": 0, "category_id": 1, "bbox": [20, 20, 50, 40], "area": 2000}],
    }
    (tmp_path / "train.json").write_text(json.dumps(labels))
    settings = read_config("odesa-car")
    settings.model.backbone.update(depth=50, groups=2, base_channels=16, stem_channels=16, base_width=8, init_cfg=None)
    settings.model.neck[0].in_channels = [64, 128, 256, 512]
    for head, stage in zip(settings.model.roi_head.bbox_head, settings.model.train_cfg.rcnn, strict=True):
        head.fc_out_channels, stage.sampler.num = 16, 16
    settings.train_dataloader.num_workers, settings.train_cfg.max_epochs = 0, 1
    settings.train_dataloader.dataset.pipeline[2].scale = [(96, 64), (96, 64)]
    settings.dump(tmp_path / "narrow.py")
    spec = train_mmdet(tmp_path, str(tmp_path / "narrow.py"), tmp_path / "out")
    assert create_detector(spec, device="cpu").class_names == {0: "car", 1: "van"}
    with pytest.raises(InputError, match="already holds checkpoints"):
        train_mmdet(tmp_path, "odesa-car", tmp_path / "out")
