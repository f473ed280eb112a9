"""The networks. Each takes (N, 3, size, size) RGB in 0..1 and returns (N, outputs), of any length."""

import math
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from mottrack_plugins.embedders.checkpoints import load_strictly, read_state
from mottrack_plugins.odesa.model_file import Architecture, read_description

# Narrow, because they run at the full 64x64: at 8 channels they add a tenth to L2-Net's arithmetic.
FRONT_CHANNELS = 8
_DARKEST = -1.3  # of `to_wheel`'s brightness: the first bin of the histograms


def build_network(architecture: Architecture) -> nn.Module:
    return {"l2net": L2Net, "parts": PartsNet, "plus": PlusNet}[architecture.network](architecture)


def load_model(path: Path) -> nn.Module:
    """The network of a model file, in float32 and in evaluation mode."""
    return load_strictly(build_network(read_description(path).architecture), read_state(path), path)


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


class PartFinder(nn.Module):
    """A residual network for 32x32 crops, whose three scales vote on where the parts of the object are."""

    LEARNED: int  # how many of the vector's last values are learned features; histograms come before them
    part_positions: Tensor

    def __init__(self, widths: tuple[int, int, int], part_positions: Tensor) -> None:
        super().__init__()
        fine, middle, coarse = widths
        stem = _layer(3, fine // 2, 2, kernel=4, affine=True)
        self.fine = nn.Sequential(stem, _layer(fine // 2, fine, affine=True), _Residual(fine))
        self.middle = nn.Sequential(_layer(fine, middle, 2, affine=True), _Residual(middle))
        self.coarse = nn.Sequential(_layer(middle, coarse, 2, affine=True), _Residual(coarse), _Residual(coarse))
        self.votes = nn.ModuleList(nn.Conv2d(width, len(part_positions), 1, bias=False) for width in widths)
        for weights in self.votes.parameters():
            nn.init.zeros_(weights)
        self.register_buffer("part_positions", part_positions)

    def find_parts(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """(N, parts, 1024) weights of the pixels that sum to 1, and (N, features) of the parts and of the whole."""
        fine = self.fine(pixels)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        votes = self.votes[0](fine) + _resized(self.votes[1](middle), 16) + _resized(self.votes[2](coarse), 16)
        logits = self.part_positions + votes
        features = logits.flatten(2).softmax(dim=2) @ fine.flatten(2).transpose(1, 2)
        # Rows are kept and columns averaged, since objects turn about the vertical far more than they tip over.
        features = torch.cat([features.flatten(1), coarse.mean(dim=3).flatten(1)], dim=1)
        return _resized(logits, 32).flatten(2).softmax(dim=2), features

    @torch.no_grad()
    def soften_parts(self, factor: float) -> None:
        """Spread each part over more pixels, by scaling its logits."""
        for weights in (self.part_positions, *self.votes.parameters()):
            weights.mul_(factor)

    def trust_learned_features(self) -> None:
        """Give them more of the vector's length, as they deserve once they have seen real objects."""
        raise NotImplementedError


class PlusNet(PartFinder):
    """The network of `plus`. It describes an object's parts by histograms of colour and of tone, and by features.

    Each of the three blocks has unit length before it is given its share of the squared length.
    """

    LEARNED = 128
    COLOUR_PARTS, TINTS, SHADES = 6, 9, 9
    TONE_PARTS, TONES = 4, 40
    BRIGHTEST = 1.05
    shares: Tensor
    projection: Tensor

    def __init__(self, architecture: Architecture) -> None:
        stripes = torch.cat([_stripes(self.COLOUR_PARTS, 20, 2), _stripes(self.TONE_PARTS, 10, 1)])
        super().__init__((32, 64, 96), stripes)
        histograms = architecture.outputs - self.LEARNED
        # A random projection keeps distances nearly as they are, in a twelfth of the values.
        projection = torch.empty(
            self.COLOUR_PARTS * self.SHADES * self.TINTS**2, histograms - self.TONE_PARTS * self.TONES
        )
        self.register_buffer("projection", nn.init.orthogonal_(projection))
        self.register_buffer("shares", torch.tensor([0.6, 0.25, 0.15]))
        self.head = _dense_head(histograms + len(stripes) * 32 + 4 * 96, self.LEARNED, architecture.dropout)

    def forward(self, rgb: Tensor) -> Tensor:
        pixels = to_wheel(rgb)
        parts, features = self.find_parts(pixels)
        colour_parts, tone_parts = parts.split([self.COLOUR_PARTS, self.TONE_PARTS], dim=1)
        colours = colour_counts(pixels, colour_parts, self.TINTS, self.SHADES, self.BRIGHTEST)
        tones = tone_parts @ _shares(pixels.flatten(2)[:, 2:], _DARKEST, self.BRIGHTEST, self.TONES).transpose(1, 2)
        # Roots let a few pixels of a rare colour, such as a shoe's, count against the many of a common one.
        colours = functional.normalize(_root(colours, 0.25) @ self.projection)
        tones = functional.normalize(_root(tones.flatten(1), 0.4))
        learned = functional.normalize(self.head(torch.cat([16 * colours, 8 * tones, features], dim=1)))
        gains = self.shares.sqrt()
        return torch.cat([gains[0] * colours, gains[1] * tones, gains[2] * learned], dim=1)

    def trust_learned_features(self) -> None:
        self.shares.copy_(torch.tensor([0.35, 0.15, 0.5]))


class PartsNet(PartFinder):
    """A simpler `PlusNet`, which model files may hold: coarse colour histograms of four parts, then features."""

    LEARNED = 140
    colour_share: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__((48, 96, 128), _stripes(4, 10, 4))
        self.part_positions = nn.Parameter(self.part_positions)  # first, as in the stored state of optimisers
        self.log_bin_weights = nn.Parameter(torch.zeros(4 * 5**3))
        self.register_buffer("colour_share", torch.tensor(0.6))
        self.head = _dense_head(4 * (5**3 + 48 + 128), self.LEARNED, architecture.dropout)

    def forward(self, rgb: Tensor) -> Tensor:
        pixels = to_wheel(rgb)
        parts, features = self.find_parts(pixels)
        histograms = _root(colour_counts(pixels, parts, 5, 5, 0.9), 1 / 3)
        learned = self.head(torch.cat([4 * histograms, features], dim=1))
        colours = self.colour_share.sqrt() * functional.normalize(histograms * self.log_bin_weights.exp())
        return torch.cat([colours, (1 - self.colour_share).sqrt() * functional.normalize(learned)], dim=1)

    def trust_learned_features(self) -> None:
        self.colour_share.fill_(0.4)


def colour_counts(pixels: Tensor, parts: Tensor, tints: int, shades: int, brightest: float) -> Tensor:
    """(N, parts x shades x tints²) soft histograms, from `to_wheel` pixels and (N, parts, pixels) weights."""
    across, along, brightness = pixels.flatten(2).split(1, dim=1)
    # Squashed, so that dull colours, which most objects have, get narrow bins.
    across, along = (_shares(axis / (axis.abs() + 0.6), -0.7, 0.7, tints) for axis in (across, along))
    by_tint = (across[:, :, None] * along[:, None]).flatten(1, 2)
    by_shade = (parts[:, :, None] * _shares(brightness, _DARKEST, brightest, shades)[:, None]).flatten(1, 2)
    return (by_shade @ by_tint.transpose(1, 2)).flatten(1)


def _shares(values: Tensor, low: float, high: float, bins: int) -> Tensor:
    """(N, bins, pixels) Each of the (N, 1, pixels) values, divided between the two nearest bins."""
    places = ((values - low) / (high - low)).clamp(0, 1) * (bins - 1)
    return (1 - (places - torch.arange(bins, device=values.device)[:, None]).abs_()).relu_()


def _root(counts: Tensor, power: float) -> Tensor:
    """The constant keeps the gradient finite at 0."""
    return (counts + 1e-4) ** power - 1e-4**power


def _dense_head(inputs: int, outputs: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(
        nn.Dropout(dropout),
        nn.Linear(inputs, 512, bias=False),
        nn.BatchNorm1d(512),
        nn.ReLU(inplace=True),
        nn.Linear(512, outputs, bias=False),
        nn.BatchNorm1d(outputs, affine=False),
    )


def _resized(maps: Tensor, size: int) -> Tensor:
    return functional.interpolate(maps, size=(size, size), mode="bilinear")


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layer = _layer(channels, channels, affine=True)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.layer(features)


def _stripes(count: int, thinness: float, narrowness: float) -> Tensor:
    """(count, 16, 16) logits that start the parts off as horizontal stripes through the middle."""
    axis = torch.linspace(-1, 1, 16)
    centres = torch.linspace(-1 + 1 / count, 1 - 1 / count, count)[:, None, None]
    return -thinness * (axis[:, None] - centres) ** 2 - narrowness * axis**2
