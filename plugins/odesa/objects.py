"""Made-up objects, each drawn in two poses.

An object is a few rounded parts filled with photograph texture: four limbs, a stack of three, and three markings.
Random proportions make it anything from a slim figure on legs to a block that fills its box.
"""

import torch
from torch import Tensor

from mottrack_plugins.odesa.atlas import LEVELS, Atlas
from mottrack_plugins.odesa.geometry import Dice, pixel_centres

LIMBS, STACKED, MARKINGS = 4, 3, 3
PARTS = LIMBS + STACKED + MARKINGS
FAMILY = 4  # this many neighbours in a batch share colours, which makes hard negatives
DARKEST, BRIGHTEST = 0.035, 0.9


def draw_objects(atlas: Atlas, count: int, size: int) -> Tensor:
    """(2 count, 4, size, size) premultiplied RGBA: every object in one pose, then every object in another."""
    device = atlas.sizes.device
    part, posed = Dice(device, count, PARTS), Dice(device, 2 * count, PARTS)
    layout = _twice(_draw_layout(device, count))
    u, v = _pose(layout, posed, size)
    inside = u.abs() ** 3 + v.abs() ** 3 < 1
    opacity = inside[:, :-MARKINGS].any(dim=1)[..., None].float()
    shown = _twice(part.chance(0.6)) & posed.chance(0.85)  # a marking may be absent, or turned away
    inside[:, -MARKINGS:] &= shown[:, -MARKINGS:, None, None]
    top = (inside * torch.arange(PARTS, dtype=torch.uint8, device=device)[:, None, None]).amax(dim=1).long()

    def at_top(values: Tensor) -> Tensor:
        """For each pixel, the value of the part that is seen there."""
        return values[torch.arange(2 * count, device=device)[:, None, None], top]

    pictures, x, y, radius = map(_twice, atlas.draw_spots(part, 6, 48))
    mean = atlas.read(pictures, x, y, LEVELS - 1)
    x = x + radius * layout[..., -1] * posed.normal(0.5)  # turning slides the texture sideways
    u, v = (at_top(radius) * axis.gather(1, top[:, None])[:, 0] for axis in (u, v))
    texture = atlas.read(at_top(pictures), at_top(x) + u, at_top(y) + v)
    paint = _twice(_draw_paint(part, mean[:count])) * posed.factor(0.045)[..., None]
    contrast = _twice(part.uniform(0.15, 1))[..., None]
    colour = at_top(paint * (1 - contrast)) + at_top(paint * contrast / (mean + 0.05)) * (texture + 0.05)
    return torch.cat([colour.clamp(0, 1) * opacity, opacity], dim=-1).permute(0, 3, 1, 2)


def _draw_layout(device: torch.device, count: int) -> Tensor:
    """(count, PARTS, 5) x, y, half width, half height, and how freely the part moves. Later parts lie on top."""
    whole, pair, marking = (Dice(device, count, n) for n in (1, 2, MARKINGS))
    slimness, on_legs = whole.uniform() ** 0.5, whole.chance(0.6)
    one = torch.ones_like(slimness)
    neck, waist = whole.uniform(-0.8, -0.4), whole.uniform(-0.2, 0.4)
    cuts = torch.cat([-one, neck, waist, torch.where(on_legs, waist + whole.uniform(0.1, 0.5), one)], dim=1)
    widths = 1 - slimness * torch.cat([whole.uniform(0.5, 0.85), whole.uniform(0.2, 0.6), whole.uniform(0.4, 0.7)], 1)
    sides = torch.cat([-one, one], dim=1)
    sway = 0.15 + slimness * torch.cat([0.3 * one, 0.1 * one, 0.3 * one], dim=1)
    groups = (
        (sides * widths[:, 1:2], (neck + waist) / 2 + 0.1, whole.uniform(0.08, 0.2), pair.uniform(0.2, 0.4), 0.7 * one),
        (sides * widths[:, 2:] / 2, (waist + 1) / 2, whole.uniform(0.14, 0.3), (1 - waist) / 2, slimness),
        (whole.normal(0.05), (cuts[:, 1:] + cuts[:, :-1]) / 2, widths, cuts.diff() / 2 + 0.04, sway),
        (marking.within(0.5), marking.within(0.8), marking.uniform(0.08, 0.5), marking.uniform(0.04, 0.25), 0.6 * one),
    )
    return torch.cat([torch.stack(torch.broadcast_tensors(*group), dim=-1) for group in groups], dim=1)


def _pose(layout: Tensor, posed: Dice, size: int) -> tuple[Tensor, Tensor]:
    """Each pixel in the coordinates of each part, which spans -1..1: two of (N, PARTS, size, size)."""
    x, y, width, height, looseness = layout.unbind(-1)
    mirror = Dice(posed.device, len(layout), 1).mirror(0.2)
    x, y = mirror * (x + looseness * posed.normal(0.25)), y + looseness * posed.normal(0.05)
    width, angle = mirror * width * (looseness * posed.normal(0.3)).exp(), looseness * posed.normal(0.45)
    x, y, width, height, cos, sin = (each[..., None, None] for each in (x, y, width, height, angle.cos(), angle.sin()))
    grid_x, grid_y = pixel_centres(size, posed.device)
    dx, dy = grid_x - x, grid_y - y
    return cos / width * dx - sin / width * dy, sin / height * dx + cos / height * dy


def _draw_paint(part: Dice, natural: Tensor) -> Tensor:
    """(count, PARTS, 3) RGB: some the texture's `natural` colour, most dark and dull like clothes and cars."""
    channel = Dice(part.device, *part.shape, 3)
    is_natural = part.chance(0.25)[..., None]
    brightness = DARKEST * (BRIGHTEST / DARKEST) ** part.uniform()[..., None]
    tint = (channel.normal(0.8) * part.uniform(0.2, 1)[..., None] ** 2).exp()
    paint = torch.where(is_natural, natural, (brightness * tint).clamp_max(1))
    eldest = paint[torch.arange(len(paint), device=part.device) // FAMILY * FAMILY]
    paint = torch.where(part.chance(0.5)[..., None], eldest, paint)
    paint[:, :LIMBS] = paint[:, LIMBS + 1 : LIMBS + STACKED].repeat_interleave(2, dim=1)  # as the part they hang on
    return paint * part.factor(0.1)[..., None] * channel.factor(0.03)


def _twice(values: Tensor) -> Tensor:
    return torch.cat([values, values])
