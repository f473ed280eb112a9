"""The paper's training pairs: one keypoint's patch in two views of a scene, jittered as in HPatches."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torchvision.ops import nms

from mottrack import MottrackError
from mottrack.api import InputError, load_cv2, progress_bars
from mottrack_plugins.odesa.sampling import Atlas, Dice, affine, project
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
MAGNIFICATION = 5  # half a region's side, in detection scales
MIN_SIDE_PIXELS = 24
MAX_REGIONS = 1500

# From a grey uint8 picture to (N, 4): x, y, scale (the blob's sigma in pixels), angle in radians.
Detector = Callable[[NDArray[np.uint8]], Tensor]


def create_keypoint_detector(name: str, device: str) -> Detector:
    return _sift if name == "sift" else _keynet(device)


def _sift(gray: NDArray[np.uint8]) -> Tensor:
    found = load_cv2().SIFT_create(contrastThreshold=0.02).detect(gray)
    rows = sorted((*point.pt, point.size / 2, np.radians(point.angle)) for point in found)
    return torch.tensor(rows, dtype=torch.float32).reshape(-1, 4)


def _keynet(device: str) -> Detector:
    from kornia import feature

    try:
        network = feature.KeyNetDetector(pretrained=True, num_features=4 * MAX_REGIONS).to(device).eval()
    except (OSError, RuntimeError) as error:
        raise MottrackError(f"kornia could not get Key.Net's weights: {error}\n--keypoints sift needs none.") from error

    @torch.no_grad()
    def detect(gray: NDArray[np.uint8]) -> Tensor:
        frames, responses = network(torch.from_numpy(gray).to(device)[None, None] / 255)
        frames = frames[responses > 0][None].cpu()  # the rest is padding
        # kornia's frames are already magnified, and upright.
        scales = feature.get_laf_scale(frames).reshape(-1, 1) / MAGNIFICATION
        return torch.cat([feature.get_laf_center(frames)[0], scales, torch.zeros_like(scales)], dim=1)

    return detect


def find_regions(picture: NDArray[np.uint8], detector: Detector) -> Tensor:
    """(N, 3, 3) maps from the square -1..1 to the picture. Of two that overlap by over half, a random one stays."""
    cv2 = load_cv2()
    x, y, scale, angle = detector(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)).T
    half = MAGNIFICATION * scale
    large = torch.nonzero(2 * half >= MIN_SIDE_PIXELS)[:, 0]
    boxes = torch.stack([x - half, y - half, x + half, y + half], dim=1)
    kept = large[nms(boxes[large], torch.rand(len(large)), 0.5)[:MAX_REGIONS]]
    return affine(x, y, half, half, angle)[kept]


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


def lower_resolution(crops: Tensor, groups: int = 8) -> Tensor:
    """Shrink each crop to one of a few random sizes, often narrow ones, and stretch it back."""
    size = crops.shape[-1]
    result = torch.empty_like(crops)
    for group in torch.randperm(len(crops), device=crops.device).chunk(groups):
        height, width = (64 * 2 ** (torch.tensor([-1.6, -2.2]) * torch.rand(2))).clamp_max(size).int().tolist()
        # As matrix products, since Apple's GPUs pool only to sizes that divide the input's.
        small = _averaging(height, size).to(crops) @ crops[group] @ _averaging(width, size).T.to(crops)
        result[group] = functional.interpolate(small, size=(size, size), mode="bilinear")
    return result


def _averaging(fewer: int, size: int) -> Tensor:
    """The (fewer, size) matrix that averages neighbouring pixels."""
    return functional.adaptive_avg_pool1d(torch.eye(size), fewer).T
