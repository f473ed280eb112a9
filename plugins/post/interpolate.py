"""Gap interpolation."""

from typing import Annotated

import numpy as np

from mottrack import PostContext, Range
from mottrack.data.boxes import BoxTable
from mottrack_plugins.post.paths import Paths, expand


def interpolate(
    tracks: BoxTable,
    context: PostContext,
    max_gap_seconds: Annotated[float, Range(0.1, 3.0), "The longest absence that is filled"] = 1.0,
    min_seconds: Annotated[float, Range(0.0, 1.0), "Tracks seen for less are often false, and are left alone"] = 0.2,
) -> BoxTable:
    """Add a box for each frame in which a track is missing, on the straight line between the two around the gap."""
    paths = Paths(tracks)
    missing = np.diff(paths.frames) - 1
    fillable = (np.diff(paths.track) == 0) & (missing <= max_gap_seconds * context.fps)
    fillable &= paths.sizes[paths.track[1:]] >= min_seconds * context.fps
    gap, step = expand(missing * fillable)
    before, after = paths.order[gap], paths.order[gap + 1]
    share = (step + 1) / (missing[gap] + 1)
    return BoxTable.from_rows(
        tracks.length,
        np.append(tracks.frames, paths.frames[gap] + step + 1),
        np.vstack([tracks.boxes, tracks.boxes[before] + share[:, None] * (tracks.boxes[after] - tracks.boxes[before])]),
        np.append(tracks.scores, np.minimum(tracks.scores[before], tracks.scores[after])),
        np.append(tracks.labels, tracks.labels[before]),
        np.append(tracks.ids, tracks.ids[before]),
        rows=np.append(tracks.extra["rows"], np.full(len(gap), -1)),
    )
