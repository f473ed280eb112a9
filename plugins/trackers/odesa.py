"""The association of the ODESA paper.

The paper gives no limit, score threshold or life cycle; those here are reconstructed. A pair without appearance
falls back on IoU with the last box.
"""

from functools import partial
from typing import Annotated, Literal

from mottrack import Range
from mottrack.engine import DEEPSORT_MOTION, FALSE_ACCEPT_RATE, NO_MOTION, Memory, Recipe, Stage, confirm_by_hits
from mottrack_plugins.costs import appearance
from mottrack_plugins.costs.geometry import CHI_SQUARE_95
from mottrack_plugins.trackers import options

# Kalman gate, gallery, lambda, and whether a second stage matches by IoU alone
_PRESETS = {"kitti": (False, 1, 0.1, False), "appearance": (False, 1, 0.0, False), "cvpr19": (True, 100, 0.0, True)}


def odesa(
    preset: Annotated[Literal["kitti", "appearance", "cvpr19"], "the paper's settings for the next three"] = "kitti",
    kalman: Annotated[bool | None, "gate pairs by their Mahalanobis distance"] = None,
    gallery: options.Gallery | None = None,
    iou_weight: appearance.IouWeight | None = None,
    limit: Annotated[float | None, "the paper's tau; by default it follows the appearance limit"] = None,
    min_score: options.MinScore = 0.3,
    min_iou: Annotated[float, Range(0.05, 0.6), "for matches by IoU alone"] = 0.3,
    min_hits: options.MinHits = 2,
    lost_seconds: options.LostSeconds = 1.0,
    appearance_limit: options.AppearanceLimit = None,
    false_accept_rate: options.FalseAcceptRate = FALSE_ACCEPT_RATE,
) -> Recipe:
    preset_kalman, preset_gallery, preset_weight, two_stages = _PRESETS[preset]
    kalman = preset_kalman if kalman is None else kalman
    weight = preset_weight if iou_weight is None else iou_weight
    first = Stage(
        partial(appearance.odesa, iou_weight=weight),
        limit=partial(appearance.odesa_limit, iou_weight=weight) if limit is None else limit,
        detections=lambda box: box.score >= min_score,
        gate=(lambda pairs: pairs.mahalanobis <= CHI_SQUARE_95) if kalman else None,
    )
    second = Stage(
        lambda pairs: 1 - pairs.last_iou,
        limit=1 - min_iou,
        detections=first.detections,
        gate=None if two_stages else lambda pairs: ~pairs.has_appearance,
    )
    return Recipe(
        (first, second),
        DEEPSORT_MOTION if kalman else NO_MOTION,
        birth=first.detections,
        lifecycle=confirm_by_hits(min_hits, lost_seconds, show_detections=True),
        memory=Memory(preset_gallery if gallery is None else gallery, 1.0, appearance_limit, false_accept_rate),
    )
