"""Renders a synthetic scene. Objects share colours and differ mostly in pattern, so colour alone confuses them."""

import numpy as np
from numpy.typing import NDArray

from mottrack.api import load_cv2
from mottrack.data.pictures import Picture
from mottrack_plugins.datasets.demo_scene import CAR, SIZE, WORLD, Scene

_PALETTE = np.array(
    [(200, 55, 50), (45, 95, 185), (230, 195, 70), (55, 150, 95), (235, 232, 225), (45, 45, 55), (150, 80, 165)]
)


class Painter:
    def __init__(self, scene: Scene) -> None:
        self.scene, self.cv2 = scene, load_cv2()
        random = scene.random(4)
        self.ground = self._ground(random)
        self.pillar = np.dstack(
            [self._mottled(random, (52, WORLD[1]), (150, 140, 130)), np.full((WORLD[1], 52), 255, np.uint8)]
        )
        outfits = [random.choice(len(_PALETTE), 3, replace=False) for _ in range(3)]
        self.sprites = [self._sprite(random, label, _PALETTE[outfits[random.integers(3)]]) for label in scene.labels]
        self.grain = random.normal(0, 3, (SIZE[1] + 64, SIZE[0] + 64, 3)).astype(np.int16)

    def paint(self, frame: int) -> Picture:
        scene, cv2 = self.scene, self.cv2
        zoom, x, y = scene.camera[frame]
        picture = cv2.warpAffine(
            self.ground, np.array([[zoom, 0, x], [0, zoom, y]]), SIZE, borderMode=cv2.BORDER_REFLECT
        )
        boxes = scene.boxes[frame]
        for index in np.argsort(boxes[:, 3]):
            across = (boxes[index, 0] - x) / zoom
            light = (0.85 + 0.17 * np.sin(across / 60)) * (1 + 0.06 * np.sin(across / 110) * np.array([1, 0, -1]))
            self._place(picture, self.sprites[index], boxes[index], light)
        for box in scene.pillars[frame]:
            self._place(picture, self.pillar, box, np.ones(3))
        top, left = scene.random(5, frame).integers(64, size=2)
        return cv2.add(picture, self.grain[top : top + SIZE[1], left : left + SIZE[0]], dtype=cv2.CV_8U)

    def _place(self, picture: Picture, sprite: Picture, box: NDArray[np.float64], light: NDArray[np.float64]) -> None:
        """Blend an RGBA sprite into `box`, at subpixel precision."""
        cv2 = self.cv2
        left, top = np.floor(box[:2]).clip(0, SIZE).astype(int)
        right, bottom = np.ceil(box[2:]).clip(0, SIZE).astype(int)
        if left < right and top < bottom:
            scale = (box[2:] - box[:2]) / sprite.shape[1::-1]
            warp = np.column_stack([np.diag(scale), box[:2] - (left, top) + (scale - 1) / 2])
            patch = cv2.warpAffine(sprite, warp, (right - left, bottom - top))
            alpha, area = patch[..., 3].astype(np.float32), picture[top:bottom, left:right]
            area[:] = cv2.blendLinear(cv2.transform(patch, np.eye(3, 4) * light[:, None]), area, alpha, 255 - alpha)

    def _mottled(self, random: np.random.Generator, size: tuple[int, int], colour: tuple[int, int, int]) -> Picture:
        layers = (random.normal(0, 7, (size[1] // cell + 2, size[0] // cell + 2)) for cell in (60, 16, 4))
        shade = sum(self.cv2.resize(layer, size, interpolation=self.cv2.INTER_CUBIC) for layer in layers)
        return np.add(colour, np.asarray(shade)[..., None]).clip(0, 255).astype(np.uint8)

    def _ground(self, random: np.random.Generator) -> Picture:
        """Paving with slabs, whose corners let the camera's motion be measured."""
        ground = self._mottled(random, WORLD, (122, 126, 118))
        for x, y, width, height in random.integers((0, 0, 8, 6), (*WORLD, 46, 24), (170, 4)):
            slab = ground[y : y + height, x : x + width]
            slab[:] = (slab + random.normal(0, 20) + random.normal(0, 5, 3)).clip(0, 255)
        return ground

    def _sprite(self, random: np.random.Generator, label: int, colours: NDArray[np.int64]) -> Picture:
        height, width = (48, 110) if label == CAR else (82, 34)
        y, x = np.mgrid[:height, :width] + 0.5
        angles, periods = random.uniform(0, np.pi, 2), random.uniform(13, 34, 2)
        waves = [
            np.sin((x * np.cos(a) + y * np.sin(a)) * 2 * np.pi / p + 7 * a)
            for a, p in zip(angles, periods, strict=True)
        ]
        pattern = (waves[0], waves[0] * waves[1], waves[0] + waves[1])[random.integers(3)] > 0
        colours = (colours + random.normal(0, 9, (3, 3))).clip(0, 255)
        paint = np.where(pattern[..., None], colours[0], colours[1])
        u, v = abs(x / width - 0.5), y / height
        if label == CAR:
            wheels = np.hypot((u - 0.29) * width, y - height + 9) < 9
            shape = wheels | ((v < 0.85) & ((v > 0.36) | (u < 0.2 + 0.35 * v)))
            paint[(v > 0.08) & (v < 0.34) & (u > 0.015) & (u < 0.15 + 0.35 * v)] = (150, 185, 205)
            paint[wheels] = 25
        else:
            head = np.hypot(u * width, y - 7) < 7.5
            shape = (
                head
                | ((v > 0.17) & (v < 0.62) & (u < 0.1 + 1.6 * v))
                | ((v >= 0.62) & (u < 0.4) & (u > 0.25 * v - 0.16))
            )
            paint[v >= 0.62] = colours[2]
            paint[head] = np.multiply((225, 180, 150), random.uniform(0.5, 1))
        return np.dstack([paint, 255 * shape]).astype(np.uint8)
