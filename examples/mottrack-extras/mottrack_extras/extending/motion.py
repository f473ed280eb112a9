import numpy as np

from mottrack.engine import MotionModel, Recipe, Record, Stage


def predict(track: Record, scene: Record) -> None:
    box, across, down = track.box, track.step[0] * scene.elapsed, track.step[1] * scene.elapsed
    box.x1, box.y1, box.x2, box.y2 = box.x1 + across, box.y1 + down, box.x2 + across, box.y2 + down
    track.unseen += scene.elapsed


def correct(track: Record, detection: Record, scene: Record) -> None:
    predicted, seen = track.box, detection.box
    rate = max(scene.rate, 1 / (track.hits - 1)) / max(track.unseen, 1.0)
    track.step[0] += rate * (seen.x1 + seen.x2 - predicted.x1 - predicted.x2) / 2
    track.step[1] += rate * (seen.y1 + seen.y2 - predicted.y1 - predicted.y2) / 2
    track.box, track.unseen = seen, 0.0


def glide(rate: float = 0.2) -> Recipe:
    motion = MotionModel(predict, correct, track={"step": np.zeros(2), "unseen": 0.0}, scene={"rate": rate})
    return Recipe((Stage(lambda pairs: 1 - pairs.iou, limit=0.8),), motion)
