"""The ``mmdet`` and ``refine`` detectors, and the trainer. mmdet itself is imported only when they run."""

import os
from pathlib import Path
from typing import Annotated, Any

from mottrack import Limits
from mottrack.api import InputError, resolve_device
from mottrack_plugins.detectors.mmdet_files import find_config, find_weights
from mottrack_plugins.detectors.network import BatchSize, Half, frames_per_pass

Share = Annotated[float, Limits(0, 1)]


def mmdet(
    config: Annotated[str, "A config file, a zoo name such as rtmdet_m_8xb32-300e_coco, or detr-r50."],
    weights: Annotated[Path | None, "A checkpoint. By default, the one published for the config."] = None,
    half: Half = True,
    batch_size: BatchSize = None,
    device: str = "auto",
) -> Any:
    weights = find_weights(find_config(config), weights)  # fails before the slow imports
    from mottrack_plugins.detectors.mmdet_model import MmdetDetector, load_model

    device = resolve_device(device)
    return MmdetDetector(load_model(config, weights, device), half, frames_per_pass(batch_size, device))


def refine(
    config: Annotated[str, "A two-stage model: a config file, a name in mmdet's zoo, or odesa-cvpr19."],
    weights: Annotated[Path | None, "A checkpoint. By default, the one published for the config."] = None,
    keep_score: Annotated[Share, "A refined box is kept above this score."] = 0.5,
    carry: Annotated[bool, "Refine the last frame's boxes too, which bridges missed detections."] = True,
    carried_iou: Annotated[Share, "Of two carried boxes that overlap by more, the weaker is dropped."] = 0.6,
    public_iou: Annotated[Share, "A public box is dropped if it overlaps a carried or stronger one by more."] = 0.3,
    half: Half = True,
    device: str = "auto",
) -> Any:
    """Refine and rescore the public boxes, and those of the frame before, with a two-stage model's box heads.

    The defaults are Tracktor's. Unlike Tracktor, it gives no identities, so every tracker can link its boxes.
    """
    weights = find_weights(find_config(config), weights)  # fails before the slow imports
    from mottrack_plugins.detectors.mmdet_model import load_model
    from mottrack_plugins.detectors.refine import BoxHeads, Refiner

    model = load_model(config, weights, resolve_device(device))
    if not getattr(model, "with_bbox", False) or not hasattr(model, "roi_head"):
        raise InputError(f"{config} is not a two-stage model, so it cannot be given boxes. Try a Faster R-CNN.")
    return Refiner(BoxHeads(model, half), keep_score, carry, carried_iou, public_iou)


def train_mmdet(
    data: Annotated[Path, "A folder with train.json in COCO's format, and the pictures that it names."],
    config: Annotated[str, "A config file, a zoo name, odesa-car, odesa-pedestrian or odesa-cvpr19."],
    out: Annotated[Path, "The folder for checkpoints and logs."],
    batch_size: Annotated[int | None, "Pictures per step. By default, the config's for one GPU."] = None,
    seed: int = 0,
) -> str:
    """Train an mmdet detector by the schedule in its config, with no need for mmcv's compiled ops.

    The learning rate is scaled from the config's total batch to yours. Under torchrun, all GPUs are used.
    """
    if not (data / "train.json").is_file():
        raise InputError(f"{data} has no train.json.")
    if any(out.glob("*.pth")):
        raise InputError(f"{out} already holds checkpoints, which training would overwrite. Choose another folder.")
    from mottrack_plugins.detectors.mmdet_model import read_config

    settings = read_config(config)
    from mmengine.runner import Runner, find_latest_checkpoint

    loader = settings.train_dataloader
    dataset = loader.dataset
    while "dataset" in dataset:  # repeated, or mixed into mosaics
        dataset = dataset.dataset
    dataset.update(data_root=str(data), ann_file="train.json", data_prefix={"img": ""})
    loader.batch_size = batch_size or loader.batch_size
    unused = dict.fromkeys(
        f"{stage}_{part}" for stage in ("val", "test") for part in ("cfg", "dataloader", "evaluator")
    )
    launcher = "pytorch" if "LOCAL_RANK" in os.environ else "none"
    settings.merge_from_dict({**unused, "work_dir": str(out), "launcher": launcher, "randomness.seed": seed})
    if "auto_scale_lr" in settings:
        settings.auto_scale_lr.enable = True
    Runner.from_cfg(settings).train()
    return f"mmdet:config={config},weights={find_latest_checkpoint(str(out))}"
