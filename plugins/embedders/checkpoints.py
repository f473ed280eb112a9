"""Finds weight files, and loads them without running their code. torch is imported only to load."""

import json
import os
import pickle
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import SafetensorError, safe_open

from mottrack import Weights
from mottrack.api import InputError, write_atomically

if TYPE_CHECKING:
    from torch import Tensor, nn

# torchreid stores its rank-1 score as a NumPy scalar; NumPy 2 moved the function that rebuilds one.
_rebuild_scalar = np.float32().__reduce__()[0]
_NUMPY_SCALARS: list[Any] = [
    _rebuild_scalar,
    (_rebuild_scalar, "numpy.core.multiarray.scalar"),
    np.dtype,
    *(type(np.dtype(name)) for name in ("float32", "float64", "int32", "int64")),
]


def local_file(path: str | Path, advice: str = "") -> Path:
    file = Path(path).expanduser()
    if not file.is_file():
        fault = "are a folder; name the file in it" if file.is_dir() else "do not exist; check the path"
        raise InputError(f"The weights {file} {fault}. {advice}".strip())
    return file


def file_weights(options: dict[str, Any]) -> Weights:
    """`Entry.weights` for an embedder whose option `weights` is a path."""
    file = local_file(options["weights"])
    return Weights((file,), f"not known: weights from {file.name}")


def disable_hub_telemetry() -> None:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # read when the library loads


def hub_file(repository: str, name: str, advice: str) -> Path:
    """The file from the hub's local cache, downloaded if it is not there. `advice` ends the error message."""
    disable_hub_telemetry()
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, name)  # a cached run makes no request
    try:
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, name))
    except Exception as error:  # the hub's, its HTTP client's or the disk's
        raise InputError(
            f"Cannot download {name} from https://huggingface.co/{repository} ({type(error).__name__}). {advice}"
        ) from error


def load_transformers_detector(source: str | Path) -> Any:
    """From a hub name or a folder, with all its weights: transformers would fill missing ones at random."""
    disable_hub_telemetry()
    from transformers import AutoModelForObjectDetection
    from transformers.utils import logging

    logging.set_verbosity_error()  # it would call the batch counters in DETR's own file unexpected
    logging.disable_progress_bar()
    network, loaded = AutoModelForObjectDetection.from_pretrained(
        source, output_loading_info=True, trust_remote_code=False, dtype="float32"
    )
    if missing := sorted(loaded["missing_keys"]):
        raise InputError(f"{source} is not a trained detector: it lacks {len(missing)} weights, such as {missing[0]}.")
    return network


def read_record(path: Path, key: str, known_format: int) -> dict[str, Any] | None:
    """What a trainer stored under `key` in the header of a safetensors file, or None if there is no such thing."""
    try:
        with safe_open(path, "numpy") as file:
            record = json.loads((file.metadata() or {})[key])
        version = record["format"]
    except (OSError, SafetensorError, LookupError, TypeError, ValueError):
        return None
    if version != known_format:
        raise InputError(f"{path} has format {version}, and this version of mottrack reads format {known_format}.")
    return record


def save_weights(path: Path, network: "nn.Module", key: str, record: dict[str, Any]) -> None:
    """Write a safetensors file, with `record` for `read_record`."""
    from safetensors.torch import save

    state = {name: values.cpu().contiguous() for name, values in network.state_dict().items()}
    with write_atomically(path) as temporary:
        temporary.write_bytes(save(state, {key: json.dumps(record)}))


def read_checkpoint(path: Path) -> Any:
    """Everything in a safetensors or torch file, provided that it is plain data."""
    try:
        return _read(path)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} is no checkpoint, or holds Python objects, whose loading could run any code. If you trust it, "
            "load it where it was made and save only its weights: torch.save(model.state_dict(), ...)."
        ) from error
    except Exception as error:  # a damaged file fails in many ways
        raise InputError(f"{path} is not a readable checkpoint: {type(error).__name__}: {error}") from error


def read_state(path: Path) -> "dict[str, Tensor]":
    """The weights by name, out of a training checkpoint's wrapping and without DataParallel's prefix."""
    import torch

    state = read_checkpoint(path)
    for wrapper in ("state_dict", "model"):
        if isinstance(state, Mapping) and isinstance(state.get(wrapper), Mapping):
            state = state[wrapper]
    if not isinstance(state, Mapping) or not all(isinstance(value, torch.Tensor) for value in state.values()):
        raise InputError(f"{path} holds no weights, neither directly nor under 'state_dict' or 'model'.")
    return {str(name).removeprefix("module."): value for name, value in state.items()}


def _read(path: Path) -> Any:
    import safetensors.torch
    import torch

    with path.open("rb") as file:
        # Told by content, since files in the hub's cache have no suffix: 8 bytes of length, then JSON.
        if file.read(9)[8:] == b"{":
            return safetensors.torch.load_file(path)
        file.seek(0)
        with torch.serialization.safe_globals(_NUMPY_SCALARS), warnings.catch_warnings(action="ignore"):
            # The older model zoos were written by Python 2.
            return torch.load(file, map_location="cpu", weights_only=True, encoding="latin1")


def load_strictly(
    network: "nn.Module", state: "Mapping[str, Tensor]", path: Path, ignore: tuple[str, ...] = ()
) -> "nn.Module":
    """Load `state`, which came from `path`. Names that start with one of `ignore` belong to unused layers."""

    def is_used(name: str) -> bool:
        # Checkpoints from before torch 0.4.1 have no batch counters, and inference reads none.
        return not name.startswith(ignore) and not name.endswith("num_batches_tracked")

    given, wanted = {name: value for name, value in state.items() if is_used(name)}, network.state_dict()
    misshapen = [name for name in given if name in wanted and given[name].shape != wanted[name].shape]
    unfit = f"The weights in {path} do not fit {type(network).__name__}"
    advice = "Check that the model and its options match the file."
    try:  # layers rename the weights of their own earlier versions here
        missing, unexpected = network.load_state_dict(
            {name: value for name, value in given.items() if name not in misshapen}, strict=False
        )
    except RuntimeError as error:
        raise InputError(f"{unfit}: {str(error).splitlines()[1].strip()} {advice}") from None
    faults = {
        "missing": [name for name in missing if is_used(name) and name not in misshapen],
        "unexpected": unexpected,
        "of another shape": misshapen,
        "not finite": [name for name, value in given.items() if not value.isfinite().all()],
    }
    if found := [f"{len(names)} {fault}, such as {names[0]!r}" for fault, names in faults.items() if names]:
        raise InputError(f"{unfit}: {'; '.join(found)}. {advice}")
    return network.eval()
