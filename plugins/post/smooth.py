"""Gaussian smoothing."""

from dataclasses import replace
from typing import Annotated

import numpy as np

from mottrack import PostContext, Range
from mottrack.data.boxes import BoxTable
from mottrack_plugins.post.paths import Paths

_REACH_SIGMAS = 3


def smooth(
    tracks: BoxTable,
    context: PostContext,
    sigma_seconds: Annotated[float, Range(0.02, 0.5, log=True), "The width of the Gaussian"] = 0.1,
) -> BoxTable:
    """Replace each box by a straight line fitted to its track, with Gaussian weights around its frame.

    StrongSORT fits a Gaussian process, which is cubic in a track's length. This is linear, and unlike a weighted
    mean it leaves steady motion untouched at the ends of a track and beside its gaps.
    """
    paths = Paths(tracks)
    sigma = sigma_seconds * context.fps
    reach = min(int(_REACH_SIGMAS * sigma), int(paths.sizes.max(initial=1)) - 1)
    # Sums over the neighbours of w, w t, w t^2, w x and w t x, with t counted from the box's own frame.
    total, times, squares = np.ones(len(tracks)), np.zeros(len(tracks)), np.zeros(len(tracks))
    values, products = paths.boxes.copy(), np.zeros_like(paths.boxes)
    for lag in range(1, reach + 1):
        early, late = slice(None, -lag), slice(lag, None)
        apart = paths.frames[late] - paths.frames[early]
        near = (paths.track[late] == paths.track[early]) & (apart <= _REACH_SIGMAS * sigma)
        weight = near * np.exp(-0.5 * (apart / sigma) ** 2)
        for own, other, time in ((early, late, apart), (late, early, -apart)):
            total[own] += weight
            times[own] += weight * time
            squares[own] += weight * time**2
            values[own] += weight[:, None] * paths.boxes[other]
            products[own] += (weight * time)[:, None] * paths.boxes[other]
    determinant = total * squares - times**2
    alone = squares == 0
    fitted = (squares[:, None] * values - times[:, None] * products) / (determinant + alone)[:, None]
    usable = ~alone & (fitted[:, 2:] > fitted[:, :2]).all(axis=1)
    boxes = tracks.boxes.copy()
    boxes[paths.order[usable]] = fitted[usable]
    return replace(tracks, boxes=boxes)
