"""A network that the user exported to ONNX."""

from pathlib import Path
from typing import Annotated, Any, Literal

from mottrack import Weights
from mottrack.errors import InputError
from mottrack_plugins.embedders.network import Encoder
from mottrack_plugins.embedders.pixel_scale import IMAGENET, UNIT, PixelScale
from mottrack_plugins.embedders.sources import file_weights, local_file

_SCALES = {
    "imagenet": IMAGENET,
    "unit": UNIT,
    "signed": PixelScale((0.5,), (0.5,)),
    "raw": PixelScale((0.0,), (1 / 255,)),
}


def onnx(
    weights: Annotated[Path, "a network from (N, 3, height, width) to vectors; its first output is used"],
    height: Annotated[int | None, "where the network leaves it free"] = None,
    width: Annotated[int | None, "where the network leaves it free"] = None,
    pixels: Annotated[
        Literal["imagenet", "unit", "signed", "raw"], "standardised as for ImageNet, or in 0..1, -1..1 or 0..255"
    ] = "imagenet",
    bgr: Annotated[bool, "the network takes blue first"] = False,
) -> Encoder:
    from mottrack_plugins.embedders.onnx_encoder import OnnxEncoder

    return OnnxEncoder(local_file(weights), (height, width), _SCALES[pixels], bgr)


def onnx_weights(options: dict[str, Any]) -> Weights:
    """The file, and those beside it that hold its weights, as torch's exporter writes them by default."""
    from google.protobuf.message import DecodeError
    from onnx import load_model

    named = file_weights(options)
    (file,) = named.files
    try:
        tensors = load_model(file, format="protobuf", load_external_data=False).graph.initializer
    except DecodeError as error:
        raise InputError(f"{file} is not an ONNX file.") from error
    names = {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
    return Weights((file, *(local_file(file.parent / name) for name in sorted(names))), named.trained_on)
