"""Frames as an mmdet model takes them, by the test pipeline of its config."""

from typing import Any

import numpy as np
import torch
from mmcv.transforms import Compose
from mmdet.utils import get_test_pipeline_cfg

from mottrack import Frame


class MmdetInputs:
    """Runs the config's pipeline. On a GPU, one that only resizes and pads is replayed on the uploaded frame."""

    def __init__(self, model: Any) -> None:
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
