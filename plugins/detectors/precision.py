"""A quicker layout, and half precision, where a detector can bear them: in the backbone."""

import logging
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from mottrack.devices import half_precision

log = logging.getLogger(__name__)


def speed_up_backbone(backbone: torch.nn.Module, device: str, half: bool) -> None:
    """Run `backbone` channels-last, and on CUDA if `half`, in float16. It still returns contiguous float32.

    The heads are left alone, since float16 cannot tell pixels apart beyond 1024.
    """
    if device.startswith("mps"):
        return
    half = half and device.startswith("cuda")
    for module in backbone.modules():
        if type(module) is torch.nn.Conv2d:  # subclasses, such as weight standardisation, may `view` their weights
            module.to(memory_format=torch.channels_last)
    plain_forward = backbone.forward

    def forward(*arguments: Any, **keywords: Any) -> Any:
        nonlocal half
        with half_precision(device, half):
            features = tree_map_only(torch.Tensor, _as_heads_expect, plain_forward(*arguments, **keywords))
        # An overflow gives NaN scores, which a threshold would drop without a word.
        if half and not all(leaf.isfinite().all() for leaf in tree_leaves(features) if torch.is_tensor(leaf)):
            log.info("The detector overflows in half precision; going on in float32.")
            half = False
            return forward(*arguments, **keywords)
        return features

    backbone.forward = forward


def _as_heads_expect(features: torch.Tensor) -> torch.Tensor:
    return features.float().contiguous() if features.is_floating_point() else features
