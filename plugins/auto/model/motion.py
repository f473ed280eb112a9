"""The learned motion model: one network says where a track will be, and another how far to believe a detection."""

import math

import numpy as np

from mottrack.engine import class_row
from mottrack_plugins.auto.model import video
from mottrack_plugins.auto.model.networks import CORRECT, MAX_BASES, PREDICT, Record, add, answer, begin, mix, squash
from mottrack_plugins.auto.model.video import ESTABLISHED

# After the weights of its bases, `predict` gives these. `correct` gives the doubt on each axis.
DEVIATION = DOUBT = 4 * MAX_BASES
REACH = DEVIATION + 4
ECHO = MAX_BASES - 1  # the basis that is the detector's last error, which it tends to repeat
PLACE_BASES = 4  # of those of `correct`; the others make the velocity

_PACE, _COURSE = 8.0, 30.0  # looks
_NEIGHBOURS = 128
_STUBBORNNESS, _PULL = 0.8, 0.3

# Arrays of four have a value for each axis. Positions are in pixels, and velocities in pixels a frame.
FIELDS = {
    "place": np.zeros(4),  # at the last match, moved with the camera since
    "usual": np.zeros(4),  # a slow mean of its detections
    "velocity": np.zeros(4),
    "pace": np.zeros(4),  # means of the velocity, over a short time and a long one
    "course": np.zeros(4),
    "jump": np.zeros(4),  # the velocity between the last two detections
    "flow": np.zeros(4),  # the neighbours' velocity at its birth
    "carried": np.zeros(4),  # how far the camera has moved it since the last match
    "residual": np.zeros(4),  # the last detection, less `place`
    "guess": np.zeros(4),  # where it is now, but for the camera's latest shift
    "expected": np.zeros(4),  # and where the detector will put it
    "offset": np.zeros(2),  # from there to its likeliest detection
    "lead": 0.0,  # the probability of that detection
    "deviation": np.ones(4),  # the expected size of the offset, in units
    "reach": 0.0,  # the distance in units within which it nearly always lies
    "error": np.zeros(4),  # the mean size of its offsets
    "surprise": np.zeros(4),  # the last offset, in deviations
    "doubt": np.zeros(4),  # the logarithm of the expected error of `place`
    "unit": 1.0,
    "waited": 0.0,  # frames since the last match
    "gap": 0.0,  # the same in looks
    "span": 0.0,  # looks from birth to the last match
    "seen": 0,
    "first_probability": 0.0,
    "row_of_class": 0,
}


def measure(box: Record) -> tuple[float, float, float, float]:
    return (box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2, math.log(box.x2 - box.x1), math.log(box.y2 - box.y1)


def unit_of(track: Record, axis: int) -> float:
    return track.unit if axis < 2 else 1.0


def set_box(track: Record, x: float, y: float, log_width: float, log_height: float) -> None:
    box, width, height = track.box, math.exp(log_width), math.exp(log_height)
    box.x1, box.y1, box.x2, box.y2 = x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _length(vector: Record) -> float:
    return math.sqrt(vector[0] * vector[0] + vector[1] * vector[1])


def _agreement(a: Record, b: Record) -> float:
    """1 for equal vectors, -1 for opposite ones, and near 0 when one is much the longer."""
    return 2 * (a[0] * b[0] + a[1] * b[1]) / (a[0] * a[0] + a[1] * a[1] + b[0] * b[0] + b[1] * b[1] + 1e-12)


def _usual_error(track: Record, kind: Record, axis: int) -> float:
    if track.seen == 1 and axis < 2:
        return 0.6 * kind.first_step + 0.003
    own = squash(track.seen - 1.0, 4.0)
    return own * track.error[axis] + (1 - own) * kind.error[axis] + 0.003


def start(track: Record, detection: Record, scene: Record) -> None:
    values = measure(detection.box)
    for axis in range(4):
        track.place[axis] = track.usual[axis] = track.guess[axis] = values[axis]
        track.doubt[axis] = -3.0
    track.unit, track.seen = math.exp((values[2] + values[3]) / 2), 1
    track.first_probability = detection.probability
    track.row_of_class = class_row(scene, detection.group)
    kind = scene.classes[track.row_of_class]
    kind.unit = kind.unit or track.unit
    set_box(track, *values)


def follow_neighbours(track: Record, tracks: Record) -> None:
    """A new object probably moves like those of its size near it."""
    weights = 1e-6
    for index in range(0, len(tracks), 1 + len(tracks) // _NEIGHBOURS):
        other = tracks[index]
        if other.seen >= 3 and other.gap < 5:
            x, y = (other.place[0] - track.place[0]) / track.unit, (other.place[1] - track.place[1]) / track.unit
            weight = (min(other.unit, track.unit) / max(other.unit, track.unit)) ** 2 / (4.0 + x * x + y * y) ** 2
            weights += weight
            for axis in range(4):
                track.flow[axis] += weight * other.velocity[axis]
    for axis in range(4):
        track.flow[axis] /= weights


def warp(track: Record, matrix: Record) -> None:
    """Move a track with the camera. Boxes stay upright."""
    a, b, c, d = matrix[0, 0], matrix[0, 1], matrix[1, 0], matrix[1, 1]
    zoom = min(max(math.sqrt(abs(a * d - b * c)), 0.1), 10.0)
    for point in (track.place, track.usual):
        point[0], point[1] = a * point[0] + b * point[1] + matrix[0, 2], c * point[0] + d * point[1] + matrix[1, 2]
        point[2], point[3] = point[2] + math.log(zoom), point[3] + math.log(zoom)
    track.unit *= zoom


def carry(track: Record, move: Record) -> None:
    for axis in range(2):
        track.place[axis] += move[axis]
        track.usual[axis] += move[axis]
        track.carried[axis] += move[axis]


def predict(track: Record, scene: Record) -> None:
    track.waited += scene.elapsed
    track.gap = gap = max(track.waited / scene.interval, 0.05)
    track.lead = 0.0
    carry(track, scene.drift)
    kind, question = scene.classes[track.row_of_class], begin(scene)
    # A quick estimate of the velocity is worth less after a long gap.
    brief, short, long = (
        track.waited / (1 + gap / 1.5) * 1.67,
        track.waited / (1 + gap / _PACE) * 1.125,
        track.waited / (1 + gap / (3 * _COURSE)),
    )
    growth = gap**0.6
    for axis in range(4):
        bases, per_unit = question.bases[axis], 1 / unit_of(track, axis)
        bases[0] = short * track.velocity[axis] * per_unit
        bases[1] = brief * (track.velocity[axis] - track.pace[axis]) * per_unit
        bases[2] = long * track.pace[axis] * per_unit
        bases[3] = long * track.course[axis] * per_unit
        bases[4] = brief * (track.jump[axis] - track.velocity[axis]) * per_unit
        bases[5] = short * track.flow[axis] * per_unit / track.seen
        bases[6] = (track.usual[axis] - track.place[axis]) * per_unit * (1.0 if axis > 1 else squash(gap, 30.0))
        bases[7] = track.carried[axis] * per_unit
        bases[8] = bases[ECHO] = track.residual[axis] * per_unit
        question.origin[axis], question.scale[axis] = track.place[axis], _usual_error(track, kind, axis) * growth

    usual = track.unit * (question.scale[0] + question.scale[1]) / growth
    per_look, velocity = scene.interval / usual, track.velocity
    add(question, kind.summary)
    add(question, track.summary)
    add(
        question,
        (
            math.log(gap),
            squash(gap - 1.0, 1.0),
            squash(_length(velocity) * per_look, 2.0),
            squash(_length(track.pace) * per_look, 2.0),
            squash(_length(track.course) * per_look, 2.0),
            squash(_length(track.jump) * per_look, 2.0),
            squash(_length(track.flow) * per_look, 2.0) / track.seen,
            squash(_length(track.residual) / usual, 0.5),
            squash(_length(track.carried) / usual, 3.0),
            _agreement(velocity, track.pace),
            _agreement(velocity, track.jump),
            _agreement(track.pace, track.course),
            abs(velocity[0]) / (abs(velocity[0]) + abs(velocity[1]) + 1e-9),
            squash(abs(track.surprise[0]), 2.0),
            squash(abs(track.surprise[1]), 2.0),
            squash(track.surprise[2], 2.0),
            squash(track.surprise[3], 2.0),
            squash(track.usual[2] - track.place[2], 0.2),
            squash(track.usual[3] - track.place[3], 0.2),
            squash(track.pace[2] * scene.interval, 0.03),
            squash(track.pace[3] * scene.interval, 0.03),
            math.log(_usual_error(track, kind, 0) / _usual_error(track, kind, 1)),
            math.log(_usual_error(track, kind, 2) / _usual_error(track, kind, 3)),
            track.doubt[0] - track.doubt[1],
            track.doubt[2] - track.doubt[3],
        ),
    )
    answer(question, PREDICT, scene.predict, track, -1, scene)

    outputs = scene.outputs
    for axis in range(4):
        bases, unit = question.bases[axis], unit_of(track, axis)
        limit = 1.0 + 1.5 * max(abs(bases[0]), abs(bases[2]), abs(bases[5]), abs(bases[7])) * (axis < 2)
        track.guess[axis] = track.place[axis] + unit * min(max(mix(question, axis, 0, ECHO, outputs), -limit), limit)
        track.expected[axis] = track.guess[axis] + unit * mix(question, axis, ECHO, MAX_BASES, outputs)
        track.deviation[axis] = question.scale[axis] * math.exp(min(max(outputs[DEVIATION + axis], -4.0), 4.0))
    track.reach = (question.scale[0] + question.scale[1]) * math.exp(min(outputs[REACH], 6.0))
    set_box(track, track.guess[0], track.guess[1], track.guess[2], track.guess[3])


def correct(track: Record, detection: Record, scene: Record) -> None:
    kind, question, values = scene.classes[track.row_of_class], begin(scene), measure(detection.box)
    gap, waited = track.gap, track.gap * scene.interval
    offsets = (
        (values[0] - track.expected[0]) / track.unit,
        (values[1] - track.expected[1]) / track.unit,
        values[2] - track.expected[2],
        values[3] - track.expected[3],
    )
    deviation, before = track.deviation, track.surprise
    x, y, width, height = (
        offsets[0] / deviation[0],
        offsets[1] / deviation[1],
        offsets[2] / deviation[2],
        offsets[3] / deviation[3],
    )
    for axis in range(4):
        bases, per_unit = question.bases[axis], 1 / unit_of(track, axis)
        # Far from its prediction, a box must not be thrown by a small error in a weight.
        bases[0] = _PULL * squash((track.guess[axis] - values[axis]) * per_unit, _PULL)
        bases[1] = track.residual[axis] * per_unit
        bases[2] = _PULL * squash(track.usual[axis] - values[axis], _PULL) * (axis > 1)
        # When one edge alone is off, the centre is off by half of the size's error.
        bases[3] = 0.05 if axis > 1 else math.copysign(_PULL * squash(offsets[axis + 2], _PULL), bases[0]) / 2
        bases[4] = track.velocity[axis] * scene.interval * per_unit
        bases[5] = (values[axis] - track.place[axis]) * per_unit / gap - bases[4]
        bases[6] = track.pace[axis] * scene.interval * per_unit - bases[4]
        bases[7] = track.course[axis] * scene.interval * per_unit - bases[4]
        bases[8] = track.flow[axis] * scene.interval * per_unit / track.seen
        bases[9] = bases[1] / gap
        question.origin[axis], question.scale[axis] = values[axis], _usual_error(track, kind, axis)

    box, guess, velocity = detection.box, track.box, track.velocity
    across, down = deviation[0] * track.unit, deviation[1] * track.unit
    add(question, kind.summary)
    add(question, track.summary[:-1])  # without its own last doubt, which it would learn to repeat
    add(question, describe_detection(detection))
    add(
        question,
        (
            math.log(gap),
            detection.gain,
            squash(abs(x), 2.0),
            squash(abs(y), 2.0),
            squash(width, 2.0),
            squash(height, 2.0),
            squash(abs(width), 2.0),
            squash(abs(height), 2.0),
            squash(x * before[0], 2.0),
            squash(y * before[1], 2.0),
            squash(width * before[2], 2.0),
            squash(height * before[3], 2.0),
            squash(min(abs(box.x1 - guess.x1), abs(box.x2 - guess.x2)) / across, 2.0),
            squash(abs(box.y1 - guess.y1) / down, 2.0),
            squash(abs(box.y2 - guess.y2) / down, 2.0),
            squash(values[2] - track.usual[2], 0.2),
            squash(values[3] - track.usual[3], 0.2),
            squash((x * velocity[0] + y * velocity[1]) / (_length(velocity) + 1e-9), 2.0),
            squash(_length(velocity) * scene.interval / (across + down), 2.0),
            math.log(deviation[0]),
            math.log(deviation[1]),
            math.log(deviation[2]),
            math.log(deviation[3]),
            squash(_length(track.residual) / (across + down), 1.0),
            squash(track.residual[2], 0.1),
            squash(track.residual[3], 0.1),
        ),
    )
    answer(question, CORRECT, scene.correct, track, detection.row, scene)

    _learn_habits(kind, track, detection, values, offsets, scene)
    track.span += gap
    outputs, trust = scene.outputs, 1.0 / min(track.seen, 10)
    for axis in range(4):
        # The estimate feeds on itself, so it is held to what the detections show: it must close in on them.
        unit, bases = unit_of(track, axis), question.bases[axis]
        limit = _STUBBORNNESS * abs(track.guess[axis] - values[axis]) / unit + 0.005
        place = values[axis] + unit * min(max(mix(question, axis, 0, PLACE_BASES, outputs), -limit), limit)
        fastest = 1.2 * max(abs(bases[4]), abs(bases[4] + bases[5]), abs(bases[4] + bases[6]), abs(bases[8]))
        speed = min(max(mix(question, axis, PLACE_BASES, MAX_BASES, outputs), -fastest), fastest)
        moved = (place - track.place[axis]) / waited
        track.velocity[axis] = speed * unit / scene.interval
        track.pace[axis] += (moved - track.pace[axis]) * gap / min(track.span, _PACE + gap)
        track.course[axis] += (moved - track.course[axis]) * gap / min(track.span, _COURSE + gap)
        track.jump[axis] = (values[axis] - track.place[axis] - track.residual[axis]) / waited
        track.usual[axis] += (values[axis] - track.usual[axis]) / min(track.seen + 1, _COURSE)
        track.place[axis], track.residual[axis], track.carried[axis] = place, values[axis] - place, 0.0
        track.guess[axis] = place
        track.error[axis] += trust * (abs(offsets[axis]) / gap**0.6 - track.error[axis])
        track.surprise[axis] = offsets[axis] / deviation[axis]
        track.doubt[axis] = math.log(question.scale[axis]) + min(max(outputs[DOUBT + axis], -4.0), 4.0)
    track.unit = math.exp((track.place[2] + track.place[3] + track.usual[2] + track.usual[3]) / 4)
    track.seen, track.waited, track.gap = track.seen + 1, 0.0, 0.0
    set_box(track, track.place[0], track.place[1], track.place[2], track.place[3])


def describe_detection(detection: Record) -> tuple[float, ...]:
    return detection.probability, detection.rank, detection.reliability, detection.stronger_iou


def _learn_habits(
    kind: Record, track: Record, detection: Record, values: Record, offsets: Record, scene: Record
) -> None:
    """Add a match to its class's running means. Tracks that are probably false count for little."""
    returning = track.seen >= ESTABLISHED and track.gap > 2.5
    if returning or (track.seen + 1 == ESTABLISHED and scene.looks > 2 * ESTABLISHED):
        video.count_arrival(kind, track, returning)
    if track.gap > 1.5:
        return
    jump = (
        (values[0] - track.place[0] - track.residual[0]) / (track.gap * scene.interval),
        (values[1] - track.place[1] - track.residual[1]) / (track.gap * scene.interval),
    )
    step = _length(jump) * scene.interval / track.unit
    # One wrong match must not widen the search for all, but the first few steps are all that is known.
    weight = detection.gain * (max(track.belief, 0.05) if track.seen > 1 else detection.rank + 0.1)
    allowed = 4.0 + 100.0 / (1.0 + kind.steps) ** 2
    if track.seen == 1:
        kind.first_steps += weight
        rate = weight * video.rate_for(10 * kind.first_steps) * 8
        kind.first_step += min(rate, 1.0) * (min(step, allowed * kind.first_step + 0.1) - kind.first_step)
        kind.flow_gain += min(rate, 1.0) * (_agreement(jump, track.flow) - kind.flow_gain)
        if kind.steps > 10:
            return
    kind.steps += weight
    rate = weight * video.rate_for(kind.steps)
    for axis in range(4):
        kind.error[axis] += rate * (min(abs(offsets[axis]), allowed * kind.error[axis] + 0.2) - kind.error[axis])
    kind.step += rate * (min(step, allowed * kind.step + 0.3) - kind.step)
    kind.log_step += rate * (math.log(step + 0.003) - kind.log_step)
    kind.unit += rate * (track.unit - kind.unit)
    kind.overlap += rate * (detection.stronger_iou - kind.overlap)
    kind.closest = max(kind.closest * (1 - 0.1 * rate), detection.stronger_iou)
    if track.span > _PACE:
        kind.straightness += rate * (_agreement(track.velocity, track.course) - kind.straightness)
        kind.size_straying += rate * (abs(values[3] - track.usual[3]) - kind.size_straying)
    kind.persistence += rate * (_agreement(jump, track.jump) - kind.persistence)
    growth = values[2] - track.place[2] - track.residual[2], values[3] - track.place[3] - track.residual[3]
    before = track.jump[2] * scene.interval, track.jump[3] * scene.interval
    kind.size_persistence += rate * (_agreement(growth, before) - kind.size_persistence)
