"""`auto`: one configuration that adapts itself to the detector, the motion and the embedder. See docs/auto.md."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from mottrack import Range
from mottrack.api import InputError
from mottrack.engine import Lifecycle, Memory, Motion, Pairs, Recipe, Stage, Tracks, Values, for_each
from mottrack_plugins.auto.first_format import first_recipe
from mottrack_plugins.auto.model import frame, matching, showing
from mottrack_plugins.auto.model.networks import NAMES
from mottrack_plugins.auto.weights_file import FIRST_FORMAT, Layers, read_networks

MIN_MATCH, MIN_SHOW = 0.25, 0.39
_AS_TRAINED = 4.0  # the weight of appearance
_RIVAL_GAP = 10.5  # looks; a track lost for longer has a wide search, and waits for the second stage
_SURE, _NO_RIVAL = 2.5, -2.0  # log odds
LONGEST_GAP = 300  # looks

glance, judge, shown = for_each(matching.glance), for_each(matching.judge), for_each(showing.shown)


def auto(
    fps: float,
    min_match: Annotated[float, Range(0.05, 0.5), "the probability that a match needs"] = MIN_MATCH,
    min_show: Annotated[float, Range(0.2, 0.6), "the expected IoU with its object that a shown box needs"] = MIN_SHOW,
    lost_seconds: Annotated[float | None, "how long a lost track is kept; by default that is learned"] = None,
    appearance_weight: Annotated[float, Range(0.5, 8.0, log=True), "scales the evidence of appearance"] = _AS_TRAINED,
    objects: Annotated[int | None, "how many objects the scene holds throughout, if that is known"] = None,
    weights: Annotated[Path | None, "networks from `mottrack train auto`, in place of the bundled ones"] = None,
) -> Recipe:
    if objects is not None and objects < 1:
        raise InputError(f"objects must be 1 or more, not {objects}.")
    networks = read_networks(weights)
    if networks.format != FIRST_FORMAT:
        return auto_recipe(networks.layers, min_match, min_show, lost_seconds, appearance_weight, objects or 0)
    if objects:
        raise InputError(f"{weights} is of the format {FIRST_FORMAT}, whose recipe cannot use a count of objects.")
    lost_seconds = 2.5 if lost_seconds is None else lost_seconds
    return first_recipe(networks.layers, fps, min_match, min_show, lost_seconds, appearance_weight)


def auto_recipe(
    layers: Mapping[str, Layers], min_match: float = MIN_MATCH, min_show: float = MIN_SHOW,
    lost_seconds: float | None = None, appearance_weight: float = _AS_TRAINED, objects: int = 0,
    min_hope: float = 0.25, longest_gap: float = LONGEST_GAP, rival_gap: float = _RIVAL_GAP, log_rows: int = 1,
) -> Recipe:  # fmt: skip
    def appearance(pairs: Pairs) -> tuple[Values, Values]:
        """Evidence for the pair, and how far the embedder is trusted. Both are 0 for a useless one."""
        scene = pairs.scene
        trust = np.where(pairs.has_appearance, scene.trust, 0.0) * float(appearance_weight > 0)
        # 0 is the usual distance to a track's own next box, and 1 the usual distance to another object.
        span = np.maximum(scene.other_mean - scene.same_mean, 1e-6)
        place = (np.sqrt(pairs.cosine_distance / 2) - scene.same_mean) / span
        return appearance_weight / _AS_TRAINED * trust * np.clip(0.6 - place, -1, 1), trust

    def sure_cost(pairs: Pairs) -> Values:
        odds = glance(pairs, *appearance(pairs))
        rival = np.maximum(pairs.rival(odds, "track", floor=-9.0), pairs.rival(odds, "detection", floor=-9.0))
        return np.where((odds > _SURE) & (rival < _NO_RIVAL), 1 / (1 + np.exp(odds)), 1.0)

    def judged_cost(pairs: Pairs) -> Values:
        evidence, trust = appearance(pairs)
        odds = glance(pairs, evidence, trust)
        return 1 / (1 + np.exp(judge(pairs, evidence, trust, odds, *_rivalry(pairs, odds, evidence))))

    def keep(track: Tracks) -> Values:
        scene, stake = track.scene, np.sqrt(np.minimum(track.seen, 150))  # a long track has more to lose
        kept = (track.run > 0) | ((track.hope * stake > min_hope) & (track.gap < longest_gap))
        kept |= track.has_id & (track.gap < longest_gap * scene.trust**3)
        kept &= scene.elapsed < LONGEST_GAP * scene.interval
        # Until its second look, the tracker cannot know how often the detector runs.
        kept |= (scene.looks < 2) & (track.age < longest_gap)
        if lost_seconds is not None:
            kept = (kept | track.has_id) & track.lost_at_most(lost_seconds)
        return kept | track.has_id if objects else kept

    return Recipe(
        (
            Stage(sure_cost, 1 - min_match, tracks=lambda track: track.gap < rival_gap, gate=_plausible),
            Stage(judged_cost, 1 - min_match, gate=_plausible, before=frame.settle_camera),
        ),
        Motion("width_height", axes=(), camera=True),
        # Almost any box starts a track, which stays hidden until it is believed.
        birth=lambda box: np.maximum(box.matched_iou, box.stronger_iou) < 0.4 + 0.4 * box.probability,
        lifecycle=Lifecycle(confirm=lambda track: track.hits >= 3, keep=keep, show=shown),
        memory=Memory(weight=lambda box: 0.2 * box.gain * (1 - box.stronger_iou), required=False),
        extensions=(frame.extension({name: _as_record(layers[name]) for name in NAMES}, min_show, objects, log_rows),),
    )


def _plausible(pairs: Pairs) -> Values:
    growth = pairs.detection.area / pairs.track.area
    return (pairs.position_mahalanobis <= 1) & (growth > 0.1) & (growth < 10)


def _rivalry(pairs: Pairs, odds: Values, evidence: Values) -> tuple[Values, ...]:
    """The pair's odds once its track and its detection have been shared out among their suitors, and who those are."""
    weight, free = np.exp(np.minimum(odds, 12.0)), 1.0
    for _ in range(3):  # belief propagation
        claim = weight / (1 + pairs.total(weight * free, "track") - weight * free)
        free = 1 / (1 + pairs.total(claim, "detection") - claim)
    return (
        np.log(claim * free + 1e-5),
        np.log(free),
        pairs.rival(odds, "detection", floor=-7.0),
        pairs.rival(odds, "track", floor=-7.0),
        pairs.rival(claim / (1 + claim) * pairs.track.seen / (pairs.track.seen + 10), "detection"),
        pairs.rival(evidence, "detection", floor=-1.0) * pairs.scene.trust,
        pairs.rival(evidence, "track", floor=-1.0) * pairs.scene.trust,
    )


def _as_record(layers: Layers) -> Any:
    """The layers as `networks.answer` reads them. Columns of zeros bring the outputs to a power of two."""
    first, second, last = layers
    spare = 2 ** max(3, (last.shape[1] - 1).bit_length()) - last.shape[1]
    matrices = {"first": first, "second": second, "last": np.pad(last, ((0, 0), (0, spare)))}
    return np.array(tuple(matrices.values()), [(name, "f4", matrix.shape) for name, matrix in matrices.items()])
