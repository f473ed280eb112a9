"""SORT. Scores are ignored, and every unmatched box starts a track."""

from mottrack.engine import SORT_MOTION, Recipe, Stage, show_by_streak
from mottrack_plugins.costs.geometry import iou
from mottrack_plugins.trackers.options import LostSeconds, MinHits, MinIou


def sort(min_iou: MinIou = 0.3, min_hits: MinHits = 3, lost_seconds: LostSeconds = 1 / 30) -> Recipe:
    # Departure: the assignment is always solved; the reference skips it when the pairs over min_iou are one-to-one.
    overlap = Stage(iou, limit=1.0, accept=lambda pairs: pairs.iou >= min_iou)
    return Recipe((overlap,), SORT_MOTION, lifecycle=show_by_streak(min_hits, lost_seconds))
