"""Tracklet linking by motion and appearance."""

from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mottrack import PostContext, Range
from mottrack.data.boxes import BoxTable
from mottrack_plugins.post.paths import Paths, expand

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

_END_SECONDS = 1.0  # how much of a track tells its velocity
_PLACE_NOISE, _SIZE_NOISE = 0.15, 0.15  # of a track's end: in box sizes, and in the logarithm of its height
_NEIGHBOURS = 8  # tracks seen together with each track that show how far apart different objects look


class Ends(NamedTuple):
    """One end of each of K tracks: (K,) frame, (K, 2) centre, velocity in pixels a frame, and width and height."""

    frame: Integers
    centre: Floats
    velocity: Floats
    size: Floats


def link(
    tracks: BoxTable,
    context: PostContext,
    max_gap_seconds: Annotated[float, Range(0.5, 6.0), "The longest absence that is bridged"] = 3.0,
    drift: Annotated[float, Range(0.1, 1.5, log=True), "Straying from a straight line, in box sizes a second"] = 0.3,
    limit: Annotated[float, Range(1.0, 8.0), "The highest cost of a link"] = 3.5,
    appearance_weight: Annotated[float, Range(0.0, 3.0), "How much appearance counts, where there is any"] = 2.0,
) -> BoxTable:
    """Give one id to tracks of which one starts where, and looking as, the other would be by then.

    The cost of a link is a negative log-likelihood, and the links are the best one-to-one choice.
    """
    from mottrack.api import best_pairs

    paths = Paths(tracks)
    last = paths.first + paths.sizes - 1
    heads, tails = (_fit_ends(paths, paths.frames[end], context.fps) for end in (paths.first, last))
    earlier, later = _starting_between(heads.frame, tails.frame + 1, tails.frame + max_gap_seconds * context.fps)
    labels = tracks.labels[paths.order]
    same_class = labels[last[earlier]] == labels[paths.first[later]]
    earlier, later = earlier[same_class], later[same_class]
    if not len(earlier):
        return tracks

    gap = (heads.frame[later] - tails.frame[earlier])[:, None]
    size = np.sqrt(tails.size[earlier] * heads.size[later])
    step = heads.centre[later] - tails.centre[earlier]
    # Forwards from the one, and backwards from the other.
    misses = [
        ((step - velocity * gap) ** 2).sum(axis=1) for velocity in (tails.velocity[earlier], heads.velocity[later])
    ]
    spread = np.hypot(1, drift * gap[:, 0] / context.fps / _PLACE_NOISE)
    cost = 0.5 * np.mean(misses, axis=0) / size.prod(axis=1) / (_PLACE_NOISE * spread) ** 2 + 2 * np.log(spread)
    cost += 0.5 * (np.log(heads.size[later, 1] / tails.size[earlier, 1]) / _SIZE_NOISE) ** 2
    if context.embeddings is not None:
        looks = _mean_looks(paths, tracks.extra["rows"][paths.order], context.embeddings)
        cost -= appearance_weight * _likeness(looks, heads.frame, tails.frame, earlier, later)

    chosen = np.flatnonzero(best_pairs(earlier, later, limit - cost))
    ids = tracks.ids[paths.order[paths.first]]
    for pair in chosen[
        np.argsort(heads.frame[later[chosen]], kind="stable")
    ]:  # in time order, so ids pass down a chain
        ids[later[pair]] = ids[earlier[pair]]
    linked = np.empty_like(tracks.ids)
    linked[paths.order] = ids[paths.track]
    return replace(tracks, ids=linked)


link.accepts = ("embeddings",)  # type: ignore[attr-defined]


def _fit_ends(paths: Paths, frame: Integers, fps: float) -> Ends:
    """Fit a straight line to the boxes of each track that lie near its `frame`."""
    time = (paths.frames - frame[paths.track])[:, None]
    near = np.abs(time) <= max(_END_SECONDS * fps, 1)

    def mean(values: NDArray[np.number]) -> Floats:
        return np.add.reduceat(values * near, paths.first) / np.add.reduceat(1.0 * near, paths.first)

    centres = (paths.boxes[:, :2] + paths.boxes[:, 2:]) / 2
    # The added variance pulls the velocity of a very short track towards zero.
    variance = mean(time**2) - mean(time) ** 2 + (0.05 * fps) ** 2
    velocity = (mean(time * centres) - mean(time) * mean(centres)) / variance
    size = np.maximum(mean(paths.boxes[:, 2:] - paths.boxes[:, :2]), 1e-6)
    return Ends(frame, mean(centres) - velocity * mean(time), velocity, size)


def _starting_between(starts: Integers, low: Integers, high: NDArray[np.number]) -> tuple[Integers, Integers]:
    """The pairs (i, j) for which ``low[i] <= starts[j] <= high[i]``, ordered by i."""
    order = np.argsort(starts, kind="stable")
    first = np.searchsorted(starts[order], low)
    owner, step = expand(np.maximum(np.searchsorted(starts[order], high, "right") - first, 0))
    return owner, order[first[owner] + step]


def _mean_looks(paths: Paths, rows: Integers, embeddings: NDArray[np.float32]) -> NDArray[np.float32]:
    """(K, E) Each track's mean embedding at unit length, or zeros."""
    sums = np.stack([embeddings[own[own >= 0]].sum(axis=0) for own in np.split(rows, paths.first[1:])])
    sums /= np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)
    return sums


def _likeness(looks: NDArray[np.float32], starts: Integers, ends: Integers, a: Integers, b: Integers) -> Floats:
    """How much more alike each pair looks than different objects do, in standard deviations less one.

    Tracks that are seen together are different objects. They set the scale, so any embedder will do.
    """
    seen = np.asarray(looks.any(axis=1))
    order = np.argsort(starts, kind="stable")
    one, step = expand(np.minimum(_NEIGHBOURS, np.arange(len(order))[::-1]))
    one, other = order[one], order[one + step + 1]
    together = (starts[other] <= ends[one]) & seen[one] & seen[other]
    if together.sum() < _NEIGHBOURS:
        return np.zeros(len(a))
    different = _log_distances(looks, one[together], other[together])
    deviations = (different.mean() - _log_distances(looks, a, b)) / max(different.std(), 1e-6)
    return np.where(seen[a] & seen[b], np.clip(deviations, -3, 4) - 1, 0)


def _log_distances(looks: NDArray[np.float32], a: Integers, b: Integers) -> Floats:
    blocks = (slice(start, start + 4096) for start in range(0, len(a), 4096))  # bounds the memory in a crowd
    cosines = np.concatenate([np.einsum("ij,ij->i", looks[a[block]], looks[b[block]]) for block in blocks])
    return np.log(np.maximum(1.0 - cosines.astype(float), 1e-6))
