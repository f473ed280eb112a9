"""What all training pairs are made with: random numbers, 3x3 maps, and patches sampled through them.

A patch spans -1..1 in x and y. Batches of patches are (N, 3, size, size) RGB in 0..1.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mottrack.api import load_cv2

LEVELS = 4


class Dice:
    """Draws tensors of one shape on one device, from torch's seeded generator.

    With `rows`, row i of a draw repeats its row `rows[i]`, so that the members of a group get the same numbers.
    """

    def __init__(self, device: torch.device, *shape: int, rows: Tensor | slice = slice(None)) -> None:
        self.device, self.shape, self.rows = device, shape, rows

    def uniform(self, low: float = 0, high: float = 1) -> Tensor:
        return torch.empty(self.shape, device=self.device).uniform_(low, high)[self.rows]

    def within(self, limit: float) -> Tensor:
        return self.uniform(-limit, limit)

    def normal(self, deviation: float) -> Tensor:
        return deviation * torch.randn(self.shape, device=self.device)[self.rows]

    def factor(self, deviation: float) -> Tensor:
        """Log-normal around 1."""
        return self.normal(deviation).exp()

    def chance(self, probability: float) -> Tensor:
        return self.uniform() < probability

    def mirror(self, probability: float = 0.5) -> Tensor:
        """-1 with this probability, else 1."""
        return 1 - 2 * self.chance(probability)

    def below(self, count: Tensor | int) -> Tensor:
        return torch.randint(2**62, self.shape, device=self.device)[self.rows] % count


def affine(x: Tensor, y: Tensor, x_scale: Tensor, y_scale: Tensor, angle: Tensor) -> Tensor:
    """(..., 3, 3) maps that scale, then rotate, then move to x, y."""
    cos, sin, zero = angle.cos(), angle.sin(), torch.zeros_like(x)
    entries = [x_scale * cos, -y_scale * sin, x, x_scale * sin, y_scale * cos, y, zero, zero, zero + 1]
    return torch.stack(entries, dim=-1).unflatten(-1, (3, 3))


def project(maps: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Apply (N, 3, 3) maps to points whose coordinates broadcast to (N, H, W)."""
    u, v, w = (row[0] * x + (row[1] * y + row[2]) for row in maps.permute(1, 2, 0)[..., None, None])
    return u / w, v / w


def pixel_centres(size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """x as (1, size) and y as (size, 1)."""
    axis = torch.linspace(-1 + 1 / size, 1 - 1 / size, size, device=device)
    return axis[None], axis[:, None]


def add_noise(crops: Tensor, most: float) -> Tensor:
    """Sensor noise, with a deviation of up to `most`."""
    return (crops + torch.randn_like(crops) * Dice(crops.device, len(crops), 1, 1, 1).uniform(0, most)).clamp(0, 1)


class Atlas:
    """Pictures of any sizes and their halvings in one flat array, a pixel to an int32, to sample whole batches from.

    Attributes:
        sizes: (pictures, 2) width and height.
    """

    def __init__(self, pictures: Sequence[NDArray[np.uint8]], device: str) -> None:
        cv2 = load_cv2()
        sizes = torch.tensor([picture.shape[1::-1] for picture in pictures])
        level_sizes = torch.stack([(sizes + 2**level - 1) // 2**level for level in range(LEVELS)], dim=1)
        areas = level_sizes.prod(dim=2)
        starts = areas.flatten().cumsum(0).view_as(areas) - areas
        self._pixels = torch.empty(int(areas.sum()), dtype=torch.int32, device=device)
        for picture, offsets in zip(pictures, starts.tolist(), strict=True):
            level = cv2.cvtColor(picture, cv2.COLOR_RGB2RGBA)
            for start in offsets:
                packed = torch.from_numpy(level.view(np.int32).ravel())
                self._pixels[start : start + len(packed)] = packed
                level = cv2.pyrDown(level)
        self.sizes, self._level_sizes, self._starts = sizes.to(device), level_sizes.to(device), starts.to(device)

    def draw_spots(self, dice: Dice, least_pixels: float, most_pixels: float) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Random places: picture, x, y and radius."""
        pictures = dice.below(len(self.sizes))
        width, height = self.sizes[pictures].unbind(-1)
        radius = least_pixels * (most_pixels / least_pixels) ** dice.uniform()
        return pictures, width * dice.uniform(0.15, 0.85), height * dice.uniform(0.15, 0.85), radius

    def sample(self, pictures: Tensor, maps: Tensor, size: int) -> Tensor:
        """(N, 3, size, size) RGB in 0..1. The (N, 3, 3) maps lead from the square -1..1 to pixels of `pictures`."""
        x, y = project(maps, *pixel_centres(size, maps.device))
        width = torch.hypot(x[:, 0, -1] - x[:, 0, 0], y[:, 0, -1] - y[:, 0, 0])
        height = torch.hypot(x[:, -1, 0] - x[:, 0, 0], y[:, -1, 0] - y[:, 0, 0])
        # The level whose pixels are nearest in size to the patch's, against aliasing.
        levels = ((width * height).sqrt() / size).log2().round().clamp(0, LEVELS - 1).long()[:, None, None]
        return self.read(pictures[:, None, None], x, y, levels).permute(0, 3, 1, 2)

    def read(self, pictures: Tensor, x: Tensor, y: Tensor, levels: Tensor | int = 0) -> Tensor:
        """(..., 3) bilinear RGB in 0..1 at full-size pixel coordinates. Beyond a picture its border continues."""
        width, height = self._level_sizes[pictures, levels].unbind(-1)
        x, y = (x / 2**levels).clamp_min(0).minimum(width - 1), (y / 2**levels).clamp_min(0).minimum(height - 1)
        column, row = x.long(), y.long()
        corner = self._starts[pictures, levels] + row * width + column
        right, down = (column < width - 1).long(), (row < height - 1) * width
        across, along = (x - column)[..., None], (y - row)[..., None]
        top = self._colour(corner).lerp(self._colour(corner + right), across)
        bottom = self._colour(corner + down).lerp(self._colour(corner + down + right), across)
        return top.lerp(bottom, along) / 255

    def _colour(self, positions: Tensor) -> Tensor:
        return self._pixels[positions].unsqueeze(-1).view(torch.uint8)[..., :3].float()
