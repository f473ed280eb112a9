"""What light, a camera and a detector do to a crop. Crops are (N, 3, size, size) RGB in 0..1."""

import torch
from torch import Tensor
from torch.nn import functional

from mottrack_plugins.odesa.geometry import Dice, affine, pixel_centres


def draw_box_errors(dice: Dice, strength: float = 1) -> Tensor:
    """Maps from a detector's box to the true one. Sides err more than top and bottom, since limbs move sideways."""
    return affine(
        dice.normal(0.14 * strength),
        dice.normal(0.06 * strength),
        dice.factor(0.16 * strength),
        dice.factor(0.07 * strength),
        dice.normal(0.04 * strength),
    )


def change_light(crops: Tensor, strength: float = 1) -> Tensor:
    """Exposure, white balance, a shadow across the crop, gamma, haze and sensor noise."""
    crop, channel = Dice(crops.device, len(crops), 1, 1, 1), Dice(crops.device, len(crops), 3, 1, 1)
    x, y = pixel_centres(crops.shape[-1], crops.device)
    exposure = crop.normal(0.15) + channel.normal(0.025) + crop.normal(0.1) * x + crop.normal(0.08) * y
    crops = (crops * (strength * exposure).exp()).clamp(0, 1) ** crop.factor(0.06 * strength)
    return add_noise(crops + crop.normal(0.012 * strength), 0.015 * strength)


def add_noise(crops: Tensor, most: float) -> Tensor:
    """Sensor noise, with a deviation of up to `most`."""
    return (crops + torch.randn_like(crops) * Dice(crops.device, len(crops), 1, 1, 1).uniform(0, most)).clamp(0, 1)


def lower_resolution(crops: Tensor, groups: int = 8) -> Tensor:
    """Shrink each crop to one of a few random sizes, often narrow ones, and stretch it back."""
    size = crops.shape[-1]
    result = torch.empty_like(crops)
    for group in torch.randperm(len(crops), device=crops.device).chunk(groups):
        height, width = (64 * 2 ** (torch.tensor([-1.6, -2.2]) * torch.rand(2))).clamp_max(size).int().tolist()
        # As matrix products, since Apple's GPUs pool only to sizes that divide the input's.
        small = _averaging(height, size).to(crops) @ crops[group] @ _averaging(width, size).T.to(crops)
        result[group] = functional.interpolate(small, size=(size, size), mode="bilinear")
    return result


def _averaging(fewer: int, size: int) -> Tensor:
    """The (fewer, size) matrix that averages neighbouring pixels."""
    return functional.adaptive_avg_pool1d(torch.eye(size), fewer).T
