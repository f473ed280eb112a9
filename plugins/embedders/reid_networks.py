"""Builds the re-identification networks. Each takes RGB, standardised as for ImageNet."""

import importlib.util
from pathlib import Path
from types import ModuleType

import torch
from torch import nn

from mottrack.errors import InputError
from mottrack_plugins.embedders.checkpoints import load_strictly, read_state

_WIDTHS = {16: "x0_25", 32: "x0_5", 48: "x0_75", 64: "x1_0"}  # by the channels of the first layer


def osnet(path: Path, variant: str | None) -> nn.Module:
    state = read_state(path)
    found = _osnet_variant(state)
    if found is None:
        raise InputError(f"{path} holds no OSNet weights.")
    if variant not in (None, found):
        raise InputError(f"{path} holds OSNet {found}, not {variant}. Use variant={found}, or leave the option out.")
    models = _torchreid_models("osnet_ain" if found.startswith("ain") else "osnet")
    return _loaded(getattr(models, f"osnet_{found}")(num_classes=1, pretrained=False), state, path)


def mlfn(path: Path) -> nn.Module:
    return _loaded(_torchreid_models("mlfn").mlfn(num_classes=1, pretrained=False), read_state(path), path)


def hacnn(path: Path) -> nn.Module:
    network = _torchreid_models("hacnn").HACNN(num_classes=1, use_gpu=False)
    # It builds its region transforms on the CPU, and can move them to the first CUDA device only.
    sample_region = network.stn
    network.stn = lambda maps, transform: sample_region(maps, transform.to(maps.device))
    return _loaded(network, read_state(path), path)


def agw(path: Path) -> nn.Module:
    from mottrack_plugins.embedders.agw import AGW  # torchvision takes a second to import

    return _loaded(AGW(), read_state(path), path)


def _loaded(network: nn.Module, state: dict[str, torch.Tensor], path: Path) -> nn.Module:
    return load_strictly(network, state, path, ignore=("classifier",))


def _osnet_variant(state: dict[str, torch.Tensor]) -> str | None:
    width = _WIDTHS.get(len(state.get("conv1.conv.weight", ())))
    if width and "pool2.0.conv.weight" in state:
        return f"ain_{width}"
    return "ibn_x1_0" if width and "conv2.0.IN.weight" in state else width


def _torchreid_models(name: str) -> ModuleType:
    """One of torchreid's model files, which need only torch. The package imports OpenCV, TensorBoard and gdown."""
    package = importlib.util.find_spec("torchreid")
    files = sorted(Path(package.origin).parent.glob(f"**/models/{name}.py")) if package and package.origin else []
    spec = importlib.util.spec_from_file_location(f"torchreid_{name}", files[0]) if files else None
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(f"torchreid's {name}.py is missing. Run: pip install torchreid")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
