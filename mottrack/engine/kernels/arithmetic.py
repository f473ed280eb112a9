"""The instructions of formulas. Each fills one register with a value for every entry of the list."""

import math

import numpy as np

from mottrack.engine.kernels.assignment import top_two
from mottrack.engine.kernels.jit import kernel
from mottrack.engine.kernels.layout import NETWORK_INPUTS, NETWORK_WIDTH, Array, Record
from mottrack.engine.kernels.operations import Op


@kernel
def elementwise(instruction: Record, registers: Array, count: int) -> None:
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


@kernel
def across_pairs(instruction: Record, registers: Array, pairs: Array, scratch: Array) -> None:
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


@kernel(fastmath={"reassoc", "contract"})
def run_network(network: Record, registers: Array, out: int, count: int) -> None:
    """Two hidden layers with ReLU. The last row of each weight matrix is its bias."""
    first, second, last = network.first, network.second, network.last
    hidden, deeper = np.empty(NETWORK_WIDTH, np.float32), np.empty(NETWORK_WIDTH, np.float32)
    zero = np.float32(0.0)
    for i in range(count):
        for unit in range(NETWORK_WIDTH):
            hidden[unit], deeper[unit] = first[NETWORK_INPUTS, unit], second[NETWORK_WIDTH, unit]
        for source in range(network.count):
            value = np.float32(registers[network.registers[source], i])
            for unit in range(NETWORK_WIDTH):
                hidden[unit] += value * first[source, unit]
        for source in range(NETWORK_WIDTH):
            value = max(hidden[source], zero)
            for unit in range(NETWORK_WIDTH):
                deeper[unit] += value * second[source, unit]
        total = last[NETWORK_WIDTH]
        for unit in range(NETWORK_WIDTH):
            total += max(deeper[unit], zero) * last[unit]
        registers[out, i] = total
