"""Boxes, ids and trails on RGB pictures."""

import colorsys
from collections import deque
from collections.abc import Mapping
from itertools import product
from typing import Any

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


def draw_box(image: NDArray[np.uint8], box: ArrayLike, color: Color, text: str = "", whole: bool = True) -> None:
    """Draw a box (x1, y1, x2, y2) in place, or only its corners, with `text` on a tab at its top left."""
    cv2 = load_cv2()
    thickness = _line_pixels(image)
    left, top, right, bottom = _pixels(box).tolist()
    if whole:
        cv2.rectangle(image, (left, top), (right, bottom), color, thickness)
    else:
        across, down = (right - left) // 4, (bottom - top) // 4
        ends = product(((left, left + across), (right, right - across)), ((top, top + down), (bottom, bottom - down)))
        corners = np.array([[(inner_x, y), (x, y), (x, inner_y)] for (x, inner_x), (y, inner_y) in ends], np.int32)
        cv2.polylines(image, corners, False, color, thickness)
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

    def draw(
        self, image: NDArray[np.uint8], ids: ArrayLike, boxes: ArrayLike, predicted: ArrayLike = False,
        names: list[str] | None = None,
    ) -> NDArray[np.uint8]:  # fmt: skip
        """A copy of `image` (H, W, 3) with the tracks `ids` (N,) at `boxes` (N, 4); only corners where `predicted`."""
        cv2 = load_cv2()
        image = image.copy()
        tracks = dict(zip(np.asarray(ids).tolist(), np.asarray(boxes, float), strict=True))
        self._recent.append({track: _pixels([(box[0] + box[2]) / 2, box[3]]) for track, box in tracks.items()})
        predicted = np.broadcast_to(predicted, len(tracks))
        for index, (track, box) in enumerate(tracks.items()):
            trail = np.array([feet[track] for feet in self._recent if track in feet])
            cv2.polylines(image, [trail], False, color_of(track), _line_pixels(image), cv2.LINE_AA)
            text = f"{track} {names[index]}".strip() if names else str(track)
            draw_box(image, box, color_of(track), text, whole=not predicted[index])
        return image


def draw_tracks(
    image: NDArray[np.uint8], tracked: Any, class_names: Mapping[int, str] | None = None
) -> NDArray[np.uint8]:
    """A copy of an (H, W, 3) uint8 RGB picture, with each track's box and id in a colour of its own.

    Args:
        image: It is left as it is.
        tracked: What `step` or `update` returned. A box that no detection supports is drawn as four corners.
        class_names: To write after the ids.
    """
    names = None
    if class_names and tracked.labels is not None:
        names = [class_names.get(label, "") for label in tracked.labels.tolist()]
    return TrackPainter(1).draw(image, tracked.ids, tracked.boxes, np.asarray(tracked.rows) < 0, names)


def _line_pixels(image: NDArray[np.uint8]) -> int:
    return max(1, round(max(image.shape) / 500))


def _pixels(coordinates: ArrayLike) -> NDArray[np.int32]:
    return np.clip(np.rint(coordinates), -_FARTHEST_PIXEL, _FARTHEST_PIXEL).astype(np.int32)
