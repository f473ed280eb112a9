"""The networks of `auto` on disk, and what they have seen."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from mottrack import Weights
from mottrack.api import InputError

FORMAT, FIRST_FORMAT = "mottrack-auto/2", "mottrack-auto/1"
BUNDLED = Path(__file__).with_name("weights") / "auto.safetensors"

Layers = tuple[NDArray[np.float32], ...]  # three matrices of (inputs + 1, outputs), each with its bias as the last row


@dataclass(frozen=True)
class Networks:
    """Perceptrons by name.

    Attributes:
        trained_on: The labelled data that they learned from, in words; empty for simulation alone.
        footage: Its fingerprints.
    """

    layers: Mapping[str, Layers]
    format: str = FORMAT
    trained_on: str = ""
    footage: tuple[str, ...] = ()

    def save(self, file: Path) -> None:
        tensors = {f"{name}.{at}": matrix for name, layers in self.layers.items() for at, matrix in enumerate(layers)}
        header = {"format": self.format, "trained_on": self.trained_on, "footage": json.dumps(self.footage)}
        save_file(tensors, file, header)


def read_networks(file: Path | None) -> Networks:
    try:
        with safe_open(file or BUNDLED, "numpy") as opened:
            header = opened.metadata() or {}
            if header.get("format") not in (FORMAT, FIRST_FORMAT):
                raise InputError(f"{file} does not hold networks for `auto` in the format {FORMAT} or {FIRST_FORMAT}.")
            names = {key.partition(".")[0] for key in opened.keys()}  # noqa: SIM118
            layers = {name: tuple(opened.get_tensor(f"{name}.{at}") for at in range(3)) for name in names}
    except SafetensorError as error:
        raise InputError(f"{file} is not a whole safetensors file of networks for `auto`: {error}") from None
    if file and header["format"] == FORMAT and _shapes(layers) != _shapes(read_networks(None).layers):
        raise InputError(f"{file} does not hold networks of the shapes that the format {FORMAT} has.")
    return Networks(
        layers, header["format"], header.get("trained_on", ""), tuple(json.loads(header.get("footage", "[]")))
    )


def _shapes(networks: Mapping[str, Layers]) -> dict[str, list[tuple[int, ...]]]:
    return {name: [matrix.shape for matrix in layers] for name, layers in networks.items()}


def describe_weights(options: Mapping[str, Any]) -> Weights:
    networks = read_networks(options["weights"])
    return Weights(
        (options["weights"] or BUNDLED,),
        networks.trained_on or ("" if options["weights"] else "simulated scenes"),
        footage=networks.footage,
    )
