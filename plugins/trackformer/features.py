"""A frozen backbone and encoder, whose outputs may be kept on disk."""

import copy
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
import xxhash
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from mottrack.api import InputError, cache_folder, upload, write_atomically
from mottrack.data.pictures import Picture
from mottrack_plugins.trackformer.network import Features, TrackingNetwork

_VERSION = 1  # raise it when `TrackingNetwork.encode` changes
_FROZEN_NORM_EPSILON = 1e-5


class FrozenEncoder:
    """Features are always rounded to float16, so that a result does not depend on whether they came from disk.

    Files are named by the content of the picture and of the frozen weights. All the checkpoints that were trained
    from one detector at one picture size therefore share them.
    """

    def __init__(self, network: TrackingNetwork) -> None:
        self.network = network

    def encode(self, image: Picture) -> Features:
        return [level.float() for level in self._compute(image)]

    def encode_cached(self, image: Picture) -> Features:
        path = self._path(image)
        try:
            return self.load(path)
        except (OSError, SafetensorError):
            return self._save(path, image)

    def store(self, image: Picture) -> Path:
        """Make sure that the picture's features are on disk, for `load`."""
        self.encode_cached(image)
        return self._path(image)

    def load(self, path: Path) -> Features:
        levels = load_file(path)
        return [levels[str(level)].to(self.network.device).float() for level in range(len(levels))]

    def _save(self, path: Path, image: Picture) -> Features:
        levels = self._compute(image)
        with write_atomically(path) as temporary:
            save_file({str(level): values.cpu() for level, values in enumerate(levels)}, temporary)
        return [level.float() for level in levels]

    @torch.no_grad()
    def _compute(self, image: Picture) -> Features:
        if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
            raise InputError(f"A picture must be (H, W, 3) uint8 RGB, not {image.shape} {image.dtype}.")
        return [level.half().contiguous() for level in self._fused.encode(upload(image, str(self.network.device)))]

    def _path(self, image: Picture) -> Path:
        picture = xxhash.xxh3_128(str(image.shape).encode())
        picture.update(np.ascontiguousarray(image).data)
        name = xxhash.xxh3_128_hexdigest((self._digest + picture.hexdigest()).encode())
        return cache_folder() / "features" / f"{name}.safetensors"

    @cached_property
    def _digest(self) -> str:
        sizes = self.network.architecture
        digest = xxhash.xxh3_128(f"{_VERSION} {self.network.device.type} {sizes.short_side} {sizes.long_side}".encode())
        digest.update(repr(self.network.encoder_parts()).encode())  # strides and dilations are in no tensor
        for values in self.network.encoder_parts().state_dict().values():
            digest.update(values.cpu().contiguous().numpy().data)
        return digest.hexdigest()

    @cached_property
    def _fused(self) -> TrackingNetwork:
        """A copy whose frozen batch norms are folded into the convolutions before them."""
        network = copy.deepcopy(self.network).eval()
        for parent in list(network.backbone.modules()):
            for (_, convolution), (name, norm) in pairwise(list(parent.named_children())):
                if isinstance(convolution, nn.Conv2d) and type(norm).__name__.endswith("FrozenBatchNorm2d"):
                    mean, variance, scale, shift = map(
                        norm.get_buffer, ("running_mean", "running_var", "weight", "bias")
                    )
                    convolution.weight, convolution.bias = fuse_conv_bn_weights(
                        convolution.weight, convolution.bias, mean, variance, _FROZEN_NORM_EPSILON, scale, shift
                    )
                    parent.set_submodule(name, nn.Identity())
        network.backbone.to(memory_format=torch.channels_last)
        return network
