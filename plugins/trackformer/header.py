"""What a weights file says about itself. Reading it needs no torch."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from mottrack.errors import InputError
from mottrack.plugin.entry import Weights

FORMAT = 1
KEY = "mottrack.trackformer"

_HOW_TO_TRAIN = (
    "Train some with:\n"
    "  mottrack train trackformer DATA --split train-half --out trackformer.safetensors\n"
    "and then use trackformer:weights=trackformer.safetensors"
)


def read_header(path: Path | None) -> dict[str, Any]:
    """The keys are ``format``, ``architecture``, ``settings``, ``trained_on`` and ``footage``."""
    if path is None:
        raise InputError(f"TrackFormer needs trained weights, and none are bundled. {_HOW_TO_TRAIN}")
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})[KEY])
        version = header["format"]
    except (OSError, SafetensorError, LookupError, TypeError, ValueError):
        problem = "holds no TrackFormer weights, or is damaged" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. {_HOW_TO_TRAIN}") from None
    if version != FORMAT:
        raise InputError(f"{path} has format {version}, and this version of mottrack reads format {FORMAT}.")
    return header


def chosen_weights(options: dict[str, Any]) -> Weights:
    header = read_header(options["weights"])
    return Weights((options["weights"],), header["trained_on"], tuple(header["footage"]))
