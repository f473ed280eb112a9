"""Draws each finished track anew: through its gaps, a little past its ends, and as smoothly as the video warrants."""

import numpy as np
from scipy.linalg import solveh_banded

from mottrack_plugins.auto.arrays import Array, as_boxes, length, run, squash
from mottrack_plugins.auto.relinking import LONGEST_GAP, Trails, overlapping
from mottrack_plugins.auto.weights_file import Layers

_OVERHANG = 10  # frames before a track's first detection and after its last
_STIFFNESS = (0.1, 1.0, 12.0, 200.0, 5000.0)
_STEADIED = (1, 2, 3)  # which of those are also tried with the camera's motion taken out
BASES = len(_STIFFNESS) + len(_STEADIED)


class Drafts:
    """A row for every frame in which a track may have a box, ordered by track and frame.

    Attributes:
        earlier, later: The rows of the trails on each side, which are one row where the frame has a detection.
        origin: (N, 4) On the straight line between those.
        bases: (N, 4, BASES) From there to curves of several stiffnesses, in units. A network weighs them.
    """

    def __init__(self, trails: Trails, frames: int) -> None:
        self._trails, gaps = trails, np.diff(trails.frames)
        joined = np.append((np.diff(trails.tracks) == 0) & (gaps <= LONGEST_GAP), False)
        lead = np.where(np.roll(joined, 1), 0, np.minimum(_OVERHANG, trails.frames))
        room = np.where(
            np.append(np.diff(trails.tracks) == 0, False), 0, np.minimum(_OVERHANG, frames - 1 - trails.frames)
        )
        counts = lead + np.where(joined, np.append(gaps, 0), 1 + room)
        self.earlier = np.repeat(np.arange(len(counts)), counts)
        self._since = np.arange(len(self.earlier)) - (np.cumsum(counts) - counts + lead)[self.earlier]
        self.later = self.earlier + (joined[self.earlier] & (self._since > 0))
        self.frames, self.detected = trails.frames[self.earlier] + self._since, self._since == 0
        self._stretches = np.cumsum(~np.roll(joined, 1))[self.earlier] - 1
        self._gap = trails.frames[self.later] - trails.frames[self.earlier]
        self._share = np.where(self._gap > 0, self._since / np.maximum(self._gap, 1), 0)[:, None]
        self.origin = self._between(trails.axes)
        self.units = np.ones_like(self.origin)
        self.units[:, :2] = self._between(trails.units[:, None])
        one, other, iou = overlapping(self.frames, as_boxes(self.origin))
        self._overlaps = np.zeros((3, len(self.frames)))
        longer = np.bincount(self._stretches, self.detected)[self._stretches]
        for overlap, counted in zip(
            self._overlaps, (1, longer[other] >= longer[one], self.origin[other, 1] > self.origin[one, 1]), strict=True
        ):
            np.maximum.at(overlap, one, iou * self.detected[other] * counted)
        self.bases = self._curves() / self.units[..., None]
        self.features = self._describe()
        # Far from a curve, a box must not be thrown by a small error in a weight.
        pull = np.where(self.detected, 0.15, 1.5)[:, None, None]
        self.bases = pull * squash(self.bases, pull)

    def _between(self, values: Array) -> Array:
        return values[self.earlier] + self._share * (values[self.later] - values[self.earlier])

    def _curves(self) -> Array:
        """Smoothing splines. Neighbouring stretches share one banded system, in which nothing links them."""
        camera = self._trails.camera[self.frames.clip(max=len(self._trails.camera) - 1)]
        weights = self.detected * (0.5 + self._trails.quality[self.earlier, 0]) * (1.1 - self._overlaps[0]) + 1e-6
        inner = (self._stretches[2:] == self._stretches[:-2]) * 1.0
        bands = np.zeros((3, len(weights)))
        for band, taps in enumerate(((1, 4, 1), (-2, -2), (1,))):
            for at, tap in enumerate(taps):
                bands[band, at : at + len(inner)] += tap * inner
        values = np.hstack([self.origin, (self.origin - camera)[:, :2]])
        curves = np.zeros((len(weights), 4, BASES))
        for at, stiffness in enumerate(_STIFFNESS):
            system = stiffness * bands
            system[0] += weights
            moves = solveh_banded(system, weights[:, None] * values, lower=True, check_finite=False) - values
            curves[:, :, at] = moves[:, :4]
            if at in _STEADIED:
                curves[:, :2, len(_STIFFNESS) + _STEADIED.index(at)] = moves[:, 4:]
        curves[:, 2:, -1] = self._mean(self.origin[:, 2:]) - self.origin[:, 2:]
        curves[:, 2:, -2] = 0.05
        return curves

    def _mean(self, values: Array) -> Array:
        """Over the detected rows of each row's stretch."""
        counts = np.bincount(self._stretches, self.detected)
        return np.column_stack([np.bincount(self._stretches, it * self.detected) / counts for it in values.T])[
            self._stretches
        ]

    def _describe(self) -> Array:
        trails, detected, curves = self._trails, self.detected, len(_STIFFNESS)
        sizes, outside = np.abs(self.bases), ~detected & (self._gap == 0)
        centre, shape = sizes[:, :2].mean(1), sizes[:, 2:, :curves].mean(1)
        rough = np.hstack([centre[:, (0, 2, 4)], shape[:, (0, 2, 4)]])
        self.scale = np.maximum(sizes[detected, :, 2].mean(0), 0.004) * np.ones((len(detected), 1))
        spectrum = np.log(np.concatenate([centre[detected].mean(0), shape[detected].mean(0)]) + 1e-3)
        count = np.bincount(self._stretches, detected)[self._stretches]
        nearest = np.where(self._gap > 0, np.minimum(self._since, self._gap - self._since), np.abs(self._since))
        place = np.cumsum(detected) - (np.cumsum(np.bincount(self._stretches, detected)))[self._stretches]
        quality = np.column_stack([trails.quality, trails.given >= 0, trails.hindsight >= 0])
        boxes, known = as_boxes(self.origin), as_boxes(trails.axes)
        inside = np.minimum(boxes[:, :2] - known[:, :2].min(0), known[:, 2:].max(0) - boxes[:, 2:]) / self.units[:, :2]
        speed = (
            np.abs(np.gradient(self.origin + self.bases[..., 2] * self.units, axis=0))
            if len(count) > 1
            else 0 * self.origin
        )
        return np.column_stack(
            [
                2.0 * detected - 0.5 - 2 * outside,  # a rough answer to whether to keep it
                detected,
                outside,
                outside * np.sign(self._since),
                np.log1p(self._gap),
                np.log1p(nearest),
                1 / count,
                squash(count, 20),
                count / np.bincount(self._stretches)[self._stretches],
                squash(np.minimum(-place, count + place), 3),
                np.roll(detected, 1) * 1.0 + np.roll(detected, -1),
                np.where(self._gap > 0, trails.certainty[self.earlier], 1),
                self._between(quality),
                self._mean(quality[self.earlier]),
                self._overlaps.T,
                self._mean(self._overlaps[1:2].T),
                squash(inside, 0.5),
                squash(length(speed) / self.units[:, 0], 0.15),
                squash(length(trails.axes[self.later] - trails.axes[self.earlier]) / self.units[:, 0], 2),
                squash(self.origin[:, 2] - self.origin[:, 3], 1),
                squash(centre[:, (1, 3, 6)] / self.scale[:, :1], 2),
                squash(self.bases[:, 2:, (1, 3)].reshape(-1, 4) / self.scale[:, 2:3], 2),
                np.log(self._mean(rough) + 1e-3),
                np.broadcast_to(np.append(spectrum, trails.habits), (len(count), len(spectrum) + len(trails.habits))),
            ]
        ).astype(np.float32)

    def finish(self, layers: Layers) -> tuple[Array, Array]:
        """Each row's box on the four axes, and its expected IoU with its object."""
        outputs = run(layers, self.features)
        moves = (outputs[:, 1:].reshape(-1, 4, BASES) * self.bases).sum(2)
        moves[:, 2:] = moves[:, 2:].clip(-1, 1)
        return self.origin + moves * self.units, 1 / (1 + np.exp(-(self.features[:, 0] + outputs[:, 0]).clip(-30, 30)))
