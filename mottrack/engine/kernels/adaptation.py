"""What a tracker learns from the video so far: the meaning of scores, motion noise, and camera shake."""

import math

from mottrack.engine.kernels.appearance import draw
from mottrack.engine.kernels.jit import kernel
from mottrack.engine.kernels.layout import AXES, MAX_KINDS, SCORE_SAMPLES, Array, Record
from mottrack.engine.kernels.motion import Measurement, place_box

_NEIGHBOURS = 24  # samples on each side of a score that say how reliable it is
_SAMPLES_PER_FRAME = 8
_NOISE_MEMORY = 300  # matches
_FACTOR_LIMIT = 50.0
_SHAKE_RATE = 0.05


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

    Only the order of scores is used, so any increasing function of them gives the same result.
    """
    for index in range(len(detections)):
        detection = detections[index]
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
        detection = detections[draw(scene, len(detections)) if len(detections) > _SAMPLES_PER_FRAME else index]
        at = scene.score_samples if scene.score_samples < SCORE_SAMPLES else draw(scene, scene.score_samples)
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
            learned.measurement[index] = learned.process[index] = 1.0
        scene.kinds += 1
    return scene.kinds - 1


@kernel
def learn_noise(learned: Record, track: Record, values: Measurement) -> None:
    """Nudge a class's noise towards innovations that have the predicted size and are uncorrelated.

    Innovations that keep their sign mean that the filter lags: more of the noise belongs to the motion.
    """
    steady = track.streak >= 2
    rate = 2.0 / min(learned.samples + 20, _NOISE_MEMORY)
    for index in range(4):
        axis = track.axes[index]
        surprise = min(max((values[index] - axis.value) / math.sqrt(axis.spread), -3.0), 3.0)
        if steady:
            size, lag = (surprise * surprise - 1.0) / 2, surprise * axis.surprise
            for factors, change in ((learned.measurement, size - lag), (learned.process, size + lag)):
                factor = factors[index] * (1.0 + max(rate * change, -0.5))
                factors[index] = min(max(factor, 1.0 / _FACTOR_LIMIT), _FACTOR_LIMIT)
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
