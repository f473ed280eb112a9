"""Training pairs for `plus`: a made-up object seen twice, in a new pose and among new surroundings."""

import torch
from torch import Tensor

from mottrack_plugins.odesa.atlas import Atlas
from mottrack_plugins.odesa.camera import change_light, draw_box_errors, lower_resolution
from mottrack_plugins.odesa.geometry import Dice, affine, pixel_centres, resample
from mottrack_plugins.odesa.objects import FAMILY, draw_objects

# The chance of each, for one crop.
SAME_BACKGROUND, PASSER_BY, BAR = 0.3, 0.3, 0.15


def draw_collages(atlas: Atlas, count: int, size: int) -> Tensor:
    """(2 count, 3, size, size) anchors, then their positives."""
    crop = Dice(atlas.sizes.device, 2 * count)

    def shuffled(values: Tensor) -> Tensor:
        return values[torch.randperm(2 * count, device=crop.device)]

    objects, backgrounds = draw_objects(atlas, count, size), _draw_backgrounds(atlas, count, size)
    # Other objects of the batch pass behind and in front, so the network must tell which one the box means.
    crops = _paste(backgrounds, objects.roll(FAMILY + 1, 0), _draw_passers_by(crop))
    crops = _paste(crops, objects, draw_box_errors(crop))
    crops = _paste(crops, shuffled(objects), _draw_passers_by(crop))
    crops = torch.where(_draw_bars(crop, size), shuffled(backgrounds), crops)
    return lower_resolution(change_light(crops, 0.75))


def _draw_backgrounds(atlas: Atlas, count: int, size: int) -> Tensor:
    crop = Dice(atlas.sizes.device, 2 * count)
    own = torch.arange(2 * count, device=crop.device)
    # Each is shared with a look-alike, so that the background alone never settles a match.
    source = torch.where(crop.chance(SAME_BACKGROUND), own % count, own) // 2 * 2
    pictures, x, y, radius = (values[source] for values in atlas.draw_spots(crop, 24, 160))
    narrowing = crop.uniform(0.35, 1.2)[source]
    x, y = x + radius * narrowing * crop.normal(0.6), y + radius * crop.normal(0.15)
    backgrounds = atlas.sample(pictures, affine(x, y, radius * narrowing, radius, torch.zeros_like(x)), size)
    # Streets and rooms are greyer than the photographs that people keep.
    return backgrounds.lerp(backgrounds.mean(dim=1, keepdim=True), crop.uniform(0, 0.9)[source, None, None, None])


def _draw_passers_by(crop: Dice) -> Tensor:
    """Maps that put an object beside the middle of the crop, or else far outside it."""
    aside = crop.mirror() * crop.uniform(0.6, 1.7) + 100 * ~crop.chance(PASSER_BY)
    scale = crop.factor(0.2)
    return affine(aside, crop.normal(0.35), scale, scale, crop.normal(0.03))


def _draw_bars(crop: Dice, size: int) -> Tensor:
    """(N, 1, size, size) Where a pole, a sign or a wall hides the scene."""
    x, y = pixel_centres(size, crop.device)
    bar = Dice(crop.device, *crop.shape, 1, 1, 1)
    across = (x - bar.within(1.2)).abs() < 0.08 * 12 ** bar.uniform()
    return across & ((y - bar.within(1.4)).abs() < bar.uniform(0.4, 1.4)) & bar.chance(BAR)


def _paste(crops: Tensor, objects: Tensor, maps: Tensor) -> Tensor:
    colour, opacity = resample(objects, maps).split([3, 1], dim=1)
    return colour + (1 - opacity) * crops
