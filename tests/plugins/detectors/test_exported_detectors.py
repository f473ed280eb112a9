"""`onnx` on graphs whose outputs are constants, and `onnx` and `ultralytics` against Ultralytics' own predictions."""

import json
import os
import pickle
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import mottrack

PICTURE = np.zeros((100, 200, 3), np.uint8)  # in a 64x64 input it is scaled by 0.32, under 16 rows of padding
BOX, IN_INPUT, CENTRED, FRACTIONS = [50, 25, 100, 75], [16, 24, 32, 40], [24, 32, 16, 16], [0.375, 0.5, 0.25, 0.5]
NAMES = {"names": "{0: 'fish', 1: 'crab'}"}


def save(path, outputs, metadata=None, size=(64, 64), more_inputs=()):
    arrays = {name: np.array([values], np.float32) for name, values in outputs.items()}
    nodes = [helper.make_node("Constant", [], [name], value=numpy_helper.from_array(a)) for name, a in arrays.items()]
    inputs = [helper.make_tensor_value_info("images", TensorProto.FLOAT, [1, 3, *size])]
    inputs += [helper.make_tensor_value_info(name, TensorProto.INT64, shape) for name, shape in more_inputs]
    infos = [helper.make_tensor_value_info(name, TensorProto.FLOAT, array.shape) for name, array in arrays.items()]
    graph = helper.make_graph(nodes, "constant", inputs, infos)
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path / "model.onnx")
    return f"onnx:weights={path / 'model.onnx'}"


def padded(rows, count=1200):
    return np.vstack((rows, np.full((count - len(rows), len(rows[0])), 1e-3)))


RAW = padded([[*CENTRED, 0.1, 0.9], [25, 32, 16, 16, 0.1, 0.8]]).T  # the second is suppressed
NO_OBJECT = [[-9, -9, 9]] * 3
LAYOUTS = {
    "yolo": ({"output0": RAW}, NAMES, ""),
    "yolo with keypoints": ({"output0": np.vstack((RAW, np.full((51, 1200), 30)))}, NAMES | {"task": "pose"}, ""),
    "yolov5": ({"output0": padded([[*CENTRED, 0.9, 0.1, 1], [25, 32, 16, 16, 0.8, 0, 1]])}, NAMES, ""),
    "yolo-nms": ({"output0": [[*IN_INPUT, 0.9, 1], [0] * 6]}, NAMES, ""),
    "rtdetr": ({"output0": [[*FRACTIONS, 0.9, 1]]}, NAMES | {"head": "RTDETRDecoder"}, ""),
    "older rtdetr": ({"output0": [[*FRACTIONS, 0.02, 0.9]]}, NAMES | {"description": "Ultralytics rt-detr-l"}, ""),
    "detr": (
        {"logits": [np.log([0.02, 0.9, 0.08]), *NO_OBJECT], "pred_boxes": [FRACTIONS] * 4},
        {},
        ",names=fish+crab",
    ),
    "detr-sigmoid": ({"dets": [FRACTIONS] * 2, "labels": [[-3, np.log(9)], [-9, -8]]}, {}, ",names=fish+crab"),
    "detr-scored": ({"labels": [1], "boxes": [BOX], "scores": [0.9]}, {}, ",names=fish+crab"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_recognised_and_gives_the_box_in_the_pictures_pixels(tmp_path, layout):
    outputs, metadata, options = LAYOUTS[layout]
    more = [("orig_target_sizes", [1, 2])] if layout == "detr-scored" else []
    detector = mottrack.create_detector(save(tmp_path, outputs, metadata, more_inputs=more) + options)
    found = pickle.loads(pickle.dumps(detector)).detect(PICTURE)
    np.testing.assert_allclose(np.column_stack(found[:2]), [[*BOX, 0.9]], atol=1e-4)
    assert [detector.selection.class_names[label] for label in found.labels] == ["crab"]


def test_nms_leaves_other_classes_alone_and_torch_is_not_imported(tmp_path):
    spec = save(tmp_path, {"output0": padded([[*CENTRED, 0.1, 0.9], [*CENTRED, 0.8, 0.1]]).T}, NAMES)
    code = f"import sys, numpy, mottrack; d = mottrack.create_detector({spec!r}); "
    code += "print(d.detect(numpy.zeros((9, 9, 3), 'uint8')).labels, 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[2 1] False"


def test_the_files_of_a_transformers_export_give_names_size_and_scaling(tmp_path):
    outputs = {"logits": [[-3, np.log(9)]], "pred_boxes": [FRACTIONS]}
    spec = save(tmp_path, outputs, size=("height", "width"), more_inputs=[("pixel_mask", [1, 64, 64])])
    (tmp_path / "config.json").write_text(json.dumps({"id2label": {"0": "fish", "1": "crab"}}))
    with pytest.raises(mottrack.MottrackError, match="height="):
        mottrack.create_detector(spec)
    with pytest.raises(mottrack.MottrackError, match="pixels=unit"):
        mottrack.create_detector(spec + ",height=32,width=32")
    settings = {"size": {"height": 32, "width": 48}, "do_normalize": False}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    detector = mottrack.create_detector(spec + ",classes=crab")
    np.testing.assert_allclose(detector.detect(PICTURE).boxes, [BOX])
    assert len(detector.choice.weights().files) == 3


@pytest.mark.parametrize(
    ("outputs", "metadata", "options", "message"),
    [
        ({"output0": RAW}, {}, "", "names=person"),
        ({"output0": RAW}, NAMES | {"task": "obb"}, "", "no upright boxes"),
        ({"output0": RAW}, NAMES, ",height=32", "only takes height=64"),
        ({"output0": RAW}, NAMES, ",names=a+b+c", "does not fit"),
        ({"output0": RAW}, {"names": "{0: oops"}, "", "cannot be read"),
        ({"output": np.full((1200, 7), 0.5)}, NAMES, "", "layout="),  # as YOLOX gives
        ({"vector": [1, 2, 3]}, NAMES, "", "layout="),
    ],
)
def test_what_cannot_be_known_is_asked_for(tmp_path, outputs, metadata, options, message):
    with pytest.raises(mottrack.MottrackError, match=message):
        mottrack.create_detector(save(tmp_path, outputs, metadata) + options)


@pytest.fixture
def library(tmp_path, monkeypatch):
    if not find_spec("ultralytics"):
        pytest.skip("ultralytics is not installed")
    from mottrack_plugins.peers.ultralytics import import_offline

    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    import_offline()
    return sys.modules["ultralytics"]


def save_random_model(library):
    """A shallow one, whose scores differ from cell to cell. Those of a deep one are all alike, or all 0 and 1."""
    import torch

    layers = [[-1, 1, "Conv", [16, 3, 2]]] * 3
    Path("tiny.yaml").write_text(json.dumps({"nc": 3, "backbone": layers, "head": [[[2], 1, "Detect", ["nc"]]]}))
    model = library.YOLO("tiny.yaml")
    torch.manual_seed(0)
    for module in model.model.modules():
        if isinstance(module, torch.nn.Conv2d) and module.weight.requires_grad:
            torch.nn.init.kaiming_normal_(module.weight)
            if module.bias is not None:
                torch.nn.init.constant_(module.bias, -2)
    model.save("model.pt")


@pytest.mark.parametrize("export", [{}, {"dynamic": True}, {"nms": True, "conf": 0.01}])
def test_boxes_are_those_of_ultralytics(library, export):
    save_random_model(library)
    exported = library.YOLO("model.pt").export(format="onnx", imgsz=128, simplify=False, **export)
    for spec, file in ((f"onnx:weights={exported}", exported), ("ultralytics:weights=model.pt,size=128", "model.pt")):
        detector, theirs = mottrack.create_detector(spec, min_score=0.01), library.YOLO(file)
        for size in ((480, 640), (333, 601), (480, 217)):
            picture = np.random.default_rng(0).integers(0, 255, (*size, 3), np.uint8)
            wanted = theirs.predict(picture[..., ::-1].copy(), conf=0.01, imgsz=128)[0].boxes.data.numpy()
            wanted = wanted[(wanted[:, 2:4] > wanted[:, :2]).all(axis=1)]
            boxes, scores, labels, _ = detector.detect(picture)
            errors = np.abs(wanted[:, None] - np.column_stack((boxes, scores, labels - 1))) * [1, 1, 1, 1, 100, 1]
            assert len(boxes) == len(wanted) > 10
            assert errors.max(axis=2).min(axis=1).max() < 0.01


def test_a_checkpoint_cannot_run_code(library, tmp_path):
    import torch

    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"model": MakesAFolder()}, "model.pt")
    with pytest.raises(mottrack.MottrackError, match="without running code"):
        mottrack.create_detector("ultralytics:weights=model.pt")
    assert not (tmp_path / "made").exists()
