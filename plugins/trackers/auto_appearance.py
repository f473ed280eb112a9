"""How much a pair's appearance says about its identity, judged by how the embedder has behaved on this video."""

import numpy as np

from mottrack.engine import Pairs, Values


def appearance_evidence(pairs: Pairs, weight: float) -> Values:
    """A term to add to the log odds of a match. It is 0 until the embedder has told objects apart beyond chance."""
    scene = pairs.scene
    span = scene.other_mean - scene.same_mean
    separation = span / np.sqrt((scene.same_variance + scene.other_variance) / 2 + 1e-6)
    trust = np.clip(separation - 0.5 - 3 / np.sqrt(scene.other_count + 1e-3), 0, 3)
    # 0 is the usual distance to a track's own next box, and 1 the usual distance to another object.
    place = (np.sqrt(pairs.cosine_distance / 2) - scene.same_mean) / np.maximum(span, 1e-6)
    # An object looks less like itself after a gap.
    seconds = pairs.track.lost_frames / scene.fps
    neutral = 0.5 + 0.2 * seconds / (seconds + 0.3)
    return np.where(pairs.has_appearance, np.clip(weight * trust * (neutral - place), -6, 5), 0.0)
