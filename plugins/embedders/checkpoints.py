"""Loads checkpoints without running their code, and only when every weight fits."""

import pickle
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import nn

from mottrack.errors import InputError

# torchreid stores its rank-1 score as a NumPy scalar; NumPy 2 moved the function that rebuilds one.
_rebuild_scalar = np.float32().__reduce__()[0]
_NUMPY_SCALARS: list[Any] = [
    _rebuild_scalar,
    (_rebuild_scalar, "numpy.core.multiarray.scalar"),
    np.dtype,
    *(type(np.dtype(name)) for name in ("float32", "float64", "int32", "int64")),
]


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


def read_state(path: Path) -> dict[str, torch.Tensor]:
    """The weights by name, out of a training checkpoint's wrapping and without DataParallel's prefix."""
    state = read_checkpoint(path)
    for wrapper in ("state_dict", "model"):
        if isinstance(state, Mapping) and isinstance(state.get(wrapper), Mapping):
            state = state[wrapper]
    if not isinstance(state, Mapping) or not all(isinstance(value, torch.Tensor) for value in state.values()):
        raise InputError(f"{path} holds no weights, neither directly nor under 'state_dict' or 'model'.")
    return {str(name).removeprefix("module."): value for name, value in state.items()}


def _read(path: Path) -> Any:
    with path.open("rb") as file:
        # Told by content, since files in the hub's cache have no suffix: 8 bytes of length, then JSON.
        if file.read(9)[8:] == b"{":
            return safetensors.torch.load_file(path)
        file.seek(0)
        with torch.serialization.safe_globals(_NUMPY_SCALARS), warnings.catch_warnings(action="ignore"):
            # The older model zoos were written by Python 2.
            return torch.load(file, map_location="cpu", weights_only=True, encoding="latin1")


def load_strictly(
    network: nn.Module, state: Mapping[str, torch.Tensor], path: Path, ignore: tuple[str, ...] = ()
) -> nn.Module:
    """Load `state`, which came from `path`. Names that start with one of `ignore` belong to unused layers."""

    def used(weights: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        # Checkpoints from before torch 0.4.1 have no batch counters, and inference reads none.
        return {k: v for k, v in weights.items() if not k.startswith(ignore) and not k.endswith("num_batches_tracked")}

    given, wanted = used(state), used(network.state_dict())
    faults = {
        "missing": [name for name in wanted if name not in given],
        "unexpected": [name for name in given if name not in wanted],
        "of another shape": [name for name in wanted if name in given and given[name].shape != wanted[name].shape],
        "not finite": [name for name, value in given.items() if not value.isfinite().all()],
    }
    if found := [f"{len(names)} {fault}, such as {names[0]!r}" for fault, names in faults.items() if names]:
        raise InputError(
            f"The weights in {path} do not fit {type(network).__name__}: {'; '.join(found)}. "
            "Check that the model and its options match the file."
        )
    network.load_state_dict(given, strict=False)
    return network.eval()
