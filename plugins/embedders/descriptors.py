"""Local-feature descriptors on grey 32x32 patches: HardNet, SOSNet and TFeat."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from mottrack import Weights
from mottrack.api import require
from mottrack_plugins.embedders.checkpoints import file_weights, hub_file, load_strictly, local_file, read_state
from mottrack_plugins.embedders.network import Encoder, Half, network_embedder
from mottrack_plugins.odesa.embedder import chosen_weights, odesa

# The authors' weights, as mirrored in the hub repository kornia/NETWORK: the file, and what it was trained on.
_PUBLISHED = {
    "hardnet": {
        "hardnet++": ("HardNetPP.pth", "Brown and HPatches patches"),
        "liberty": ("checkpoint_liberty_with_aug.pth", "Liberty patches"),
    },
    "sosnet": {
        "hpatches": ("sosnet_32x32_hpatches_a.pth", "HPatches, split a"),
        "liberty": ("sosnet_32x32_liberty.pth", "Liberty patches"),
    },
    "tfeat": {
        "liberty": ("tfeat-liberty.params", "Liberty patches"),
        "notredame": ("tfeat-notredame.params", "Notre Dame patches"),
        "yosemite": ("tfeat-yosemite.params", "Yosemite patches"),
    },
}
_BUNDLED = ("hardnet", "sosnet")


def hardnet(
    weights: Annotated[str, "hardnet++, liberty, bundled (not the authors') or a path"] = "hardnet++",
    half: Half = True,
    device: str = "auto",
) -> Encoder:
    return _descriptor("hardnet", weights, half, device)


def sosnet(
    weights: Annotated[str, "hpatches, liberty, bundled (not the authors') or a path"] = "hpatches",
    half: Half = True,
    device: str = "auto",
) -> Encoder:
    return _descriptor("sosnet", weights, half, device)


def tfeat(
    weights: Annotated[str, "liberty, notredame, yosemite or a path"] = "liberty",
    half: Half = True,
    device: str = "auto",
) -> Encoder:
    return _descriptor("tfeat", weights, half, device)


def hardnet_weights(options: dict[str, Any]) -> Weights:
    return _weights("hardnet", options["weights"])


def sosnet_weights(options: dict[str, Any]) -> Weights:
    return _weights("sosnet", options["weights"])


def tfeat_weights(options: dict[str, Any]) -> Weights:
    return _weights("tfeat", options["weights"])


def _is_bundled(network: str, weights: str) -> bool:
    return network in _BUNDLED and weights.lower() == "bundled"


def _descriptor(network: str, weights: str, half: bool, device: str) -> Encoder:
    if _is_bundled(network, weights):
        return odesa(weights=network, half=half, device=device)
    (file,) = _weights(network, weights).files
    return network_embedder(_build, network, file, input_size=(32, 32), device=device, half=half, self_contained=True)


def _build(name: str, path: Path) -> Any:
    """The patch is standardised inside each of kornia's networks."""
    from kornia.color import RgbToGrayscale
    from kornia.feature import HardNet, SOSNet, TFeat
    from torch import nn

    network = {"hardnet": HardNet, "sosnet": SOSNet, "tfeat": TFeat}[name](pretrained=False)
    return nn.Sequential(RgbToGrayscale(), load_strictly(network, read_state(path), path))


def _weights(network: str, weights: str) -> Weights:
    if _is_bundled(network, weights):
        bundled = chosen_weights({"weights": network})
        return replace(bundled, trained_on=f"{bundled.trained_on} (bundled: not the authors' weights)")
    require("torch", f"The embedder {network!r}, with other weights than bundled ones,")
    published = _PUBLISHED[network]
    if weights.lower() not in published:
        names = [*published, "bundled"] if network in _BUNDLED else list(published)
        return file_weights({"weights": local_file(weights, f"Weights that have a name: {', '.join(names)}.")})
    advice = f"Fetch it elsewhere and pass {network}:weights=PATH."
    if network in _BUNDLED:
        advice += f" Or use {network}:weights=bundled, which ships with mottrack and is not the authors' weights."
    name, trained_on = published[weights.lower()]
    return Weights((hub_file(f"kornia/{network}", name, advice),), trained_on)
