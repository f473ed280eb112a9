"""Extensions that learn from the video so far: the meaning of scores, motion noise, and camera shake.

They use only what any plugin can. A recipe gets HISTORY if it reads one of its fields, and the others by `Motion`.
"""

import math

import numpy as np

from mottrack.engine.extension import Extension, class_row
from mottrack.engine.kernels.appearance import draw
from mottrack.engine.kernels.layout import FACTORS, Array, Record
from mottrack.engine.kernels.motion import measure, place_box
from mottrack.engine.kernels.overlap import iou
from mottrack.engine.motion import Motion

_SCORE_SAMPLES, _SAMPLES_PER_FRAME = 512, 8
_NEIGHBOURS = 24  # samples on each side of a score that say how reliable it is
_BINS_PER_DECADE, _BIN_OF_ONE = 20, 180  # so the bins run from 1e-9 to 1e9
_TINY_SCORE, _LARGEST_LOGIT = 0.01, 20.0
_LOGITS = 0.0  # in place of a scale
_AVERAGE_MEMORY = 10  # frames or matches, in a track's running averages

_MAX_CLASSES = 128
_NOISE_MEMORY = 300  # matches
_FACTOR_LIMIT, _MOTION_FLOOR = 50.0, 0.05
_MEASUREMENT_FLOOR = 0.3  # a detector's errors repeat from frame to frame, which makes them look smaller than they are
_DRIFT_RATE = 0.15
_SHAKE_RATE = 0.05


def _count_score(scene: Record, score: float) -> None:
    scene.score_count += 1
    scene.negative_scores += score < 0.0
    if score > 1.0 or 0.0 < score <= _TINY_SCORE:
        scene.large_scores += score > 1.0
        scene.tiny_scores += score < 1.0
        place = _BIN_OF_ONE + math.ceil(_BINS_PER_DECADE * math.log10(score))
        scene.score_bins[min(max(place, 0), 2 * _BIN_OF_ONE)] += 1


def _top_bin(scene: Record, left_out: int) -> int:
    """The bin of the highest score after that many."""
    place = 2 * _BIN_OF_ONE
    while place > 0 and scene.score_bins[place] <= left_out:
        left_out -= scene.score_bins[place]
        place -= 1
    return place


def _score_scale(scene: Record) -> float:
    """The score that stands for certainty, or _LOGITS. It goes by shares of all scores, so strays cannot move it."""
    count, stray = scene.score_count, int(scene.score_count >= 3)
    few = count // 20 + stray
    all_tiny = count >= 20 and scene.tiny_scores >= count - few
    if scene.negative_scores + scene.large_scores <= few and not all_tiny:
        return 1.0
    if scene.large_scores <= count // 50 + stray and not all_tiny:
        return _LOGITS
    top = _top_bin(scene, count // 50 + stray)
    scale = 10.0 ** ((top - _BIN_OF_ONE) / _BINS_PER_DECADE)
    # Scaled probabilities crowd under their ceiling, and logits thin out.
    thins_out = top - _top_bin(scene, count // 7 + stray) > 2
    if 1.0 < scale <= _LARGEST_LOGIT and (thins_out or scene.negative_scores > count // 1000 + stray):
        return _LOGITS
    under_round = -top % _BINS_PER_DECADE  # a ceiling just under 100, or any power of ten, is that
    return 10.0 ** ((top + under_round - _BIN_OF_ONE) / _BINS_PER_DECADE) if under_round <= 2 else scale


def _count_below(scene: Record, score: float, or_equal: bool) -> int:
    low, high = 0, scene.score_samples
    while low < high:
        middle = (low + high) // 2
        if scene.sampled_scores[middle] < score or (or_equal and scene.sampled_scores[middle] == score):
            low = middle + 1
        else:
            high = middle
    return low


def rate_scores(tracks: Array, detections: Array, scene: Record) -> None:
    """Give each detection its rank among scores, and how well boxes of that rank have fitted tracks."""
    for detection in detections:
        _count_score(scene, detection.score)
    scale = _score_scale(scene)
    for detection in detections:
        if scale == _LOGITS:
            detection.probability = 1.0 / (1.0 + math.exp(min(-detection.score, 700.0)))
        else:
            detection.probability = min(max(detection.score / scale, 0.0), 1.0)
        low, high = _count_below(scene, detection.score, False), _count_below(scene, detection.score, True)
        below, total = (low + high) / 2, scene.score_samples
        if total < _SCORE_SAMPLES:  # early on, the frame itself is much of the evidence
            for other in range(0, len(detections), 1 + len(detections) // 64):
                score = detections[other].score
                below += 1.0 if score < detection.score else 0.5 if score == detection.score else 0.0
                total += 1
        detection.rank = below / total
        reach = 1 + _NEIGHBOURS * scene.score_samples // _SCORE_SAMPLES if high - low < _NEIGHBOURS else 0
        start, stop = max(low - reach, 0), min(high + reach, scene.score_samples)
        fits, count = 0.6 + 0.3 * detection.rank, 1  # the belief before any evidence
        for at in range(start, stop, 1 + (stop - start) // 64):
            fits, count = fits + scene.sampled_fits[at], count + 1
        detection.reliability = fits / count


def learn_fits(tracks: Array, detections: Array, scene: Record) -> None:
    """Add some of this frame's boxes to a sorted sample of (score, fit to a track), replacing random old ones."""
    for track in tracks:
        if track.match >= 0:
            track.fit = iou(track.box, detections[track.match].box, 0.0)
    scores, fits = scene.sampled_scores, scene.sampled_fits
    for index in range(min(len(detections), _SAMPLES_PER_FRAME) if len(tracks) else 0):
        detection = detections[draw(scene, index, len(detections)) if len(detections) > _SAMPLES_PER_FRAME else index]
        at = scene.score_samples if scene.score_samples < _SCORE_SAMPLES else draw(scene, ~index, scene.score_samples)
        scene.score_samples = min(scene.score_samples + 1, _SCORE_SAMPLES)
        while at > 0 and scores[at - 1] > detection.score:
            scores[at], fits[at] = scores[at - 1], fits[at - 1]
            at -= 1
        while at + 1 < scene.score_samples and scores[at + 1] < detection.score:
            scores[at], fits[at] = scores[at + 1], fits[at + 1]
            at += 1
        scores[at], fits[at] = detection.score, tracks[detection.match].fit if detection.match >= 0 else 0.0
        scene.mean_fit += (fits[at] - scene.mean_fit) / scene.score_samples


def keep_averages(tracks: Array, detections: Array, scene: Record) -> None:
    for track in tracks:
        track.hit_rate += (int(track.match >= 0) - track.hit_rate) / min(track.age + 1, 3 * _AVERAGE_MEMORY)
        if track.match >= 0:
            detection, rate = detections[track.match], 1.0 / min(track.hits, _AVERAGE_MEMORY)
            track.gain, track.probability = detection.gain, detection.probability
            track.reliability = detection.reliability
            track.mean_gain += rate * (track.gain - track.mean_gain)
            track.mean_fit += rate * (track.fit - track.mean_fit)
            track.mean_probability += rate * (track.probability - track.mean_probability)
            track.mean_reliability += rate * (track.reliability - track.mean_reliability)
            track.mean_rank += rate * (detection.rank - track.mean_rank)


HISTORY = Extension(
    detection={
        "probability": 0.0,  # the score, brought to a scale of 0 to 1
        "rank": 0.0,  # the share of recent scores that are lower
        "reliability": 0.0,  # the mean IoU of boxes of this rank with their tracks
    },
    track={
        # Of the last match, where gain is limit - cost and fit is the IoU with the prediction; and their averages.
        **dict.fromkeys(("gain", "fit", "probability", "reliability"), 0.0),
        **dict.fromkeys(("mean_gain", "mean_fit", "mean_probability", "mean_reliability", "mean_rank"), 0.0),
        "hit_rate": 0.0,
        "class_fit": 0.8,  # the usual fit in its class, when `Motion` is adaptive
    },
    scene={
        "mean_fit": 0.0,  # the average of the detections' reliability
        **dict.fromkeys(("score_count", "negative_scores", "tiny_scores", "large_scores"), 0),
        "score_bins": np.zeros(2 * _BIN_OF_ONE + 1, np.int64),  # of the tiny and the large ones
        "score_samples": 0,
        "sampled_scores": np.zeros(_SCORE_SAMPLES),
        "sampled_fits": np.zeros(_SCORE_SAMPLES),
    },
    after_predict=rate_scores,
    after_match=learn_fits,
    after_update=keep_averages,
)


def _nudged(factor: float, change: float, floor: float) -> float:
    return min(max(factor * (1.0 + max(change, -0.5)), floor), _FACTOR_LIMIT)


def learn_noise(tracks: Array, detections: Array, scene: Record) -> None:
    """Nudge each class's noise towards innovations that have the predicted size and are uncorrelated.

    If an innovation tends to repeat the last one, the position lags; if it repeats older ones, the velocity does.
    """
    for track in tracks:
        if track.match < 0:
            continue
        box, learned, steady = detections[track.match].box, scene.classes[track.class_row], track.streak >= 2
        values = measure(box.x1, box.y1, box.x2, box.y2, 0.0, scene.form)
        rate = 2.0 / min(learned.samples + 20, _NOISE_MEMORY)
        for index in range(4):
            axis, factors = track.axes[index], learned.factors[index]
            previous, drift = track.surprise[index], track.surprise_drift[index]
            surprise = min(max((values[index] - axis.value) / math.sqrt(axis.spread), -3.0), 3.0)
            if steady:
                size, lag, trend = (surprise * surprise - 1.0) / 2, surprise * previous, surprise * drift
                factors.measurement = _nudged(factors.measurement, rate * (size - lag), _MEASUREMENT_FLOOR)
                factors.position = _nudged(factors.position, rate * (size + lag), _MOTION_FLOOR)
                factors.velocity = _nudged(factors.velocity, rate * (size + trend / _DRIFT_RATE), _MOTION_FLOOR)
            track.surprise[index], track.surprise_drift[index] = surprise, drift + _DRIFT_RATE * (previous - drift)
            track.factors[index] = factors
        if steady:
            learned.fit += rate * (track.fit - learned.fit)
            learned.samples += 1


def share_noise(tracks: Array, detections: Array, scene: Record) -> None:
    """Give every track what its class has learned, for the next frame."""
    for track in tracks:
        if track.age == 0:
            track.class_row = class_row(scene, track.group)
        learned = scene.classes[track.class_row]
        track.class_fit = learned.fit
        for index in range(4):
            track.factors[index] = learned.factors[index]


_CLASS = np.dtype([("group", "i8"), ("samples", "i8"), ("fit", "f8"), ("factors", FACTORS, 4)], align=True)
_ADAPTIVE_NOISE = Extension(
    track={"class_row": 0, "surprise": np.zeros(4), "surprise_drift": np.zeros(4)},
    scene={"class_count": 0, "classes": np.array([(0, 0, 0.8, 1.0)] * _MAX_CLASSES, _CLASS)},
    after_match=learn_noise,
    after_update=share_noise,
)


def move_with_shake(tracks: Array, detections: Array, scene: Record) -> None:
    for axis in range(2):
        scene.shake_velocity[axis] *= scene.shake_memory**scene.elapsed if scene.frame else 0.0
        for track in tracks:
            track.axes[axis].value += scene.shake_velocity[axis] * scene.elapsed


def allow_for_shake(tracks: Array, detections: Array, scene: Record) -> None:
    for track in tracks:
        for axis in range(2):
            track.axes[axis].spread += scene.shake_variance[axis]


def follow_shake(tracks: Array, detections: Array, scene: Record) -> None:
    """Move every track by the part of this frame's innovations that the matched tracks share.

    The variance of that part is learned from how far different tracks' innovations agree, so it vanishes when the
    camera is still.
    """
    for axis in range(2):
        variance = scene.shake_variance[axis]
        weights = squared_weights = total = squared_total = 0.0
        for track in tracks:
            track.axes[axis].spread -= variance
            if track.match >= 0 and track.streak >= 1:
                box = detections[track.match].box
                innovation = (box.y1 + box.y2 if axis else box.x1 + box.x2) / 2 - track.axes[axis].value
                spread = track.axes[axis].spread
                weight = 1.0 / (spread + innovation * innovation * spread / (9.0 * (spread + variance)))
                weights, squared_weights = weights + weight, squared_weights + weight * weight
                total, squared_total = total + weight * innovation, squared_total + (weight * innovation) ** 2
        crossed = weights * weights - squared_weights
        if crossed <= 1e-6 * squared_weights:
            continue
        variance = max(variance + _SHAKE_RATE * ((total**2 - squared_total) / crossed - variance), 0.0)
        shift = total * variance / (1.0 + weights * variance)
        scene.shake_variance[axis] = variance
        scene.shake_velocity[axis] += scene.shake_memory * shift / max(scene.elapsed, 1.0)
        for track in tracks:
            track.axes[axis].value += shift
            place_box(track, scene.form)


def adaptations_of(motion: Motion) -> list[Extension]:
    """The extensions behind `Motion.shake_memory` and `Motion.adaptive`, where they are on."""
    memory = float(motion.shake_memory)
    shake = Extension(
        scene={"shake_memory": memory, "shake_velocity": np.zeros(2), "shake_variance": np.zeros(2)},
        before_predict=move_with_shake,
        after_predict=allow_for_shake,
        after_match=follow_shake,
    )
    return ([shake] if memory else []) + ([_ADAPTIVE_NOISE] if motion.adaptive else [])
