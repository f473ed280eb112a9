"""Shows tracks in the frames that the detector skips. It works from a tracker's results alone, so with any tracker."""

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import centres
from mottrack.engine.protocol import Tracked

_NONE = np.zeros(0, np.int64)
_NO_TRACKS = Tracked(_NONE, np.zeros((0, 4)), _NONE, np.zeros(0), _NONE)


class Coasting:
    """Carries the latest tracks along with the camera, and at the speed between their last two boxes.

    Attributes:
        cut: Whether there has been one since the latest tracks.
    """

    def __init__(self, tracked: Tracked = _NO_TRACKS, seconds: float = 0.0, before: "Coasting | None" = None) -> None:
        self._tracked, self._seconds = tracked, seconds
        self._warp, self.cut = np.eye(3), False
        self._velocities = np.zeros((len(tracked.ids), 2))
        if before and seconds > before._seconds:
            _, now, then = np.intersect1d(tracked.ids, before._tracked.ids, return_indices=True)
            steps = centres(tracked.boxes[now]) - centres(before._warped()[then])
            self._velocities[now] = steps / (seconds - before._seconds)

    @property
    def warp(self) -> NDArray[np.float64]:
        """(2, 3) The camera's motion since the latest tracks."""
        return self._warp[:2]

    def add(self, warp: NDArray[np.float64], cut: bool) -> None:
        self._warp, self.cut = np.vstack((warp, (0, 0, 1))) @ self._warp, self.cut or cut

    def at(self, seconds: float) -> Tracked:
        if self.cut:
            return _NO_TRACKS
        boxes = self._warped() + np.tile(self._velocities, 2) * (seconds - self._seconds)
        return self._tracked._replace(boxes=boxes, rows=np.full(len(boxes), -1))

    def _warped(self) -> NDArray[np.float64]:
        boxes, turn = self._tracked.boxes, self._warp[:2, :2]
        middles, halves = (
            centres(boxes) @ turn.T + self._warp[:2, 2],
            np.hypot(*turn[0]) * (boxes[:, 2:] - boxes[:, :2]) / 2,
        )
        return np.hstack((middles - halves, middles + halves))
