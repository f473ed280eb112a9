"""What a tracker learns from the video so far: the meaning of scores, motion noise, and camera shake."""

import math

from mottrack.engine.kernels.appearance import draw
from mottrack.engine.kernels.jit import kernel
from mottrack.engine.kernels.layout import AXES, MAX_KINDS, SCORE_SAMPLES, Array, Record
from mottrack.engine.kernels.motion import Measurement, place_box

_NEIGHBOURS = 24  # samples on each side of a score that say how reliable it is
_SAMPLES_PER_FRAME = 8
_NOISE_MEMORY = 300  # matches
_FACTOR_LIMIT, _MOTION_FLOOR = 50.0, 0.05
_MEASUREMENT_FLOOR = 0.3  # a detector's errors repeat from frame to frame, which makes them look smaller than they are
_SHAKE_RATE = 0.05
_DRIFT_RATE = 0.15


@kernel
def _count_below(scene: Record, score: float, or_equal: bool) -> int:
    low, high = 0, scene.score_samples
    while low < high:
        middle = (low + high) // 2
        if scene.sampled_scores[middle] < score or (or_equal and scene.sampled_scores[middle] == score):
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def rate_scores(scene: Record, detections: Array) -> None:
    """Give each detection its rank among scores, and how well boxes of that rank have fitted tracks.

    Scores are taken as probabilities until one falls outside 0 to 1, and as logits from then on.
    """
    for index in range(len(detections)):
        scene.unbounded_scores |= not 0.0 <= detections[index].score <= 1.0
    for index in range(len(detections)):
        detection = detections[index]
        detection.probability = 1.0 / (1.0 + math.exp(-detection.score)) if scene.unbounded_scores else detection.score
        low, high = _count_below(scene, detection.score, index < 0), _count_below(scene, detection.score, index >= 0)
        below, total = (low + high) / 2, scene.score_samples
        if total < SCORE_SAMPLES:  # early on, the frame itself is much of the evidence
            for other in range(0, len(detections), 1 + len(detections) // 64):
                score = detections[other].score
                below += 1.0 if score < detection.score else 0.5 if score == detection.score else 0.0
                total += 1
        detection.rank = below / total
        reach = 1 + _NEIGHBOURS * scene.score_samples // SCORE_SAMPLES if high - low < _NEIGHBOURS else 0
        start, stop = max(low - reach, 0), min(high + reach, scene.score_samples)
        fits, count = 0.6 + 0.3 * detection.rank, 1  # the belief before any evidence
        for at in range(start, stop, 1 + (stop - start) // 64):
            fits, count = fits + scene.sampled_fits[at], count + 1
        detection.reliability = fits / count


@kernel
def learn_scores(scene: Record, tracks: Array, detections: Array) -> None:
    """Add some of this frame's boxes to a sorted sample of (score, fit to a track), replacing random old ones."""
    scores, fits = scene.sampled_scores, scene.sampled_fits
    for index in range(min(len(detections), _SAMPLES_PER_FRAME) if len(tracks) else 0):
        detection = detections[draw(scene, index, len(detections)) if len(detections) > _SAMPLES_PER_FRAME else index]
        at = scene.score_samples if scene.score_samples < SCORE_SAMPLES else draw(scene, ~index, scene.score_samples)
        scene.score_samples = min(scene.score_samples + 1, SCORE_SAMPLES)
        while at > 0 and scores[at - 1] > detection.score:
            scores[at], fits[at] = scores[at - 1], fits[at - 1]
            at -= 1
        while at + 1 < scene.score_samples and scores[at + 1] < detection.score:
            scores[at], fits[at] = scores[at + 1], fits[at + 1]
            at += 1
        scores[at], fits[at] = detection.score, tracks[detection.match].fit if detection.match >= 0 else 0.0
        scene.mean_fit += (fits[at] - scene.mean_fit) / scene.score_samples


@kernel
def find_kind(scene: Record, group: int) -> int:
    """The row of `scene.kind` for a group of classes. Groups beyond the table share its last row."""
    for index in range(scene.kinds):
        if scene.kind[index].group == group:
            return index
    if scene.kinds < MAX_KINDS:
        learned = scene.kind[scene.kinds]
        learned.group, learned.fit = group, 0.8
        for index in range(AXES):
            learned.measurement[index] = learned.position[index] = learned.velocity[index] = 1.0
        scene.kinds += 1
    return scene.kinds - 1


@kernel
def _nudge(factors: Array, index: int, change: float, floor: float) -> None:
    factors[index] = min(max(factors[index] * (1.0 + max(change, -0.5)), floor), _FACTOR_LIMIT)


@kernel
def learn_noise(learned: Record, track: Record, values: Measurement) -> None:
    """Nudge a class's noise towards innovations that have the predicted size and are uncorrelated.

    If an innovation tends to repeat the last one, the position lags; if it repeats older ones, the velocity does.
    """
    steady = track.streak >= 2
    rate = 2.0 / min(learned.samples + 20, _NOISE_MEMORY)
    for index in range(4):
        axis = track.axes[index]
        surprise = min(max((values[index] - axis.value) / math.sqrt(axis.spread), -3.0), 3.0)
        if steady:
            size, lag, trend = (surprise * surprise - 1.0) / 2, surprise * axis.surprise, surprise * axis.drift
            _nudge(learned.measurement, index, rate * (size - lag), _MEASUREMENT_FLOOR)
            _nudge(learned.position, index, rate * (size + lag), _MOTION_FLOOR)
            _nudge(learned.velocity, index, rate * (size + trend / _DRIFT_RATE), _MOTION_FLOOR)
        axis.drift += _DRIFT_RATE * (axis.surprise - axis.drift)
        axis.surprise = surprise
    if steady:
        learned.fit += rate * (track.fit - learned.fit)
        learned.samples += 1


@kernel
def follow_shake(scene: Record, tracks: Array, detections: Array, settings: Record) -> None:
    """Move every track by the part of this frame's innovations that the matched tracks share.

    The variance of that part is learned from how far different tracks' innovations agree, so it vanishes when the
    camera is still.
    """
    for axis in range(2):
        shake = scene.shake[axis]
        weights = squared_weights = total = squared_total = 0.0
        for index in range(len(tracks)):
            track = tracks[index]
            if track.match >= 0 and track.streak >= 1:
                box = detections[track.match].box
                innovation = (box.y1 + box.y2 if axis else box.x1 + box.x2) / 2 - track.axes[axis].value
                spread = track.axes[axis].spread
                weight = 1.0 / (spread + innovation * innovation * spread / (9.0 * (spread + shake.variance)))
                weights, squared_weights = weights + weight, squared_weights + weight * weight
                total, squared_total = total + weight * innovation, squared_total + (weight * innovation) ** 2
        crossed = weights * weights - squared_weights
        if crossed <= 1e-6 * squared_weights:
            continue
        shake.variance = max(shake.variance + _SHAKE_RATE * ((total**2 - squared_total) / crossed - shake.variance), 0)
        shift = total * shake.variance / (1.0 + weights * shake.variance)
        shake.velocity += settings.shake_memory * shift
        for index in range(len(tracks)):
            tracks[index].axes[axis].value += shift
            place_box(tracks[index], settings.form)
