"""Whether a track and a detection are one object: a glance at each near pair, then a judgement of doubtful ones."""

import math

from mottrack_plugins.auto.model.motion import describe_detection
from mottrack_plugins.auto.model.networks import GLANCE, JUDGE, Record, add, answer, begin, squash, unchecked
from mottrack_plugins.auto.model.showing import margin

HOPELESS = -5.5  # log odds that are not worth a judgement


def _overlap(x: float, y: float, width: float, height: float, other_width: float, other_height: float) -> float:
    """The IoU of two boxes whose centres are `x` and `y` apart."""
    across = max(min((width + other_width) / 2 - abs(x), width, other_width), 0.0)
    down = max(min((height + other_height) / 2 - abs(y), height, other_height), 0.0)
    return across * down / (width * height + other_width * other_height - across * down)


def _describe_pair(question: Record, track: Record, detection: Record, scene: Record, looks: Record) -> None:
    box, guess, deviation, unit = detection.box, track.box, track.deviation, track.unit
    width, height = box.x2 - box.x1, box.y2 - box.y1
    own_width, own_height = guess.x2 - guess.x1, guess.y2 - guess.y1
    x = (box.x1 + box.x2) / 2 - track.expected[0] - scene.shift[0]
    y = (box.y1 + box.y2) / 2 - track.expected[1] - scene.shift[1]
    across = math.sqrt((deviation[0] * unit) ** 2 + scene.unsettled * scene.shift_variance[0])
    down = math.sqrt((deviation[1] * unit) ** 2 + scene.unsettled * scene.shift_variance[1])
    wider, taller = detection.log_width - track.expected[2], detection.log_height - track.expected[3]
    far = math.log(1 + ((x / across) ** 2 + (y / down) ** 2) / 4)
    unlike = math.log(1 + ((wider / deviation[2]) ** 2 + (taller / deviation[3]) ** 2) / 4)
    vague = math.log(across * down / (unit * unit))

    ahead_x, ahead_y = track.guess[0] - track.place[0], track.guess[1] - track.place[1]
    ahead = math.sqrt(ahead_x * ahead_x + ahead_y * ahead_y) + 0.3 * (across + down)
    moved_x, moved_y = x + ahead_x, y + ahead_y
    moved = math.sqrt(moved_x * moved_x + moved_y * moved_y)
    add(
        question,
        (
            max(-0.3 * vague - 1.2 * far - 0.7 * unlike + 2 * detection.probability - 1.5 / track.seen, -7.0)
            + 8 * looks[0],
            far,
            unlike,
            vague,
            track.log_gap,
            squash(track.gap - 1.0, 1.0),
            squash(abs(x) / across, 2.0),
            squash(abs(y) / down, 2.0),
            squash(wider / deviation[2], 2.0),
            squash(taller / deviation[3], 2.0),
            squash(abs(wider), 0.2),
            squash(abs(taller), 0.2),
            squash(math.sqrt(x * x + y * y) / unit, 1.0),
            squash((x * ahead_x + y * ahead_y) / (ahead * (across + down)), 1.0),
            squash(abs(x * ahead_y - y * ahead_x) / (ahead * (across + down)), 1.0),
            squash(moved, ahead),
            squash(ahead, across + down),
            _overlap(x, y, width, height, own_width, own_height),
            _overlap(moved_x, moved_y, width, height, own_width, own_height),
            squash(abs(y - (height - own_height) / 2) / down, 2.0),
            squash(abs(y + (height - own_height) / 2) / down, 2.0),
            squash(abs(abs(x) - abs(width - own_width) / 2) / across, 2.0),
            squash(abs(detection.log_width - track.usual[2]), 0.2),
            squash(abs(detection.log_height - track.usual[3]), 0.2),
            squash(abs((width * width + height * height) / (own_width**2 + own_height**2) - 1), 0.3),
            # A long body that moves sideways has a wide box.
            (abs(moved_x) - abs(moved_y)) / (moved + 0.2 * unit) * (width - height) / (width + height),
            abs(detection.probability - track.probability),
            abs(detection.rank - track.mean_rank),
            margin(box, scene),
            # How many boxes would lie this near by chance. Unlike the rest, it owes nothing to earlier matches.
            math.log(scene.density * (x * x + y * y + 0.1 * unit * unit) + 1e-4),
            looks[0],
            looks[1],
        ),
    )
    add(question, describe_detection(detection))
    add(question, track.summary)
    add(question, scene.classes[track.row_of_class].summary)


@unchecked
def glance(track: Record, detection: Record, scene: Record, looks: Record) -> float:
    """The log odds of a match, from the pair alone. `looks` holds the evidence of appearance, and its trust."""
    question = begin(scene)
    _describe_pair(question, track, detection, scene, looks)
    answer(question, GLANCE, scene.glance, track, detection.row, scene)
    odds = float(question.odds)
    probability = 1 / (1 + math.exp(-odds))
    if probability > track.lead:
        box, track.lead = detection.box, probability
        track.offset[0] = (box.x1 + box.x2) / 2 - track.expected[0]
        track.offset[1] = (box.y1 + box.y2) / 2 - track.expected[1]
    return odds


@unchecked
def judge(track: Record, detection: Record, scene: Record, values: Record) -> float:
    """The log odds of a match, given its rivals. `values` holds `looks`, the glance, and what the rivals offer."""
    if values[2] < HOPELESS:
        return -20.0
    question = begin(scene)
    _describe_pair(question, track, detection, scene, values)
    question.inputs[0] = values[3]
    add(question, values[2:])
    add(question, (squash(scene.free_tracks, 2.0), squash(scene.free_boxes, 2.0)))
    answer(question, JUDGE, scene.judge, track, detection.row, scene)
    return float(question.odds)
