"""Made-up objects: jointed figures of rounded rods, which walk upright or lie along a spine, and how to paint them.

Coordinates are x to the right, y down and z towards the camera. A figure is about 2 long.
"""

import math
from typing import NamedTuple

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mottrack_plugins.odesa.sampling import Dice

MATERIALS = 12
SKIN, HAIR, SHOES, CHEST, BELLY, SLEEVES, FOREARMS, THIGHS, SHINS, *MARKS = range(MATERIALS)
ROOT = -1


class Rod(NamedTuple):
    """It starts at `offset` from the end of the rod numbered `parent`. `sway` is how far it turns, in radians."""

    parent: int
    offset: tuple[float, float, float]
    vector: tuple[float, float, float]
    radius: float
    sway: float
    material: int


def draw_walker(random: np.random.Generator) -> list[Rod]:
    girth, stride = random.uniform(0.85, 1.3), random.uniform(0.1, 0.4)
    rods = [
        Rod(ROOT, (0, -0.05, 0), (0, -0.2, 0), 0.15 * girth, stride / 4, BELLY),
        Rod(0, (0, -0.03, 0), (0, -0.13, 0), 0.16 * girth, 0.05, CHEST),
        Rod(1, (0, -0.25, 0.03), (0, -0.05, 0), 0.085, 0.1, SKIN),
        Rod(2, (0, 0, -0.03), (0, -0.02, 0), 0.09, 0.1, HAIR),
    ]
    for side in (-1, 1):
        arm, leg = len(rods), len(rods) + 3
        rods += [
            Rod(1, (0.17 * side * girth, -0.05, 0), (0.04 * side, 0.27, 0), 0.055 * girth, stride, SLEEVES),
            Rod(arm, (0, 0, 0), (0, 0.22, 0.05), 0.045 * girth, stride, FOREARMS),
            Rod(arm + 1, (0, 0.03, 0), (0, 0.05, 0), 0.04, 0.1, SKIN),
            Rod(ROOT, (0.08 * side, 0.02, 0), (0, 0.4, 0), 0.09 * girth, 0.6 * stride, THIGHS),
            Rod(leg, (0, 0, 0), (0, 0.4, -0.03), 0.06 * girth, 0.6 * stride, SHINS),
            Rod(leg + 1, (0, 0.04, -0.02), (0, 0.02, 0.14), 0.055, 0.1, SHOES),
        ]
    return rods


def draw_crawler(random: np.random.Generator) -> list[Rod]:
    """Anything from a slim, supple fish to a stiff block. Its limbs may be fins, legs, eyes or wheels."""
    girth, taper = 0.06 * 9 ** random.random(), random.uniform(0, 0.17)
    sway = random.uniform(0, 0.3) * (girth < 0.3)
    rods = []
    for place, material in enumerate((HAIR, CHEST, CHEST, BELLY, BELLY, THIGHS)):
        radius = girth * (1 - taper * place) * random.lognormal(0, 0.15)
        rods.append(Rod(place - 1, (0, 0, 0), (0.3, 0, 0), radius, sway, material))
    for material in (SKIN, SHOES, SLEEVES, FOREARMS, SHINS):
        parent, length = int(random.integers(5)), 0.02 * 25 ** random.random()
        (x, y, z), (out, down) = length * random.normal(0.3, 0.5, 3), rods[parent].radius * random.normal(0.5, 0.4, 2)
        radius = girth * random.uniform(0.1, 0.5)
        rods += [Rod(parent, (0, down, side * out), (x, y, side * z), radius, 2 * sway, material) for side in (-1, 1)]
    return rods


def add_marks(rods: list[Rod], random: np.random.Generator) -> list[Rod]:
    """Badges, patches and bags, which stand out of the trunk and show from some sides only."""
    marks = []
    for material in MARKS:
        parent, (offset, vector) = int(random.integers(2)), random.normal(size=(2, 3))
        girth = rods[parent].radius
        radius = girth * random.uniform(0.25, 0.8) * (random.random() < 0.6)
        offset *= (girth * random.uniform(1.05, 1.5) - radius) / np.linalg.norm(offset)
        marks.append(Rod(parent, tuple(offset), tuple(0.08 * vector), radius, 0.05, material))
    return rods + marks


def pose(figures: list[list[Rod]], builds: Tensor, bends: Tensor, yaw: Tensor, elevation: Tensor) -> Tensor:
    """(N, rods, 8) each rod's start, end, radius and material, as the camera sees them.

    Args:
        builds: (N, rods, 2) factors on length and radius.
        bends: (N, rods, 3) standard normal.
        yaw, elevation: (N,) how far the figure has turned, and how steeply the camera looks down.
    """
    parents, offsets, vectors, radii, sways, materials = (
        torch.tensor(np.array([[rod[field] for rod in rods] for rods in figures])) for field in range(len(Rod._fields))
    )
    lengths = vectors.float().norm(dim=2, keepdim=True)
    # One more than there are rods: the last, which ROOT picks, stays zero.
    starts, ends, turns = torch.zeros(3, len(figures), parents.shape[1] + 1, 3)
    each = torch.arange(len(figures))
    for rod, parent in enumerate(parents.T):
        turns[:, rod] = turns[each, parent] + sways[:, rod, None] * bends[:, rod]
        direction = torch.nn.functional.normalize(vectors[:, rod] + lengths[:, rod] * turns[:, rod])
        starts[:, rod] = ends[each, parent] + offsets[:, rod]
        ends[:, rod] = starts[:, rod] + direction * lengths[:, rod] * builds[:, rod, :1]
    seen = (_turn(_turn(points[:, :-1], yaw, 0), elevation, 1) for points in (starts, ends))
    return torch.cat([*seen, (radii * builds[..., 1])[..., None], materials[..., None]], dim=2).float()


def _turn(points: Tensor, angles: Tensor, axis: int) -> Tensor:
    """Rotate (N, rods, 3) points in the plane of `axis` and z."""
    cos, sin, turned = angles.cos()[:, None], angles.sin()[:, None], points.clone()
    turned[..., axis] = cos * points[..., axis] + sin * points[..., 2]
    turned[..., 2] = cos * points[..., 2] - sin * points[..., axis]
    return turned


def outline(rods: Tensor) -> Tensor:
    """(N, 4) the tight x1, y1, x2, y2 of posed figures."""
    points, radii = torch.cat([rods[..., 0:2], rods[..., 3:5]], dim=1), rods[..., 6:7].repeat(1, 2, 1)
    return torch.cat([(points - radii).amin(dim=1), (points + radii).amax(dim=1)], dim=1)


def draw_colours(dice: Dice) -> Tensor:
    """(..., 3) RGB. Most are dark or dull, like clothes and cars."""
    brightness = (0.04 * 24 ** dice.uniform() ** 0.9)[..., None]
    tint = (Dice(dice.device, *dice.shape, 3, rows=dice.rows).normal(0.8) * dice.uniform(0.15, 1)[..., None] ** 2).exp()
    return (brightness * tint).clamp_max(1)


@numba.njit(cache=True, fastmath=True)
def paint(
    canvases: NDArray[np.float32],
    boxes: NDArray[np.float32],
    rods: NDArray[np.float32],
    textures: NDArray[np.float32],
    owners: NDArray[np.int64],
    lights: NDArray[np.float32],
) -> None:
    """Paint a posed figure over each of the (N, 3, size, size) canvases, which show the (N, 4) boxes.

    Args:
        textures: (figures, MATERIALS, 3, side, side), of which canvas n takes number `owners[n]`.
        lights: (N, 3) how much brighter a surface is for facing along x, y and z.
    """
    size, side = canvases.shape[-1], textures.shape[-1]
    for n, (left, top, right, bottom) in enumerate(boxes):
        depths = np.full((size, size), -1e9, np.float32)
        width, height = (right - left) / size, (bottom - top) / size
        for x1, y1, z1, x2, y2, z2, radius, material in rods[n]:
            texture, length = textures[owners[n], int(material)], math.hypot(x2 - x1, y2 - y1) + 1e-6
            cos, sin = (x2 - x1) / length, (y2 - y1) / length
            for row in _covered(y1 - top, y2 - top, radius, height, size):
                for column in _covered(x1 - left, x2 - left, radius, width, size):
                    x, y = left + (column + 0.5) * width - x1, top + (row + 0.5) * height - y1
                    along, across = x * cos + y * sin, x * sin - y * cos
                    nearest = min(max(along, 0), length)
                    x, y = x - nearest * cos, y - nearest * sin
                    if x * x + y * y >= radius * radius:
                        continue
                    bulge = math.sqrt(radius * radius - x * x - y * y)
                    depth = z1 + (z2 - z1) * nearest / length + bulge
                    if depth > depths[row, column]:
                        depths[row, column] = depth
                        shade = 1 + (lights[n, 0] * x + lights[n, 1] * y + lights[n, 2] * (bulge - radius)) / radius
                        u, v = int(20 * (along + 1)) % side, int(20 * (across + z1 + 9)) % side
                        for channel in range(3):
                            canvases[n, channel, row, column] = shade * texture[channel, u, v]


@numba.njit(cache=True)
def _covered(first: float, second: float, radius: float, pixel: float, size: int) -> range:
    low, high = min(first, second) - radius, max(first, second) + radius
    return range(max(0, int(low / pixel)), min(size, int(high / pixel) + 1))
