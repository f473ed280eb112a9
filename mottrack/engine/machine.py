"""Runs a program: owns the state, and serves the kernel whenever it pauses."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from mottrack.engine.compiler.assemble import Assembler, Program
from mottrack.engine.compiler.formula import Formula
from mottrack.engine.extension import blanks_of
from mottrack.engine.kernels import layout, step
from mottrack.engine.kernels.jit import entry_point
from mottrack.engine.kernels.layout import (
    DETECTION,
    DETECTION_WORDS,
    MAX_PAIRS,
    NO_FRAMES,
    OBJECT,
    SCENE,
    TRACK,
    TRACK_WORDS,
    Array,
    Record,
    State,
    first_state,
)
from mottrack.engine.kernels.operations import Op, Pause
from mottrack.engine.pairs import Box, FrameDetections, Scene, Tracks, locate
from mottrack.errors import InputError, MottrackError, PluginError
from mottrack.progress import heartbeat

MAX_BOXES = 100_000  # tracks plus detections in one frame

_STEP, _CURSOR, _SHOWN, _DETAIL, _PAIRS, _TRACKS, _DETECTIONS, _UPDATES = (
    locate(SCENE, name)[0] for name in ("step", "cursor", "shown", "detail", "pairs", "tracks", "detections", "updates")
)
_TIME, _ = locate(SCENE, "time")
_DONE = int(Pause.DONE)


@cache
def _kernel() -> Callable[..., int]:
    state = first_state(*blanks_of([]), np.zeros(0, layout.NETWORK), registers=1, gallery=1)
    spaced = (np.zeros(4, record)[::2] for record in (TRACK, DETECTION))  # so that records may be any distance apart
    return entry_point(step.advance, (np.zeros(0, layout.INSTRUCTION), state, NO_FRAMES, *spaced))


class BadRow(Exception):
    """The input row that the kernel refused, before it changed any track."""


class Machine:
    """One tracker's memory, and the kernel that works on it.

    Attributes:
        objects: For each column of Python objects, those that the records refer to.
    """

    def __init__(self, program: Program, state: State | None = None) -> None:
        self.program = program
        gallery = program.memory.gallery if program.memory else 1
        self._adopt(state or first_state(*program.blanks, program.networks, program.registers, gallery))
        self.objects = {name: np.zeros(0, object) for name, shape in program.columns.items() if shape is object}
        self._probes: dict[int, tuple[Formula, Assembler, Array, int]] = {}
        self._counters = self.state.scene[0].data  # a memoryview reads far faster than a record
        self._seconds = self.state.scene[0].view(np.float64).data
        self._advance = _kernel()

    def _adopt(self, state: State) -> None:
        self.state = state
        self._core = (
            state.tracks[:, :TRACK_WORDS].view(TRACK)[:, 0],
            state.detections[:, :DETECTION_WORDS].view(DETECTION)[:, 0],
        )

    @property
    def cursor(self) -> int:
        """The frame of the current input that is being tracked."""
        return self._counters[_CURSOR]

    @property
    def frame(self) -> int:
        """The same frame, counted from 1 at the tracker's first."""
        return self._counters[_UPDATES] + 1

    @property
    def time(self) -> float:
        """The latest time that was given, or -inf."""
        return self._seconds[_TIME]

    @property
    def scene(self) -> Record:
        return self.state.scene.view(self.program.blanks.scene.dtype)[0, 0]

    @property
    def tracks(self) -> Array:
        """The records of the live tracks: a view, with the extensions' fields."""
        return self.state.tracks.view(self.program.blanks.track.dtype)[: self._counters[_TRACKS], 0]

    @property
    def detections(self) -> Array:
        return self.state.detections.view(self.program.blanks.detection.dtype)[: self._counters[_DETECTIONS], 0]

    def field(self, records: Array, name: str, rows: Array) -> Array:
        """A copy of one field of these rows of `records`, with Python objects in place of their indexes."""
        values = records[name][rows]
        return self.objects[name][values["index"]] if values.dtype == OBJECT else values

    def hold(self, name: str, given: Array) -> Array:
        """Keep a column of Python objects, and let go of those that no track has. Returns their indexes."""
        indexes = self.tracks[name]["index"]
        self.objects[name] = np.concatenate([self.objects[name][indexes], given])
        indexes[:] = np.arange(len(indexes))
        return np.arange(len(given)) + len(indexes)

    def run(self, frames: tuple[Array, ...]) -> int:
        """Track `frames`, a `layout.Frames` of exactly its types. Returns the number of rows in the state's output."""
        counters = self._counters
        counters[_STEP] = counters[_CURSOR] = counters[_SHOWN] = 0
        try:
            while (pause := self._advance(self.program.instructions, self.state, frames, *self._core)) != _DONE:
                heartbeat()
                if pause == Pause.MORE_ROOM:
                    self._make_room(counters[_DETAIL], counters[_SHOWN])
                elif pause == Pause.MORE_PAIRS:
                    self._make_room_for_pairs(counters[_DETAIL])
                elif pause == Pause.BAD_ROW:
                    raise BadRow(counters[_DETAIL])
                else:
                    self._serve_plugin(pause, self.program.instructions, self.program.notes, self.state.registers)
        except (InputError, PluginError) as error:
            error.args = (f"Frame {self.frame}: {error}",)
            raise
        return counters[_SHOWN]

    def _serve_plugin(self, pause: int, instructions: Array, notes: Mapping[int, Any], registers: Array) -> None:
        at, count = self._counters[_STEP], self._counters[_PAIRS]
        (note, inputs), out = notes[at], instructions["out"][at]
        if pause == Pause.BAD_COST:
            raise PluginError(f"The {note} gave NaN or -inf. Use inf to forbid a pair.")
        if pause == Pause.FAILED:
            raise PluginError(f"The {note.name} raised an exception. Set MOTTRACK_COMPILE=0 to see where.")
        if pause == Pause.RUN:
            arrays = self.tracks, self.detections, self.state.scene.view(self.scene.dtype)[0], self.state.pairs[:count]
            tracks, detections, (scene,), listed = (array.view(np.recarray) for array in arrays)
            with np.errstate(all="ignore"):  # as in compiled code
                _call(note, tracks, detections, scene, listed, registers[out:])
        else:
            values = _call(note, registers[inputs, :count].T if note.subject is None else Live(note.subject, self))
            if values.shape != (count,):
                wanted = f"one value for each of {count} entries"
                raise PluginError(f"The {note.name} must give {wanted}, not {values.shape}.")
            registers[out, :count] = values
        self._counters[_STEP] = at + 1

    def listed(self) -> Array:
        """The pairs, tracks or detections that the current rule runs over."""
        return self.state.pairs[: self._counters[_PAIRS]]

    def evaluate(self, value: Formula) -> Array:
        """The values of a formula over the current list, during a pause."""
        probe = self._probes.get(id(value))
        if probe is None:
            code = Assembler(self.program.blanks)
            register = code.compute(value)
            code.step(Op.HALT)
            if len(self._probes) > 1000:  # a rule may build new formulas on every call
                self._probes.clear()
            probe = self._probes[id(value)] = value, code, code.instructions(), register
        _, code, instructions, register = probe
        counters = self._counters
        at, counters[_STEP] = counters[_STEP], 0
        registers = np.empty((code.registers, counters[_PAIRS]))
        while (pause := self._advance(instructions, (*self.state[:-1], registers), NO_FRAMES, *self._core)) != _DONE:
            self._serve_plugin(pause, instructions, code.notes, registers)
        counters[_STEP] = at
        return registers[register] if value.dtype is float else registers[register].astype(value.dtype)

    def set_embedding_size(self, size: int) -> None:
        """Hold vectors of this size, while no track remembers any."""
        state = self.state
        self.state = state._replace(
            vectors=np.zeros((len(state.vectors), size), np.float32),
            memory=np.zeros((*state.memory.shape[:2], size), np.float32),
        )

    def _make_room(self, boxes: int, shown: int) -> None:
        if boxes > MAX_BOXES:
            raise InputError(f"There are {boxes:,} boxes and tracks; the limit is {MAX_BOXES:,}.")
        state = self.state
        if boxes >= len(state.tracks):
            size, names = boxes + boxes // 2 + 16, ("tracks", "detections", "edges", "vectors")
            memory = np.zeros((size, *state.memory.shape[1:]), np.float32)
            filled = self.tracks["remembered"].max(initial=0)  # pages that stay untouched take no memory
            memory[: len(state.memory), :filled] = state.memory[:, :filled]
            self._adopt(state._replace(memory=memory, **{name: _grown(getattr(state, name), size) for name in names}))
            self._core[0]["slot"][len(state.tracks) :] = np.arange(len(state.tracks), size)
            self._make_room_for_pairs(size)
        if shown + boxes > len(state.shown_floats):
            size = 2 * (shown + boxes)
            integers, floats = np.empty((size, 4), np.int64), np.empty((size, 5))
            integers[:shown], floats[:shown] = state.shown_integers[:shown], state.shown_floats[:shown]
            self.state = self.state._replace(shown_integers=integers, shown_floats=floats)

    def _make_room_for_pairs(self, count: int) -> None:
        if count > MAX_PAIRS:
            raise InputError(f"A stage has {count:,} candidate pairs; the limit is {MAX_PAIRS:,}. Give it a gate.")
        if count > len(self.state.pairs):
            size = count + count // 2
            self.state = self.state._replace(
                pairs=np.zeros(size, self.state.pairs.dtype), registers=np.zeros((self.program.registers, size))
            )


def _grown(array: Array, size: int) -> Array:
    """The array, lengthened with copies of its last row, which is blank."""
    return np.concatenate([array, array[-1:].repeat(size - len(array), axis=0)])


def _call(plugin: Any, *arguments: Any) -> Array:
    try:
        return np.asarray(plugin.function(*arguments), np.float64)
    except MottrackError:
        raise
    except Exception as error:
        raise PluginError(f"The {plugin.name} failed: {type(error).__name__}: {error}") from error


class Live:
    """Real arrays for a rule that is not compiled: each attribute of its subject, computed afresh."""

    def __init__(self, symbol: Any, machine: Machine) -> None:
        self.symbol, self._machine = symbol, machine

    def __len__(self) -> int:
        return len(self._machine.listed())

    def __getattr__(self, name: str) -> Any:
        if name not in getattr(self.symbol, "added_fields", ()):
            return self.realise(getattr(self.symbol, name))
        if isinstance(self.symbol, Scene):
            value = self._machine.scene[name]
            return np.broadcast_to(value, (len(self), *value.shape))
        return self._field("track" if isinstance(self.symbol, Tracks) else "detection", name)

    def _field(self, side: str, name: str) -> Array:
        machine = self._machine
        return machine.field(machine.tracks if side == "track" else machine.detections, name, self._owners(side))

    def records(self) -> list[tuple[Record, Record, Record]]:
        """The track, the detection and the scene of each pair."""
        machine = self._machine
        scene = machine.state.scene.view(machine.scene.dtype)[0].view(np.recarray)[0]
        tracks, detections = machine.tracks.view(np.recarray), machine.detections.view(np.recarray)
        return [(tracks[pair["track"]], detections[pair["detection"]], scene) for pair in machine.listed()]

    def realise(self, value: Any) -> Any:
        if isinstance(value, Formula):
            if value.operation is Op.COSINE_DISTANCE:
                self._require_memory()
            return self._machine.evaluate(value)
        if isinstance(value, Box | Scene):
            return Live(value, self._machine)
        if isinstance(value, tuple):
            return tuple(map(self.realise, value))
        return (lambda *args, **options: self.realise(value(*args, **options))) if callable(value) else value

    def _require_memory(self) -> None:
        if self._machine.program.memory is None:
            raise TypeError("it reads appearance, so decorate it with @declare_cost(appearance=True)")

    def _owners(self, side: str) -> Array:
        return self._machine.listed()[side]

    @property
    def boxes(self) -> Array:
        """(N, 4) x1, y1, x2, y2."""
        first, state = self.symbol.x1, self._machine.state
        if first.operation is Op.SCENE:
            return np.stack((self.x1, self.y1, self.x2, self.y2), axis=1)
        side, words = ("track", state.tracks) if first.operation is Op.TRACK else ("detection", state.detections)
        return words.view(np.float64)[:, first.a : first.a + 4].take(self._owners(side), axis=0)

    @property
    def embedding(self) -> Array:
        """(N, E) A detection's embedding, or the newest in a track's memory; zeros when there is none."""
        self._require_memory()
        state = self._machine.state
        if isinstance(self.symbol, FrameDetections):
            vectors = state.vectors[self._owners("detection")]
        else:
            newest = (self._field("track", "remembered") - 1) % state.memory.shape[1]
            vectors = state.memory[self._field("track", "slot"), newest]
        return vectors * self.has_appearance[:, None]

    def total(self, values: Array, per: str) -> Array:
        return np.bincount(self._owners(per), values)[self._owners(per)]

    def rival(self, values: Array, per: str, floor: float = 0.0) -> Array:
        owners = self._owners(per)
        order = np.lexsort((-values, owners))
        first = np.searchsorted(owners[order], owners)
        rival = first + (order[first] == np.arange(len(values)))
        found = np.append(owners[order], -1)[rival] == owners
        return np.where(found, np.maximum(np.append(values[order], floor)[rival], floor), floor)
