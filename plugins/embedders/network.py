"""Runs a torch network as an embedder: through onnxruntime on a CPU, through torch on a GPU."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Protocol

from filelock import FileLock

from mottrack.api import digest, source_digest
from mottrack.data.files import cache_folder, digest_files, write_atomically
from mottrack.devices import resolve_device
from mottrack_plugins.embedders.pixel_scale import UNIT, PixelScale

log = logging.getLogger(__name__)

Half = Annotated[bool, "use float16 on CUDA"]


class Encoder(Protocol):
    input_size: tuple[int, int]

    def encode(self, crops: Any) -> Any: ...


def network_embedder(
    build: Callable[..., Any],
    *arguments: Any,
    input_size: tuple[int, int],
    device: str,
    half: bool = True,
    scale: PixelScale = UNIT,
    export: bool = True,
) -> Encoder:
    """What an embedder's factory returns for a torch network.

    On a CPU the network is exported to ONNX once and kept in the cache, so that later runs start without torch.

    Args:
        build: A module-level function. Given `arguments`, it imports torch and returns the network with its weights
            loaded. The network maps (N, 3, height, width) float32 RGB to (N, E).
        arguments: Plain values, and weight files as `Path`. They and the source of `build` identify the export.
        input_size: Height and width.
        scale: The range of the pixels; 0..1 by default.
        export: False for a network that cannot be exported with a free batch size. It runs in torch everywhere.
    """
    if "<" in getattr(build, "__qualname__", "<"):
        # What a closure has captured would be missing from the export's key.
        raise TypeError("network_embedder needs a module-level function; pass what it depends on as arguments")
    device = resolve_device(device)
    if device != "cpu" or not export:
        from mottrack_plugins.embedders.torch_encoder import TorchEncoder

        return TorchEncoder(build(*arguments), input_size, device, half, scale)

    from mottrack_plugins.embedders.onnx_encoder import OnnxEncoder

    return OnnxEncoder(_exported(build, arguments, input_size), input_size, scale)


def _exported(build: Callable[..., Any], arguments: tuple[Any, ...], input_size: tuple[int, int]) -> Path:
    """The network's ONNX file in the cache, written now if it is missing or damaged."""
    values = [digest_files([value]) if isinstance(value, Path) else repr(value) for value in arguments]
    key = digest(build.__qualname__, values, input_size, source_digest(build), source_digest(_exported))
    file = cache_folder() / "networks" / f"{key}.onnx"
    checksum = file.with_suffix(".xxh128")
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.with_suffix(".lock")):
        if not (file.is_file() and checksum.is_file() and checksum.read_bytes() == digest_files([file]).encode()):
            from mottrack_plugins.embedders.torch_encoder import export_onnx

            network = build(*arguments)
            log.info("Exporting the network for onnxruntime. It is kept for later runs.")
            with write_atomically(file) as temporary:
                export_onnx(network, input_size, temporary)
            checksum.write_text(digest_files([file]))
    return file
