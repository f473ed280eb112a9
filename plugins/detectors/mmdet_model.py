"""Builds and runs an mmdet model."""

import warnings
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from mottrack import Detections, Frame
from mottrack.api import LOWEST_SCORE
from mottrack.errors import InputError
from mottrack_plugins.detectors.mmdet_checkpoint import read_mmdet_checkpoint
from mottrack_plugins.detectors.mmdet_files import find_config, find_weights, package_folder
from mottrack_plugins.detectors.mmdet_ops import supply_ops
from mottrack_plugins.detectors.precision import speed_up_backbone

# Saved during training and not read at inference.
_UNUSED_WEIGHTS = ("ema_", "data_preprocessor.")


class MmdetDetector:
    def __init__(self, model: Any, half: bool, batch_size: int) -> None:
        from mottrack_plugins.detectors.mmdet_inputs import MmdetInputs

        self.model = model
        self.class_names = dict(enumerate(model.dataset_meta["classes"]))
        self.batch_size = batch_size
        self._inputs = MmdetInputs(model)
        speed_up_backbone(model.backbone, str(model.data_preprocessor.device), half)

    @torch.no_grad()
    def detect(self, frames: list[Frame]) -> list[Detections]:
        return [as_detections(sample.pred_instances) for sample in self.model.test_step(self._inputs(frames))]


def as_detections(instances: Any) -> Detections:
    """mmdet's `InstanceData`, down to the lowest score that is kept."""
    found = Detections(instances.bboxes, instances.scores, instances.labels, instances.get("masks"))
    found = found.select(~(found.scores < LOWEST_SCORE))  # NaN stays, and is reported
    if found.masks is not None and len(found.masks) and not found.boxes.any():  # SOLO predicts masks only
        found = found._replace(boxes=import_module("mmdet.structures.mask").mask2bbox(found.masks))
    # Heads that regress distances to the sides can put a weak box inside out.
    return found._replace(boxes=torch.cat([found.boxes[:, :2], found.boxes[:, 2:].maximum(found.boxes[:, :2])], 1))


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
