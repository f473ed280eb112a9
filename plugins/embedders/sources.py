"""Finds weight files, on disk or on the Hugging Face hub, without importing torch."""

import os
from pathlib import Path
from typing import Any

from mottrack import Weights
from mottrack.errors import InputError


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
