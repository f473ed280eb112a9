"""Whether a track is worth showing, and worth keeping."""

import math

import numpy as np

from mottrack_plugins.auto.model.networks import ASSESS, Record, add, answer, begin, squash, unchecked
from mottrack_plugins.auto.model.video import score_bin

_BELIEF = 4
LOG_GAP = 2  # where the network's inputs hold it

FIELDS = {
    "belief": 0.0,  # the expected IoU of its box with its object
    "hope": 1.0,  # the probability that its object will be matched to it again
    "found_rate": 1.0,
    "run": 0.0,  # looks in a row with a match
    "crowding": 0.0,  # the overlap of its last detection with a stronger one
    "log_gap": 0.0,
    "renamed": 0,  # whether the detector now gives its object another class
    "summary": np.zeros(24, np.float32),
}


def margin(box: Record, scene: Record) -> float:
    """How far a box is from the edge of all that has been seen, where objects come and go."""
    extent = scene.extent
    across = min(box.x1 - extent.x1, extent.x2 - box.x2) / (box.x2 - box.x1)
    return squash(min(across, min(box.y1 - extent.y1, extent.y2 - box.y2) / (box.y2 - box.y1)), 1.0)


def _summarise(track: Record, scene: Record) -> None:
    box, extent, velocity = track.box, scene.extent, track.velocity
    width, height = box.x2 - box.x1, box.y2 - box.y1
    speed = math.sqrt(velocity[0] ** 2 + velocity[1] ** 2) + 1e-9
    room_x = extent.x2 - box.x2 if velocity[0] > 0 else box.x1 - extent.x1
    room_y = extent.y2 - box.y2 if velocity[1] > 0 else box.y1 - extent.y1
    frames_left = min(
        (room_x + width / 2) / (abs(velocity[0]) + 1e-9), (room_y + height / 2) / (abs(velocity[1]) + 1e-9)
    )
    values = (
        1.0 / track.seen,
        squash(track.seen, 20.0),
        squash(track.run, 3.0),
        track.found_rate,
        0.0,  # the belief goes here, but only afterwards: a network that saw its last answer would repeat it
        track.probability,
        track.mean_probability,
        track.mean_rank,
        track.mean_reliability,
        track.gain,
        track.mean_gain,
        track.fit,
        track.occluded,
        track.matched_iou,
        track.crowding,
        track.mean_fit,
        squash(track.usual[2] - track.usual[3], 1.0),
        squash(min(box.x1 - extent.x1, extent.x2 - box.x2) / width, 0.5),
        squash(min(box.y1 - extent.y1, extent.y2 - box.y2) / height, 0.5),
        squash(frames_left / scene.interval, 5.0),
        math.log(speed * scene.interval / track.unit + 0.003),
        math.log(track.error[0] + track.error[1] + 0.005),
        math.log(track.error[2] + track.error[3] + 0.005),
        (track.doubt[0] + track.doubt[1] + track.doubt[2] + track.doubt[3]) / 4,
    )
    for at in range(len(values)):
        track.summary[at] = values[at]


@unchecked
def shown(track: Record, scene: Record) -> float:
    if scene.looking:
        _assess(track, scene)
    if track.belief <= scene.min_show or track.renamed:
        return False
    if track.id == 0:  # the engine is about to give it one
        if scene.objects and scene.named == scene.objects:
            return False
        scene.named += 1
    return True


def _assess(track: Record, scene: Record) -> None:
    kind, question, found = scene.classes[track.row_of_class], begin(scene), track.match >= 0
    _summarise(track, scene)
    drift = math.sqrt((track.guess[0] - track.place[0]) ** 2 + (track.guess[1] - track.place[1]) ** 2)
    lost, deviation = 1.0 - found, track.deviation
    add(
        question,
        (
            (3.0 if found else -1.0) - 4.0 / track.seen - squash(track.gap, 10.0),
            lost,
            math.log(1 + track.gap),
            squash(track.gap, 2.0),
            track.lead,
            track.reliability,
            1.0 * (track.span + track.gap + 1.5 > scene.looks),  # there from the start
            squash(drift / track.unit, 0.5),
            lost * squash(deviation[0], 0.2),
            lost * squash(deviation[1], 0.2),
            lost * squash(deviation[2] + deviation[3], 0.4),
            squash(abs(track.surprise[0]) + abs(track.surprise[1]), 3.0),
            squash(track.place[2] + track.place[3] - track.usual[2] - track.usual[3], 0.3),
            squash(track.unit, kind.unit),
        ),
    )
    add(question, track.summary)
    add(question, kind.summary)
    add(question, (scene.trust, scene.promise[score_bin(track.mean_probability)]))
    for axis in range(4):
        question.origin[axis] = track.guess[axis]
    for axis in range(2):  # the trainer takes the camera's motion out of its targets
        question.scale[axis], question.scale[2 + axis] = scene.drift[axis], scene.shift[axis]
    answer(question, ASSESS, scene.assess, track, track.row if found else -1, scene)
    track.belief = track.summary[_BELIEF] = 1 / (1 + math.exp(-question.odds))
    track.hope = 1 / (1 + math.exp(-scene.outputs[1]))


def overlap(a: Record, b: Record) -> float:
    shared = max(min(a.x2, b.x2) - max(a.x1, b.x1), 0.0) * max(min(a.y2, b.y2) - max(a.y1, b.y1), 0.0)
    return shared / ((a.x2 - a.x1) * (a.y2 - a.y1) + (b.x2 - b.x1) * (b.y2 - b.y1) - shared)


def trust_in_appearance(scene: Record) -> float:
    """From 0, until the embedder has told this video's objects apart beyond chance, towards 1."""
    same, other = scene.same, scene.other
    separation = (other.mean - same.mean) / math.sqrt((same.variance + other.variance) / 2 + 1e-6)
    return squash(max(separation - 0.4 - 3 / math.sqrt(other.count + 1e-3), 0.0), 3.0)
