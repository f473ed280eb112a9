"""Person re-identification networks. Each takes RGB, standardised as for ImageNet."""

import importlib.util
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, Literal

from mottrack import Weights
from mottrack.api import InputError
from mottrack_plugins.embedders.checkpoints import (
    file_weights,
    hub_file,
    load_strictly,
    local_file,
    read_record,
    read_state,
)
from mottrack_plugins.embedders.network import Encoder, Half, network_embedder
from mottrack_plugins.embedders.pixel_scale import IMAGENET

RECORD_KEY, RECORD_FORMAT = "mottrack.osnet", 1  # in the files of `mottrack train osnet`
INPUT_SIZE = (256, 128)

_COMBINEALL = "msmt17_combineall_256x128_amsgrad_ep150_stp60_lr0.0015_b64_fb10_softmax_labelsmooth_flip_jitter"
_OSNET_HUB_FILES = {
    **{width: f"osnet_{width}_{_COMBINEALL}.pth" for width in ("x0_25", "x0_5", "x0_75", "x1_0")},
    "ain_x1_0": "osnet_ain_x1_0_msmt17_256x128_amsgrad_ep50_lr0.0015_coslr_b64_fb10_softmax_labsmth_flip_jitter.pth",
}
_WIDTHS = {16: "x0_25", 32: "x0_5", 48: "x0_75", 64: "x1_0"}  # by the channels of the first layer
_embedder = partial(network_embedder, input_size=INPUT_SIZE, scale=IMAGENET, self_contained=True)

Variant = Literal["x0_25", "x0_5", "x0_75", "x1_0", "ibn_x1_0", "ain_x0_25", "ain_x0_5", "ain_x0_75", "ain_x1_0"]
ZooFile = Annotated[Path, "a checkpoint from torchreid's model zoo, or one trained with it"]


def osnet(
    variant: Annotated[Variant | None, "by default that of the weights file, or x1_0 from the hub"] = None,
    weights: Annotated[Path | None, "from torchreid or `mottrack train`; by default the authors' for MSMT17"] = None,
    half: Half = True,
    device: str = "auto",
) -> Encoder:
    (file,) = osnet_weights({"variant": variant, "weights": weights}).files
    return _embedder(load_osnet, file, variant, device=device, half=half)


def mlfn(weights: ZooFile, half: Half = True, device: str = "auto") -> Encoder:
    return _embedder(_load_mlfn, local_file(weights), device=device, half=half)


def hacnn(weights: ZooFile, half: Half = True, device: str = "auto") -> Encoder:
    """Its pooling reads sizes at run time, which the ONNX exporter cannot follow."""
    file = local_file(weights)
    return _embedder(_load_hacnn, file, input_size=(160, 64), device=device, half=half, export=False)


def agw(weights: Annotated[Path, "a checkpoint of ReID-Survey"], half: Half = True, device: str = "auto") -> Encoder:
    return _embedder(_load_agw, local_file(weights), device=device, half=half)


def osnet_weights(options: dict[str, Any]) -> Weights:
    if options["weights"] is not None:
        named = file_weights(options)
        record = read_record(named.files[0], RECORD_KEY, RECORD_FORMAT)
        return Weights(named.files, record["trained_on"], tuple(record["footage"])) if record else named
    variant = options["variant"] or "x1_0"
    advice = "Pass a checkpoint as osnet:weights=PATH, or use odesa or histogram, which need no download."
    if variant not in _OSNET_HUB_FILES:
        raise InputError(f"No weights are downloaded for OSNet {variant}. {advice}")
    return Weights((hub_file("kaiyangzhou/osnet", _OSNET_HUB_FILES[variant], advice),), "MSMT17 (people)")


def load_osnet(path: Path, variant: str | None) -> Any:
    state = read_state(path)
    found = _osnet_variant(state)
    if found is None:
        raise InputError(f"{path} holds no OSNet weights.")
    if variant not in (None, found):
        raise InputError(f"{path} holds OSNet {found}, not {variant}. Use variant={found}, or leave the option out.")
    models = torchreid_file("models/osnet_ain" if found.startswith("ain") else "models/osnet")
    return _loaded(getattr(models, f"osnet_{found}")(num_classes=1, pretrained=False), state, path)


def _load_mlfn(path: Path) -> Any:
    return _loaded(torchreid_file("models/mlfn").mlfn(num_classes=1, pretrained=False), read_state(path), path)


def _load_hacnn(path: Path) -> Any:
    network = torchreid_file("models/hacnn").HACNN(num_classes=1, use_gpu=False)
    # It builds its region transforms on the CPU, and can move them to the first CUDA device only.
    sample_region = network.stn
    network.stn = lambda maps, transform: sample_region(maps, transform.to(maps.device))
    return _loaded(network, read_state(path), path)


def _load_agw(path: Path) -> Any:
    from mottrack_plugins.embedders.agw import AGW

    return _loaded(AGW(), read_state(path), path)


def _loaded(network: Any, state: dict[str, Any], path: Path) -> Any:
    return load_strictly(network, state, path, ignore=("classifier",))


def _osnet_variant(state: dict[str, Any]) -> str | None:
    width = _WIDTHS.get(len(state.get("conv1.conv.weight", ())))
    if width and "pool2.0.conv.weight" in state:
        return f"ain_{width}"
    return "ibn_x1_0" if width and "conv2.0.IN.weight" in state else width


def torchreid_file(name: str) -> ModuleType:
    """A model or loss of torchreid, which needs only torch. The package imports OpenCV, TensorBoard and gdown."""
    package = importlib.util.find_spec("torchreid")
    files = sorted(Path(package.origin).parent.glob(f"**/{name}.py")) if package and package.origin else []
    spec = importlib.util.spec_from_file_location(f"torchreid_{Path(name).name}", files[0]) if files else None
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(f"torchreid's {name}.py is missing")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
