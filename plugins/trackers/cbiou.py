"""C-BIoU.

Departure: this is the form in common use, inside BoT-SORT's stages and filter. The paper gives both rounds the same
detections, and averages recent displacements in place of a Kalman filter.
"""

from functools import partial
from typing import Annotated

from mottrack import Range
from mottrack.engine import Pairs, Recipe, Values, confirm_by_hits
from mottrack_plugins.costs.geometry import buffered_iou
from mottrack_plugins.trackers import options
from mottrack_plugins.trackers.botsort import MOTION
from mottrack_plugins.trackers.bytetrack import byte_stages

Buffer = Annotated[float, Range(0.05, 1.0), "growth on each side of a box, as a share of its size"]


def cbiou(
    buffer: Buffer = 0.3,
    low_buffer: Buffer = 0.5,
    high_score: options.HighScore = 0.6,
    low_score: options.LowScore = 0.1,
    birth_score: options.BirthScore = 0.7,
    limit: options.Limit = 0.8,
    lost_seconds: options.LostSeconds = 1.0,
) -> Recipe:
    def cost(pairs: Pairs) -> Values:
        return 1 - pairs.buffered_iou(buffer) * pairs.detection.score

    return Recipe(
        byte_stages(cost, limit, high_score, low_score, low_cost=partial(buffered_iou, buffer=low_buffer)),
        MOTION,
        birth=lambda box: box.score >= birth_score,
        lifecycle=confirm_by_hits(2, lost_seconds),
    )
