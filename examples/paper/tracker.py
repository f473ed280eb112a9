"""A tracker as a plain class, to stand for your own."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy.optimize import linear_sum_assignment

import mottrack


@dataclass
class Track:
    id: int
    box: np.ndarray
    velocity: np.ndarray
    misses: int = 0


def overlaps(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The (N, M) IoU of (N, 4) and (M, 4) corners."""
    a, b = boxes[:, None], others[None]
    shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(min=0).prod(axis=-1)
    areas = (a[..., 2:] - a[..., :2]).prod(axis=-1) + (b[..., 2:] - b[..., :2]).prod(axis=-1)
    return shared / np.maximum(areas - shared, 1e-9)


class Glide:
    """Each box glides on at its recent velocity, and takes the detection that it overlaps most."""

    def __init__(self, velocity: bool = True, patience: int = 30, min_score: float = 0.6, min_iou: float = 0.2) -> None:
        self.gain = 0.2 if velocity else 0.0
        self.patience, self.min_score, self.min_iou = patience, min_score, min_iou
        self.tracks: list[Track] = []
        self.ids = count(1)

    def update(self, boxes: np.ndarray, scores: np.ndarray, labels=None, embeddings=None) -> mottrack.Tracked:
        rows = np.flatnonzero(scores >= self.min_score)
        for track in self.tracks:
            track.box, track.misses = track.box + np.tile(track.velocity, 2), track.misses + 1
        iou = overlaps(np.array([track.box for track in self.tracks]).reshape(-1, 4), boxes[rows])
        pairs = zip(*linear_sum_assignment(iou, maximize=True), strict=True)
        matched = {rows[column]: self.tracks[line] for line, column in pairs if iou[line, column] >= self.min_iou}
        for row in rows:
            if track := matched.get(row):
                surprise = (boxes[row] - track.box).reshape(2, 2).mean(axis=0)
                track.velocity += self.gain * surprise / track.misses
                track.box, track.misses = boxes[row], 0
            else:
                matched[row] = Track(next(self.ids), boxes[row], np.zeros(2))
                self.tracks.append(matched[row])
        self.tracks = [track for track in self.tracks if track.misses <= self.patience]
        return mottrack.Tracked(np.array([matched[row].id for row in rows]), boxes[rows], rows)


@mottrack.hookimpl
def mottrack_trackers() -> Iterator[mottrack.Entry]:
    yield mottrack.Entry("glide", Glide, "Overlap at a constant velocity")
