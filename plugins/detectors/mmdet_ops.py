"""Stands in for mmcv's compiled ops, so that mmdet runs on mmcv-lite and installs without a compiler."""

import sys
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from typing import Any

from torch import Tensor
from torchvision import ops

from mottrack.api import PluginError


@cache
def supply_ops() -> None:
    """Call before importing mmdet's models. Does nothing when the compiled ops are installed."""
    if find_spec("mmcv._ext"):
        return
    extension = module_from_spec(ModuleSpec("mmcv._ext", None))
    vars(extension).update(nms=_nms, __getattr__=_missing_op)
    sys.modules[extension.__name__] = extension
    # Replacing whole functions, not their compiled halves, brings torchvision's gradients along.
    for module, name, function in (
        ("roi_align", "roi_align", _roi_align),
        ("deform_conv", "deform_conv2d", _deform_conv),
        ("modulated_deform_conv", "modulated_deform_conv2d", _modulated_deform_conv),
    ):
        setattr(import_module(f"mmcv.ops.{module}"), name, function)
        setattr(import_module("mmcv.ops"), name, function)
    # mmcv has deformable attention in plain torch too, and takes that path when it believes there is no CUDA.
    vars(import_module("mmcv.ops.multi_scale_deform_attn"))["IS_CUDA_AVAILABLE"] = False


def _missing_op(name: str) -> Any:
    """mmcv looks up all its ops on import, so a missing one may fail only when it is called."""
    if name.startswith("__"):
        raise AttributeError(name)

    def refuse(*arguments: Any, **keywords: Any) -> None:
        raise PluginError(f"This model needs mmcv's compiled op {name!r}. Install the full mmcv in place of mmcv-lite.")

    return refuse


def _nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    if offset:  # the old convention, in which a box includes its last pixel
        boxes = boxes + boxes.new_tensor([0, 0, offset, offset])
    return ops.nms(boxes, scores, iou_threshold)


def _roi_align(
    features: Tensor,
    rois: Tensor,
    size: Any,
    scale: float = 1,
    samples: int = 0,
    mode: str = "avg",
    aligned: bool = True,
) -> Tensor:
    if mode != "avg":
        _missing_op(f"roi_align with pool_mode={mode}")()
    return ops.roi_align(features, rois, size, scale, samples, aligned)


# torchvision reads the numbers of groups, which come last, from the shapes.
def _deform_conv(
    features: Tensor, offset: Tensor, weight: Tensor, stride: Any = 1, padding: Any = 0, dilation: Any = 1, *_: Any
) -> Tensor:
    return ops.deform_conv2d(features, offset, weight, None, stride, padding, dilation)


def _modulated_deform_conv(
    features: Tensor,
    offset: Tensor,
    mask: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    *_: Any,
) -> Tensor:
    return ops.deform_conv2d(features, offset, weight, bias, stride, padding, dilation, mask)
