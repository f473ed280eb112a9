"""What the plain and the deformable form have in common: pictures in, one output per query out."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torchvision.transforms.v2 import functional as transforms

# The encoder's output for one picture: a (D, h, w) map per scale.
Features = list[Tensor]

_IMAGENET_MEAN, _IMAGENET_STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


@dataclass(frozen=True)
class Architecture:
    """All that is needed to build a network, short of its weights.

    Attributes:
        config: The transformers configuration of the detector, as a dict.
        classes: The name of each class output.
        short_side: Pictures are scaled to this many pixels on their shorter side,
        long_side: unless the longer one would then exceed this.
    """

    config: dict[str, Any]
    classes: tuple[str, ...]
    short_side: int
    long_side: int


class Queries(NamedTuple):
    """Track queries: the decoder's last output (N, D) for each object, and its box (N, 4) as in `Decoded`."""

    embeddings: Tensor
    boxes: Tensor

    def select(self, rows: Any) -> "Queries":
        return Queries(self.embeddings[rows], self.boxes[rows])


class Decoded(NamedTuple):
    """One frame's outputs: first the track queries in their order, then the object queries.

    Attributes:
        logits: (layers, Q, classes), with a last column for the background where the scores are a softmax.
        boxes: (layers, Q, 4) centre x, centre y, width and height as fractions of the picture.
        embeddings: (Q, D) of the last layer, before the heads.
    """

    logits: Tensor
    boxes: Tensor
    embeddings: Tensor

    def queries(self) -> Queries:
        return Queries(self.embeddings.detach(), self.boxes[-1].detach())


class TrackingNetwork(nn.Module, ABC):
    """A transformers detector whose decoder also takes track queries. It works on one picture at a time."""

    softmax_scores: bool
    model: Any

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture

    @abstractmethod
    def adopt(self, detector: Any, class_rows: Mapping[int, int]) -> None:
        """Start from a trained detector. `class_rows` maps each of our classes that it knows to its own."""

    @abstractmethod
    def encoder_parts(self) -> nn.ModuleList:
        """The modules behind `encode_pixels`."""

    @abstractmethod
    def encode_pixels(self, pixels: Tensor) -> Features:
        """Run the backbone and the encoder on a normalised (1, 3, H, W) picture."""

    @abstractmethod
    def decode(self, features: Features, previous: Features, tracks: Queries) -> Decoded:
        """Decode the track queries and the object queries together. `previous` is the frame before."""

    def frozen_parts(self) -> nn.ModuleList:
        """The modules that do not learn when the encoder does not."""
        return self.encoder_parts()

    @property
    def backbone(self) -> nn.Module:
        return self.model.backbone.model

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def encode(self, image: Tensor) -> Features:
        """The features of an (H, W, 3) uint8 RGB picture."""
        height, width = image.shape[:2]
        limits = self.architecture
        scale = min(limits.short_side / min(height, width), limits.long_side / max(height, width))
        size = [max(1, round(height * scale)), max(1, round(width * scale))]
        pixels = transforms.resize(image.permute(2, 0, 1)[None], size, antialias=True) / 255
        return self.encode_pixels(transforms.normalize(pixels, _IMAGENET_MEAN, _IMAGENET_STD))

    def no_tracks(self) -> Queries:
        width = self.architecture.config["d_model"]
        return Queries(torch.zeros(0, width, device=self.device), torch.zeros(0, 4, device=self.device))

    def probabilities(self, logits: Tensor) -> Tensor:
        """(..., classes) The score of each class, without the background."""
        return logits.softmax(-1)[..., :-1] if self.softmax_scores else logits.sigmoid()


def as_tokens(feature_map: Tensor) -> Tensor:
    """(D, h, w) or (1, D, h, w) -> (1, h * w, D)."""
    return feature_map.flatten(-2).transpose(-1, -2).reshape(1, -1, feature_map.shape[-3])


def as_map(tokens: Tensor, height: int, width: int) -> Tensor:
    """(1, h * w, D) -> (D, h, w)."""
    return tokens[0].T.unflatten(1, (height, width))


def backbone_maps(backbone: nn.Module, pixels: Tensor) -> list[Tensor]:
    """timm's backbones return their maps as they are, and those of transformers in a record."""
    output = backbone(pixels)
    return list(getattr(output, "feature_maps", output))


@torch.no_grad()
def copy_rows(target: Any, source: Any, rows: Mapping[int, int]) -> None:
    """Copy outputs of one linear layer into another. `rows` maps the target's to the source's."""
    target.weight[list(rows)] = source.weight[list(rows.values())]
    target.bias[list(rows)] = source.bias[list(rows.values())]
