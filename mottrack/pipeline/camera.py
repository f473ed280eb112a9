"""How the camera moved between frames, as 2x3 warps from the previous frame's pixels to the current one's, and cuts.

Measuring reads the pictures alone, so it can be cached for any detections. Their boxes correct the result afterwards.
"""

from collections import deque
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mottrack.data.opencv import load_cv2
from mottrack.errors import InputError, suggest

METHODS = ("flow", "ecc")

# Flow is measured to a fraction of a pixel, so a small picture loses little. 1080p becomes 480x270.
_MOST_PIXELS = 200_000
_CORNERS = 160
_WINDOW = 8
_LEAST_INLIERS = 10
_LEAST_CORRELATION = 0.6
_STILL_PIXELS = 0.15
_COLUMNS, _ROWS = 8, 6  # of the grid that tells how much of the picture some corners cover
_FLASH_FRAMES = 5  # so many are passed over, and the next is compared with the picture before them
_BLACK = 10
_UNLIKE, _ALIKE = 0.55, 0.85  # correlations across a cut, and before it

Picture = NDArray[np.uint8]
Warp = NDArray[np.float64]
Flow = NDArray[np.float32]  # (K, 2, 2) where each corner was and where it is, in the small picture

_NO_FLOW: Flow = np.zeros((0, 2, 2), np.float32)


class Motion(NamedTuple):
    """What a picture shows of the camera since the one before.

    Attributes:
        warp: (2, 3) The identity where no motion can be measured.
        cut: Whether the picture starts a new shot.
        shape: Height and width of the small picture, which is `factor` times smaller.
    """

    warp: Warp
    cut: bool
    flow: Flow
    shape: tuple[int, int]
    factor: int

    def behind(self, boxes: NDArray[np.float64], scores: NDArray[np.float64]) -> Warp:
        """The warp of the background: `warp`, unless that rests on corners inside the picture's (N, 4) `boxes`."""
        if not len(boxes) or not len(self.flow):
            return self.warp
        left, top, right, bottom = boxes[scores >= 0.3 * scores.max()].T[..., None] / self.factor
        (x, y), margin = self.flow[:, 1].T, _WINDOW / 2
        on_object = ((x > left - margin) & (x < right + margin) & (y > top - margin) & (y < bottom + margin)).any(0)
        agrees = _errors(_scaled(self.warp, 1 / self.factor), self.flow) < 1
        if (agrees & on_object).sum() <= (agrees & ~on_object).sum():
            return self.warp
        warp = _fit_flow(self.flow[~on_object], self.shape)
        return np.eye(2, 3) if warp is None else _scaled(warp, self.factor)


class CameraMotion:
    """Measures motion and finds cuts, one frame at a time."""

    def __init__(self, method: str = "flow") -> None:
        if method not in METHODS:
            raise InputError(f"There is no camera-motion method {method!r}. {suggest(method, METHODS)}")
        self.method = method
        self._shot: deque[Picture] = deque(maxlen=4)  # its latest pictures
        self._blanks = 0  # that have been passed over since

    def update(self, image: Picture) -> Motion:
        """From the last picture to this (H, W, 3) RGB one."""
        current, factor = _shrink(image)
        motion = Motion(np.eye(2, 3), False, _NO_FLOW, current.shape, factor)
        if self._shot and self._shot[-1].shape == current.shape and min(current.shape) >= 2 * _WINDOW:
            previous = self._shot[-1]
            flow = _follow(_lit_like(previous, current), current)
            warp = _fit_flow(flow, current.shape)
            if warp is None and self._blanks < _FLASH_FRAMES and _is_flash(previous, current):
                self._blanks += bool(current.mean() > _BLACK)  # the black between two shots may last
                return motion
            if warp is None:  # the step may be too long for flow, or the light too different
                likeness, shift = _find(previous, current)
                flow = _follow(load_cv2().equalizeHist(previous), load_cv2().equalizeHist(current), shift)
                warp = _fit_flow(flow, current.shape)
                motion = motion._replace(cut=warp is None and self._is_cut(current, likeness))
            if self.method == "ecc" and not motion.cut:
                warp = _fit_ecc(previous, current, flow, warp)
            if warp is not None:
                motion = motion._replace(warp=_scaled(warp, factor), flow=flow)
        else:
            self._shot.clear()
        self._shot.append(current)
        self._blanks = 0
        return motion

    def _is_cut(self, current: Picture, likeness: float) -> bool:
        """Likeness must fall suddenly: at a low frame rate, no picture need be like the last."""
        if likeness > _UNLIKE or _is_blank(current) or _is_blank(self._shot[-1]):
            return False
        return min((_find(*pair)[0] for pair in pairwise(self._shot)), default=0) > _ALIKE


def chain_warps(warps: Warp, frames: range) -> Warp:
    """The warps between `frames` alone, composed from the (T, 2, 3) warps between all consecutive frames."""
    square = np.tile(np.eye(3), (len(warps), 1, 1))
    square[:, :2] = warps
    later = np.array(frames[1:], np.int64)
    chained = np.tile(np.eye(2, 3), (len(frames), 1, 1))
    chained[1:] = reduce(np.matmul, (square[later - back] for back in range(frames.step)))[:, :2]
    return chained


def chain_cuts(cuts: NDArray[np.bool_], frames: range) -> NDArray[np.bool_]:
    """Which of `frames` start a new shot, from the (T,) cuts of all frames."""
    shots = np.cumsum(cuts)[frames]
    return np.diff(shots, prepend=shots[0]) > 0


def count_identities(warps: Warp) -> int:
    """How many frames after the first have the identity for a warp."""
    return int(is_identity(warps[1:]).sum())


def is_identity(warps: Warp) -> Any:
    return (warps == np.eye(2, 3)).all(axis=(-2, -1))


def _scaled(warp: Warp, factor: float) -> Warp:
    """The same motion in a picture `factor` times as large, where pixel p is centred on ``factor * p + centre``."""
    centre = np.full(2, (factor - 1) / 2)
    return np.column_stack((warp[:, :2], factor * warp[:, 2] + centre - warp[:, :2] @ centre))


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


def _lit_like(previous: Picture, current: Picture) -> Picture:
    """Takes out flicker, since flow assumes that a point keeps its brightness."""
    gain = float(np.median((current[::12, ::12] + 1.0) / (previous[::12, ::12] + 1.0)))
    return previous if abs(gain - 1) < 0.03 else load_cv2().convertScaleAbs(previous, alpha=gain)


def _follow(previous: Picture, current: Picture, shift: Any = (0, 0)) -> Flow:
    """Follow corners by Lucas-Kanade, starting `shift` away."""
    cv2 = load_cv2()
    coarse = _sample(previous, 2)
    # Wide spacing keeps one textured passer-by from outvoting the background. The threshold is relative to the
    # best corner, and low enough to leave some beside white text on black.
    corners = cv2.goodFeaturesToTrack(coarse, _CORNERS, 0.0002, 0.6 * np.sqrt(coarse.size / _CORNERS))
    if corners is None:
        return _NO_FLOW
    starts = 2 * corners.reshape(-1, 2) + 0.5
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03)
    ends, status, _ = cv2.calcOpticalFlowPyrLK(
        previous, current, starts, starts + np.float32(shift), winSize=(_WINDOW, _WINDOW), maxLevel=4, criteria=stop,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )  # fmt: skip
    return np.stack((starts, ends), axis=1)[status.ravel() == 1]


def _fit_flow(flow: Flow, shape: tuple[int, ...]) -> Any:
    """The camera's motion, or None, from corners of which some stand still and others move.

    Still corners well inside the picture show a fixed camera, however much water or traffic flows past. Those along
    its edges, or in one spot, may be a clock or a logo, and give way to a motion that covers more.
    """
    still = _errors(np.eye(2, 3), flow) < _STILL_PIXELS
    still_cells = _cells(flow[still], shape)
    if still_cells[1:-1, 1:-1].sum() >= 5:
        warp = _consensus(flow)
        explains_them = warp is not None and np.median(_errors(warp, flow[still])) < 2 * _STILL_PIXELS
        return warp if explains_them else _consensus(flow[still])
    warp = _consensus(flow[~still])
    if warp is not None and _cells(flow[_errors(warp, flow) < 1], shape).sum() >= max(still_cells.sum(), 6):
        return warp
    return _consensus(flow[still]) if 2 * still.sum() > len(flow) else None


def _consensus(flow: Flow) -> Any:
    """The rotation, zoom and shift that most corners agree on, by RANSAC, or None."""
    if len(flow) < _LEAST_INLIERS:
        return None
    starts, ends = flow[:, 0].copy(), flow[:, 1].copy()
    warp, inliers = load_cv2().estimateAffinePartial2D(starts, ends, ransacReprojThreshold=1.0, maxIters=500)
    # Across a cut, a few corners agree by chance.
    return warp if warp is not None and inliers.sum() >= max(_LEAST_INLIERS, 0.15 * len(flow)) else None


def _errors(warp: NDArray[Any], flow: Flow) -> Any:
    """(K,) How far each corner is from where `warp` puts it."""
    return np.hypot(*(flow[:, 0] @ warp[:, :2].T + warp[:, 2] - flow[:, 1]).T)


def _cells(flow: Flow, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """Which cells of the grid hold a corner."""
    held = np.zeros((_ROWS, _COLUMNS), bool)
    columns, rows = (flow[:, 0] * (_COLUMNS / shape[1], _ROWS / shape[0])).astype(int).T
    held[rows, columns] = True
    return held


def _fit_ecc(previous: Picture, current: Picture, flow: Flow, fitted: Any) -> Any:
    """Maximise the correlation of all pixels over a rotation and shift (Evangelidis and Psarakis), coarse to fine.

    Whatever has most contrast draws it along. So where it departs from the warp `fitted` to `flow`, that one holds.
    """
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
        return fitted
    if correlation < _LEAST_CORRELATION:
        return fitted
    if fitted is not None and np.median((_errors(warp, flow) - (errors := _errors(fitted, flow)))[errors < 0.5]) > 0.3:
        return fitted
    return warp.astype(np.float64)


def _detail(picture: Picture) -> tuple[NDArray[np.float32], float]:
    """A thumbnail without its shading, and how many times smaller it is. It lacks the rows where captions lie."""
    cv2 = load_cv2()
    height, width = picture.shape
    factor = np.sqrt(picture.size / 3000)
    size = max(round(width / factor), 8), max(round(0.75 * height / factor), 8)
    small = cv2.resize(picture[height // 8 : -height // 8].astype(np.float32), size, interpolation=cv2.INTER_AREA)
    return cv2.GaussianBlur(small, (0, 0), 0.8) - cv2.GaussianBlur(small, (0, 0), 3), width / size[0]


def _is_blank(picture: Picture) -> bool:
    """Whether too little of it shows anything to tell it from another."""
    return bool((np.abs(_detail(picture)[0]) > 1).mean() < 0.3)


def _is_flash(previous: Picture, current: Picture) -> bool:
    """Whether the picture has gone blank, or much of it white."""
    return bool((current > 250).mean() > (previous > 250).mean() + 0.3) or (
        _is_blank(current) and not _is_blank(previous)
    )


def _find(previous: Picture, current: Picture) -> tuple[float, NDArray[np.float64]]:
    """Look for large parts of one picture anywhere in the other. Returns the best correlation, and the shift there."""
    cv2 = load_cv2()
    (before, factor), (after, _) = (_detail(cv2.equalizeHist(picture)) for picture in (previous, current))
    height, width = before.shape
    likeness, shift = -1.0, np.zeros(2)
    for x, y in ((0, 1), (1, 1), (2, 1), (1, 0), (1, 2)):
        left, top = x * width // 4, y * height // 6
        part = before[top : top + 2 * height // 3, left : left + width // 2]
        _, best, _, place = cv2.minMaxLoc(cv2.matchTemplate(after, part, cv2.TM_CCOEFF_NORMED))
        if best > likeness:
            likeness, shift = best, factor * np.subtract(place, (left, top))
    return likeness, shift
