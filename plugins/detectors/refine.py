"""The ``refine`` detector's options."""

from pathlib import Path
from typing import Annotated, Any

from mottrack.devices import resolve_device
from mottrack.errors import InputError
from mottrack_plugins.detectors.mmdet_files import find_config, find_weights
from mottrack_plugins.detectors.options import Half


def refine(
    config: Annotated[str, "A two-stage model: a config file, a name in mmdet's zoo, or odesa-cvpr19."],
    weights: Annotated[Path | None, "A checkpoint. By default, the one published for the config."] = None,
    keep_score: Annotated[float, "A refined box is kept above this score."] = 0.5,
    carry: Annotated[bool, "Refine the last frame's boxes too, which bridges missed detections."] = True,
    carried_iou: Annotated[float, "Of two carried boxes that overlap by more, the weaker is dropped."] = 0.6,
    public_iou: Annotated[float, "A public box is dropped if it overlaps a carried or stronger one by more."] = 0.3,
    half: Half = True,
    device: str = "auto",
) -> Any:
    """Refine and rescore the public boxes, and those of the frame before, with a two-stage model's box heads.

    The defaults are Tracktor's. Unlike Tracktor, it gives no identities, so every tracker can link its boxes.
    """
    for name, value in {"keep_score": keep_score, "carried_iou": carried_iou, "public_iou": public_iou}.items():
        if not 0 <= value <= 1:
            raise InputError(f"The detector 'refine' cannot take {name}={value}: expected 0 to 1.")
    weights = find_weights(find_config(config), weights)  # fails before the slow imports
    from mottrack_plugins.detectors.mmdet_model import load_model
    from mottrack_plugins.detectors.refine_model import BoxHeads, Refiner

    model = load_model(config, weights, resolve_device(device))
    if not getattr(model, "with_bbox", False) or not hasattr(model, "roi_head"):
        raise InputError(f"{config} is not a two-stage model, so it cannot be given boxes. Try a Faster R-CNN.")
    return Refiner(BoxHeads(model, half), keep_score, carry, carried_iou, public_iou)
