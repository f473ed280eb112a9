"""Person re-identification networks: their options and weights. `reid_networks` builds them."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from mottrack import Weights
from mottrack.errors import InputError
from mottrack_plugins.embedders.network import Encoder, Half, network_embedder
from mottrack_plugins.embedders.pixel_scale import IMAGENET
from mottrack_plugins.embedders.sources import file_weights, hub_file, local_file

_COMBINEALL = "msmt17_combineall_256x128_amsgrad_ep150_stp60_lr0.0015_b64_fb10_softmax_labelsmooth_flip_jitter"
_OSNET_HUB_FILES = {
    **{width: f"osnet_{width}_{_COMBINEALL}.pth" for width in ("x0_25", "x0_5", "x0_75", "x1_0")},
    "ain_x1_0": "osnet_ain_x1_0_msmt17_256x128_amsgrad_ep50_lr0.0015_coslr_b64_fb10_softmax_labsmth_flip_jitter.pth",
}

Variant = Literal["x0_25", "x0_5", "x0_75", "x1_0", "ibn_x1_0", "ain_x0_25", "ain_x0_5", "ain_x0_75", "ain_x1_0"]
ZooFile = Annotated[Path, "a checkpoint from torchreid's model zoo, or one trained with it"]


def osnet(
    variant: Annotated[Variant | None, "by default that of the weights file, or x1_0 from the hub"] = None,
    weights: Annotated[Path | None, "a torchreid checkpoint; by default the authors' MSMT17 weights"] = None,
    half: Half = True,
    device: str = "auto",
) -> Encoder:
    (file,) = osnet_weights({"variant": variant, "weights": weights}).files
    return _embedder("osnet", file, variant, device=device, half=half)


def mlfn(weights: ZooFile, half: Half = True, device: str = "auto") -> Encoder:
    return _embedder("mlfn", local_file(weights), device=device, half=half)


def hacnn(weights: ZooFile, half: Half = True, device: str = "auto") -> Encoder:
    """Its pooling reads sizes at run time, which the ONNX exporter cannot follow."""
    file = local_file(weights)
    return _embedder("hacnn", file, input_size=(160, 64), device=device, half=half, export=False)


def agw(weights: Annotated[Path, "a checkpoint of ReID-Survey"], half: Half = True, device: str = "auto") -> Encoder:
    return _embedder("agw", local_file(weights), device=device, half=half)


def _build(name: str, *arguments: Any) -> Any:
    from mottrack_plugins.embedders import reid_networks

    return getattr(reid_networks, name)(*arguments)


_embedder = partial(network_embedder, _build, input_size=(256, 128), scale=IMAGENET)


def osnet_weights(options: dict[str, Any]) -> Weights:
    if options["weights"] is not None:
        return file_weights(options)
    variant = options["variant"] or "x1_0"
    advice = "Pass a checkpoint as osnet:weights=PATH, or use odesa or histogram, which need no download."
    if variant not in _OSNET_HUB_FILES:
        raise InputError(f"No weights are downloaded for OSNet {variant}. {advice}")
    return Weights((hub_file("kaiyangzhou/osnet", _OSNET_HUB_FILES[variant], advice),), "MSMT17 (people)")
