"""What the network detectors share: two options, and a quicker backbone. torch is imported only when one is built."""

from typing import Annotated, Any

from mottrack.api import full_precision, half_precision

Half = Annotated[bool, "Run the backbone in float16 on CUDA."]
BatchSize = Annotated[int | None, "Frames per pass. By default 1 on a CPU, where more gain nothing, and 8 on a GPU."]


def frames_per_pass(batch_size: int | None, device: str) -> int:
    return batch_size or (1 if device == "cpu" else 8)


def speed_up_backbone(backbone: Any, device: str, half: bool) -> None:
    """Run `backbone` channels-last, and on CUDA if `half`, in float16. It still returns contiguous float32.

    The heads are left alone, since float16 cannot tell pixels apart beyond 1024.
    """
    import torch
    from torch.utils._pytree import tree_leaves, tree_map

    if device.startswith("mps"):
        return
    half = half and device.startswith("cuda")
    for module in backbone.modules():
        if type(module) is torch.nn.Conv2d:  # subclasses, such as weight standardisation, may `view` their weights
            module.to(memory_format=torch.channels_last)
    plain_forward = backbone.forward

    def is_map(leaf: Any) -> bool:
        return torch.is_tensor(leaf) and leaf.is_floating_point()

    def forward(*arguments: Any, **keywords: Any) -> Any:
        with half_precision(device, half):
            features = plain_forward(*arguments, **keywords)
        features = tree_map(lambda leaf: leaf.float().contiguous() if is_map(leaf) else leaf, features)
        if not half:
            return features
        # An overflow gives NaN scores, which a threshold would drop without a word. Only that frame is replaced, so
        # that no frame's boxes depend on its neighbours, or on where a run was resumed.
        overflowed: Any = False
        for maps in filter(is_map, tree_leaves(features)):
            overflowed = overflowed | ~maps.isfinite().flatten(1).all(1)
        if overflowed.any():
            with full_precision():
                exact = plain_forward(*arguments, **keywords)
            for maps, exact_maps in zip(tree_leaves(features), tree_leaves(exact), strict=True):
                if is_map(maps):
                    maps[overflowed] = exact_maps[overflowed]
        return features

    backbone.forward = forward
