"""Runs a torch network as an embedder: through onnxruntime on a CPU, through torch on a GPU."""

import logging
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, Protocol

import numpy as np
from filelock import FileLock

from mottrack.api import (
    InputError,
    cache_folder,
    digest,
    digest_files,
    require,
    resolve_device,
    source_digest,
    write_atomically,
)
from mottrack_plugins.embedders.onnx_encoder import OnnxEncoder
from mottrack_plugins.embedders.pixel_scale import IMAGENET, UNIT, PixelScale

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
    self_contained: bool = False,
) -> Encoder:
    """What an embedder's factory returns for a torch network.

    On a CPU the network is exported to ONNX once and kept in the cache. One that cannot be exported, or whose export
    gives other vectors, runs in torch.

    Args:
        build: A module-level function. Given `arguments`, it imports torch and returns the network with its weights
            loaded. The network maps (N, 3, height, width) float32 RGB to (N, E).
        arguments: Plain values, and weight files as `Path`.
        input_size: Height and width.
        scale: The range of the pixels; 0..1 by default.
        export: False runs it in torch everywhere.
        self_contained: True promises that `build` reads no file but the `Path` arguments. They and its source then
            identify the export, so later runs start without importing torch. Otherwise the built network does.
    """
    if "<" in getattr(build, "__qualname__", "<"):
        # What a closure has captured would be missing from the export's key.
        raise TypeError("network_embedder needs a module-level function; pass what it depends on as arguments")
    require("torch", "This embedder")
    device = resolve_device(device)
    network = cache(partial(build, *arguments))
    if device == "cpu" and export:
        if self_contained:
            identity = [digest_files([value]) if isinstance(value, Path) else repr(value) for value in arguments]
        else:
            identity = [_behaviour(network(), input_size, scale)]
        key = digest(build.__qualname__, identity, input_size, source_digest(build), source_digest(_exported))
        if file := _exported(key, network, input_size, scale):
            return OnnxEncoder(file, input_size, scale)
    return _in_torch(network(), input_size, scale, device, half)


def module_embedder(module: Any, device: str = "auto") -> Encoder:
    """A torch module as it is. Without ``input_size`` and ``pixel_scale`` of its own it gets what re-id networks do."""
    if not callable(module):
        raise InputError('The embedder "module" is for Python: pass embedders={"mine": network} to mottrack.compare.')
    size, scale = getattr(module, "input_size", (256, 128)), getattr(module, "pixel_scale", IMAGENET)
    return _in_torch(module, size, scale, resolve_device(device), half=True)


def _in_torch(network: Any, size: tuple[int, int], scale: PixelScale, device: str = "cpu", half: bool = False) -> Any:
    from mottrack_plugins.embedders.torch_encoder import TorchEncoder

    return TorchEncoder(network, size, device, half, scale)


def _trial_crops(size: tuple[int, int]) -> Any:
    """Three crops, where the export saw two, which shows a batch size that it has fixed."""
    return np.random.default_rng(0).integers(0, 256, (3, *size, 3), np.uint8)


def _behaviour(network: Any, size: tuple[int, int], scale: PixelScale) -> str:
    """The digest of a network's weights, and of some of its vectors for all that is no weight."""
    vectors = _in_torch(network, size, scale).encode(_trial_crops(size))
    tensors = [vectors, *network.parameters(), *network.buffers()]
    return digest(*(tensor.detach().float().numpy() for tensor in tensors))


def _exported(key: str, network: Callable[[], Any], size: tuple[int, int], scale: PixelScale) -> Path | None:
    """The ONNX file in the cache, written now if it is missing or damaged. An empty one records a failed export."""
    file = cache_folder() / "networks" / f"{key}.onnx"
    checksum = file.with_suffix(".xxh128")
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.with_suffix(".lock")):
        if not (file.is_file() and checksum.is_file() and checksum.read_bytes() == digest_files([file]).encode()):
            with write_atomically(file) as temporary:
                if not _export(network(), size, scale, temporary):
                    temporary.write_bytes(b"")
            checksum.write_text(digest_files([file]))
    return file if file.stat().st_size else None


def _export(network: Any, size: tuple[int, int], scale: PixelScale, path: Path) -> bool:
    """Whether `path` now holds an export that gives the network's own vectors."""
    from mottrack_plugins.embedders.torch_encoder import export_onnx

    log.info("Exporting the network for onnxruntime. It is kept for later runs.")
    crops = _trial_crops(size)
    expected = _in_torch(network, size, scale).encode(crops).numpy()
    try:
        export_onnx(network, size, path)
        encoder = OnnxEncoder(path, size, scale)
        for count in (1, len(crops)):
            distance = np.linalg.norm(encoder.run(crops[:count]) - expected[:count])
            if not distance <= 1e-2 * np.linalg.norm(expected[:count]):  # NaN fails too
                raise ValueError("its export gives other vectors")
    except OSError:  # a full disk is not the network's fault
        raise
    except Exception as error:  # the exporter's and the runtime's share no base class
        log.info("The network runs in torch, which is slower: %s", str(error).partition("\n")[0][:160])
        return False
    return True
