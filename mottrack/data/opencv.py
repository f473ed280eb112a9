"""OpenCV, imported on first use."""

from typing import Any

from mottrack.errors import MottrackError


def load_cv2() -> Any:
    try:
        import cv2
    except ImportError as error:
        raise MottrackError(
            f"OpenCV could not be loaded: {error}\nServers often lack the libraries that opencv-python needs. "
            "On Debian or Ubuntu, run: apt-get install libgl1 libglib2.0-0"
        ) from error
    return cv2
