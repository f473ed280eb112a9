"""Runs post-processing plugins: functions ``(tracks: BoxTable, context: PostContext, **options) -> BoxTable``."""

import re
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable
from mottrack.plugin.component import Choice

# A plus only chains when a name follows, so that 1e+3 is left alone.
_CHAIN = re.compile(r"\+(?=\s*[A-Za-z_][\w-]*\s*(?::|\+|$))")


@dataclass(frozen=True)
class PostContext:
    """What a post-processing function may know besides the tracks. It never holds the ground truth.

    Attributes:
        detections: ``tracks.extra["rows"]`` gives each box's row in this table, or -1.
        embeddings: (N, E) for the detections, with zero rows for no appearance. None unless the function has
            ``accepts = ("embeddings",)`` or the tracker uses them, and the row has an embedder.
        warps: (T, 2, 3) from each frame's predecessor to it; likewise with ``"warp"``.
    """

    fps: float
    detections: BoxTable
    embeddings: NDArray[np.float32] | None = None
    warps: NDArray[np.float64] | None = None


def split_chain(spec: str | None) -> list[str]:
    """The SPECs of ``link+interpolate:max_gap_seconds=1+smooth``, in the order in which they run."""
    return [part.strip() for part in _CHAIN.split(spec)] if spec else []


def apply_post(post: Choice, tracks: BoxTable, context: PostContext) -> BoxTable:
    try:
        result = post.bind()(tracks, context)
        _check(result, tracks.length, len(context.detections))
    except Exception as error:
        raise post.component.failure(error) from error
    return replace(result, extra={"rows": np.full(len(result), -1), **result.extra})


def _check(tracks: BoxTable, length: int, detection_count: int) -> None:
    if not isinstance(tracks, BoxTable):
        raise TypeError(f"it must return a BoxTable, not {type(tracks).__name__}")
    if tracks.length != length or tracks.offsets[0] != 0 or tracks.offsets[-1] != len(tracks):
        raise ValueError(f"its tracks must lie within the sequence's {length} frames")
    rows = tracks.extra.get("rows", np.full(len(tracks), -1))
    if any(column.shape != (len(tracks),) for column in (tracks.scores, tracks.labels, tracks.ids, rows)):
        raise ValueError("its columns differ in length")
    frames = tracks.frames
    order = np.lexsort((tracks.ids, frames))
    faults = {
        "a box that is not finite": ~np.isfinite(tracks.boxes).all(axis=1) | ~np.isfinite(tracks.scores),
        "a box with swapped corners": (tracks.boxes[:, 2:] < tracks.boxes[:, :2]).any(axis=1),
        "a negative id": tracks.ids < 0,
        "a row that is no detection's": (rows < -1) | (rows >= detection_count),
        "one id twice": np.append((np.diff(frames) == 0) & (np.diff(tracks.ids[order]) == 0), False)[: len(tracks)],
    }
    for fault, found in faults.items():
        if found.any():
            raise ValueError(f"it returned {fault} in frame {frames[found.argmax()] + 1}")
