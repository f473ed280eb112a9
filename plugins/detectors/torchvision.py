"""torchvision's detectors and Mask R-CNN."""

import hashlib
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from mottrack import Detections, Frame, Weights
from mottrack.api import LOWEST_SCORE, InputError, full_precision, resolve_device, suggest
from mottrack_plugins.detectors.network import BatchSize, Half, frames_per_pass, speed_up_backbone
from mottrack_plugins.embedders.checkpoints import file_weights, load_strictly, local_file, read_state

# torchvision runs its COCO weights for these with batch norms that add nothing to the variance.
_WITHOUT_EPSILON = {f"{name}_resnet50_fpn" for name in ("fasterrcnn", "maskrcnn", "keypointrcnn", "retinanet")}


def torchvision(
    model: Annotated[str, "A builder in torchvision.models.detection."] = "fasterrcnn_resnet50_fpn_v2",
    weights: Annotated[Path | None, "A state dict. By default, torchvision's COCO weights."] = None,
    names: Annotated[
        str | None, "The classes of your weights, from label 1 on: person+car. By default, COCO's."
    ] = None,
    half: Half = True,
    batch_size: BatchSize = None,
    device: str = "auto",
) -> Any:
    from torchvision import models

    if model not in (known := models.list_models(models.detection)):
        raise InputError(f"torchvision has no detector {model!r}. {suggest(model, known)}")
    if names and not weights:
        raise InputError("names= describes your own weights=. To choose among COCO's classes, use classes=.")
    published = models.get_model_weights(model).DEFAULT
    classes = ["__background__", *names.split("+")] if names else published.meta["categories"]
    if weights:
        state = read_state(local_file(weights))
        network = models.get_model(model, weights=None, weights_backbone=None, num_classes=len(classes))
        load_strictly(network, state, weights)
        if model in _WITHOUT_EPSILON and _is_published(weights, published.url):
            for layer in network.backbone.modules():
                if hasattr(layer, "eps"):
                    layer.eps = 0.0
    else:
        try:
            network = models.get_model(model, weights=published)
        except OSError as error:
            raise InputError(f"Cannot download {published.url}: {error}\nFetch it and pass weights=FILE.") from None
    getattr(network, "roi_heads", network).score_thresh = LOWEST_SCORE
    device = resolve_device(device)
    speed_up_backbone(network.backbone, device, half)
    class_names = dict(enumerate(classes[1:], 1))  # 0 is the background
    return TorchvisionDetector(
        network.to(device).eval(), class_names, device, half, frames_per_pass(batch_size, device)
    )


def torchvision_weights(options: dict[str, Any]) -> Weights:
    if options["weights"]:
        return file_weights(options)
    # A release pins its weights by hash, and asking it for their file would import torch.
    package: Any = find_spec("torchvision")
    return Weights((Path(package.origin).with_name("version.py"),), "COCO")


def _is_published(weights: Path, url: str) -> bool:
    """torchvision ends a file's name with the start of its SHA-256."""
    with weights.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().startswith(Path(url).stem.rpartition("-")[2])


@dataclass
class TorchvisionDetector:
    network: Any
    class_names: dict[int, str]
    device: str
    half: bool
    batch_size: int

    def detect(self, frames: list[Frame]) -> list[Detections]:
        import torch

        with torch.no_grad(), full_precision(not self.half):
            results = self.network([frame.tensor(self.device).permute(2, 0, 1) / 255 for frame in frames])
        return [
            Detections(one["boxes"], one["scores"], one["labels"], one["masks"][:, 0] > 0.5 if "masks" in one else None)
            for one in results
        ]
