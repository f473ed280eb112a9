"""Where everything is in a synthetic scene, and what a noisy detector would report."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence

FPS = 10.0
SIZE = (640, 360)
WORLD = (880, 500)  # the ground that the camera moves over, in pixels at zoom 1
PERSON, CAR = 1, 2
CLASS_NAMES = {PERSON: "person", CAR: "car"}
MIN_VISIBILITY = 0.25  # an object that shows less is not labelled in that frame

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Scene:
    seed: int
    index: int
    frames: int
    objects: int

    def random(self, *purpose: int) -> np.random.Generator:
        """Separate streams, so that no part depends on which others were computed."""
        return np.random.default_rng([self.seed, self.index, *purpose])

    @property
    def labels(self) -> NDArray[np.int64]:
        return np.where(np.arange(self.objects) % 3 == 2, CAR, PERSON)

    @cached_property
    def camera(self) -> Floats:
        """(T, 3) Zoom, and the x and y that are added after it: a slow sweep, with the shake of a hand."""
        random = self.random(0)
        waves = np.sin(np.arange(self.frames)[:, None] / FPS * random.uniform(0.6, 1.3, 3) + random.uniform(0, 7, 3))
        zoom = 1 + 0.06 * waves[:, :1]
        centre = np.divide(WORLD, 2) + waves[:, 1:] * (70, 25) + random.normal(0, 2, (self.frames, 2))
        return np.hstack([zoom, np.divide(SIZE, 2) - zoom * centre])

    @cached_property
    def pillars(self) -> Floats:
        """(T, 2, 4) Boxes in front of everything."""
        left = self.random(1).uniform((290, 500), (340, 550))
        return self._seen(np.array([[[x, 0, x + 52, WORLD[1]] for x in left]]))

    @cached_property
    def boxes(self) -> Floats:
        """(T, N, 4) Each object in the picture. People swerve and turn round; cars keep to their lanes."""
        random, is_car = self.random(2), self.labels == CAR
        low, high = np.array([170, 215]), np.array([710, 385])
        feet = random.uniform(low, high, (self.objects, 2))
        speed = np.where(is_car, 11.0, 6.5) * random.uniform(0.7, 1.3, self.objects)  # pixels a frame
        heading = random.choice([0, np.pi], self.objects) + random.normal(0, np.where(is_car, 0.03, 0.5))
        sizes = np.where(is_car[:, None], (92, 40), (28, 68)) * random.uniform(0.92, 1.08, (self.objects, 1))
        boxes = np.empty((self.frames, self.objects, 4))
        for frame in range(self.frames):
            size = sizes * (0.8 + 0.35 * (feet[:, 1:] - low[1]) / (high[1] - low[1]))  # nearer is larger
            boxes[frame] = np.hstack([feet - size * (0.5, 1), feet + size * (0.5, 0)])
            heading += random.normal(0, np.where(is_car, 0.01, 0.2))
            heading += np.pi * (random.random(self.objects) < np.where(is_car, 0.01, 0.05))
            step = speed[:, None] * np.column_stack([np.cos(heading), 0.5 * np.sin(heading)])
            step = np.where((feet + step < low) | (feet + step > high), -step, step)
            heading, feet = np.arctan2(2 * step[:, 1], step[:, 0]), feet + step
        return self._seen(boxes)

    def _seen(self, boxes: Floats) -> Floats:
        return boxes * self.camera[:, None, :1] + self.camera[:, None, [1, 2, 1, 2]]

    @cached_property
    def visibility(self) -> Floats:
        """(T, N) The share of 6 x 6 points of each box that is in the picture and behind nothing."""
        grid, shares = (np.arange(6) + 0.5) / 6, []
        for boxes, pillars in zip(self.boxes, self.pillars, strict=True):
            xs, ys = (boxes[:, [axis]] + grid * (boxes[:, [axis + 2]] - boxes[:, [axis]]) for axis in (0, 1))
            x1, y1, x2, y2 = np.vstack([boxes, pillars]).T[:, :, None, None]
            across, down = (x1 < xs) & (xs < x2), (y1 < ys) & (ys < y2) & (y2 > boxes[:, 3:])
            hidden = (across[..., None] & down[..., None, :]).any(axis=0)
            inside = ((xs > 0) & (xs < SIZE[0]))[:, :, None] & ((ys > 0) & (ys < SIZE[1]))[:, None, :]
            shares.append((inside & ~hidden).mean(axis=(1, 2)))
        return np.array(shares)

    def truth(self, sequence: Sequence) -> BoxTable:
        shown = self.visibility >= MIN_VISIBILITY
        frames, objects = np.nonzero(shown)
        boxes, visibility = self.boxes[shown].round(2), self.visibility[shown]
        return BoxTable.from_rows(
            self.frames, frames, boxes, 1.0, self.labels[objects], objects + 1, visibility=visibility
        )

    def detections(self, sequence: Sequence) -> BoxTable:
        """Partly hidden objects are found less often, less exactly and with lower scores. Some boxes are false."""
        random = self.random(3)
        found = random.random(self.visibility.shape) < np.interp(self.visibility, (0.2, 0.3, 0.7), (0, 0.5, 0.96))
        (frames, objects), boxes, visibility = np.nonzero(found), self.boxes[found], self.visibility[found]
        noise = random.normal(0, 0.05 - 0.025 * visibility[:, None], boxes.shape)
        boxes = boxes + noise * np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        scores = 0.4 + 0.52 * visibility + random.normal(0, 0.06, len(boxes))

        count = random.poisson(0.4 * self.frames)
        like, corner = random.integers(self.objects, size=count), random.uniform(0, np.subtract(SIZE, 80), (count, 2))
        frames, objects = np.append(frames, random.integers(self.frames, size=count)), np.append(objects, like)
        boxes = np.vstack([boxes, np.hstack([corner, corner + self.boxes[0, like, 2:] - self.boxes[0, like, :2]])])
        scores = np.append(scores, random.uniform(0.1, 0.55, count)).clip(0.05, 0.99).round(3)
        order = np.argsort(-scores, kind="stable")  # the order of the rows must not give the identities away
        return BoxTable.from_rows(
            self.frames, frames[order], boxes[order].round(2), scores[order], self.labels[objects[order]]
        )
