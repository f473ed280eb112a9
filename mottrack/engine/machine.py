"""Runs a program: owns the state, and serves the kernel whenever it pauses."""

from typing import Any

import lap
import numpy as np

from mottrack.engine.assembler import Assembler
from mottrack.engine.formula import Formula
from mottrack.engine.kernels.layout import MAX_PAIRS, NO_FRAMES, SCENE, Array, empty_state
from mottrack.engine.kernels.operations import Op, Pause
from mottrack.engine.kernels.step import entry_points
from mottrack.engine.live import Live
from mottrack.engine.pairs import locate
from mottrack.engine.program import Program
from mottrack.errors import InputError, MottrackError, PluginError

MAX_BOXES = 100_000  # tracks plus detections in one frame
FIRST_APPEARANCE_LIMIT = 0.2  # DeepSORT's, until two objects have been seen together

_STEP, _CURSOR, _SHOWN, _DETAIL, _PAIRS, _CONTESTED, _TRACKS, _DETECTIONS = (
    locate(SCENE, name)[0]
    for name in ("step", "cursor", "shown", "detail", "pairs", "contested", "tracks", "detections")
)
_DONE = int(Pause.DONE)


class BadRow(Exception):
    """The input row that the kernel refused, before it changed any track."""


class Machine:
    def __init__(self, program: Program) -> None:
        self.program = program
        memory = program.memory
        self.state = empty_state(program.registers, memory.gallery if memory else 1)._replace(
            settings=program.settings, networks=program.networks
        )
        self.state.scene["appearance_limit"] = (
            FIRST_APPEARANCE_LIMIT if not memory or memory.limit is None else memory.limit
        )
        self._probes: dict[int, tuple[Formula, Array, int, int]] = {}
        self._attach()

    def _attach(self) -> None:
        self._advance, self._contested_blocks = entry_points()
        self._counters = self.state.scene.view(np.int64).data  # a memoryview reads far faster than a record

    def __getstate__(self) -> dict[str, Any]:
        return {"program": self.program, "state": self.state, "_probes": {}}

    def __setstate__(self, values: dict[str, Any]) -> None:
        vars(self).update(values)
        self._attach()

    @property
    def cursor(self) -> int:
        """The frame of the current input that is being tracked."""
        return self._counters[_CURSOR]

    def run(self, frames: tuple[Array, ...]) -> int:
        """Track `frames`, a `layout.Frames` of exactly its types. Returns the number of rows in the state's output."""
        counters = self._counters
        counters[_STEP] = counters[_CURSOR] = counters[_SHOWN] = 0
        while (pause := self._advance(self.program.instructions, self.state, frames)) != _DONE:
            if pause == Pause.CONTESTED:
                self._solve_contested()
            elif pause == Pause.CALL:
                self._call()
            elif pause == Pause.MORE_ROOM:
                self._make_room(counters[_DETAIL], counters[_SHOWN])
            elif pause == Pause.MORE_PAIRS:
                self._make_room_for_pairs(counters[_DETAIL])
            elif pause == Pause.BAD_ROW:
                raise BadRow(counters[_DETAIL])
            else:
                name, _ = self.program.notes[counters[_STEP]]
                raise PluginError(f"The {name} gave NaN or -inf. Use inf to forbid a pair.")
        return counters[_SHOWN]

    def _solve_contested(self) -> None:
        counters, pairs = self._counters, self.state.pairs
        sizes, costs, sources = self._contested_blocks(
            pairs, counters[_CONTESTED], counters[_TRACKS], counters[_DETECTIONS]
        )
        if not len(sizes):
            raise InputError(f"A frame has over {MAX_PAIRS**0.5:,.0f} boxes that contest each other's tracks.")
        cells, start = [], 0
        for size in sizes.tolist():
            columns, _ = lap.lapjv(costs[start : start + size * size].reshape(size, size), return_cost=False)
            cells += [start + row * size + column for row, column in enumerate(columns.tolist())]
            start += size * size
        chosen = sources[cells]
        pairs["chosen"][chosen[chosen >= 0]] = 1

    def _call(self) -> None:
        at, count = self._counters[_STEP], self._counters[_PAIRS]
        call, inputs = self.program.notes[at]
        given = self.state.registers[inputs, :count].T if call.subject is None else Live(call.subject, self, count)
        try:
            values = np.asarray(call.function(given), np.float64)
        except MottrackError:
            raise
        except Exception as error:
            raise PluginError(f"The {call.name} failed: {type(error).__name__}: {error}") from error
        if values.shape != (count,):
            raise PluginError(f"The {call.name} must give one value for each of {count} entries, not {values.shape}.")
        self.state.registers[self.program.instructions["out"][at], :count] = values
        self._counters[_STEP] = at + 1

    def evaluate(self, value: Formula) -> Array:
        """The values of a formula over the current list, during a pause."""
        probe = self._probes.get(id(value))
        if probe is None:
            code = Assembler()
            register = code.compute(value)
            code.step(Op.HALT)
            if len(self._probes) > 1000:  # a rule may build new formulas on every call
                self._probes.clear()
            probe = self._probes[id(value)] = value, code.instructions(), register, code.registers
        _, instructions, register, register_count = probe
        counters = self._counters
        at, counters[_STEP] = counters[_STEP], 0
        registers = np.empty((register_count, counters[_PAIRS]))
        self._advance(instructions, (*self.state[:-1], registers), NO_FRAMES)
        counters[_STEP] = at
        return registers[register] if value.dtype is float else registers[register].astype(value.dtype)

    def set_embedding_size(self, size: int) -> None:
        """Forget all appearance, and from now on hold vectors of this size."""
        state = self.state
        state.tracks["remembered"] = 0
        self.state = state._replace(
            vectors=np.zeros((len(state.vectors), size), np.float32),
            memory=np.zeros((*state.memory.shape[:2], size), np.float32),
        )

    def _make_room(self, boxes: int, shown: int) -> None:
        if boxes > MAX_BOXES:
            raise InputError(f"A frame has {boxes:,} boxes and tracks; the limit is {MAX_BOXES:,}.")
        state = self.state
        if boxes >= len(state.tracks):
            size, names = boxes + boxes // 2 + 16, ("tracks", "detections", "edges", "vectors")
            memory = np.zeros((size, *state.memory.shape[1:]), np.float32)
            filled = state.tracks["remembered"].max(initial=0)  # pages that stay untouched take no memory
            memory[: len(state.memory), :filled] = state.memory[:, :filled]
            self.state = state._replace(memory=memory, **{name: _grown(getattr(state, name), size) for name in names})
            self.state.tracks["slot"][len(state.tracks) :] = np.arange(len(state.tracks), size)
            self._make_room_for_pairs(size)
        if shown + boxes > len(state.shown_floats):
            size = 2 * (shown + boxes)
            self.state = self.state._replace(
                shown_integers=_grown(state.shown_integers, size), shown_floats=_grown(state.shown_floats, size)
            )

    def _make_room_for_pairs(self, count: int) -> None:
        if count > MAX_PAIRS:
            raise InputError(f"A stage has {count:,} candidate pairs; the limit is {MAX_PAIRS:,}. Give it a gate.")
        if count > len(self.state.pairs):
            size = count + count // 2
            self.state = self.state._replace(
                pairs=np.zeros(size, self.state.pairs.dtype), registers=np.zeros((self.program.registers, size))
            )


def _grown(array: Array, size: int) -> Array:
    larger = np.zeros((size, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
