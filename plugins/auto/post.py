"""`--post auto`: cuts tracks at doubtful places, and rejoins and redraws them with the whole video in view."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np

from mottrack import PostContext, Range
from mottrack.api import InputError, RecipeTracker
from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import take_frames
from mottrack_plugins.auto.arrays import Array, as_axes, as_boxes
from mottrack_plugins.auto.model.frame import BLANK_SCORE
from mottrack_plugins.auto.redrawing import Drafts
from mottrack_plugins.auto.relinking import Joins, Trails, overlapping
from mottrack_plugins.auto.tracker import auto_recipe
from mottrack_plugins.auto.weights_file import FIRST_FORMAT, Layers, read_networks
from mottrack_plugins.post.interpolate import interpolate

PASSES, MIN_JOIN, MIN_SHOW = 2, 0.2, 0.45
_LOYALTY = 0.4  # real footage is less like the simulator than the networks believe, so they must be sure to overrule


def auto(
    tracks: BoxTable,
    context: PostContext,
    min_join: Annotated[float, Range(0.05, 0.6), "The probability that a join needs"] = MIN_JOIN,
    min_show: Annotated[float, Range(0.2, 0.6), "The expected IoU with its object that a box needs"] = MIN_SHOW,
    weights: Annotated[Path | None, "Networks from `mottrack train auto`, in place of the bundled ones"] = None,
) -> BoxTable:
    networks = read_networks(weights)
    if networks.format == FIRST_FORMAT:
        raise InputError(f"{weights} is of the format {FIRST_FORMAT}, which holds a tracker's networks only.")
    if not len(tracks):
        return tracks
    if (tracks.extra["rows"] < 0).all():  # a tracker that finds its own boxes
        own = replace(tracks, extra={"rows": np.arange(len(tracks))})
        repaired = auto(own, PostContext(context.fps, own), min_join, min_show, weights)
        return replace(repaired, extra={"rows": np.full(len(repaired), -1)})
    looks = np.unique(context.detections.frames)
    step = int(np.gcd.reduce(np.diff(looks))) if len(looks) > 3 else 1
    if step == 1:
        return repair(tracks, context, networks.layers, min_join, min_show)

    # The detector ran on every few frames only. No detection changes its row when the others are left out.
    looks = np.arange(looks[0] % step, tracks.length, step)
    thinned = replace(context, detections=take_frames(context.detections, looks)[0])
    repaired = repair(take_frames(tracks, looks)[0], thinned, networks.layers, min_join, min_show)
    offsets = repaired.offsets[np.searchsorted(looks, np.arange(tracks.length + 1))]
    return interpolate(replace(repaired, offsets=offsets), context, step / context.fps, min_seconds=0)


auto.accepts = ("embeddings",)  # type: ignore[attr-defined]


def repair(
    tracks: BoxTable,
    context: PostContext,
    layers: Mapping[str, Layers],
    min_join: float = MIN_JOIN,
    min_show: float = MIN_SHOW,
) -> BoxTable:
    hindsight = hindsight_of(RecipeTracker(auto_recipe(layers)), context.detections, context.embeddings)
    trails, vectors = trails_of(tracks, context.detections, hindsight), unit_vectors(context.embeddings)
    for _ in range(PASSES):
        trails = Joins(trails, vectors).choose(layers["join_glance"], layers["join_judge"], min_join, _LOYALTY)
    trails = without_strays(trails)
    drafts = Drafts(trails, tracks.length)
    axes, belief = drafts.finish(layers["redraw"])
    kept = belief > min_show
    source, scores = drafts.earlier[kept], context.detections.scores[trails.rows]
    return BoxTable.from_rows(
        tracks.length,
        drafts.frames[kept],
        as_boxes(axes[kept]),
        np.minimum(scores[source], scores[drafts.later[kept]]),
        trails.labels[source],
        trails.tracks[source] + 1,
        rows=np.where(drafts.detected[kept], trails.rows[source], -1),
    )


def unit_vectors(embeddings: Array | None) -> Array | None:
    return None if embeddings is None else embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True).clip(1e-12)


def _ids_by_row(tracks: BoxTable, count: int) -> Array:
    rows, ids = tracks.extra["rows"], np.full(count, -1)
    ids[rows[rows >= 0]] = tracks.ids[rows >= 0]
    return ids


def hindsight_of(tracker: RecipeTracker, detections: BoxTable, embeddings: Array | None) -> Array:
    """Each detection's id, or -1, when the video is tracked backwards. The two directions make different mistakes."""
    backwards, rows = take_frames(detections, np.arange(detections.length)[::-1])
    tracker.reset()
    ids = _ids_by_row(tracker.track(backwards, None if embeddings is None else embeddings[rows]), len(rows))
    return ids[np.argsort(rows)]


def trails_of(tracks: BoxTable, detections: BoxTable, hindsight: Array) -> Trails:
    """The tracks' detections, and as tracks of one box each, the plausible ones that the tracker left out."""
    given = _ids_by_row(tracks, len(detections))
    scores, used = detections.scores, given >= 0
    one, other, iou = overlapping(detections.frames, detections.boxes)
    loose = (scores >= np.quantile(scores[used], 0.02)) | (hindsight >= 0)
    loose &= (detections.boxes[:, 2:] > detections.boxes[:, :2]).all(1)
    loose[one[used[other] & (iou > 0.6)]] = False
    low, high = np.quantile(scores, (0.01, 0.99))
    level = (scores - min(low, 0)) / max(high - min(low, 0), 1e-12)
    ordered = np.sort(scores[used])
    rank = (np.searchsorted(ordered, scores) + np.searchsorted(ordered, scores, "right")) / (2 * len(ordered))
    level = np.where(scores == 0, BLANK_SCORE, level.clip(0, 1))
    everything, quality = np.arange(len(scores)), np.column_stack([rank, level])
    trails = Trails(
        given,
        detections.frames,
        as_axes(detections.boxes),
        quality,
        detections.labels,
        everything,
        given,
        hindsight,
        np.ones(len(scores)),
    )
    return trails.regrouped(np.where(used, given, -1 - everything), used | loose)


def without_strays(trails: Trails) -> Trails:
    """Loose boxes may lengthen a track, but make none of their own."""
    return trails.regrouped(trails.tracks, np.isin(trails.tracks, trails.tracks[trails.given >= 0]))
