"""The kinds of scene. Those seen from the side are in metres, and those seen from above in body lengths."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mottrack_plugins.auto.simulation.chance import Array, Chance
from mottrack_plugins.auto.simulation.world import (
    PICTURE,
    SCENERY,
    Camera,
    Clock,
    Habits,
    Scene,
    coming_and_going,
    from_above,
    handheld,
    heading_of,
    numbered,
    posed,
    steer,
    with_doorway,
    wrapped,
)

_SHAPE = PICTURE / PICTURE[0]


def _people(chance: Chance, count: int, width: float = 0.36) -> Array:
    heights = 1.7 * chance.factors(0.06, count) * np.where(chance.random(count) < 0.05, 0.7, 1)
    return np.stack([heights * width * chance.factors(0.1, count), np.full(count, 0.2), heights], axis=-1)


def _fixed(clock: Clock, focal: float, height: float, pitch: float) -> Camera:
    return Camera(focal, height, pitch, np.zeros((clock.steps, 1, 2)), np.zeros((clock.steps, 1)))


def crowd(chance: Chance, clock: Clock) -> Scene:
    """People walk, alone or side by side, or stand about. The camera is on a pole, a tripod, a walker or a bus."""
    count, focal = int(chance.between(14, 150)), chance.between(900, 2400)
    height = chance.between(3, 12) if chance.happens(0.45) else chance.between(1, 2.2)
    far = chance.between(10, 40) * focal / 1400 + 1.5 * height
    camera = _fixed(clock, focal, height, math.atan(height / (0.55 * far)) if height > 3 else chance.normal(0, 0.04))
    moving = height < 4 and chance.happens(0.5)
    if moving:
        pace = chance.one_of((1.2, 4.0), (3, 1)) * np.clip(1 + 0.4 * clock.wander(chance, (1,), 6, 2), 0, None)
        yaw = clock.wander(chance, (1,), 6, 1.5) * chance.between(0.02, 0.3)
        camera = replace(camera, place=clock.total(pace[..., None] * heading_of(yaw)[..., ::-1]), yaw=yaw)
    half = np.array([0.55 * far * PICTURE[0] / focal * chance.uniform(0.5 if moving else 0.9, 1), far / 2])
    street = math.pi / 2 if moving or chance.happens(0.3) else chance.uniform(0, math.pi)
    angles = street + math.pi * chance.integers(2, size=count) + chance.normal(0, 0.15, count)
    angles = np.where(chance.random(count) < chance.uniform(0.05, 0.6), chance.uniform(0, 7, count), angles)
    angles = angles + chance.between(0.05, 0.5) * clock.wander(chance, (count,), 8, 1.5)
    speeds = (
        chance.normal(1.25, 0.22, count) * chance.between(0.5, 1.15) * (1 + 0.1 * clock.wander(chance, (count,), 2))
    )
    speeds *= ~clock.spells(chance, count, chance.between(6, 60), chance.uniform(0.02, 0.4))
    wishes, start = speeds[..., None] * heading_of(angles), chance.uniform(-half, half, (count, 2))
    for follower in np.flatnonzero(chance.random(count - 1) < chance.uniform(0.1, 0.5)) + 1:
        start[follower] = start[follower - 1] + 0.7 * heading_of(angles[0, follower - 1] + chance.normal(1.57, 0.4))
        wishes[:, follower] = wishes[:, follower - 1] + 0.06 * clock.wander(chance, (2,), 1.5)
    sizes, scenery = _people(chance, count), min(chance.poisson(2), count // 4)
    sizes[:scenery], wishes[:, :scenery] = chance.between(0.2, 2.5, (scenery, 3)) + np.array([0, 0, 1.2]), 0
    paths = steer(clock, start, wishes, Habits(lag=0.5, space=0.65))
    paths, ids = wrapped(paths, camera.place + np.array([0, far / 2]), half)
    ids[:, :scenery] = SCENERY
    scene = posed(
        chance, clock, camera.film(paths, ids, sizes), chance.between(0.015, 0.14), chance.between(0.004, 0.03)
    )
    if chance.happens(0.2):
        scene = coming_and_going(chance, clock, scene, chance.between(4, 25), 0.2)
    return handheld(chance, clock, scene, 0.7) if moving or chance.happens(0.12) else scene


def road(chance: Chance, clock: Clock) -> Scene:
    """Parked, oncoming and crossing cars, or people on the pavement, from a car that speeds up, stops and turns."""
    count, far, on_foot = int(chance.between(8, 45)), chance.between(40, 90), chance.happens(0.25)
    pace = np.clip(chance.uniform(-2, 8 if on_foot else 14) + 3 * clock.wander(chance, (1,), 10, 3), 0, None)
    yaw = clock.wander(chance, (1,), 5, 2) * chance.between(0.01, 0.35) * np.minimum(pace.mean() / 3, 1)
    place = clock.total(pace[..., None] * np.array([0.0, 1.0]))
    camera = Camera(chance.between(900, 1600), chance.one_of((1.6, 6.0), (6, 1)), 0.0, place, yaw)
    lanes = chance.choice([-3, -2, -1, 0, 1, 2], count, p=[0.1, 0.25, 0.15, 0.08, 0.3, 0.12])
    parked, crossing = chance.random(count) < chance.uniform(0.1, 0.9), chance.random(count) < chance.between(0.02, 0.4)
    parked &= lanes != 0
    start = np.stack([lanes * 3.4 + chance.normal(0, 0.4, count), chance.uniform(0, far, count)], axis=-1)
    sizes = (
        np.array([1.75, 4.2, 1.5])
        * chance.factors(0.08, (count, 3))
        * chance.choice([1, 1.4], (count, 1), p=[0.9, 0.1])
    )
    speeds = np.where(lanes < 0, -chance.uniform(6, 14), pace) + 1.5 * clock.wander(chance, (count,), 8, 2)
    if on_foot:
        far, sizes, speeds = far / 2, _people(chance, count, 0.4), chance.choice([-1.3, 1.3], count) + 0 * speeds
        start[:, 0] += chance.normal(0, 1, count)
    else:
        sizes[crossing] = sizes[crossing][:, [1, 0, 2]]
    wishes = (speeds * ~parked)[..., None] * np.where(crossing[:, None], [1.0, 0.0], [0.0, 1.0])
    wishes[..., 0] += 0.15 * ~parked * clock.wander(chance, (count,), 2, 1)
    paths, ids = wrapped(start + clock.total(wishes), place + np.array([0, far / 2]), np.array([0.5 * far, far / 2]))
    scene = camera.film(paths, ids, sizes)
    if on_foot:
        scene = posed(chance, clock, scene, chance.between(0.04, 0.18), 0.015)
    return handheld(chance, clock, scene, 0.15)


def sport(chance: Chance, clock: Clock) -> Scene:
    """Players mark each other and follow the play, and so does the camera. Sometimes there is a ball."""
    count = int(chance.between(6, 24))
    pitch = np.array([1.0, 0.6]) * count * chance.between(0.5, 1.6)
    play = clock.wander(chance, (1, 2), chance.between(4, 12), 2) * pitch * [chance.uniform(0.2, 0.8), 0.25]
    posts = chance.normal(0, 0.4, (count, 2)) * pitch + clock.wander(chance, (count, 2), 8, 1) * pitch * 0.25
    marking = np.flatnonzero(chance.random(count // 2) < chance.random())
    posts[:, 2 * marking] = posts[:, 2 * marking + 1] + clock.wander(chance, (len(marking), 2), 3, 0.5)
    runs = clock.wander(chance, (count, 2), chance.between(0.7, 2.5), 0.2) * chance.between(0.7, 2.2)
    runs *= np.exp(0.4 * clock.wander(chance, (count, 1), 2))
    paths = steer(clock, play[0] + posts[0], runs, Habits(lag=0.4, space=0.8, homing=0.4), play + posts)
    sizes, distance = _people(chance, count, 0.42), pitch[1] * chance.uniform(2, 3.5) + 5
    if chance.happens(0.3):
        kicks = clock.wander(chance, (1, 2), 1.5, 0.05) * chance.between(2, 8)
        paths[:, :1], sizes[0] = steer(clock, play[0], kicks, Habits(lag=0.05, homing=0.7), play), 0.3
    height = distance * chance.uniform(0.15, 0.5)
    camera = _fixed(
        clock,
        min(chance.between(60, 260), 2600 / pitch[0]) * distance / 1.7,
        height,
        math.atan((height - 1) / distance),
    )
    if chance.happens(0.8):
        aim = steer(clock, play[0], 0 * play, Habits(lag=0.4, homing=1.5), play)
        camera = replace(camera, yaw=np.arctan(aim[..., 0] / distance))
    scene = camera.film(paths + np.array([0, distance]), numbered(paths), sizes)
    scene = posed(chance, clock, scene, chance.between(0.1, 0.25), chance.between(0.02, 0.08))
    return handheld(chance, clock, scene, 0.6) if camera.yaw.any() else scene


def dance(chance: Chance, clock: Clock) -> Scene:
    """A troupe close to the camera moves in step, and trades places from one formation to the next."""
    count = int(chance.between(4, 22))
    stage = np.array([1.0, chance.uniform(0.4, 0.9)]) * math.sqrt(count) * chance.uniform(0.7, 1.3)
    figure = np.cumsum(chance.random(clock.steps) < 1 / (chance.between(2, 9) * clock.rate))
    formations = chance.uniform(-stage, stage, (figure[-1] + 1, count, 2))
    for at in range(1, len(formations)):
        stays = chance.random(count) < chance.random()
        formations[at, stays] = formations[at - 1, stays]
    homes = steer(clock, formations[0], 0 * formations[figure], Habits(0.5, homing=0.8), formations[figure])
    steps = clock.wander(chance, (count, 2), 0.6, 0.15) * chance.between(0.1, 0.6)
    steps = (steps + clock.wander(chance, (1, 2), 0.5, 0.15) * chance.between(0.1, 0.7)) * [1, 0.6]
    paths = steer(clock, homes[0], steps, Habits(lag=0.2, space=0.7, homing=1.2), homes)
    distance, height = stage[1] + stage[0] * chance.uniform(1.0, 2.2) + 1.5, chance.between(0.7, 3)
    focal = min(800 * (distance - stage[1] / 2) / stage[0], 450 * (distance - stage[1])) * chance.uniform(0.7, 1.15)
    camera = _fixed(clock, focal, height, math.atan((height - 0.9) / distance))
    scene = camera.film(paths + np.array([0, distance]), numbered(paths), _people(chance, count))
    scene = posed(
        chance, clock, scene, chance.between(0.15, 0.35), chance.between(0.04, 0.14), chance.uniform(0.1, 0.8)
    )
    return handheld(chance, clock, scene, 0.6) if chance.happens(0.4) else scene


def traffic(chance: Chance, clock: Clock) -> Scene:
    """Lanes of vehicles that queue and drive on, from a drone or a mast; or goods on belts."""
    view, lanes = chance.between(15, 70), int(chance.between(2, 10))
    count = int(np.clip(lanes * view * chance.between(0.04, 0.3), 4, 90))
    lane = chance.integers(lanes, size=count)
    angles = chance.uniform(0, 7) + math.pi / 2 * chance.choice(4, lanes, p=[0.45, 0.1, 0.35, 0.1])
    along, across = heading_of(angles)[lane], heading_of(angles + math.pi / 2)[lane]
    speeds = np.clip(chance.uniform(0, 1.5, lanes) + 0.6 * clock.wander(chance, (lanes,), 10, 3), 0, None)
    speeds = speeds[:, lane] * chance.between(1, 5) * (1 + 0.08 * clock.wander(chance, (count,), 5, 1))
    places = (chance.permutation(count) / count * 1.3 * view)[:, None] * [1, 0]
    start = np.stack([places[:, 0], (lane - lanes / 2) * chance.uniform(0.7, 1.5)], axis=-1)
    on_road, ids = wrapped(start + clock.total(speeds)[..., None] * [1, 0], np.zeros(2), np.full(2, 0.65 * view))
    paths = on_road[..., :1] * along + (on_road[..., 1:] + 0.1 * clock.wander(chance, (count, 1), 6, 2)) * across
    sizes = (np.abs(along) + np.abs(across) * chance.uniform(0.4, 0.8)) * chance.factors(0.15, (count, 1))
    boxes = np.concatenate([paths - sizes / 2, paths + sizes / 2], axis=-1) / view
    boxes /= np.clip(1 - chance.uniform(0, 1.5) * paths[..., 1:] / view, 0.3, None)  # a tilted view
    scene = Scene(boxes * PICTURE[0] + np.tile(PICTURE / 2, 2), ids, -paths[..., 1], upright=False)
    return handheld(chance, clock, scene) if chance.happens(0.7) else scene


def _roam(
    chance: Chance, clock: Clock, count: int, view: float, speeds: Array, turning: float, habits: Habits
) -> Scene:
    """Animals from above, in an arena or in a part of a wider world."""
    angles = chance.uniform(0, 7, count) + clock.total(turning * clock.wander(chance, (count,), chance.between(0.1, 1)))
    wishes, half = speeds[..., None] * heading_of(angles), view / 2 * _SHAPE
    if chance.happens(0.5):
        wall = half[1] * chance.uniform(0.5, 0.9) * np.array([chance.uniform(1, 1.7), 1])
        paths = steer(clock, chance.uniform(-wall, wall, (count, 2)), wishes, habits._replace(wall=tuple(wall)))
        return from_above(chance, clock, paths, numbered(paths), view, chance.between(1.5, 12))
    half = half * chance.uniform(1.05, 1.5) + 0.5
    if chance.happens(0.3):
        wishes = wishes + chance.normal(0, speeds.mean(), 2)
    paths, ids = wrapped(steer(clock, chance.uniform(-half, half, (count, 2)), wishes, habits), np.zeros(2), half)
    scene = from_above(chance, clock, paths, ids, view, chance.between(1, 5))
    if chance.happens(0.5):
        scene = coming_and_going(chance, clock, scene, chance.between(1, 12), chance.uniform(0.2, 0.5))
    if chance.happens(0.4):
        scene = with_doorway(chance, scene)
    return handheld(chance, clock, scene) if chance.happens(0.25) else scene


def swarm(chance: Chance, clock: Clock) -> Scene:
    """Fish, birds or ants that keep moving, each for itself or in a school."""
    count = int(chance.between(2, 50))
    speeds = chance.between(0.4, 8) * chance.factors(0.2, count)
    speeds = speeds * np.exp(chance.uniform(0.1, 0.7) * clock.wander(chance, (count,), chance.between(0.2, 2)))
    habits = Habits(chance.between(0.05, 0.6), chance.between(0.3, 1.3), flocking=chance.one_of((0, 0.7), (3, 2)))
    view = (4 + 2 * math.sqrt(count)) * chance.between(1, 5)
    return _roam(chance, clock, count, view, speeds, chance.between(0.3, 4), habits)


def darting(chance: Chance, clock: Clock) -> Scene:
    """Larvae, flies, bees or mice, which rest or creep and then dart off."""
    count = int(chance.between(3, 45))
    darts = clock.spells(
        chance, count, chance.between(0.08, 0.8), chance.between(0.03, 0.3) * chance.factors(0.6, count)
    )
    speeds = darts * chance.between(2, 18) * np.exp(0.6 * clock.wander(chance, (count,), 0.5))
    speeds = speeds + chance.between(0.01, 1) * np.exp(0.7 * clock.wander(chance, (count,), 2))
    view = (4 + 2 * math.sqrt(count)) * chance.between(0.8, 3.5)
    habits = Habits(chance.between(0.03, 0.2), chance.between(0.2, 1))
    return _roam(chance, clock, count, view, speeds, chance.between(1.5, 12), habits)


def cells(chance: Chance, clock: Clock) -> Scene:
    """Round things that jostle, drift and divide. A second here stands for an hour or so of time-lapse."""
    count = int(chance.between(8, 70))
    view = math.sqrt(count) * chance.between(2, 7)
    half = view / 2 * _SHAPE * 1.1
    wishes = clock.wander(chance, (count, 2), chance.between(0.02, 1)) * chance.between(0.5, 5)
    wishes += clock.wander(chance, (1, 2), chance.between(0.02, 5)) * chance.between(0.02, 1)
    paths = steer(clock, chance.uniform(-half, half, (count, 2)), wishes, Habits(0.03, 1.1, wall=tuple(half)))
    ids = numbered(paths).copy()
    for daughter in range(count // 2, int(count * chance.uniform(0.5, 1))):
        birth, mother = chance.integers(clock.steps), daughter - count // 2
        paths[:, daughter] += (
            paths[birth, mother] + 0.8 * heading_of(chance.uniform(0, 7, 1))[0] - paths[birth, daughter]
        )
        paths[:birth, daughter] = np.nan
    scene = from_above(chance, clock, np.nan_to_num(paths), ids, view, chance.between(1, 1.6))
    return replace(scene, boxes=np.where(np.isnan(paths[..., :1]), np.nan, scene.boxes))


def flight(chance: Chance, clock: Clock) -> Scene:
    """Balls, drops or sparks: few, tiny, and often further than their own size from one frame to the next."""
    count, view = int(chance.between(1, 14)), chance.between(40, 200)
    half, speed = view / 2 * _SHAPE, chance.between(8, 90)
    angles = chance.uniform(0, 7) + chance.normal(0, chance.between(0.05, 3), count)
    wishes = speed * chance.factors(0.3, (count, 1)) * heading_of(angles) + 0.1 * speed * clock.wander(
        chance, (count, 2), 2, 1
    )
    start = chance.uniform(-half, half, (count, 2))
    if chance.happens(0.4):
        wishes[..., 1] = speed * (
            (clock.seconds[:, None] / chance.between(0.7, 2, count) + chance.random(count)) % 1 - 0.5
        )
        paths = steer(clock, start, wishes, Habits(0.01, wall=(0.9 * half[0], math.inf)))
        return from_above(chance, clock, paths, numbered(paths), view, 1)
    paths, ids = wrapped(start + clock.total(wishes), np.zeros(2), 1.2 * half)
    return from_above(chance, clock, paths, ids, view, chance.between(1, 2))


class Kind(NamedTuple):
    film: Callable[[Chance, Clock], Scene]
    share: float
    usual_fps: tuple[float, ...]
    thinned: float  # how often only some of its frames are kept


KINDS = (
    Kind(crowd, 33, (30, 30, 30, 25, 25, 14, 10, 7), 0.2),
    Kind(road, 10, (10, 10, 15, 30), 0.15),
    Kind(sport, 11, (25, 30), 0.55),
    Kind(dance, 14, (20, 25, 30), 0.2),
    Kind(traffic, 4, (25, 30), 0.5),
    Kind(swarm, 14, (15, 25, 30, 60), 0.6),
    Kind(darting, 11, (15, 25, 30), 0.55),
    Kind(cells, 3, (10, 20), 0.4),
    Kind(flight, 3, (25, 30, 60), 0.15),
)


def random_scene(chance: Chance, frames: int, hiding: float) -> tuple[Scene, float]:
    """A scene of any kind, and its frame rate: the usual one, a fraction of it, or that of a high-speed camera.

    With the probability `hiding`, its objects go out of sight now and then, and come back there or elsewhere.
    """
    kind = chance.one_of(KINDS, [kind.share for kind in KINDS])
    rate = float(chance.choice(kind.usual_fps))
    stride = chance.one_of((2, 3, 4, 5, 8, 12), (3, 4, 3, 8, 2, 1)) if chance.happens(kind.thinned) else 1
    if stride == 1 and chance.happens(0.07):
        rate = chance.between(60, 240)
    frames = int(np.clip(frames * math.sqrt(rate / stride / 20), 70, 500))
    if stride % 2 == 0 and rate >= 20:  # the same film from half the steps
        rate, stride = rate / 2, stride // 2
    clock = Clock(frames * stride, rate, stride)
    scene = kind.film(chance, clock)
    if chance.happens(hiding):
        scene = coming_and_going(
            chance, clock, scene, chance.between(0.5, 3), chance.uniform(0.05, 0.25), chance.uniform(0.5, 1.2)
        )
    return scene.every(stride), rate / stride
