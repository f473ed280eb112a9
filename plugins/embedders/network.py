"""Runs a torch network as an embedder: through onnxruntime on a CPU, through torch on a GPU."""

import importlib.util
import logging
import pkgutil
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Protocol

import xxhash
from filelock import FileLock

from mottrack.data.files import cache_folder, digest_files, write_atomically
from mottrack.devices import resolve_device

log = logging.getLogger(__name__)

IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))  # the mean and standard deviation of RGB in 0..1

Half = Annotated[bool, "use float16 on CUDA"]


class Encoder(Protocol):
    input_size: tuple[int, int]

    def encode(self, crops: Any) -> Any: ...


def network_embedder(
    build: str, *arguments: Any, input_size: tuple[int, int], device: str, half: bool = True, export: bool = True
) -> Encoder:
    """What an embedder's factory returns for a torch network.

    On a CPU the network is exported to ONNX once and kept in the cache, so that later runs start without torch.

    Args:
        build: ``"module:function"``. Given `arguments`, it returns the network with its weights loaded. The network
            maps (N, 3, height, width) float32 RGB in 0..1 to (N, E).
        arguments: Plain values. With the content of those that are paths, they identify the export.
        input_size: Height and width.
        export: False for a network that cannot be exported with a free batch size. It runs in torch everywhere.
    """
    device = resolve_device(device)
    if device != "cpu" or not export:
        from mottrack_plugins.embedders.torch_encoder import TorchEncoder

        return TorchEncoder(pkgutil.resolve_name(build)(*arguments), input_size, device, half)

    from mottrack_plugins.embedders.onnx_encoder import OnnxEncoder

    exported = cache_folder() / "networks" / f"{_export_key(build, arguments, input_size)}.onnx"
    exported.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(exported.with_suffix(".lock")):
        if not exported.is_file():
            from mottrack_plugins.embedders.torch_encoder import export_onnx

            network = pkgutil.resolve_name(build)(*arguments)
            log.info("Exporting the network for onnxruntime. This happens once for these weights.")
            with write_atomically(exported) as temporary:
                export_onnx(network, input_size, temporary)
    return OnnxEncoder(exported, input_size)


def _export_key(build: str, arguments: tuple[Any, ...], input_size: tuple[int, int]) -> str:
    """Covers the weights, the source of the package that builds the network, and that of the exporter."""
    builder = importlib.util.find_spec(build.partition(":")[0])
    if builder is None or builder.origin is None:
        raise ModuleNotFoundError(f"No module holds {build!r}")
    origin = Path(builder.origin)
    sources = sorted(origin.parent.glob("*.py")) if builder.parent else [origin]
    paths = [argument for argument in arguments if isinstance(argument, Path)]
    values = [None if isinstance(argument, Path) else argument for argument in arguments]
    contents = digest_files([Path(__file__).with_name("torch_encoder.py"), *sources]), digest_files(paths)
    return xxhash.xxh3_128_hexdigest(ascii((build, values, input_size, version("torch"), contents)).encode())
