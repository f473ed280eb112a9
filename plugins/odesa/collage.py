"""Training pairs for `plus`: made-up scenes of look-alike figures, each of which is seen twice.

A tracker tells apart the objects of one scene, which share their kind, light and surroundings. So a batch holds crowds
where all differ, teams that differ in hair or shoes, and herds that differ only a little in shade and build.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mottrack_plugins.odesa import figures
from mottrack_plugins.odesa.figures import MATERIALS, draw_colours
from mottrack_plugins.odesa.sampling import Atlas, Dice, affine, pixel_centres

MEMBERS = 8  # of a scene
CANVAS, TEXTURE = 48, 8  # sides in pixels
WALKERS, GREY, PLAIN, FROM_ABOVE = 0.65, 0.12, 0.4, 0.6  # the chance of each, for a scene
PASSER_BY, BAR, CUT_OFF = 0.25, 0.12, 0.08  # and for a crop
CPU = torch.device("cpu")


class Chances:
    """Random numbers that hold for a scene or for a figure, or drift between its two views. Each has a row per crop.

    The rows are every figure's first view, then every figure's second.
    """

    def __init__(self, count: int) -> None:
        self.figure_of = torch.arange(count).repeat(2)
        self.scene_of = self.figure_of // MEMBERS
        self.change = self.of_figure().uniform(0.2, 1.6).clamp_max(1)  # 1 when the views have nothing in common

    def of_scene(self, *shape: int) -> Dice:
        return Dice(CPU, len(self.scene_of), *shape, rows=self.scene_of)

    def of_figure(self, *shape: int) -> Dice:
        return Dice(CPU, len(self.scene_of), *shape, rows=self.figure_of)

    def of_crop(self, *shape: int) -> Dice:
        return Dice(CPU, len(self.scene_of), *shape)

    def drifting(self, *shape: int) -> Tensor:
        """Standard normal, and alike in a figure's two views as far as it has not changed."""
        change = self.change.view(-1, *(1 for _ in shape))
        return self.of_figure(*shape).normal(1) * (1 - change**2).sqrt() + self.of_crop(*shape).normal(1) * change


def draw_collages(atlas: Atlas, count: int, size: int) -> Tensor:
    """(2 count, 3, size, size) anchors, then their positives. `atlas` and the result are on the CPU."""
    chances = Chances(count)
    scene, crop = chances.of_scene(), chances.of_crop()
    walks, plain = scene.chance(WALKERS), scene.chance(PLAIN)
    rods, textures = _draw_figures(chances, walks), _draw_textures(atlas, chances, walks)
    tight = figures.outline(rods)
    boxes = _draw_boxes(chances, tight)
    backgrounds = _draw_backgrounds(atlas, chances, plain)
    canvases = backgrounds.clone()
    lights = chances.of_scene(3).normal(0.15) + torch.tensor([0, -0.1, 0.2])

    def paint(rows: Tensor, views: Tensor) -> None:
        arrays = (canvases, views, rods[rows], textures, chances.figure_of[rows], lights)
        figures.paint(*(array.numpy() for array in arrays))

    # Others of the scene pass behind and in front, so the network must tell which one the box means.
    paint(*_draw_passers_by(chances, boxes, tight, 0.3))
    paint(torch.arange(2 * count), boxes)
    paint(*_draw_passers_by(chances, boxes, tight, 0.6))
    # Folds and highlights, which are never twice alike.
    folds = chances.of_crop(1, 12, 12).normal(1) + chances.of_crop(3, 12, 12).normal(0.1)
    folds = functional.interpolate(
        (folds * chances.of_scene(1, 1, 1).uniform(0.03, 0.2)).exp(), CANVAS, mode="bilinear"
    )
    canvases = torch.where(canvases == backgrounds, canvases, canvases * folds)
    bars = _draw_bars(crop) & ~plain[:, None, None, None]
    return _film(torch.where(bars, backgrounds.roll(MEMBERS, 0), canvases), chances, boxes, plain, size)


def _draw_figures(chances: Chances, walks: Tensor) -> Tensor:
    random = np.random.default_rng(int(torch.randint(2**62, ())))
    drawn = []
    for index, walker in enumerate(walks.chunk(2)[0].tolist()):
        if index % MEMBERS == 0:
            kind = figures.draw_walker(random) if walker else figures.draw_crawler(random)
            uniform = figures.add_marks(kind, random) if random.random() < 0.4 else None
        drawn.append(uniform or figures.add_marks(kind, random))
    scene, figure, rods = chances.of_scene(), chances.of_figure(), len(drawn[0])
    builds = chances.of_figure(rods, 2).factor(0.05) * chances.of_figure(1, 2).factor(0.07)
    yaw = figure.within(math.pi) + chances.of_crop().normal(1.3) * chances.change**2
    elevation = torch.where(~walks & scene.chance(FROM_ABOVE), math.pi / 2, scene.uniform(0, 0.6))
    return figures.pose(2 * drawn, builds, chances.drifting(rods, 3), yaw, elevation)


def _draw_textures(atlas: Atlas, chances: Chances, walks: Tensor) -> Tensor:
    """(figures, MATERIALS, 3, TEXTURE, TEXTURE) colours, patterned by small patches of the photographs."""
    count = len(walks) // 2
    material, figure = Dice(CPU, count, MATERIALS), Dice(CPU, count, 1)
    colours = draw_colours(material)
    tan = torch.tensor([1.25, 0.95, 0.8]) * 0.7 * 0.2 ** figure.uniform() ** 1.5
    colours[:, figures.SKIN] = torch.where(walks[:count, None], tan, colours[:, figures.SKIN])
    colours[:, figures.HAIR] = (tan * figure.uniform(0.15, 0.8)).where(figure.chance(0.8), colours[:, figures.HAIR])
    pictures, x, y, radius = atlas.draw_spots(Dice(CPU, count * MATERIALS), 4, 32)
    patterns = (atlas.sample(pictures, affine(x, y, radius, radius, 0 * x), TEXTURE) + 0.05).log()
    patterns = (patterns - patterns.mean(dim=(2, 3), keepdim=True)).unflatten(0, (count, MATERIALS))
    textures = colours[..., None, None] * (patterns * material.uniform(0.1, 1.5)[..., None, None, None]).exp()

    # In teams and herds, materials are those of the scene's first or second figure.
    alike = (chances.of_scene(1).chance(0.35) | ~walks[:, None] & chances.of_scene(1).chance(0.5))[:count]
    personal = walks[:count, None] & (torch.arange(MATERIALS) <= figures.SHOES)
    copied = material.uniform() < torch.where(alike, torch.where(personal, 0.3, 0.97), 0.25)
    number = torch.arange(count)
    leaders = number // MEMBERS * MEMBERS + number % 2 * walks[:count]
    textures = torch.where(copied[..., None, None, None], textures[leaders], textures)
    for part, like, chance in (
        (figures.BELLY, figures.CHEST, 0.8),
        (figures.SLEEVES, figures.CHEST, 0.8),
        (figures.FOREARMS, figures.SKIN, 1),
        (figures.FOREARMS, figures.SLEEVES, 0.6),
        (figures.SHINS, figures.THIGHS, 0.65),
    ):
        same = figure.chance(chance)
        textures[:, part] = textures[:, like].where(
            same[leaders].where(alike, same)[..., None, None], textures[:, part]
        )
    return textures * (material.factor(0.04) * figure.factor(0.06))[..., None, None, None]


def _draw_boxes(chances: Chances, tight: Tensor) -> Tensor:
    """What a detector makes of the tight boxes. Sides err more than top and bottom."""
    sizes = (tight[:, 2:] - tight[:, :2]).repeat(1, 2)
    errors = (
        chances.of_crop(4).normal(1) * torch.tensor([0.09, 0.04, 0.09, 0.04]) * chances.of_scene(1).uniform(0.3, 1.3)
    )
    margins = chances.of_scene(2).normal(0.04).repeat(1, 2)
    cut = chances.of_figure(4).chance(CUT_OFF / 4) * chances.drifting(4).abs() * 0.3
    return tight + sizes * torch.tensor([1, 1, -1, -1]) * (errors + margins + cut).clamp_max(0.45)


def _draw_backgrounds(atlas: Atlas, chances: Chances, plain: Tensor) -> Tensor:
    """A scene's crops lie in one photograph. A plain scene, such as a pitch or a tank, shows it only faintly."""
    scene = chances.of_scene()
    pictures, x, y, radius = atlas.draw_spots(scene, 24, 120)
    across, along = (radius[:, None] * chances.drifting(2) * torch.tensor([3, 0.8])).T
    x, y = _reflected(x + across, atlas.sizes[pictures, 0]), _reflected(y + along, atlas.sizes[pictures, 1])
    patches = atlas.sample(pictures, affine(x, y, radius * scene.uniform(0.35, 1), radius, 0 * x), CANVAS // 2)
    # Streets and rooms are greyer than the photographs that people keep.
    patches = patches.lerp(patches.mean(dim=1, keepdim=True), chances.of_scene(1, 1, 1).uniform(0, 0.9))
    ground = draw_colours(scene).sqrt()[..., None, None] * 0.85
    faint = ground * (1 + chances.of_scene(1, 1, 1).uniform(0.03, 0.5) * (patches - 0.4))
    return functional.interpolate(faint.where(plain[:, None, None, None], patches), CANVAS, mode="bilinear")


def _reflected(values: Tensor, limits: Tensor) -> Tensor:
    return limits - (values % (2 * limits) - limits).abs()


def _draw_passers_by(chances: Chances, boxes: Tensor, tight: Tensor, nearest: float) -> tuple[Tensor, Tensor]:
    """Another crop of the scene for each, and the box that shows its figure beside the middle, or not at all."""
    crop, count = chances.of_crop(), len(boxes) // 2
    others = (chances.scene_of * MEMBERS + (chances.figure_of + 1 + crop.below(MEMBERS - 1)) % MEMBERS) % count
    aside = crop.mirror() * crop.uniform(nearest, 1.5) / 2 + 100 * ~crop.chance(PASSER_BY)
    sizes = (boxes[:, 2:] - boxes[:, :2]) * crop.factor(0.2)[:, None]
    centres = (tight[others, :2] + tight[others, 2:]) / 2 + sizes * torch.stack([aside, crop.normal(0.15)], dim=1)
    return others, torch.cat([centres - sizes / 2, centres + sizes / 2], dim=1)


def _draw_bars(crop: Dice) -> Tensor:
    """(N, 1, CANVAS, CANVAS) Where a pole, a sign or a wall hides the scene."""
    x, y = pixel_centres(CANVAS, CPU)
    bar = Dice(CPU, *crop.shape, 1, 1, 1)
    across = (x - bar.within(1.2)).abs() < 0.08 * 12 ** bar.uniform()
    return across & ((y - bar.within(1.4)).abs() < bar.uniform(0.4, 1.4)) & bar.chance(BAR)


def _film(canvases: Tensor, chances: Chances, boxes: Tensor, plain: Tensor, size: int) -> Tensor:
    """Light that differs from place to place, and a camera that blurs colour more than brightness."""
    scene = chances.of_scene(1, 1, 1)
    unevenness = scene.uniform(0.3, 1) * torch.where(plain, 0.05, 0.22)[:, None, None, None]
    x, y = pixel_centres(CANVAS, CPU)
    exposure, across, along = chances.drifting(3, 1, 1).split(1, dim=1)
    gains = (unevenness * (exposure + 0.15 * chances.drifting(3, 1, 1))).exp() * chances.of_scene(3, 1, 1).factor(0.05)
    canvases = canvases * gains * (1 + 0.35 * unevenness * (across * x + along * y))
    canvases = canvases + scene.uniform(0, 0.06) * (1 + 2 * unevenness * chances.drifting(1, 1, 1))  # haze
    brightness = canvases.mean(dim=1, keepdim=True)
    tints = (canvases - brightness) * ~scene.chance(GREY)
    brightness = brightness + torch.randn_like(brightness) * scene.uniform(0, 0.03)

    pixel = 0.008 * 8 ** chances.of_scene(1).uniform() * (0.25 * chances.drifting(1)).exp()  # in the figures' units
    motion = 0.04 * chances.of_crop(1).uniform() ** 4 * chances.of_scene(1).uniform(0, 2) * torch.tensor([1, 0.2])
    sides = boxes[:, 2:] - boxes[:, :2]
    sharp, soft = _blur(brightness, (0.5 * pixel + motion) / sides, size), _blur(tints, (pixel + motion) / sides, size)
    return (sharp + soft + torch.randn_like(soft) * scene.uniform(0, 0.004)).clamp(0, 1)


def _blur(canvases: Tensor, deviations: Tensor, size: int) -> Tensor:
    """Shrink to `size` through a Gaussian, whose (N, 2) deviations are shares of the width and of the height."""
    distances = (pixel_centres(size, CPU)[1] - pixel_centres(CANVAS, CPU)[0]) / 2
    variances = deviations[..., None, None] ** 2 + (0.4 / size) ** 2
    across, along = (-(distances**2) / (2 * variances)).clamp_min(-30).softmax(dim=3).split(1, dim=1)
    return along @ canvases @ across.transpose(2, 3)
