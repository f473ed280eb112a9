"""Training pairs for adaptation: two crops of a tracklet match, and tracklets that are in view together do not."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mottrack_plugins.odesa.camera import change_light, draw_box_errors
from mottrack_plugins.odesa.geometry import Dice, resample

RUN = 8  # anchors come in runs of neighbouring rows, so that a batch from a long video still holds negatives


@dataclass(frozen=True)
class Tracklets:
    """Crops in frame order, over all sequences.

    Attributes:
        crops: (N, size, size, 3) RGB.
        ids: (N,) Tracklet numbers from 0.
        frames: (N,) Counted on from one sequence to the next.
        names, footage: Each sequence's name and `Pictures.digest`.
    """

    crops: NDArray[np.uint8]
    ids: NDArray[np.int64]
    frames: NDArray[np.int64]
    names: tuple[str, ...]
    footage: tuple[str, ...]


class TrackletPairs:
    box, light, near, reach, mirrored, covered = 0.5, 0.5, 0.5, 30, 0.2, 0.0

    def __init__(self, tracklets: Tracklets, device: str) -> None:
        arrays = (tracklets.crops, tracklets.ids, tracklets.frames)
        self._crops, self._ids, frames = (torch.from_numpy(array).to(device) for array in arrays)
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
        reach = torch.where(pair.chance(self.near), self.reach, total)
        low = self._starts[ids].maximum(self._places[anchors] - reach)
        high = (self._starts + self._sizes)[ids].minimum(self._places[anchors] + reach)
        positives = self._by_tracklet[low + pair.below(high - low)]
        overlap = self._first[ids, None] <= self._last[ids]
        crops = self._crops[torch.cat([anchors, positives])].permute(0, 3, 1, 2) / 255
        maps = draw_box_errors(crop, self.box)
        maps[:, :, 0] *= crop.mirror(self.mirrored)[:, None]
        crops = resample(crops, maps, "reflection")
        if self.covered:
            from mottrack_plugins.odesa.collage import _passer_by

            other = crops[torch.randperm(2 * count, device=device)]
            mask = torch.zeros_like(other[:, :1])
            mask[..., mask.shape[-1] // 6 : -mask.shape[-1] // 6] = 1
            colour, opacity = resample(torch.cat([other * mask, mask], 1), _passer_by(crop, self.covered)).split(
                [3, 1], 1
            )
            crops = colour + (1 - opacity) * crops
        return change_light(crops, self.light), overlap & overlap.T & (ids[:, None] != ids)
