"""Square regions around keypoints, chosen as for HPatches."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torchvision.ops import nms

from mottrack.data.opencv import load_cv2
from mottrack.errors import MottrackError
from mottrack_plugins.odesa.geometry import affine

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
