"""Detections made from the ground truth, to take the detector out of a comparison."""

import zlib
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from mottrack import Detections, Frame
from mottrack.errors import InputError


@dataclass(frozen=True)
class Oracle:
    """True boxes score 1. False alarms are a true box of the frame put elsewhere, and score from 0.1 to 1."""

    misses: Annotated[float, "The chance that a box is left out."] = 0.0
    jitter: Annotated[float, "The standard deviation of centre and log size, relative to the box's size."] = 0.0
    false_alarms: Annotated[float, "The mean number of false boxes per true box."] = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        if not (0 <= self.misses <= 1 and 0 <= self.jitter <= 1 and 0 <= self.false_alarms <= 100 and self.seed >= 0):
            raise InputError("The oracle takes misses and jitter from 0 to 1, false_alarms to 100, and a seed from 0.")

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
        masks = None if truth.masks is None else _move_masks(truth.masks[sources], truth.boxes[sources], boxes)
        # Label files are sorted by id, and that order would tell a tracker who is who.
        return Detections(boxes, scores, truth.labels[sources], masks).select(random.permutation(len(boxes)))


def _move_masks(masks: Any, old_boxes: Any, new_boxes: Any) -> Any:
    """Shift and stretch each mask as its box was."""
    from mottrack.data.masks import decode_mask, encode_masks
    from mottrack.data.opencv import load_cv2

    cv2 = load_cv2()
    moved = masks.copy()
    for row in np.flatnonzero((old_boxes != new_boxes).any(axis=1)):
        old, new, mask = old_boxes[row], new_boxes[row], decode_mask(masks[row]).astype(np.uint8)
        scale = (new[2:] - new[:2]) / np.maximum(old[2:] - old[:2], 1)
        warp = np.column_stack([np.diag(scale), new[:2] - scale * old[:2]])
        moved[row] = encode_masks(cv2.warpAffine(mask, warp, mask.shape[::-1], flags=cv2.INTER_NEAREST)[None] > 0)[0]
    return moved
