"""How simulated objects move, and how a camera turns them into boxes. T counts steps, and N the objects' slots."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from mottrack.api import cached
from mottrack_plugins.auto.simulation.chance import Array, Chance

PICTURE = np.array([1920.0, 1080.0])
SCENERY = -1  # the id of a thing that hides objects and is not one


@dataclass(frozen=True)
class Clock:
    """Motion is worked out `rate` times a second, and every `stride`-th step is filmed."""

    steps: int
    rate: float
    stride: int

    @property
    def seconds(self) -> Array:
        return np.arange(self.steps) / self.rate

    def wander(self, chance: Chance, shape: tuple[int, ...], seconds: float, smooth: float = 0.0) -> Array:
        return chance.wander((self.steps, *shape), seconds * self.rate, smooth * self.rate)

    def spells(self, chance: Chance, count: int, seconds: float, share: float | Array) -> Array:
        return chance.spells((self.steps, count), seconds * self.rate, share)

    def total(self, speeds: Array) -> Array:
        return np.cumsum(speeds, axis=0) / self.rate


@dataclass(frozen=True)
class Scene:
    """What a camera filmed.

    Attributes:
        boxes: (T, N, 4) Whole boxes, hidden parts included. NaN where a slot is empty.
        ids: (T, N) A slot holds one object after another.
        depth: (T, N) Smaller is nearer.
        upright: Seen from the side, so that objects hide each other for long.
    """

    boxes: Array
    ids: Array
    depth: Array
    upright: bool

    def every(self, stride: int) -> Self:
        return replace(self, boxes=self.boxes[::stride], ids=self.ids[::stride], depth=self.depth[::stride])


class Habits(NamedTuple):
    """What an object does besides going where it wishes.

    Attributes:
        lag: The seconds that it takes to change its velocity.
        space: It backs away from others within this distance.
        homing: The speed towards its home, for each unit of distance.
        flocking: The share of its velocity that it takes from those within four times `space`.
        wall: Half the width and height of its arena.
    """

    lag: float
    space: float = 0.0
    homing: float = 0.0
    flocking: float = 0.0
    wall: tuple[float, float] = (math.inf, math.inf)


def steer(clock: Clock, start: Array, wishes: Array, habits: Habits, homes: Array | None = None) -> Array:
    """(T, N, 2) The paths of objects that begin at `start` and would like the (T, N, 2) velocities `wishes`."""
    homes = np.zeros_like(wishes) if homes is None else homes
    numbers = (float(value) for value in (*habits[:4], *habits.wall))
    return _steer(start.copy(), np.ascontiguousarray(wishes), np.ascontiguousarray(homes), 1 / clock.rate, *numbers)


@cached(fastmath={"contract", "reassoc"})
def _steer(
    place: Array, wishes: Array, homes: Array, step: float, lag: float, space: float, homing: float, flocking: float,
    wall_x: float, wall_y: float,
) -> Array:  # fmt: skip
    paths, velocity, mirror = np.empty_like(wishes), wishes[0].copy(), np.ones_like(place)
    urge = min(np.abs(wishes).mean() * 3 + space, 0.5 * space / step)
    for now in range(len(wishes)):
        for one in range(len(place)):
            push_x = push_y = flock_x = flock_y = neighbours = 0.0
            for other in range(len(place) if space else 0):
                x, y = place[one, 0] - place[other, 0], place[one, 1] - place[other, 1]
                if 0 < x * x + y * y < 16 * space * space:
                    distance = math.sqrt(x * x + y * y)
                    push = urge * max(1 - distance / space, 0.0) * 2 / distance
                    push_x, push_y, neighbours = push_x + push * x, push_y + push * y, neighbours + 1
                    flock_x, flock_y = flock_x + velocity[other, 0], flock_y + velocity[other, 1]
            for axis, push, flock, wall in ((0, push_x, flock_x, wall_x), (1, push_y, flock_y, wall_y)):
                wish = wishes[now, one, axis]
                if abs(place[one, axis]) > wall and wish * mirror[one, axis] * place[one, axis] > 0:
                    mirror[one, axis] *= -1
                wish = wish * mirror[one, axis] + homing * (homes[now, one, axis] - place[one, axis])
                if neighbours:
                    wish += flocking * (flock / neighbours - 0.7 * wish)
                velocity[one, axis] += (wish + push - velocity[one, axis]) * (1 - math.exp(-step / lag))
                place[one, axis] += velocity[one, axis] * step
                paths[now, one, axis] = place[one, axis]
    return paths


def wrapped(paths: Array, centre: Array, half: Array) -> tuple[Array, Array]:
    """Paths and ids, when whatever gets further than `half` from `centre` comes back opposite as a new object."""
    laps = np.floor((paths - centre + half) / (2 * half))
    entries = np.cumsum(np.diff(laps, axis=0, prepend=laps[:1]).any(axis=2), axis=0)
    return paths - 2 * half * laps, entries * paths.shape[1] + np.arange(paths.shape[1])


def numbered(paths: Array) -> Array:
    return np.broadcast_to(np.arange(paths.shape[1]), paths.shape[:2])


def heading_of(angles: Array) -> Array:
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)


@dataclass(frozen=True)
class Camera:
    """A pinhole `height` metres above the ground, tilted down by `pitch`. Its (T, 1, 2) `place` is across and ahead."""

    focal: float
    height: float
    pitch: float
    place: Array
    yaw: Array

    def film(self, paths: Array, ids: Array, sizes: Array, farthest: float = math.inf) -> Scene:
        """`sizes` holds each object's width, length and height."""
        offset, cos, sin = paths - self.place, np.cos(self.yaw), np.sin(self.yaw)
        across, ahead = offset[..., 0] * cos - offset[..., 1] * sin, offset[..., 0] * sin + offset[..., 1] * cos
        width, length, height = np.moveaxis(sizes, -1, 0)
        boxes = np.tile([np.inf, np.inf, -np.inf, -np.inf], (*ahead.shape, 1))
        for end in (ahead - length / 2, ahead + length / 2):
            for drop in (self.height, self.height - height):
                zoom = self.focal / np.maximum(end * math.cos(self.pitch) + drop * math.sin(self.pitch), 0.5)
                y = (drop * math.cos(self.pitch) - end * math.sin(self.pitch)) * zoom
                boxes[..., :2] = np.minimum(boxes[..., :2], np.stack([(across - width / 2) * zoom, y], axis=-1))
                boxes[..., 2:] = np.maximum(boxes[..., 2:], np.stack([(across + width / 2) * zoom, y], axis=-1))
        boxes[(ahead < 1 + length / 3) | (ahead > farthest)] = np.nan
        return Scene(boxes + np.tile(PICTURE / 2, 2), ids, ahead, upright=True)


def from_above(chance: Chance, clock: Clock, paths: Array, ids: Array, view: float, slimness: float) -> Scene:
    """Bodies of length about 1 that point where they go, in a picture `view` lengths wide."""
    moves = np.diff(paths, axis=0, append=paths[-1:]) * clock.rate
    angles = _turn(moves, chance.uniform(0, 7, paths.shape[1]), 1 / clock.rate, chance.between(0.05, 0.6))
    angles = angles + chance.between(0.01, 0.15) * clock.wander(chance, paths.shape[1:2], 0.2, 0.05)
    along = np.abs(heading_of(angles))
    if chance.happens(0.5):  # it curls as it turns
        turning = np.abs(np.diff(angles, axis=0, prepend=angles[:1]))[..., None] * clock.rate
        slimness = 1 + (slimness - 1) / (1 + turning / chance.between(3, 30))
    sizes = np.hypot(along, along[..., ::-1] / slimness) * chance.factors(
        chance.between(0.02, 0.3), (len(angles[0]), 1)
    )
    sizes *= np.exp(chance.between(0.005, 0.12) * clock.wander(chance, sizes.shape[1:], chance.between(0.1, 2), 0.05))
    sizes *= np.exp(chance.between(0.005, 0.2) * clock.wander(chance, (len(angles[0]), 1), 8, 2))  # nearer, farther
    boxes = np.concatenate([paths - sizes / 2, paths + sizes / 2], axis=-1) * PICTURE[0] / view
    return Scene(boxes + np.tile(PICTURE / 2, 2), ids, clock.wander(chance, paths.shape[1:2], 20), upright=False)


@cached()
def _turn(moves: Array, angle: Array, step: float, radius: float) -> Array:
    """A body turns only as it travels, so a resting one keeps its direction."""
    angles = np.empty(moves.shape[:2])
    for now in range(len(moves)):
        for one in range(len(angle)):
            x, y = moves[now, one]
            turn = (math.atan2(y, x) - angle[one] + math.pi) % (2 * math.pi) - math.pi
            angle[one] += turn * (1 - math.exp(-math.hypot(x, y) * step / radius) if now else 1.0)
            angles[now, one] = angle[one]
    return angles


def posed(chance: Chance, clock: Clock, scene: Scene, arms: float, bends: float, together: float = 0.0) -> Scene:
    """People stride, reach out and crouch. `together` is the share of that which they all do at once."""
    count, seconds = scene.boxes.shape[1], chance.between(0.25, 0.9)

    def gesture(seconds: float) -> Array:
        own, shared = (clock.wander(chance, (size,), seconds, 0.1) for size in (count, 1))
        return math.sqrt(1 - together) * own + math.sqrt(together) * shared

    strides = np.sin(clock.seconds[:, None] * chance.normal(11, 1, count) + chance.uniform(0, 7, count))
    both = 0.6 * gesture(seconds) + strides * chance.uniform(0, 1.2 * (1 - together), count)
    left, right = (np.expm1(arms * (both + gesture(seconds))) / 2 for _ in range(2))
    top = bends * (0.7 * gesture(3 * seconds) + 0.3 * gesture(seconds) ** 3 / 2)
    edges = np.stack([-left, np.clip(top, -0.3, 0.55), right, 0.25 * bends * gesture(seconds)], axis=-1)
    edges[scene.ids == SCENERY] = 0
    return replace(scene, boxes=scene.boxes + edges * np.tile(scene.boxes[..., 2:] - scene.boxes[..., :2], 2))


def handheld(chance: Chance, clock: Clock, scene: Scene, strength: float = 1.0) -> Scene:
    """The picture pans, shakes, rolls and zooms."""
    pan = clock.wander(chance, (1, 2), chance.between(1, 6), chance.between(0.3, 2)) * chance.between(10, 250)
    shake = clock.wander(chance, (1, 2), chance.between(0.1, 0.5), 0.06) * chance.between(0.5, 12)
    roll = clock.wander(chance, (1, 1), 3, 1) * chance.between(0.001, 0.04) * strength
    zoom = np.exp(clock.wander(chance, (1, 1), 6, 2) * chance.between(0.003, 0.2) * strength)
    centres = (scene.boxes[..., :2] + scene.boxes[..., 2:] - PICTURE) / 2
    centres = centres + roll * centres[..., ::-1] * [-1, 1] + strength * (pan * [1, chance.between(0.1, 0.8)] + shake)
    half = (scene.boxes[..., 2:] - scene.boxes[..., :2]) / 2
    return replace(scene, boxes=np.concatenate([centres - half, centres + half], -1) * zoom + np.tile(PICTURE / 2, 2))


def with_doorway(chance: Chance, scene: Scene) -> Scene:
    """Whatever goes into a part of the picture is gone, and whatever comes out of it is new: a nest, a hive, a shop."""
    centres = (scene.boxes[..., :2] + scene.boxes[..., 2:]) / 2
    doors = chance.uniform(0, PICTURE, (int(chance.between(1, 8)), 1, 1, 2))
    half = PICTURE * chance.between(0.07, 0.5, 2) / math.sqrt(len(doors))
    inside = (np.abs(centres - doors) < half).all(-1).any(0)
    exits = np.cumsum(np.diff(inside.astype(int), axis=0, prepend=0) < 0, axis=0) * (scene.ids != SCENERY)
    boxes = np.where(inside[..., None], np.nan, scene.boxes)
    return replace(scene, boxes=boxes, ids=scene.ids + exits * (scene.ids.max() + 1))


def coming_and_going(
    chance: Chance, clock: Clock, scene: Scene, seconds: float, share: float, returning: float = 0.0
) -> Scene:
    """Objects vanish in plain view for `share` of the time, and others appear; or `returning` of them, the same."""
    count = scene.boxes.shape[1]
    away = clock.spells(chance, count, seconds, share) & (scene.ids != SCENERY)
    returns = np.cumsum(np.diff(away.astype(int), axis=0, prepend=0) < 0, axis=0)
    boxes = np.where(away[..., None], np.nan, scene.boxes)
    old_friends = chance.random(count) < returning
    # A newcomer does not carry on from the one that left: it takes the place of that slot's mirror image.
    mirrored = PICTURE[0] - boxes[..., [2, 1, 0, 3]]
    boxes[..., ::2] = np.where(
        (returns % 2 * (~old_friends | (chance.random(count) < 0.5)))[..., None], mirrored[..., ::2], boxes[..., ::2]
    )
    return replace(scene, boxes=boxes, ids=scene.ids + returns * ~old_friends * (scene.ids.max() + 1))
