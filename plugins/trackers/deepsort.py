"""DeepSORT.

Departures: the appearance limit is set without labels. The paper's 0.2 (``appearance_limit=0.2``) suits its own
network. A pair without appearance, which the reference never meets, may match by IoU even if the track is lost.
"""

from mottrack.engine import DEEPSORT_MOTION, FALSE_ACCEPT_RATE, Memory, Recipe, Stage, confirm_by_hits
from mottrack_plugins.costs.appearance import cosine
from mottrack_plugins.costs.geometry import CHI_SQUARE_95, iou
from mottrack_plugins.trackers import options


def deepsort(
    min_score: options.MinScore = 0.3,
    min_iou: options.MinIou = 0.3,
    min_hits: options.MinHits = 3,
    lost_seconds: options.LostSeconds = 1.0,
    gallery: options.Gallery = 100,
    appearance_limit: options.AppearanceLimit = None,
    false_accept_rate: options.FalseAcceptRate = FALSE_ACCEPT_RATE,
) -> Recipe:
    cascade = Stage(
        cosine,
        limit=lambda pairs: pairs.appearance_limit,
        tracks=lambda track: track.confirmed,
        detections=lambda box: box.score >= min_score,
        gate=lambda pairs: pairs.mahalanobis <= CHI_SQUARE_95,
        solver="cascade",
    )
    overlap = Stage(
        iou,
        limit=1 - min_iou,
        detections=cascade.detections,
        gate=lambda pairs: (pairs.track.misses == 0) | ~pairs.has_appearance,
    )
    return Recipe(
        (cascade, overlap),
        DEEPSORT_MOTION,
        birth=cascade.detections,
        lifecycle=confirm_by_hits(min_hits, lost_seconds, trust_first_frame=False, shown_misses=1),
        memory=Memory(gallery, limit=appearance_limit, false_accept_rate=false_accept_rate),
    )
