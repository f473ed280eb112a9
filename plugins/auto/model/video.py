"""What `auto` learns of a video as it goes: its clock, how its camera moves, and how each class of object behaves."""

import math
from typing import Any

import numpy as np

from mottrack_plugins.auto.model.networks import Record, squash

ESTABLISHED = 4  # matches after which a track counts as an object
MAX_KINDS = 32  # further classes share the last row
_WAITS, _LONGEST_LOOK = 8, 300.0
_MEMORY, _TURNOVER_MEMORY = 400, 3000  # samples in a running mean
_CAMERA_RATE = 0.05
_SCORE_BINS = 8

# Running means over one class's tracks, with the values that they start from.
_KIND: dict[str, Any] = {
    "error": np.full(4, 0.1),  # of the prediction, on each axis
    "step": 0.1,  # from one detection to the next
    "log_step": -2.3,
    "first_step": 0.2,  # that of a new track
    "flow_gain": 0.0,  # how much of a first step the neighbours' velocity foretold
    "persistence": 0.0,  # whether a step continues the one before
    "size_persistence": 0.0,
    "straightness": 0.5,  # whether a track keeps to its long course
    "size_straying": 0.1,  # of its height from its usual one
    "overlap": 0.05,  # of a matched detection with a stronger one
    "closest": 0.0,  # the largest of those lately, which is where the detector suppresses boxes
    "miss_rate": 0.05,
    "turnover": 0.01,  # new objects for each one in view
    "returns": 0.5,  # the share of objects that turn up which are old ones
    "return_fit": 0.4,  # the IoU of those with where they were expected
    "return_gap": 2.0,  # the logarithm of how long they were gone
    "unit": 0.0,
    "steps": 0.0,  # these five count samples
    "first_steps": 0.0,
    "chances": 0.0,
    "arrivals": 0.0,
    "returners": 0.0,
    "in_view": 0.0,
    "missing": 0.0,
    "group": 0,
    "summary": np.zeros(27, np.float32),
}
KIND = np.array(
    tuple(_KIND.values()),
    np.dtype([(name, np.asarray(value).dtype, np.shape(value)) for name, value in _KIND.items()], align=True),
)

FIELDS = {
    "waits": np.full(_WAITS, _LONGEST_LOOK),  # in frames, before the latest frames with detections
    "waited": 0.0,
    "interval": 1.0,  # the frames in a look
    "looks": 0,
    "looking": 0,  # whether the detector is taken to have run on this frame
    "classes": np.repeat(KIND, MAX_KINDS),
    "class_count": 0,
    "promise": np.full(_SCORE_BINS, 0.5),  # by score: how often a new track's next box follows at once
    "births_by_score": np.zeros(_SCORE_BINS),
    "drift": np.zeros(2),  # how far the camera was expected to move the picture in this frame
    "drifted": np.zeros(2),  # the same since the last detections
    "shift": np.zeros(2),  # how much further it did move it
    "shift_variance": np.zeros(2),
    "flow": np.zeros(2),  # the mean step of the detections
    "flow_change": np.zeros(2),
    "pan": np.zeros(2),  # its latest speed, in pixels a frame
    "pan_power": 1e-9,
    "pan_echo": 0.0,  # the mean product of one speed and the next
}


def keep_time(detections: Record, scene: Record) -> None:
    """A detector may run on every fifth frame only. The empty frames between are then no evidence of anything."""
    scene.waited += scene.elapsed
    scene.looking = len(detections) > 0 or scene.waited > 0.99 * scene.interval
    if not len(detections):
        return
    if scene.looks:
        scene.waits[scene.looks % _WAITS] = min(max(scene.waited, 1e-6), _LONGEST_LOOK)
        shortest = second = _LONGEST_LOOK
        for wait in scene.waits:
            shortest, second = min(shortest, wait), min(second, max(shortest, wait))
        scene.interval = second if scene.looks > 3 else shortest
    scene.looks += 1


def rate_for(samples: float) -> float:
    """The weight of a new sample in a running mean whose first value counts as one."""
    return 1.0 / min(samples + 1.0, _MEMORY)


def summarise(kind: Record, scene: Record) -> None:
    extent, error = scene.extent, kind.error
    room = (extent.x2 - extent.x1) * (extent.y2 - extent.y1)
    shaking = math.sqrt(scene.shift_variance[0] + scene.shift_variance[1]) / (kind.unit + 1e-9)
    values = (
        math.log(error[0] + 0.003),
        math.log(error[1] + 0.003),
        math.log(error[2] + 0.003),
        math.log(error[3] + 0.003),
        math.log(kind.step + 0.003),
        kind.log_step,
        math.log(kind.first_step + 0.003),
        kind.flow_gain,
        kind.persistence,
        kind.size_persistence,
        kind.straightness,
        math.log(kind.size_straying + 0.003),
        math.sqrt(kind.overlap),
        math.sqrt(kind.miss_rate),
        math.log(kind.turnover + 3e-4),
        kind.returns,
        kind.return_fit,
        kind.return_gap,
        kind.closest,
        squash(kind.steps, 20.0),
        squash(kind.in_view, 10.0),
        squash(kind.missing, kind.in_view + 1.0),
        math.log(min((kind.in_view + 0.5) * kind.unit * kind.unit / room, 2.0) + 1e-3),
        squash(shaking, error[0] + error[1] + 0.003),
        pan_persistence(scene),
        scene.mean_fit,
        squash(scene.looks, 10.0),
    )
    for at in range(len(values)):
        kind.summary[at] = values[at]


def pan_persistence(scene: Record) -> float:
    return min(max(scene.pan_echo / scene.pan_power, 0.0), 0.9)


def find_shift(tracks: Record, scene: Record, learn: bool) -> None:
    """The camera's shift is the part of the tracks' offsets that they share.

    Its variance is learned from how far different tracks agree, so it vanishes when the camera is still.
    """
    for axis in range(2):
        variance = scene.shift_variance[axis]
        weights = squared_weights = total = squared_total = units = flow = 0.0
        for index in range(len(tracks)):
            track = tracks[index]
            if track.lead > 0.0 and track.gap < 1.5 and track.seen > 1 and (track.match >= 0 or not learn):
                offset, spread = track.offset[axis], 1.5 * ((track.deviation[axis] + 0.005) * track.unit) ** 2
                weight = track.lead / (spread + offset * offset * spread / (9.0 * (spread + variance)))
                weights, squared_weights = weights + weight, squared_weights + weight * weight
                total, squared_total = total + weight * offset, squared_total + (weight * offset) ** 2
                units += weight * track.unit
                last = track.place[axis] + track.residual[axis] - track.carried[axis]
                flow += weight * (track.expected[axis] + offset - last)
        crossed = weights * weights - squared_weights
        if crossed <= 1e-3 * squared_weights:
            scene.shift[axis] = 0.0
            continue
        if learn:  # within bounds, or a few wrong matches would widen the search, and so bring more
            unit, shared = units / weights, (total**2 - squared_total) / crossed
            variance += _CAMERA_RATE * (min(shared, 9 * variance + 4 / weights + 0.01 * unit * unit) - variance)
            variance = min(max(variance, 0.0), unit * unit)
        # A camera that seems to move one way, and objects that seem to move the other, could speed up without end.
        flow, slack = flow / weights, 1.5 * scene.flow_change[axis]
        move = scene.drifted[axis] + total * variance / (1.0 + weights * variance)
        scene.shift[axis] = min(max(move, min(flow, 0.0) - slack), max(flow, 0.0) + slack) - scene.drifted[axis]
        if learn:
            scene.flow_change[axis] += _CAMERA_RATE * (abs(flow - scene.flow[axis]) - scene.flow_change[axis])
            scene.flow[axis], scene.shift_variance[axis] = flow, variance


def predict_pan(scene: Record) -> None:
    looks = (scene.waited - scene.elapsed / 2) / scene.interval  # from the last detections to the middle of this step
    for axis in range(2):
        scene.drift[axis] = scene.pan[axis] * scene.elapsed * pan_persistence(scene) ** (looks + 0.5)
        scene.drifted[axis] += scene.drift[axis]
        scene.shift[axis] = 0.0


def learn_pan(scene: Record) -> None:
    """At the end of each wait for detections."""
    waited = max(scene.waited, 0.5 * scene.interval)
    x, y = (scene.drifted[0] + scene.shift[0]) / waited, (scene.drifted[1] + scene.shift[1]) / waited
    scene.waited = scene.drifted[0] = scene.drifted[1] = 0.0
    scene.pan_echo += 0.5 * _CAMERA_RATE * (x * scene.pan[0] + y * scene.pan[1] - scene.pan_echo)
    scene.pan_power += 0.5 * _CAMERA_RATE * (x * x + y * y + 1e-9 - scene.pan_power)
    scene.pan[0], scene.pan[1] = x, y


def score_bin(probability: float) -> int:
    return min(int(probability * _SCORE_BINS), _SCORE_BINS - 1)


def count_birth(track: Record, scene: Record) -> None:
    """At a track's second look."""
    at = score_bin(track.first_probability)
    scene.births_by_score[at] += 1
    kept = track.gain if track.match >= 0 else 0.0
    scene.promise[at] += (kept - scene.promise[at]) / min(scene.births_by_score[at] + 2, 50)


def count(kind: Record, track: Record, found: bool) -> None:
    """Add an established track to its class's counts."""
    kind.in_view += found * track.belief
    kind.missing += (not found) * track.hope
    if track.gap < 1.5:
        kind.chances += track.belief
        kind.miss_rate += track.belief * ((not found) - kind.miss_rate) / min(kind.chances + 10, 2 * _MEMORY)
        kind.turnover *= 1 - track.belief / min(kind.chances + 100, _TURNOVER_MEMORY)


def count_arrival(kind: Record, track: Record, returning: bool) -> None:
    belief = track.mean_probability * track.mean_gain if returning else track.belief
    if returning:
        kind.returners += belief
        rate = belief / min(kind.returners + 2, 40)
        kind.return_fit += rate * (track.fit - kind.return_fit)
        kind.return_gap += rate * (math.log(track.gap) - kind.return_gap)
    kind.arrivals += belief
    kind.returns += belief * (returning - kind.returns) / min(kind.arrivals + 3, 60)
    kind.turnover += belief * (not returning) / min(kind.chances + 100, _TURNOVER_MEMORY)
