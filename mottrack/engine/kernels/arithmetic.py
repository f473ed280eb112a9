"""The instructions of formulas. Each fills one register with a value for every entry of the list."""

import math

import numpy as np

from mottrack.engine.kernels.appearance import cosine_distance, dot
from mottrack.engine.kernels.assignment import top_two
from mottrack.engine.kernels.layout import NETWORK_WIDTH, Array, Record, numba_options
from mottrack.engine.kernels.operations import Op
from mottrack.engine.kernels.overlap import iou


@numba_options(forceinline=True)
def _elementwise(instruction: Record, registers: Array, count: int) -> None:
    """As numpy's functions of the same names, with 0 and 1 for false and true."""
    op = instruction.operation
    out, a, b = registers[instruction.out], registers[instruction.a], registers[instruction.b]
    if op == Op.ADD:
        for i in range(count):
            out[i] = a[i] + b[i]
    elif op == Op.SUBTRACT:
        for i in range(count):
            out[i] = a[i] - b[i]
    elif op == Op.MULTIPLY:
        for i in range(count):
            out[i] = a[i] * b[i]
    elif op == Op.DIVIDE:
        for i in range(count):
            out[i] = a[i] / b[i]
    elif op == Op.MINIMUM:
        for i in range(count):
            out[i] = a[i] if (a[i] < b[i]) | (a[i] != a[i]) else b[i]
    elif op == Op.MAXIMUM:
        for i in range(count):
            out[i] = a[i] if (a[i] > b[i]) | (a[i] != a[i]) else b[i]
    elif op == Op.LESS:
        for i in range(count):
            out[i] = a[i] < b[i]
    elif op == Op.LESS_EQUAL:
        for i in range(count):
            out[i] = a[i] <= b[i]
    elif op == Op.EQUAL:
        for i in range(count):
            out[i] = a[i] == b[i]
    elif op == Op.WHERE:
        c = registers[instruction.c]
        for i in range(count):
            out[i] = b[i] if a[i] else c[i]
    elif op == Op.ABSOLUTE:
        for i in range(count):
            out[i] = abs(a[i])
    elif op == Op.SQRT:
        for i in range(count):
            out[i] = math.sqrt(a[i])
    elif op == Op.LOG:
        for i in range(count):
            out[i] = math.log(a[i])
    elif op == Op.EXP:
        for i in range(count):
            out[i] = math.exp(a[i])
    elif op == Op.ARCCOS:
        for i in range(count):
            out[i] = math.acos(a[i])
    else:
        for i in range(count):
            out[i] = a[i] ** b[i]


@numba_options(forceinline=True)
def _gather(column: Array, rows: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = column[np.uint64(rows[i])]  # unsigned, to spare the test for counting from the end


def _across_pairs(instruction: Record, registers: Array, pairs: Array, scratch: Array) -> None:
    """The total over the pairs of the same track or detection, or the largest value among the other such pairs."""
    out, values, by_track = registers[instruction.out], registers[instruction.a], instruction.b
    best, second = scratch[0], scratch[1]
    top_two(pairs, values, by_track, instruction.x, best, second)
    if instruction.operation == Op.RIVAL:
        for i in range(len(pairs)):
            owner = pairs[i].track if by_track else pairs[i].detection
            out[i] = second[owner] if values[i] == best[owner] else best[owner]
        return
    for i in range(len(pairs)):
        best[pairs[i].track if by_track else pairs[i].detection] = 0.0
    for i in range(len(pairs)):
        best[pairs[i].track if by_track else pairs[i].detection] += values[i]
    for i in range(len(pairs)):
        out[i] = best[pairs[i].track if by_track else pairs[i].detection]


@numba_options(fastmath=True)
def _layer(x: Array, weights: Array, out: Array) -> None:
    """ReLU(x @ weights[:-1] + weights[-1]). Eight inputs to a pass is the shape that LLVM turns into vector code."""
    for unit in range(NETWORK_WIDTH):
        out[unit] = weights[-1, unit]
    for at in range(0, len(x), 8):
        w, v = weights[at:], x[at:]
        a, b, c, d, e, f, g, h = v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]
        for unit in range(len(out)):
            first = a * w[0, unit] + b * w[1, unit] + c * w[2, unit] + d * w[3, unit]
            out[unit] += first + e * w[4, unit] + f * w[5, unit] + g * w[6, unit] + h * w[7, unit]
    for unit in range(len(out)):
        out[unit] = max(out[unit], np.float32(0.0))


def _run_network(network: Record, registers: Array, out: int, count: int) -> None:
    inputs, hidden, deeper = network.inputs, network.hidden[: network.width], network.deeper[: network.width]
    for i in range(count):
        for source in range(network.count):
            inputs[source] = registers[network.registers[source], i]
        _layer(inputs[: (network.count + 7) // 8 * 8], network.first[:], hidden)
        _layer(hidden, network.second[:], deeper)
        registers[out, i] = dot(deeper, network.last[:]) + network.last[NETWORK_WIDTH]


def evaluate(
    program: Array, scene: Record, pairs: Array, tracks: Array, detections: Array, registers: Array, vectors: Array,
    memory: Array, networks: Array, track_integers: Array, box_integers: Array, scene_integers: Array,
) -> int:  # fmt: skip
    """Run instructions up to the next step of the frame, call to Python or failed check, and return its place."""
    track_floats, box_floats = track_integers.view(np.float64), box_integers.view(np.float64)
    scene_floats = scene_integers.view(np.float64)
    place, count = scene.step, scene.pairs
    while program[place].operation <= Op.CALL:
        step = program[place]
        op, out, a, b = step.operation, step.out, step.a, step.b
        if count == 0:
            pass
        elif op == Op.CONSTANT:
            for i in range(count):
                registers[out, i] = step.x
        elif op == Op.TRACK and b:
            _gather(track_integers[:, a], pairs["track"], registers[out][:count])
        elif op == Op.TRACK:
            _gather(track_floats[:, a], pairs["track"], registers[out][:count])
        elif op == Op.DETECTION and b:
            _gather(box_integers[:, a], pairs["detection"], registers[out][:count])
        elif op == Op.DETECTION:
            _gather(box_floats[:, a], pairs["detection"], registers[out][:count])
        elif op == Op.SCENE:
            for i in range(count):
                registers[out, i] = scene_integers[0, a] if b else scene_floats[0, a]
        elif op <= Op.POWER:
            _elementwise(step, registers, count)
        elif op == Op.IOU:
            for i in range(count):
                track, box = tracks[pairs[i].track], detections[pairs[i].detection].box
                registers[out, i] = iou(track.last if b else track.box, box, step.x)
        elif op == Op.COSINE_DISTANCE:
            for i in range(count):
                track, at = tracks[pairs[i].track], pairs[i].detection
                known = detections[at].has_appearance
                registers[out, i] = cosine_distance(track, vectors[at], memory) if known else 1.0
        elif op <= Op.RIVAL:
            _across_pairs(step, registers, pairs[:count], registers)
        elif op == Op.NETWORK:
            _run_network(networks[b], registers, out, count)
        elif op == Op.CHECK:
            for i in range(count):
                registers[out, i] = registers[a, i]
                if not registers[a, i] > -np.inf:
                    return place
        else:
            return place
        place += 1
    return place
