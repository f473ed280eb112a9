"""The `odesa` embedder: any model that `mottrack train` wrote, bundled or not."""

from collections.abc import Mapping
from typing import Annotated, Any

from mottrack import Weights
from mottrack.api import InputError, resolve_device
from mottrack_plugins.embedders.network import Encoder, Half, network_embedder
from mottrack_plugins.embedders.onnx_encoder import OnnxEncoder
from mottrack_plugins.embedders.pixel_scale import UNIT
from mottrack_plugins.odesa.model_file import find_model, read_description, read_graph


def odesa(
    weights: Annotated[str, "paper (the paper's HSV64/128 model), plus, or a file from `mottrack train`"] = "paper",
    half: Half = True,
    device: str = "auto",
) -> Encoder:
    path = find_model(weights)
    size = read_description(path).architecture.size
    if resolve_device(device) != "cpu":
        from mottrack_plugins.odesa.networks import load_model

        return network_embedder(load_model, path, input_size=(size, size), device=device, half=half)
    graph, values = read_graph(path)
    try:
        return OnnxEncoder(graph, (size, size), UNIT, weights=values)
    except InputError as error:
        raise InputError(f"The weights in {path} do not fit its network: {error.__cause__}") from None


def chosen_weights(options: Mapping[str, Any]) -> Weights:
    path = find_model(options["weights"])
    description = read_description(path)
    return Weights((path,), description.trained_on, description.footage)
