from typing import Annotated

from mottrack import Range
from mottrack.engine import Memory, Recipe, Stage, confirm_by_hits


def second_look(min_score: Annotated[float, Range(0.1, 0.9)] = 0.5, lost_seconds: float = 2.0) -> Recipe:
    overlap = Stage(lambda pairs: 1 - pairs.iou, limit=0.6, detections=lambda box: box.score > min_score)
    appearance = Stage(
        lambda pairs: pairs.cosine_distance,
        limit=lambda pairs: pairs.appearance_limit,
        detections=overlap.detections,
        gate=lambda pairs: pairs.center_distance < 3,
    )
    return Recipe(
        stages=(overlap, appearance),
        birth=overlap.detections,
        lifecycle=confirm_by_hits(2, lost_seconds),
        memory=Memory(gallery=10),
    )
