"""torchvision's detectors and Mask R-CNN."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from mottrack import Detections, Frame, Weights
from mottrack.api import LOWEST_SCORE
from mottrack.devices import resolve_device
from mottrack.errors import InputError, suggest
from mottrack_plugins.detectors.options import BatchSize, Half, frames_per_pass
from mottrack_plugins.embedders.checkpoints import file_weights, local_file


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

    from mottrack_plugins.detectors.precision import speed_up_backbone
    from mottrack_plugins.embedders.checkpoints import load_strictly, read_state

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
    else:
        try:
            network = models.get_model(model, weights=published)
        except OSError as error:
            raise InputError(f"Cannot download {published.url}: {error}\nFetch it and pass weights=FILE.") from None
    getattr(network, "roi_heads", network).score_thresh = LOWEST_SCORE
    device = resolve_device(device)
    speed_up_backbone(network.backbone, device, half)
    return TorchvisionDetector(network.to(device).eval(), classes, device, frames_per_pass(batch_size, device))


def torchvision_weights(options: dict[str, Any]) -> Weights:
    if options["weights"]:
        return file_weights(options)
    # A release pins its weights by hash, and asking it for their file would import torch.
    package: Any = find_spec("torchvision")
    return Weights((Path(package.origin).with_name("version.py"),), "COCO")


class TorchvisionDetector:
    def __init__(self, network: Any, classes: list[str], device: str, batch_size: int) -> None:
        self.network = network
        self.class_names = dict(enumerate(classes[1:], 1))  # 0 is the background
        self.device = device
        self.batch_size = batch_size

    def detect(self, frames: list[Frame]) -> list[Detections]:
        import torch

        with torch.no_grad():
            results = self.network([frame.tensor(self.device).permute(2, 0, 1) / 255 for frame in frames])
        return [
            Detections(one["boxes"], one["scores"], one["labels"], one["masks"][:, 0] > 0.5 if "masks" in one else None)
            for one in results
        ]
