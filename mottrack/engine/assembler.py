"""Turns formulas into the kernel's instructions."""

from collections import Counter
from typing import Any

import numpy as np

from mottrack.engine.formula import Formula
from mottrack.engine.kernels.layout import INSTRUCTION, NETWORK, Array
from mottrack.engine.kernels.operations import SCRATCH_REGISTERS, Op


class Assembler:
    """Collects instructions.

    Attributes:
        notes: For each instruction at which the kernel may pause, the formula's note and its input registers.
    """

    def __init__(self) -> None:
        self.registers = SCRATCH_REGISTERS
        self.notes: dict[int, tuple[Any, list[int]]] = {}
        self._instructions: list[tuple[Any, ...]] = []
        self._networks: list[Array] = []

    def step(
        self, operation: Op, a: int = 0, b: int = 0, c: int = 0, out: int = 0, x: float = 0, y: float = 0, z: float = 0
    ) -> None:
        self._instructions.append((x, y, z, operation, out, a, b, c))

    def compute(self, result: Formula) -> int:
        """Add the instructions of a formula, and return the register that holds it until the next one."""
        parts = list(result.walk())
        uses = Counter(id(value) for part in parts for value in part.inputs)
        places: dict[int, int] = {}
        free: list[int] = []
        used = SCRATCH_REGISTERS
        for part in parts:
            inputs = [places[id(value)] for value in part.inputs]
            out = places[id(part)] = free.pop() if free else used
            used = max(used, out + 1)
            if part.operation is Op.NETWORK:
                self._networks.append(part.note.record.copy())
                self._networks[-1]["registers"][: len(inputs)] = inputs
                self.step(Op.NETWORK, b=len(self._networks) - 1, out=out)
            else:
                if part.operation in (Op.CALL, Op.CHECK):
                    self.notes[len(self._instructions)] = part.note, inputs
                a, b, c = (*inputs, *(part.a, part.b, 0)[len(inputs) :])[:3]
                self.step(part.operation, a, b, c, out, part.x)
            for value in part.inputs:
                uses[id(value)] -= 1
                if not uses[id(value)]:
                    free.append(places[id(value)])
        self.registers = max(self.registers, used)
        return places[id(result)]

    def instructions(self) -> Array:
        return np.array(self._instructions, INSTRUCTION)

    def networks(self) -> Array:
        return np.array(self._networks, NETWORK)
