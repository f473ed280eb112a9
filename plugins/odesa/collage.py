"""Training pairs for `plus`: made-up objects, each seen twice, in a new pose and among new surroundings.

An object is a few rounded parts filled with photograph texture: a stack of three, four limbs and three markings.
Random proportions make it anything from a slim figure to a block that fills its box.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from mottrack_plugins.odesa.atlas import LEVELS, Atlas
from mottrack_plugins.odesa.camera import change_light, draw_box_errors, lower_resolution
from mottrack_plugins.odesa.geometry import Dice, affine, pixel_centres, project, resample

STACKED, LIMBS, MARKINGS = 3, 4, 3
PARTS = STACKED + LIMBS + MARKINGS
FAMILY = 4  # this many neighbours in a batch look alike, which makes hard negatives


@dataclass(frozen=True)
class Collage:
    atlas: Atlas
    same_background: float = 0.3
    occluded: float = 0.3
    mirrored: float = 0.4
    pose: float = 1.0
    light: float = 1.0
    box: float = 1.0
    alike: float = 0.5
    texture: float = 1.0
    blur: bool = True
    legs: float = 0.6
    darkest: float = 0.035
    barred: float = 0.15

    def draw(self, count: int, size: int) -> Tensor:
        """(2 count, 3, size, size) anchors, then their positives."""
        device = self.atlas.sizes.device
        crop = Dice(device, 2 * count)
        objects = self._objects(count, size)
        crops = backgrounds = self._backgrounds(count, size)
        # Other objects of the batch pass behind and in front, so the network must tell which one the box means.
        crops = _paste(crops, objects.roll(FAMILY + 1, 0), _passer_by(crop, self.occluded))
        crops = _paste(crops, objects, draw_box_errors(crop, self.box))
        passing = objects[torch.randperm(2 * count, device=device)]
        crops = _paste(crops, passing, _passer_by(crop, self.occluded))
        crops = torch.where(
            _bars(crop, self.barred, size), backgrounds[torch.randperm(2 * count, device=device)], crops
        )
        crops = change_light(crops, self.light)
        return lower_resolution(crops) if self.blur else crops

    def _objects(self, count: int, size: int) -> Tensor:
        """(2 count, 4, size, size) premultiplied RGBA."""
        device = self.atlas.sizes.device
        part, posed = Dice(device, count, PARTS), Dice(device, 2 * count, PARTS)
        x, y, half_width, half_height, looseness = _twice(_layout(device, count, self.legs)).unbind(-1)
        looseness = self.pose * looseness
        mirror = Dice(device, 2 * count, 1).mirror(self.mirrored / 2)
        x, y = mirror * (x + looseness * posed.normal(0.25)), y + looseness * posed.normal(0.05)
        half_width, angle = half_width * (looseness * posed.normal(0.3)).exp(), looseness * posed.normal(0.45)
        grid_x, grid_y = pixel_centres(size, device)
        dx, dy = grid_x - x[..., None, None], grid_y - y[..., None, None]
        cos, sin, width, height = (
            t[..., None, None] for t in (angle.cos(), angle.sin(), mirror * half_width, half_height)
        )
        u, v = cos / width * dx - sin / width * dy, sin / height * dx + cos / height * dy
        inside = u.abs() ** 3 + v.abs() ** 3 < 1
        covered = inside[:, :-MARKINGS].any(dim=1)
        shown = _twice(part.chance(0.6)) & posed.chance(0.85)  # a marking may be absent, or turned away
        inside[:, -MARKINGS:] &= shown[:, -MARKINGS:, None, None]
        top = (inside * torch.arange(PARTS, dtype=torch.uint8, device=device)[:, None, None]).amax(dim=1).long()

        def at_top(values: Tensor) -> Tensor:
            return values[torch.arange(2 * count, device=device)[:, None, None], top]

        pictures, centre_x, centre_y, radius = (_twice(v) for v in self._spots(part, 6, 48))
        mean = self.atlas.read(pictures, centre_x, centre_y, LEVELS - 1)
        turn = radius * looseness * posed.normal(0.5)
        texture = self.atlas.read(
            at_top(pictures),
            at_top(centre_x + turn) + at_top(radius) * u.gather(1, top[:, None])[:, 0],
            at_top(centre_y) + at_top(radius) * v.gather(1, top[:, None])[:, 0],
        )
        paint = torch.where(part.chance(0.25)[..., None], mean[:count], _paints(part, self.darkest))
        paint = _alike(paint, self.alike)
        paint[:, :LIMBS] = paint[:, LIMBS + 1 : LIMBS + STACKED].repeat_interleave(2, dim=1)  # as the part they hang on
        paint = paint * part.factor(0.1)[..., None] * Dice(device, count, PARTS, 3).factor(0.03)
        paint = _twice(paint) * posed.factor(0.06 * self.light)[..., None]
        contrast = _twice(self.texture * part.uniform(0.15, 1))[..., None]
        colour = at_top(paint * (1 - contrast)) + at_top(paint * contrast / (mean + 0.05)) * (texture + 0.05)
        opacity = covered[..., None].float()
        return torch.cat([colour.clamp(0, 1) * opacity, opacity], dim=-1).permute(0, 3, 1, 2)

    def _backgrounds(self, count: int, size: int) -> Tensor:
        device = self.atlas.sizes.device
        crop = Dice(device, 2 * count)
        kept = torch.arange(2 * count, device=device)
        kept = torch.where(crop.chance(self.same_background), kept % count, kept)
        source = kept // 2 * 2  # shared with a look-alike, so that the background alone never settles a match
        pictures, x, y, radius = (values[source] for values in self._spots(crop, 24, 160))
        narrowing = crop.uniform(0.35, 1.2)[source]
        x, y = x + radius * narrowing * crop.normal(0.6), y + radius * crop.normal(0.15)
        backgrounds = self.atlas.sample(pictures, affine(x, y, radius * narrowing, radius, 0 * x), size)
        # Streets and rooms are greyer than photographs that people keep.
        return backgrounds.lerp(backgrounds.mean(dim=1, keepdim=True), crop.uniform(0, 0.9)[source, None, None, None])

    def _spots(self, dice: Dice, least_pixels: float, most_pixels: float) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Random places in the photographs: picture, x, y and radius."""
        pictures = dice.below(len(self.atlas.sizes))
        width, height = self.atlas.sizes[pictures].unbind(-1)
        radius = least_pixels * (most_pixels / least_pixels) ** dice.uniform()
        return pictures, width * dice.uniform(0.15, 0.85), height * dice.uniform(0.15, 0.85), radius


def _layout(device: torch.device, count: int, legs: float) -> Tensor:
    """(count, PARTS, 5) x, y, half width, half height, and how freely the part moves. Later parts lie on top."""
    whole, pair, marking = (Dice(device, count, n) for n in (1, 2, MARKINGS))
    slimness, on_legs = whole.uniform() ** 0.5, whole.chance(legs)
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


def _paints(dice: Dice, darkest: float) -> Tensor:
    """(..., 3) RGB, mostly dark and dull like the things that get tracked."""
    channel = Dice(dice.device, *dice.shape, 3)
    brightness = darkest * (0.9 / darkest) ** dice.uniform()
    return (brightness[..., None] * (channel.normal(0.8) * dice.uniform(0.2, 1)[..., None] ** 2).exp()).clamp_max(1)


def _alike(values: Tensor, probability: float) -> Tensor:
    """Let each part of (count, PARTS, ...) take the value of its family's first object, with this probability."""
    eldest = values[torch.arange(len(values), device=values.device) // FAMILY * FAMILY]
    inherits = Dice(values.device, *values.shape[:2], *[1] * (values.ndim - 2)).chance(probability)
    return torch.where(inherits, eldest, values)


def _twice(values: Tensor) -> Tensor:
    return torch.cat([values, values])


def _passer_by(dice: Dice, probability: float) -> Tensor:
    """Maps that put an object beside the middle of the crop, or else far outside it."""
    aside = dice.mirror() * dice.uniform(0.6, 1.7) + 100 * ~dice.chance(probability)
    scale = dice.factor(0.2)
    return affine(aside, dice.normal(0.35), scale, scale, dice.normal(0.03))


def _paste(crops: Tensor, objects: Tensor, maps: Tensor) -> Tensor:
    colour, opacity = resample(objects, maps).split([3, 1], dim=1)
    return colour + (1 - opacity) * crops


def _bars(dice: Dice, probability: float, size: int) -> Tensor:
    """(N, 1, size, size) Where a pole, a sign or a wall hides the scene."""
    x, y = pixel_centres(size, dice.device)
    dice = Dice(dice.device, *dice.shape, 1, 1, 1)
    across = (x - dice.within(1.2)).abs() < 0.08 * 12 ** dice.uniform()
    return across & ((y - dice.within(1.4)).abs() < dice.uniform(0.4, 1.4)) & dice.chance(probability)
