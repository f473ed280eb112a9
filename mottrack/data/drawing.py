"""Boxes, ids and trails on RGB pictures."""

import colorsys
from collections import deque

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mottrack.data.opencv import load_cv2

Color = tuple[int, int, int]

_GOLDEN_RATIO = 0.6180339887
# OpenCV takes 32-bit coordinates, and a coasting track can be anywhere.
_FARTHEST_PIXEL = 30_000


def color_of(track_id: int) -> Color:
    """A bright colour for each id. Consecutive ids get distant hues."""
    red, green, blue = colorsys.hsv_to_rgb(track_id * _GOLDEN_RATIO % 1, 0.7, 1)
    return round(255 * red), round(255 * green), round(255 * blue)


def draw_box(image: NDArray[np.uint8], box: ArrayLike, color: Color, text: str = "") -> None:
    """Draw a box (x1, y1, x2, y2) in place, with `text` on a tab at its top left."""
    cv2 = load_cv2()
    thickness = _line_pixels(image)
    left, top, right, bottom = _pixels(box).tolist()
    cv2.rectangle(image, (left, top), (right, bottom), color, thickness)
    if text and right >= 0 and bottom >= 0:
        font = (cv2.FONT_HERSHEY_SIMPLEX, 0.15 * (thickness + 1.5))
        (width, height), _ = cv2.getTextSize(text, *font, 1)
        tab_height = height + 2 * thickness
        left, top = max(left, 0), max(top, tab_height)
        cv2.rectangle(image, (left, top - tab_height), (left + width + 2 * thickness, top), color, cv2.FILLED)
        cv2.putText(image, text, (left + thickness, top - thickness), *font, (0, 0, 0), 1, cv2.LINE_AA)


class TrackPainter:
    """Draws a sequence's tracks frame by frame, each with the path of its feet over the last `trail_frames`."""

    def __init__(self, trail_frames: int = 30) -> None:
        self._recent: deque[dict[int, NDArray[np.int32]]] = deque(maxlen=max(trail_frames, 1))

    def draw(self, image: NDArray[np.uint8], ids: ArrayLike, boxes: ArrayLike) -> NDArray[np.uint8]:
        """A copy of `image` (H, W, 3) with the tracks `ids` (N,) at `boxes` (N, 4)."""
        cv2 = load_cv2()
        image = image.copy()
        tracks = dict(zip(np.asarray(ids).tolist(), np.asarray(boxes, float), strict=True))
        self._recent.append({track: _pixels([(box[0] + box[2]) / 2, box[3]]) for track, box in tracks.items()})
        for track, box in tracks.items():
            trail = np.array([feet[track] for feet in self._recent if track in feet])
            cv2.polylines(image, [trail], False, color_of(track), _line_pixels(image), cv2.LINE_AA)
            draw_box(image, box, color_of(track), str(track))
        return image


def _line_pixels(image: NDArray[np.uint8]) -> int:
    return max(1, round(max(image.shape) / 500))


def _pixels(coordinates: ArrayLike) -> NDArray[np.int32]:
    return np.clip(np.rint(coordinates), -_FARTHEST_PIXEL, _FARTHEST_PIXEL).astype(np.int32)
