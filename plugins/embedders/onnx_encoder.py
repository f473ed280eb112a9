"""Runs an ONNX network on the CPU: the `onnx` embedder, and the exports of the others."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray

from mottrack import Weights
from mottrack.api import InputError, cpu_threads
from mottrack_plugins.embedders.checkpoints import file_weights, local_file
from mottrack_plugins.embedders.pixel_scale import IMAGENET, UNIT, PixelScale

FLOAT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}
SCALES = {
    "imagenet": IMAGENET,
    "unit": UNIT,
    "signed": PixelScale((0.5,), (0.5,)),
    "raw": PixelScale((0.0,), (1 / 255,)),
}


class OnnxEncoder:
    """Feeds a network (N, 3, height, width) pixels.

    Args:
        path: An ONNX file, or its content.
        size: Height and width, where the network leaves them free; otherwise None or the network's own.
        weights: The values of the initializers that a graph declares as external, by name.
    """

    def __init__(
        self,
        path: Path | bytes,
        size: tuple[int | None, int | None],
        scale: PixelScale,
        bgr: bool = False,
        weights: dict[str, NDArray[Any]] | None = None,
    ) -> None:
        name = path if isinstance(path, Path) else "The network"
        self.session = open_session(path, weights or {})
        inputs = self.session.get_inputs()
        shape = [length if isinstance(length, int) and length > 0 else None for length in inputs[0].shape]
        if len(inputs) != 1 or len(shape) != 4 or shape[1] not in (3, None) or inputs[0].type not in FLOAT_TYPES:
            found = ", ".join(f"{each.type} {each.shape}" for each in inputs)
            raise InputError(f"{name} must take one float input of shape (N, 3, height, width); it takes {found}.")
        height, width = (fixed or asked for fixed, asked in zip(shape[2:], size, strict=True))
        if height is None or width is None:
            raise InputError(f"{name} leaves its input size free. Add the options height=...,width=...")
        if size[0] not in (None, height) or size[1] not in (None, width):
            raise InputError(f"{name} only takes height={height},width={width}.")
        self.input_size = (height, width)
        self.input_name, self.input_type = inputs[0].name, FLOAT_TYPES[inputs[0].type]
        self.output_name = self.session.get_outputs()[0].name
        self.fixed_batch = shape[0]
        # Few pixels at a time keep the feature maps in the processor's cache: OSNet is fastest at 4 to 8 crops.
        self.step = max(1, 2**17 // (height * width))
        # A thread for each share of the crops scales better than threads within each of a small network's layers.
        self.threads = cpu_threads()
        self.batch_size = 64 * self.threads
        self.pool = ThreadPoolExecutor(self.threads, "mottrack-onnx")
        self.channels = slice(None, None, -1 if bgr else 1)
        self.gain, self.offset = (factor[self.channels] for factor in scale.factors())

    def encode(self, crops: NDArray[np.uint8]) -> NDArray[Any]:
        step = self.fixed_batch or min(self.step, math.ceil(len(crops) / self.threads))
        shares = [crops[start : start + step] for start in range(0, len(crops), step)]
        return np.concatenate(list((self.pool.map if self.threads > 1 else map)(self.run, shares)))

    def run(self, crops: NDArray[np.uint8]) -> NDArray[Any]:
        """One pass of the network."""
        pixels = crops.transpose(0, 3, 1, 2)[:, self.channels].astype(np.float32, order="C")
        pixels *= self.gain
        pixels -= self.offset
        if self.fixed_batch:
            pixels = np.resize(pixels, (self.fixed_batch, *pixels.shape[1:]))
        (vectors,) = self.session.run([self.output_name], {self.input_name: np.asarray(pixels, self.input_type)})
        return vectors.reshape(len(pixels), -1)[: len(crops)]


def onnx(
    weights: Annotated[Path, "a network from (N, 3, height, width) to vectors; its first output is used"],
    height: Annotated[int | None, "where the network leaves it free"] = None,
    width: Annotated[int | None, "where the network leaves it free"] = None,
    pixels: Annotated[
        Literal["imagenet", "unit", "signed", "raw"], "standardised as for ImageNet, or in 0..1, -1..1 or 0..255"
    ] = "imagenet",
    bgr: Annotated[bool, "the network takes blue first"] = False,
) -> OnnxEncoder:
    return OnnxEncoder(local_file(weights), (height, width), SCALES[pixels], bgr)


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


def open_session(path: Path | bytes, weights: dict[str, NDArray[Any]], threads: int = 1) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library loads
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # its errors arrive as exceptions too
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in weights.values()]
    if values:  # the session copies them
        options.add_external_initializers(list(weights), values)
    try:
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its exceptions share no base class
        raise InputError(
            f"onnxruntime cannot load {path if isinstance(path, Path) else 'the network'}: {error}"
        ) from error
