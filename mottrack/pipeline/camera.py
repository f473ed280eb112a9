"""How the camera moved between frames, as 2x3 warps from the previous frame's pixels to the current one's."""

from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mottrack.data.opencv import load_cv2
from mottrack.errors import InputError, suggest

METHODS = ("flow", "ecc")

# Flow is measured to a fraction of a pixel, so a small picture loses little. 1080p becomes 480x270.
_MOST_PIXELS = 200_000
_CORNERS = 160
_LEAST_INLIERS = 10
_LEAST_CORRELATION = 0.6

Picture = NDArray[np.uint8]
Warp = NDArray[np.float64]


class CameraMotion:
    """Estimates warps one frame at a time. Where no motion can be measured, the warp is the identity."""

    def __init__(self, method: str = "flow") -> None:
        if method not in METHODS:
            raise InputError(f"There is no camera-motion method {method!r}. {suggest(method, METHODS)}")
        self._fit = _fit_flow if method == "flow" else _fit_ecc
        self._previous: Picture | None = None

    def update(self, image: Picture) -> Warp:
        """The (2, 3) warp from the last picture to this (H, W, 3) RGB one."""
        current, factor = _shrink(image)
        previous, self._previous = self._previous, current
        if previous is None or previous.shape != current.shape:
            return np.eye(2, 3)
        warp = self._fit(previous, current)
        if warp is None:
            return np.eye(2, 3)
        # Small pixel p is centred on full-size pixel factor * p + centre.
        centre = np.full(2, (factor - 1) / 2)
        warp[:, 2] = factor * warp[:, 2] + centre - warp[:, :2] @ centre
        return warp


def chain_warps(warps: Warp, frames: range) -> Warp:
    """The warps between `frames` alone, composed from the (T, 2, 3) warps between all consecutive frames."""
    square = np.tile(np.eye(3), (len(warps), 1, 1))
    square[:, :2] = warps
    later = np.array(frames[1:], np.int64)
    chained = np.tile(np.eye(2, 3), (len(frames), 1, 1))
    chained[1:] = reduce(np.matmul, (square[later - back] for back in range(frames.step)))[:, :2]
    return chained


def count_identities(warps: Warp) -> int:
    """How many frames after the first have the identity for a warp."""
    return int(is_identity(warps[1:]).sum())


def is_identity(warps: Warp) -> Any:
    return (warps == np.eye(2, 3)).all(axis=(-2, -1))


def _shrink(image: Picture) -> tuple[Picture, int]:
    """A small grey copy, and how many times smaller it is."""
    height, width = image.shape[:2]
    factor = 1
    while height * width > _MOST_PIXELS * factor**2 and min(height, width) >= 2 * factor:
        factor *= 2
    cv2 = load_cv2()
    return cv2.cvtColor(_sample(image, factor), cv2.COLOR_RGB2GRAY), factor


def _sample(image: Picture, factor: int) -> Picture:
    """The mean of the central 2x2 pixels of each block. Reading the others would take longer than all the rest."""
    height, width = image.shape[0] // factor, image.shape[1] // factor
    return load_cv2().resize(image[: factor * height, : factor * width], (width, height))


def _fit_flow(previous: Picture, current: Picture) -> Any:
    """Follow corners by Lucas-Kanade, and fit a rotation, scale and shift to them by RANSAC."""
    cv2 = load_cv2()
    if min(previous.shape) < 2:
        return None
    coarse = _sample(previous, 2)
    # Wide spacing keeps one textured passer-by from outvoting the background.
    spacing = 0.6 * np.sqrt(coarse.size / _CORNERS)
    corners = cv2.goodFeaturesToTrack(coarse, _CORNERS, 0.002, spacing)
    if corners is None:
        return None
    starts = 2 * corners.reshape(-1, 2) + 0.5
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03)
    ends, status, _ = cv2.calcOpticalFlowPyrLK(
        previous, current, starts, None, winSize=(8, 8), maxLevel=4, criteria=stop
    )
    found = status.ravel() == 1
    if found.sum() < _LEAST_INLIERS:
        return None
    warp, inliers = cv2.estimateAffinePartial2D(starts[found], ends[found], ransacReprojThreshold=1.0, maxIters=500)
    # Across a cut, a few corners agree by chance.
    return warp if warp is not None and inliers.sum() >= max(_LEAST_INLIERS, 0.15 * len(starts)) else None


def _fit_ecc(previous: Picture, current: Picture) -> Any:
    """Maximise the correlation of all pixels over a rotation and shift (Evangelidis and Psarakis), coarse to fine."""
    cv2 = load_cv2()
    levels = [(previous, current)]
    while levels[-1][0].size > 3000 and min(levels[-1][0].shape) > 16:
        levels.append((_sample(levels[-1][0], 2), _sample(levels[-1][1], 2)))
    warp = np.eye(2, 3, dtype=np.float32)
    try:
        for before, after in reversed(levels):
            warp[:, 2] *= 2
            # Coarse levels are cheap and do the searching; fine ones only polish.
            stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30 if before.size < 20_000 else 2, 1e-4)
            correlation, warp = cv2.findTransformECC(before, after, warp, cv2.MOTION_EUCLIDEAN, stop, None, 3)
    except cv2.error:  # raised for flat or unrelated pictures
        return None
    return warp.astype(np.float64) if correlation >= _LEAST_CORRELATION else None
