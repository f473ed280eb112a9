import math

import numpy as np

from mottrack.engine import NO_MOTION, Array, Extension, Pairs, Recipe, Record, Stage, Values


def learn_steps(tracks: Array, detections: Array, scene: Record) -> None:
    for track in tracks:
        if track.match >= 0 and track.misses == 0:
            old, new = track.last, detections[track.match].box
            step = math.hypot(new.x1 + new.x2 - old.x1 - old.x2, new.y1 + new.y2 - old.y1 - old.y2) / 2
            step /= math.sqrt((old.x2 - old.x1) * (old.y2 - old.y1))  # in box sizes, like `center_distance`
            track.own_step += 0.3 * (step - track.own_step)
            scene.usual_step += 0.02 * (step - scene.usual_step)


STEPS = Extension(track={"own_step": 0.0}, scene={"usual_step": 0.3}, after_match=learn_steps)


def pace(steps: float = 4.0) -> Recipe:
    def reach(pairs: Pairs) -> Values:
        return 0.3 + steps * np.maximum(pairs.track.own_step, pairs.scene.usual_step)

    return Recipe((Stage(lambda pairs: pairs.center_distance, limit=reach),), NO_MOTION, extensions=(STEPS,))
