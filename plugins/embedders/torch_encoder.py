"""The torch side of a network embedder: running it on a device, and exporting it."""

import warnings
from pathlib import Path
from typing import Any

import torch
from torch import nn

from mottrack.devices import half_precision, upload
from mottrack_plugins.embedders.pixel_scale import UNIT, PixelScale


class TorchEncoder:
    """Runs `network` on `device`. A GPU gets crops that were cut there."""

    def __init__(
        self, network: nn.Module, input_size: tuple[int, int], device: str, half: bool = True, scale: PixelScale = UNIT
    ) -> None:
        self.network = network.eval().requires_grad_(False).to(device)
        self.input_size = input_size
        self.gain, self.offset = (upload(factor, device) for factor in scale.factors())
        self.device = device
        self.crop_device = None if device == "cpu" else device  # the CPU kernel is faster than torch
        self.half = half and device.startswith("cuda")
        self.batch_size = 8 if device == "cpu" else 256

    @torch.inference_mode()
    def encode(self, crops: Any) -> torch.Tensor:
        crops = upload(crops, self.device)
        # cuDNN plans every layer anew for each batch size, so only powers of two are used.
        padding = (1 << (len(crops) - 1).bit_length()) - len(crops) if crops.is_cuda else 0
        padded = torch.cat([crops, crops[:1].expand(padding, -1, -1, -1)])
        pixels = padded.permute(0, 3, 1, 2).contiguous() * self.gain - self.offset
        with half_precision(self.device, self.half):
            vectors = self.network(pixels)
        if self.half and not vectors.isfinite().all():  # float16 overflows at 65504
            vectors = self.network(pixels)
        return vectors[: len(crops)].float()


def export_onnx(network: nn.Module, input_size: tuple[int, int], path: Path) -> None:
    """Write `network` with a free batch size."""
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            network.eval(),
            (torch.zeros(2, 3, *input_size),),
            str(path),
            input_names=["pixels"],
            output_names=["vectors"],
            dynamic_axes={"pixels": {0: "crops"}, "vectors": {0: "crops"}},
            opset_version=20,
            dynamo=False,  # the newer exporter needs onnxscript
        )
