"""The torch side of a network embedder: running it on a device, and exporting it."""

import warnings
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import nn

from mottrack.api import full_precision, half_precision, upload
from mottrack_plugins.embedders.pixel_scale import UNIT, PixelScale


class TorchEncoder:
    """Runs `network` on `device`. A CUDA device gets crops that were cut there."""

    def __init__(
        self, network: nn.Module, input_size: tuple[int, int], device: str, half: bool = True, scale: PixelScale = UNIT
    ) -> None:
        self.network = network.eval().requires_grad_(False).to(device)
        self.input_size = input_size
        self.gain, self.offset = (upload(factor, device) for factor in scale.factors())
        self.device = device
        # On a CPU our kernel is faster than torch, and mps cannot cut crops in one thread while it encodes in another.
        self.crop_device = device if device.startswith("cuda") else None
        self.half = half and device.startswith("cuda")
        self.batch_size = 8 if device == "cpu" else 256

    @torch.inference_mode()
    def encode(self, crops: Any) -> torch.Tensor:
        crops = upload(crops, self.device)
        # cuDNN plans every layer anew for each batch size, so only powers of two are used.
        padding = (1 << (len(crops) - 1).bit_length()) - len(crops) if crops.is_cuda else 0
        padded = torch.cat([crops, crops[:1].expand(padding, -1, -1, -1)])
        pixels = padded.permute(0, 3, 1, 2).contiguous() * self.gain - self.offset
        vectors = self._run(pixels, self.half)
        # float16 overflows at 65504. Only those crops get other vectors, so that none depends on its batch.
        if self.half and not (finite := vectors.isfinite().all(1, keepdim=True)).all():
            vectors = torch.where(finite, vectors, self._run(pixels, half=False))
        return vectors[: len(crops)]

    def _run(self, pixels: torch.Tensor, half: bool) -> torch.Tensor:
        with half_precision(self.device) if half else full_precision():
            return self.network(pixels).flatten(1).float()


def export_onnx(network: nn.Module, input_size: tuple[int, int], path: Path) -> None:
    """Write `network` with a free batch size."""
    # On a failure the exporter prints the whole graph, whatever `verbose` says.
    quiet = patch.object(torch._C, "_jit_onnx_log", lambda *text: None, create=True)
    with quiet, warnings.catch_warnings(action="ignore"), torch.no_grad():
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
