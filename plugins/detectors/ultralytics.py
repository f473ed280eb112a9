"""The models of Ultralytics, run by that library."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any
from unittest.mock import patch

import numpy as np

from mottrack import Detections, Frame, Limits
from mottrack.api import LOWEST_SCORE, InputError, resolve_device
from mottrack_plugins.detectors.network import BatchSize, frames_per_pass
from mottrack_plugins.embedders.checkpoints import local_file
from mottrack_plugins.peers.ultralytics import import_offline


def ultralytics(
    weights: Annotated[Path, "A .pt file of YOLO or RT-DETR. Nothing is downloaded."],
    size: Annotated[
        int | None, Limits(32, 8192), "The longer side of its input. By default, as it was trained."
    ] = None,
    max_iou: Annotated[float, Limits(0, 1), "The most that boxes of a class overlap after NMS."] = 0.7,
    batch_size: BatchSize = None,
    device: str = "auto",
) -> "UltralyticsDetector":
    file = local_file(weights).resolve()
    if file.suffix != ".pt":  # a .yaml would give random weights
        raise InputError(f"{file} is not a .pt file. For an ONNX export, use onnx:weights=FILE.")
    import_offline()
    from ultralytics import YOLO

    # torch's own switch holds even where the library was imported earlier, without its safe loading.
    with patch.dict(os.environ, TORCH_FORCE_WEIGHTS_ONLY_LOAD="1"):
        try:
            model = YOLO(file)
        except Exception as error:
            raise InputError(
                f"{file} cannot be loaded without running code from it ({type(error).__name__}). Export it, and use "
                "onnx:weights=FILE. If your program imports ultralytics itself, first set ULTRALYTICS_SAFE_LOAD=true."
            ) from error
    if model.task not in ("detect", "segment", "pose"):
        raise InputError(f"{file} is a model for the task {model.task!r}, which gives no upright boxes.")
    device = resolve_device(device)
    settings = {"conf": LOWEST_SCORE, "iou": max_iou, "device": device, "retina_masks": True, "verbose": False}
    return UltralyticsDetector(model, settings | ({"imgsz": size} if size else {}), frames_per_pass(batch_size, device))


@dataclass
class UltralyticsDetector:
    model: Any
    settings: dict[str, Any]
    batch_size: int

    @property
    def class_names(self) -> dict[int, str]:
        return dict(self.model.names)

    def detect(self, frames: list[Frame]) -> list[Detections]:
        blue_first = [np.ascontiguousarray(frame.image[..., ::-1]) for frame in frames]
        return list(map(_as_detections, self.model.predict(blue_first, **self.settings)))


def _as_detections(result: Any) -> Detections:
    boxes = result.boxes
    found = Detections(boxes.xyxy, boxes.conf, boxes.cls, None if result.masks is None else result.masks.data)
    return found.select((boxes.xyxy[:, 2:] > boxes.xyxy[:, :2]).all(1))  # YOLO26 can give a negative size
