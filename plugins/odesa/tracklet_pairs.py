"""Training pairs for adaptation: two crops of a tracklet match, and tracklets that are in view together do not."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mottrack_plugins.odesa.camera import change_light, draw_box_errors
from mottrack_plugins.odesa.geometry import Dice, resample

RUN = 8  # anchors come in runs of neighbouring rows, so that a batch from a long video still holds negatives
NEAR, NEAR_SECONDS = 0.8, 1.0  # most positives are close in time, since a long track may hide a switch


@dataclass(frozen=True)
class Tracklets:
    """Crops in frame order, over all sequences.

    Attributes:
        crops: (N, size, size, 3) RGB.
        ids: (N,) Tracklet numbers from 0.
        frames: (N,) Counted on from one sequence to the next.
        fps: How many crops a tracklet has in a second.
        names, footage: Each sequence's name and `Pictures.digest`.
    """

    crops: NDArray[np.uint8]
    ids: NDArray[np.int64]
    frames: NDArray[np.int64]
    fps: float
    names: tuple[str, ...]
    footage: tuple[str, ...]


class TrackletPairs:
    def __init__(self, tracklets: Tracklets, device: str) -> None:
        arrays = (tracklets.crops, tracklets.ids, tracklets.frames)
        self._crops, self._ids, frames = (torch.from_numpy(array).to(device) for array in arrays)
        self._reach = math.ceil(NEAR_SECONDS * tracklets.fps)
        self._by_tracklet = self._ids.argsort(stable=True)
        self._places = self._by_tracklet.argsort()
        self._sizes = self._ids.bincount()
        self._starts = self._sizes.cumsum(0) - self._sizes
        self._first = frames[self._by_tracklet[self._starts]]
        self._last = frames[self._by_tracklet[self._starts + self._sizes - 1]]

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        """(2 count, 3, size, size) anchors then positives, and (count, count) which pairs show different objects."""
        device, total = self._ids.device, len(self._ids)
        pair, crop = Dice(device, count), Dice(device, 2 * count)
        place = torch.arange(count, device=device)
        anchors = (pair.below(total)[place // RUN] + place % RUN) % total
        ids = self._ids[anchors]
        reach = torch.where(pair.chance(NEAR), self._reach, total)
        low = self._starts[ids].maximum(self._places[anchors] - reach)
        high = (self._starts + self._sizes)[ids].minimum(self._places[anchors] + reach + 1)
        positives = self._by_tracklet[low + pair.below(high - low)]
        overlap = self._first[ids, None] <= self._last[ids]
        crops = self._crops[torch.cat([anchors, positives])].permute(0, 3, 1, 2) / 255
        maps = draw_box_errors(crop, 0.5)
        maps[:, :, 0] *= crop.mirror(0.2)[:, None]
        crops = resample(crops, maps, "reflection")
        return change_light(crops, 0.5), overlap & overlap.T & (ids[:, None] != ids)
