"""The networks. Each takes (N, 3, size, size) RGB in 0..1 and returns (N, outputs), of any length."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from mottrack_plugins.odesa.model_file import Architecture

# Narrow, because they run at the full 64x64: at 8 channels they add a tenth to L2-Net's arithmetic.
FRONT_CHANNELS = 8

PARTS, BINS = 4, 5
HISTOGRAM_LENGTH = PARTS * BINS**3


def build_network(architecture: Architecture) -> nn.Module:
    return {"l2net": L2Net, "parts": PartsNet}[architecture.network](architecture)


def to_gray(rgb: Tensor) -> Tensor:
    red, green, blue = rgb.split(1, dim=1)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def to_hsv(rgb: Tensor) -> Tensor:
    """Hue, saturation and value, each in 0..1. Grey has hue 0."""
    red, green, blue = rgb.split(1, dim=1)
    value = red.maximum(green).maximum(blue)
    chroma = value - red.minimum(green).minimum(blue)
    safe = chroma.clamp_min(1e-6)
    others = torch.where(value == green, (blue - red) / safe + 2, (red - green) / safe + 4)
    sixths = torch.where(value == red, (green - blue) / safe, others)
    return torch.cat([torch.where(sixths < 0, sixths + 6, sixths) / 6, chroma / value.clamp_min(1e-6), value], dim=1)


def to_wheel(rgb: Tensor) -> Tensor:
    """A point on the colour wheel, and log brightness: hue without its wrap-around, and calm in dark pixels."""
    red, green, blue = rgb.split(1, dim=1)
    brightness = (red + green + blue) / 3 + 0.08
    across, along = (red - green) / brightness, (red + green - 2 * blue) / (math.sqrt(3) * brightness)
    return torch.cat([2 * across, 2 * along, brightness.log() + 1], dim=1)


COLOURS: dict[str, Callable[[Tensor], Tensor]] = {"gray": to_gray, "rgb": torch.clone, "hsv": to_hsv}


def _layer(inputs: int, outputs: int, stride: int = 1, kernel: int = 3, affine: bool = False) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs, affine=affine), nn.ReLU(inplace=True))


class L2Net(nn.Module):
    """L2-Net (Tian et al. 2017). For 64x64 patches, ODESA's three extra layers first halve the size."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.convert = COLOURS[architecture.colour]
        self.standardised_axes = {"patch": (1, 2, 3), "channel": (2, 3), "none": ()}[architecture.standardise]
        channels = 1 if architecture.colour == "gray" else 3
        front = [(FRONT_CHANNELS, 1), (FRONT_CHANNELS, 2), (FRONT_CHANNELS, 1)] if architecture.size == 64 else []
        self.layers = nn.Sequential()
        for width, stride in [*front, (32, 1), (32, 1), (64, 2), (64, 1), (128, 2), (128, 1)]:
            self.layers.append(_layer(channels, width, stride))
            channels = width
        self.head = nn.Sequential(
            nn.Dropout(architecture.dropout),
            nn.Conv2d(channels, architecture.outputs, 8, bias=False),
            nn.BatchNorm2d(architecture.outputs, affine=False),
            nn.Flatten(),
        )
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.xavier_uniform_(module.weight)

    def forward(self, rgb: Tensor) -> Tensor:
        patches = self.convert(rgb)
        if axes := self.standardised_axes:
            patches = patches - patches.mean(axes, keepdim=True)
            patches = patches * (patches.square().mean(axes, keepdim=True) + 1e-5).rsqrt()
        else:
            patches = patches - 0.5
        return self.head(self.layers(patches))


class PartsNet(nn.Module):
    """The network of `plus`, for 32x32 crops. It finds the parts of the object, and describes them in two ways.

    The first `HISTOGRAM_LENGTH` values are a soft colour histogram of each part, and the rest are learned features.
    Each half has unit length before `colour_share` of the squared length is given to the first.
    """

    colour_share: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.fine = nn.Sequential(_layer(3, 24, 2, kernel=4, affine=True), _layer(24, 48, affine=True), _Residual(48))
        self.middle = nn.Sequential(_layer(48, 96, 2, affine=True), _Residual(96))
        self.coarse = nn.Sequential(_layer(96, 128, 2, affine=True), _Residual(128), _Residual(128))
        self.votes = nn.ModuleList(nn.Conv2d(width, PARTS, 1, bias=False) for width in (48, 96, 128))
        for weights in self.votes.parameters():
            nn.init.zeros_(weights)
        self.part_positions = nn.Parameter(_stripes(PARTS, 16))
        self.log_bin_weights = nn.Parameter(torch.zeros(HISTOGRAM_LENGTH))
        self.register_buffer("colour_share", torch.tensor(0.6))
        pooled, learned = HISTOGRAM_LENGTH + PARTS * 48 + 4 * 128, architecture.outputs - HISTOGRAM_LENGTH
        self.head = nn.Sequential(
            nn.Dropout(architecture.dropout),
            nn.Linear(pooled, 512, bias=False),
            nn.BatchNorm1d(512),
            nn.ReLU(inplace=True),
            nn.Linear(512, learned, bias=False),
            nn.BatchNorm1d(learned, affine=False),
        )

    def forward(self, rgb: Tensor) -> Tensor:
        pixels = to_wheel(rgb)
        fine = self.fine(pixels)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        logits = self.part_positions + self.votes[0](fine)
        logits = logits + _resized(self.votes[1](middle), 16) + _resized(self.votes[2](coarse), 16)
        histograms = soft_histograms(pixels, _resized(logits, 32).flatten(2).softmax(dim=2))
        parts = logits.flatten(2).softmax(dim=2) @ fine.flatten(2).transpose(1, 2)
        # Rows are kept and columns averaged, since objects turn about the vertical far more than they tip over.
        learned = self.head(torch.cat([4 * histograms, parts.flatten(1), coarse.mean(dim=3).flatten(1)], dim=1))
        colours = self.colour_share.sqrt() * functional.normalize(histograms * self.log_bin_weights.exp())
        return torch.cat([colours, (1 - self.colour_share).sqrt() * functional.normalize(learned)], dim=1)

    @torch.no_grad()
    def soften_parts(self, factor: float) -> None:
        """Spread each part over more pixels, by scaling its logits."""
        for weights in (self.part_positions, *self.votes.parameters()):
            weights.mul_(factor)


def soft_histograms(pixels: Tensor, parts: Tensor) -> Tensor:
    """(N, HISTOGRAM_LENGTH) cube roots, from `to_wheel` pixels and (N, PARTS, pixels) weights that sum to 1."""
    across, along, brightness = pixels.flatten(2).split(1, dim=1)
    # Squashed, so that dull colours, which most objects have, get narrow bins.
    across, along = (_shares(axis / (axis.abs() + 0.6), -0.7, 0.7) for axis in (across, along))
    tints = (across[:, :, None] * along[:, None]).flatten(1, 2)
    tones = (parts[:, :, None] * _shares(brightness, -1.3, 0.9)[:, None]).flatten(1, 2)
    return ((tones @ tints.transpose(1, 2)).flatten(1) + 1e-4) ** (1 / 3) - 1e-4 ** (1 / 3)


def _shares(values: Tensor, low: float, high: float) -> Tensor:
    """(N, BINS, pixels) Each of the (N, 1, pixels) values, divided between the two nearest bins."""
    places = ((values - low) / (high - low)).clamp(0, 1) * (BINS - 1)
    return (1 - (places - torch.arange(BINS, device=values.device)[:, None]).abs()).relu()


def _resized(maps: Tensor, size: int) -> Tensor:
    return functional.interpolate(maps, size=(size, size), mode="bilinear")


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layer = _layer(channels, channels, affine=True)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.layer(features)


def _stripes(count: int, size: int) -> Tensor:
    """(count, size, size) logits that start the parts off as horizontal stripes through the middle."""
    axis = torch.linspace(-1, 1, size)
    centres = torch.linspace(-0.7, 0.7, count)[:, None, None]
    return -10 * (axis[:, None] - centres) ** 2 - 4 * axis**2
