"""Detections made from the ground truth, to take the detector out of a comparison."""

import zlib
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from mottrack import Detections, Frame, Limits
from mottrack.api import with_boxes
from mottrack.data.boxes import BoxTable


@dataclass(frozen=True)
class Oracle:
    """True boxes score 1. False alarms are a true box of the frame put elsewhere, and score from 0.1 to 1."""

    misses: Annotated[float, Limits(0, 1), "The chance that a box is left out."] = 0.0
    jitter: Annotated[float, Limits(0, 1), "The standard deviation of centre and log size, in box sizes."] = 0.0
    false_alarms: Annotated[float, Limits(0, 100), "The mean number of false boxes per true box."] = 0.0
    seed: Annotated[int, Limits(0)] = 0

    def detect(self, frames: list[Frame]) -> list[Detections]:
        return [self._degrade(frame) for frame in frames]

    def _degrade(self, frame: Frame) -> Detections:
        truth: Detections = frame.truth
        count = len(truth.boxes)
        # Seeded per frame, so that a split, a stride or a resumed run sees the same noise.
        random = np.random.default_rng([self.seed, frame.index, zlib.crc32(truth.boxes.tobytes())])
        noise = self.jitter * random.standard_normal((count, 4))
        seen = np.flatnonzero(random.random(count) >= self.misses)
        copied = random.integers(max(count, 1), size=random.poisson(self.false_alarms * count))
        sizes = truth.boxes[:, 2:] - truth.boxes[:, :2]
        shift, growth = noise[:, :2] * sizes, np.expm1(noise[:, 2:]) * sizes / 2
        jittered = truth.boxes + np.hstack([shift - growth, shift + growth])
        room = np.maximum(np.subtract(frame.size or truth.boxes[:, 2:].max(axis=0, initial=0), sizes[copied]), 0)
        corners = random.random((len(copied), 2)) * room
        sources = np.concatenate([seen, copied])
        boxes = np.vstack([jittered[seen], np.hstack([corners, corners + sizes[copied]])])
        scores = np.concatenate([np.ones(len(seen)), random.uniform(0.1, 1, len(copied))])
        masks = None
        if truth.masks is not None:
            shown = BoxTable.from_rows(1, np.zeros_like(sources), truth.boxes[sources], masks=truth.masks[sources])
            masks = with_boxes(shown, boxes).extra["masks"]
        # Label files are sorted by id, and that order would tell a tracker who is who.
        return Detections(boxes, scores, truth.labels[sources], masks).select(random.permutation(len(boxes)))
