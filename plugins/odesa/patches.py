"""The paper's training pairs: one keypoint's patch in two views of a scene, jittered as in HPatches."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mottrack.errors import InputError
from mottrack.progress import progress_bars
from mottrack_plugins.odesa.atlas import Atlas
from mottrack_plugins.odesa.geometry import Dice, affine, project
from mottrack_plugins.odesa.keypoints import Detector, find_regions
from mottrack_plugins.odesa.scenes import Scene

# The limits of rotation in degrees, shift in half sides, log2 scale and log2 anisotropy.
JITTER = {
    "none": (0, 0, 0, 0),
    "easy": (10, 0.15, 0.15, 0.2),
    "hard": (20, 0.3, 0.3, 0.4),
    "tough": (30, 0.45, 0.5, 0.45),
}
MIN_DEVIATION = 5 / 255
# Jitter grows from nothing over this first share of training, since pairs that are too hard collapse a new network.
JITTER_RAMP = 0.3
# In this last share a patch may match its mirror image, as objects that turn round do. From the start, that too is
# more than a new network can bear.
SINGLE_FLIPS = 0.25


def draw_jitter(dice: Dice, level: str, strength: float = 1) -> Tensor:
    """Maps from the square -1..1 to a disturbed one."""
    degrees, shift, log_scale, log_anisotropy = (strength * limit for limit in JITTER[level])
    scale, stretch = 2 ** dice.within(log_scale), 2 ** dice.within(log_anisotropy / 2)
    angle = dice.within(math.radians(degrees))
    return affine(dice.within(shift), dice.within(shift), scale * stretch, scale / stretch, angle)


class KeypointPatches:
    """The regions that are visible in every view of their scene, and not flat.

    Attributes:
        pair_count: How many pairs of views of one region there are, which is an epoch.
    """

    def __init__(self, scenes: Sequence[Scene], detector: Detector, device: str) -> None:
        self.atlas = Atlas([picture for scene in scenes for picture in scene.pictures], device)
        homographies = np.concatenate([scene.homographies for scene in scenes])
        self._homographies = torch.from_numpy(homographies).float().to(device)
        regions, references, views = [], [], []
        reference = 0
        with progress_bars() as bars:
            for scene in bars.track(scenes, description="Finding keypoints"):
                count = len(scene.pictures)
                found = find_regions(scene.pictures[0], detector).to(device)
                regions.append(found[self._usable(found, reference, count)] if len(found) else found)
                references += [reference] * len(regions[-1])
                views += [count] * len(regions[-1])
                reference += count
        if len(views) < 2:
            raise InputError("The pictures have too few keypoints to learn from. Give larger or more detailed ones.")
        self._regions = torch.cat(regions)
        self._references, self._views = torch.tensor([references, views], device=device)
        self.pair_count = sum(math.comb(count, 2) for count in views)

    def __len__(self) -> int:
        return len(self._regions)

    def _usable(self, regions: Tensor, reference: int, views: int) -> Tensor:
        pictures = torch.full((len(regions),), reference, device=regions.device)
        usable = self.atlas.sample(pictures, regions, 16).mean(dim=1).std(dim=(1, 2), correction=0) >= MIN_DEVIATION
        ends = torch.tensor([-1.0, 1.0], device=regions.device)
        for picture in range(reference, reference + views):
            corners = torch.stack(project(self._homographies[picture] @ regions, ends[None], ends[:, None]), dim=-1)
            usable &= ((corners >= 0) & (corners <= self.atlas.sizes[picture] - 1)).flatten(1).all(dim=1)
        return usable

    def draw(self, count: int, size: int, jitter: str, progress: float) -> Tensor:
        """(2 count, 3, size, size) anchors, then their positives. No region comes twice, so there may be fewer.

        `progress` is the share of training that is done; pairs get harder with it.
        """
        device = self._regions.device
        chosen = torch.randperm(len(self), device=device)[:count]
        pair, patch = Dice(device, len(chosen)), Dice(device, 2 * len(chosen))
        view_counts = self._views[chosen]
        first = pair.below(view_counts)
        views = torch.cat([first, (first + 1 + pair.below(view_counts - 1)) % view_counts])
        maps = draw_jitter(patch, jitter, min(progress / JITTER_RAMP, 1))
        maps = torch.where(views[:, None, None] > 0, maps, torch.eye(3, device=device))  # the reference stays as found
        maps[:, :, 0] *= (patch.mirror() if progress > 1 - SINGLE_FLIPS else pair.mirror().repeat(2))[:, None]
        pictures = self._references[chosen].repeat(2) + views
        return self.atlas.sample(pictures, self._homographies[pictures] @ self._regions[chosen.repeat(2)] @ maps, size)
