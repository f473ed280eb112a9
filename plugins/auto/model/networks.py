"""Running the five networks, and keeping what they saw for the trainer."""

from typing import Any

import numpy as np

from mottrack.engine import Record, apply_layer, numba_options

# For the functions that the engine calls. Every index here is a constant or comes from the engine.
unchecked = numba_options(boundscheck=False, _nrt=False)

PREDICT, GLANCE, JUDGE, CORRECT, ASSESS = range(5)
NAMES = ("predict", "glance", "judge", "correct", "assess")
MAX_INPUTS, MAX_WIDTH, MAX_OUTPUTS, MAX_BASES = 100, 64, 64, 10

EXAMPLE = np.dtype(
    [
        ("network", "i4"),
        ("count", "i4"),
        ("serial", "i4"),
        ("row", "i4"),
        ("inputs", "f4", MAX_INPUTS),
        ("bases", "f4", (4, MAX_BASES)),
        ("origin", "f4", 4),
        ("scale", "f4", 4),
        ("unit", "f4"),
        ("odds", "f4"),
    ],
    align=True,
)


def squash(value: float, middle: float) -> float:
    """Map 0 to 0, `middle` to 0.5 and infinity to 1, so that unusual footage stays within what was learned."""
    return value / (abs(value) + middle)


def begin(scene: Record) -> Record:
    """A blank question for a network. While training, it is the next row of the log."""
    question = scene.log[min(scene.logged, len(scene.log) - 1)]
    question.count = 0
    return question


def add(question: Record, values: Any) -> None:
    count = question.count
    for at in range(len(values)):
        question.inputs[count + at] = values[at]
    question.count = count + len(values)


def answer(question: Record, network: int, layers: Record, track: Record, row: int, scene: Record) -> None:
    """Fill `scene.outputs`. The networks have two hidden layers of ReLUs."""
    apply_layer(question.inputs, layers.first, scene.hidden, 0.0)
    apply_layer(scene.hidden, layers.second, scene.hidden, 0.0)
    apply_layer(scene.hidden, layers.last, scene.outputs, -np.inf)
    question.network, question.serial, question.row, question.unit = network, track.serial, row, track.unit
    question.odds = question.inputs[0] + scene.outputs[0]  # where the first input is a rough answer, to improve on
    scene.logged += len(scene.log) > 1


def mix(question: Record, axis: int, first: int, stop: int, weights: Any) -> float:
    """Motion is a weighted sum of the track's own moves, so it is the same in every direction and at any size."""
    total = 0.0
    for at in range(first, stop):
        total += weights[axis * MAX_BASES + at] * question.bases[axis, at]
    return total
