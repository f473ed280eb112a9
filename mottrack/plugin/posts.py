"""Runs post-processing plugins: functions ``(tracks: BoxTable, context: PostContext, **options) -> BoxTable``."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable, find_bad_box
from mottrack.data.sequence import take_frames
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


def apply_post(post: Choice, tracks: BoxTable, context: PostContext, **supplied: Any) -> BoxTable:
    try:
        result = post.bind(**supplied)(tracks, context)
        _check(result, tracks.length, len(context.detections))
    except Exception as error:
        raise post.component.failure(error) from error
    return replace(result, extra={"rows": np.full(len(result), -1), **result.extra})


def apply_post_by_shot(
    post: Choice, tracks: BoxTable, context: PostContext, cuts: NDArray[np.bool_] | None, **supplied: Any
) -> BoxTable:
    """Each shot is processed as a video of its own, so that nothing is joined across one of the (T,) `cuts`."""
    if cuts is None or not cuts.any():
        return apply_post(post, tracks, context, **supplied)
    results = []
    for start, stop in pairwise([0, *np.flatnonzero(cuts).tolist(), tracks.length]):
        detections, rows = take_frames(context.detections, range(start, stop))
        embeddings = None if context.embeddings is None else context.embeddings[rows]
        warps = None if context.warps is None else context.warps[start:stop]
        shot = replace(context, detections=detections, embeddings=embeddings, warps=warps)
        first_row = int(context.detections.offsets[start])
        own = _with_rows_moved(take_frames(tracks, range(start, stop))[0], -first_row)
        results.append(_with_rows_moved(apply_post(post, own, shot, **supplied), first_row))
    return BoxTable.concatenate(results)


def _with_rows_moved(tracks: BoxTable, by: int) -> BoxTable:
    rows = tracks.extra["rows"]
    return replace(tracks, extra={**tracks.extra, "rows": np.where(rows < 0, -1, rows + by)})


def _check(tracks: BoxTable, length: int, detection_count: int) -> None:
    if not isinstance(tracks, BoxTable):
        raise TypeError(f"it must return a BoxTable, not {type(tracks).__name__}")
    if tracks.length != length or tracks.offsets[0] != 0 or tracks.offsets[-1] != len(tracks):
        raise ValueError(f"its tracks must lie within the sequence's {length} frames")
    rows = tracks.extra.get("rows", np.full(len(tracks), -1))
    if any(column.shape != (len(tracks),) for column in (tracks.scores, tracks.labels, tracks.ids, rows)):
        raise ValueError("its columns differ in length")
    frames = tracks.frames
    if bad := find_bad_box(tracks.boxes):
        raise ValueError(f"in frame {frames[bad.row] + 1}, {bad.problem}")
    order = np.lexsort((tracks.ids, frames))
    faults = {
        "a score that is not finite": ~np.isfinite(tracks.scores),
        "a negative id": tracks.ids < 0,
        "a row that is no detection's": (rows < -1) | (rows >= detection_count),
        "one id twice": np.append((np.diff(frames) == 0) & (np.diff(tracks.ids[order]) == 0), False)[: len(tracks)],
    }
    for fault, found in faults.items():
        if found.any():
            raise ValueError(f"it returned {fault} in frame {frames[found.argmax()] + 1}")
