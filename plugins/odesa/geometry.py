"""Batches of 3x3 maps, and the random numbers that they are drawn from. A patch spans -1..1 in x and y."""

import torch
from torch import Tensor
from torch.nn import functional


class Dice:
    """Draws tensors of one shape on one device, from torch's seeded generator."""

    def __init__(self, device: torch.device, *shape: int) -> None:
        self.device, self.shape = device, shape

    def uniform(self, low: float = 0, high: float = 1) -> Tensor:
        return torch.empty(self.shape, device=self.device).uniform_(low, high)

    def within(self, limit: float) -> Tensor:
        return self.uniform(-limit, limit)

    def normal(self, deviation: float) -> Tensor:
        return deviation * torch.randn(self.shape, device=self.device)

    def factor(self, deviation: float) -> Tensor:
        """Log-normal around 1."""
        return self.normal(deviation).exp()

    def chance(self, probability: float) -> Tensor:
        return self.uniform() < probability

    def mirror(self, probability: float = 0.5) -> Tensor:
        """-1 with this probability, else 1."""
        return 1 - 2 * self.chance(probability)

    def below(self, count: Tensor | int) -> Tensor:
        return torch.randint(2**62, self.shape, device=self.device) % count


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


def resample(patches: Tensor, maps: Tensor, padding: str = "zeros") -> Tensor:
    """Read each of the (N, C, size, size) patches at the points that its map gives."""
    grid = torch.stack(project(maps, *pixel_centres(patches.shape[-1], patches.device)), dim=-1)
    return functional.grid_sample(patches, grid, padding_mode=padding, align_corners=False)
