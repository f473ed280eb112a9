"""Builds and runs an mmdet model."""

import warnings
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mottrack import Detections, Frame
from mottrack.api import LOWEST_SCORE, InputError, full_precision
from mottrack_plugins.detectors.mmdet_files import find_config, find_weights, package_folder, read_mmdet_checkpoint
from mottrack_plugins.detectors.mmdet_ops import supply_ops
from mottrack_plugins.detectors.network import speed_up_backbone

# Saved during training and not read at inference.
_UNUSED_WEIGHTS = ("ema_", "data_preprocessor.")


class MmdetDetector:
    def __init__(self, model: Any, half: bool, batch_size: int) -> None:
        self.model = model
        self.class_names = dict(enumerate(model.dataset_meta["classes"]))
        self.half, self.batch_size = half, batch_size
        self.inputs = MmdetInputs(model)
        speed_up_backbone(model.backbone, str(model.data_preprocessor.device), half)

    @torch.no_grad()
    def detect(self, frames: list[Frame]) -> list[Detections]:
        with full_precision(not self.half):
            return [as_detections(sample.pred_instances) for sample in self.model.test_step(self.inputs(frames))]


def as_detections(instances: Any) -> Detections:
    """mmdet's `InstanceData`, down to the lowest score that is kept."""
    found = Detections(instances.bboxes, instances.scores, instances.labels, instances.get("masks"))
    found = found.select(~(found.scores < LOWEST_SCORE))  # NaN stays, and is reported
    if found.masks is not None and len(found.masks) and not found.boxes.any():  # SOLO predicts masks only
        found = found._replace(boxes=import_module("mmdet.structures.mask").mask2bbox(found.masks))
    # Heads that regress distances to the sides can put a weak box inside out.
    return found._replace(boxes=torch.cat([found.boxes[:, :2], found.boxes[:, 2:].maximum(found.boxes[:, :2])], 1))


class MmdetInputs:
    """Runs the config's test pipeline. On a GPU, one that only resizes and pads is replayed on the uploaded frame."""

    def __init__(self, model: Any) -> None:
        from mmcv.transforms import Compose
        from mmdet.utils import get_test_pipeline_cfg

        load, *steps = [dict(step) for step in get_test_pipeline_cfg(model.cfg) if _kind(step) != "LoadAnnotations"]
        self._pipeline = Compose([load | {"type": "mmdet.LoadImageFromNDArray"}, *steps])
        self._device = str(model.data_preprocessor.device)
        self.resizes_on_device = self._device != "cpu" and _only_resizes_and_pads(steps)
        self._template: dict[str, Any] | None = None

    def __call__(self, frames: list[Frame]) -> dict[str, list[Any]]:
        items = [self._replay(frame) if self.resizes_on_device else self._prepare(frame.image) for frame in frames]
        return {key: [item[key] for item in items] for key in ("inputs", "data_samples")}

    def _prepare(self, image: Any) -> Any:
        return self._pipeline({"img": np.ascontiguousarray(image[..., ::-1]), "img_id": 0})

    def _replay(self, frame: Frame) -> dict[str, Any]:
        """Paste the resized frame over what the pipeline made of an earlier one, whose padding and sizes are right."""
        height, width = frame.image.shape[:2]
        if self._template is None or self._template["data_samples"].ori_shape != (height, width):
            self._template = self._prepare(frame.image)
            self._template["inputs"] = self._template["inputs"].to(self._device).float()
        sample = self._template["data_samples"].clone()
        across, down = sample.scale_factor
        size = round(height * down), round(width * across)
        bgr = frame.tensor(self._device).flip(2).permute(2, 0, 1)[None].float()
        inputs = self._template["inputs"].clone()
        inputs[:, : size[0], : size[1]] = torch.nn.functional.interpolate(bgr, size, mode="bilinear")[0].round()
        return {"inputs": inputs, "data_samples": sample}


def _kind(step: dict[str, Any]) -> str:
    """The class name of a step, which a config gives as a class, a name or ``scope.name``."""
    return str(getattr(step["type"], "__name__", step["type"])).rpartition(".")[2]


def _only_resizes_and_pads(steps: list[dict[str, Any]]) -> bool:
    kinds = [_kind(step) for step in steps]
    return (
        kinds in (["Resize", "PackDetInputs"], ["Resize", "Pad", "PackDetInputs"])
        and steps[0].get("interpolation", "bilinear") == "bilinear"
        and steps[0].get("backend", "cv2") == "cv2"
        and steps[-2].get("padding_mode", "constant") == "constant"
    )


def import_mmdet() -> None:
    """Make mmdet's models importable and buildable, with or without mmcv's compiled ops."""
    # mmdet uses much that torch has deprecated, which is nothing that a user can act on.
    warnings.filterwarnings("ignore", module=r"mm(det|cv|engine)\.")
    warnings.filterwarnings("ignore", message="torch.meshgrid")
    with warnings.catch_warnings(action="ignore"):
        supply_ops()
        import_module("mmdet.models")
    # mmengine resolves a base such as "mmdet::..." through pkg_resources, which setuptools no longer has.
    vars(import_module("mmengine.config.config")).update(is_installed=find_spec, get_installed_path=package_folder)


def read_config(config: str | Path) -> Any:
    import_mmdet()
    from mmengine import Config

    settings = Config.fromfile(find_config(config))
    if "model" not in settings:
        raise InputError(f"{config} defines no model.")
    return settings


def build_model(config: str | Path) -> Any:
    """The untrained model of a config, which it keeps as ``cfg``."""
    settings = read_config(config)
    from mmdet.registry import MODELS
    from mmengine import init_default_scope
    from mmengine.model import revert_sync_batchnorm

    test_settings = settings.model.get("test_cfg") or {}
    for stage in (test_settings, test_settings.get("rcnn") or {}):
        if "score_thr" in stage:
            stage["score_thr"] = LOWEST_SCORE
    init_default_scope(settings.get("default_scope") or "mmdet")
    model: Any = revert_sync_batchnorm(MODELS.build(settings.model))
    if hasattr(model, "bbox_head") and not hasattr(model.bbox_head, "loss_cls"):
        model.bbox_head.loss_cls = None  # mmdet 3.3 reads it when predicting, and SSD's head has none
    model.cfg = settings
    return model


def load_model(config: str | Path, weights: str | Path | None, device: str) -> Any:
    """The trained model, ready for inference, with ``cfg`` and ``dataset_meta`` as mmdet's own APIs expect."""
    checkpoint = find_weights(find_config(config), weights)
    state, names = read_mmdet_checkpoint(checkpoint)
    model = build_model(config)
    # mmdet only warns about weights that do not fit, and goes on with random ones.
    try:
        missing, unexpected = model.load_state_dict(state, strict=False)
    except RuntimeError as error:
        raise InputError(f"{checkpoint} does not fit {config}: {str(error).splitlines()[1].strip()}") from None
    unexpected = [name for name in unexpected if not name.startswith(_UNUSED_WEIGHTS)]
    if missing or unexpected:
        raise InputError(
            f"{checkpoint} does not fit {config}: {len(missing)} weights are missing and {len(unexpected)} unexpected, "
            f"such as {(missing or unexpected)[0]!r}."
        )
    model.dataset_meta = {"classes": names or _configured_classes(model)}
    return model.to(device).eval()


def _configured_classes(model: Any) -> list[str]:
    """The classes of the config's test set, for checkpoints that do not name theirs."""
    import_module("mmdet.datasets")
    from mmdet.registry import DATASETS

    return list(DATASETS.build({**model.cfg.test_dataloader.dataset, "lazy_init": True}).metainfo["classes"])
