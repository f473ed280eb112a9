"""The networks. Each takes (N, 3, size, size) RGB in 0..1 and returns (N, outputs), not yet of unit length."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from mottrack_plugins.odesa.model_file import Architecture

# Narrow, because they run at the full 64x64: at 8 channels they add a tenth to L2-Net's arithmetic.
FRONT_CHANNELS = 8


def build_network(architecture: Architecture) -> nn.Module:
    return L2Net(architecture) if architecture.network == "l2net" else PlusNet(architecture)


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


COLOURS = {"gray": to_gray, "rgb": torch.clone, "hsv": to_hsv, "wheel": to_wheel}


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


class PlusNet(nn.Module):
    """A residual network that describes shape, and decides where the parts of the object are.

    Per-pixel colour features are averaged over each part, like a histogram whose bins and regions are both learned.
    """

    PARTS, COLOUR_FEATURES = 6, 32

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.convert = COLOURS[architecture.colour]
        self.fine = nn.Sequential(
            _layer(3, 24, 2, kernel=4, affine=True), _layer(24, 48, architecture.size // 32, affine=True), _Residual(48)
        )
        self.middle = nn.Sequential(_layer(48, 96, 2, affine=True), _Residual(96))
        self.coarse = nn.Sequential(_layer(96, 128, 2, affine=True), _Residual(128), _Residual(128))
        self.parts = nn.ModuleList(nn.Conv2d(width, self.PARTS, 1) for width in (48, 96, 128))
        self.part_positions = nn.Parameter(_stripes(self.PARTS, 16))
        self.colours = nn.Sequential(
            nn.AvgPool2d(2), _layer(3, self.COLOUR_FEATURES, kernel=1, affine=True),
            _layer(self.COLOUR_FEATURES, self.COLOUR_FEATURES, kernel=1, affine=True), nn.AvgPool2d(architecture.size // 32),
        )  # fmt: skip
        pooled = self.PARTS * (self.COLOUR_FEATURES + 48) + 128 * 4
        self.head = nn.Sequential(
            nn.BatchNorm1d(pooled),
            nn.Dropout(architecture.dropout),
            nn.Linear(pooled, 512, bias=False),
            nn.BatchNorm1d(512),
            nn.ReLU(inplace=True),
            nn.Linear(512, architecture.outputs, bias=False),
            nn.BatchNorm1d(architecture.outputs, affine=False),
        )

    def forward(self, rgb: Tensor) -> Tensor:
        pixels = self.convert(rgb)
        fine = self.fine(pixels)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        logits = self.part_positions + self.parts[0](fine)
        for vote in (self.parts[1](middle), self.parts[2](coarse)):
            logits = logits + functional.interpolate(vote, size=(16, 16), mode="bilinear")
        local = torch.cat([self.colours(pixels), fine], dim=1).flatten(2)
        parts = logits.flatten(2).softmax(dim=2) @ local.transpose(1, 2)
        # Rows are kept and columns averaged, since objects turn about the vertical far more than they tip over.
        return self.head(torch.cat([parts.flatten(1), coarse.mean(dim=3).flatten(1)], dim=1))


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
    return -8 * (axis[:, None] - centres) ** 2 - 3 * axis**2
