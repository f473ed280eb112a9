"""The `odesa` embedder: any model that `mottrack train` wrote, bundled or not."""

from collections.abc import Mapping
from typing import Annotated, Any

from mottrack.plugin.entry import Weights
from mottrack_plugins.embedders.network import Half, network_embedder
from mottrack_plugins.odesa.model_file import find_model, load_model, read_description


def odesa(
    weights: Annotated[str, "paper (the paper's HSV64/128 model), plus, or a file from `mottrack train`"] = "paper",
    half: Half = True,
    device: str = "auto",
) -> Any:
    path = find_model(weights)
    size = read_description(path).architecture.size
    return network_embedder(load_model, path, input_size=(size, size), device=device, half=half)


def chosen_weights(options: Mapping[str, Any]) -> Weights:
    path = find_model(options["weights"])
    description = read_description(path)
    return Weights((path,), description.trained_on, description.footage)
