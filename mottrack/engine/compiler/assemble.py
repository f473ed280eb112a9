"""Compiles a recipe into the program of one frame. `Program._assemble` is the order of a frame."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any, get_args, get_type_hints

import numpy as np

from mottrack.engine.adaptation import HISTORY, adaptations_of
from mottrack.engine.compiler.formula import Formula, formula
from mottrack.engine.compiler.prune import find_window
from mottrack.engine.compiler.trace import Call, compiling, explain_once, trace
from mottrack.engine.extension import Blanks, Extension, Loop, blanks_of, columns_of, hook_loop
from mottrack.engine.kernels import layout
from mottrack.engine.kernels.jit import loop_address, names_reached
from mottrack.engine.kernels.layout import INSTRUCTION, NETWORK, Array
from mottrack.engine.kernels.operations import SCRATCH_REGISTERS, Op, Solver
from mottrack.engine.motion import Motion, Noise
from mottrack.engine.pairs import locate, symbolic_pairs
from mottrack.engine.recipe import Memory, PairRule, Recipe, Stage, Term, declared
from mottrack.errors import InputError

_FORMS, _SCALES = get_args(get_type_hints(Motion)["form"]), get_args(get_type_hints(Noise)["scale"])
MAX_GALLERY = 1000
FIRST_APPEARANCE_LIMIT = 0.2  # DeepSORT's, until two objects have been seen together

# Steps that cost time, and the fields that they alone fill. Each runs only if a rule or an extension may read one.
_OPTIONAL_STEPS = {
    Op.MEASURE_DETECTIONS: {"stronger_iou", "matched_iou"},
    Op.MEASURE_TRACKS: {"occluded", "matched_iou", "duplicate_iou"},
    Op.LEARN_LIMIT: {"appearance_limit"},
    Op.LEARN_DISTANCES: {"same", "other", "same.mean", "same.variance", "other.mean", "other.variance", "other.count"},
}
_HISTORY_FIELDS = {*HISTORY.track, *HISTORY.detection, *HISTORY.scene}


class Assembler:
    """Collects instructions.

    Attributes:
        notes: For each instruction at which the kernel may pause, the formula's note and its input registers.
        python_loops: The names of the plugins' functions that are not compiled.
    """

    def __init__(self, blanks: Blanks) -> None:
        self._records = [blank.dtype for blank in blanks]
        self.python_loops: list[str] = []
        self.registers = SCRATCH_REGISTERS
        self.notes: dict[int, tuple[Any, list[int]]] = {}
        self._instructions: list[tuple[Any, ...]] = []
        self._networks: list[Array] = []

    def step(
        self, operation: Op, a: int = 0, b: int = 0, c: int = 0, out: int = 0, x: float = 0, y: float = 0, z: float = 0
    ) -> None:
        self._instructions.append((x, y, z, operation, out, a, b, c))

    def run(self, loop: Loop, out: int = 0) -> None:
        address = loop_address(loop.function, *self._records) if compiling() else 0
        if isinstance(address, str):
            explain_once(loop.name, f"numba cannot compile it.\n{address}")
            address = 0
        if not address:
            self.python_loops.append(loop.name)
        self.notes[len(self._instructions)] = loop, []
        self.step(Op.RUN, b=address, out=out)

    def compute(self, result: Formula) -> int:
        """Add the instructions of a formula, and return the register that holds it until the next one."""
        parts = result.walk()
        uses = Counter(id(value) for part in parts for value in part.inputs)
        places: dict[int, int] = {}
        free: list[int] = []
        used = SCRATCH_REGISTERS
        for part in parts:
            inputs = [places[id(value)] for value in part.inputs]
            needs_block = part.operation is Op.RUN and inputs  # a loop finds its values in the registers after its own
            out = places[id(part)] = free.pop() if free and not needs_block else used
            used = max(used, out + 1 + (len(inputs) if needs_block else 0))
            if part.operation is Op.NETWORK:
                self._networks.append(part.note.record.copy())
                self._networks[-1]["registers"][: len(inputs)] = inputs
                self.step(Op.NETWORK, b=len(self._networks) - 1, out=out)
            elif part.operation is Op.RUN:
                for register, source in enumerate(inputs, out + 1):
                    self.step(Op.MINIMUM, source, source, out=register)
                self.run(part.note, out)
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


class Program:
    """A recipe as the kernel runs it.

    Attributes:
        memory: None if the recipe makes no use of appearance.
        python_calls: The names of the rules and functions that are not compiled.
        columns: The further inputs that the extensions need.
    """

    def __init__(self, recipe: Recipe, fps: float, admit: Callable[..., Any] | None = None) -> None:
        self._recipe, self._admit = recipe, admit
        own = _own_extensions(recipe)
        if isinstance(recipe.motion, Motion):
            self._motion, adaptations = recipe.motion, adaptations_of(recipe.motion)
        else:
            self._motion, adaptations = Motion("width_height", axes=()), []
        # HISTORY's fields go last, so that leaving it out moves no field that a rule has read.
        names = {name for it in own for name in (*it.track, *it.detection, *it.scene, *it.columns)}
        history = [] if names & _HISTORY_FIELDS else [HISTORY]
        self.blanks = blanks_of(own + adaptations + history)
        self._pairs = symbolic_pairs(_FORMS.index(self._motion.form), fps, *(blank.dtype for blank in self.blanks))
        self._steps: list[tuple[Op, Formula | None, dict[str, Any]]] = []
        self._assemble()

        parts = [part for _, value, _ in self._steps if value is not None for part in value.walk()]
        calls = [part.note for part in parts if part.operation is Op.CALL and part.note.subject is not None]
        reads_appearance = any(part.operation is Op.COSINE_DISTANCE for part in parts)
        reads_appearance |= any(declared(call.function, "appearance") for call in calls)
        self.memory = recipe.memory or (Memory(gallery=100) if reads_appearance else None)
        if self.memory and not 1 <= self.memory.gallery <= MAX_GALLERY:
            raise InputError(f"A gallery holds 1 to {MAX_GALLERY} embeddings, not {self.memory.gallery}.")

        fields = {part.note for part in parts if part.operation <= Op.SCENE}
        functions = [part.note.function for part in parts if part.operation is Op.RUN]
        functions += [value for extension in own for value in vars(extension).values() if callable(value)]
        fields |= names_reached(*functions, *(stage.before for stage in recipe.stages if stage.before))
        if history and not (calls or self._motion.adaptive or fields & _HISTORY_FIELDS):
            history, self.blanks = [], blanks_of(own + adaptations)
        skipped = {op for op, filled in _OPTIONAL_STEPS.items() if not calls and not fields & filled}
        if self.memory is None or self.memory.limit is not None:
            skipped |= {Op.LEARN_LIMIT} if self.memory else {Op.LEARN_LIMIT, Op.LEARN_DISTANCES}
        self.columns = columns_of(own)
        self._settle(fps)

        # A motion model comes first, so that the others see its boxes.
        model = [] if isinstance(recipe.motion, Motion) else [own.pop()]
        code = self._encode(model + history + own + adaptations, skipped)
        self.instructions, self.networks = code.instructions(), code.networks()
        self.registers, self.notes = code.registers, code.notes
        self.python_calls = [call.name for call in {id(call): call for call in calls}.values()] + code.python_loops

    def _encode(self, extensions: list[Extension], skipped: set[Op]) -> Assembler:
        code = Assembler(self.blanks)
        for operation, value, operands in self._steps:
            if "hook" in operands:
                code.run(hook_loop(operands["hook"]))
            elif operation is Op.RUN:
                for hook in filter(None, (getattr(extension, operands["point"]) for extension in extensions)):
                    code.run(hook_loop(hook))
            elif operation not in skipped:
                code.step(operation, 0 if value is None else code.compute(value), **operands)
        return code

    def _assemble(self) -> None:
        recipe, pairs, add = self._recipe, self._pairs, self._add
        memory, lifecycle = recipe.memory or Memory(), recipe.lifecycle
        keep = trace(lifecycle.keep, pairs.track, "keep rule")
        add(Op.LOAD)
        add(Op.PASS_TIME)
        add(Op.LIST_TRACKS, b=True)
        add(Op.RETIRE, keep)
        add(Op.RUN, point="before_predict")
        add(Op.PREDICT)
        add(Op.MEASURE_DETECTIONS)
        add(Op.RUN, point="after_predict")
        for boost in recipe.boosts:
            self._list_pairs(None, None, [trace(boost.gate, pairs, "boost gate")])
            add(Op.SET_AFFINITY, trace(boost.affinity, pairs, "boost affinity"))
            self._set_detections("score", boost.score)
        for stage in recipe.stages:
            self._match(stage)
        for field, rule in (("noise_factor", self._motion.noise_factor), ("appearance_weight", memory.weight)):
            if rule not in (None, 1.0):
                self._set_detections(field, rule)
        add(Op.LEARN_DISTANCES)
        add(Op.RUN, point="after_match")
        add(Op.UPDATE)

        add(Op.MEASURE_DETECTIONS)
        add(Op.LIST_DETECTIONS)
        if recipe.birth:
            add(Op.KEEP, trace(recipe.birth, pairs.detection, "birth rule"))
        if self._admit:
            corners = pairs.detection.x1, pairs.detection.y1, pairs.detection.x2, pairs.detection.y2
            add(Op.KEEP, Formula(Op.CALL, *corners, note=Call(self._admit, "birth filter")))
        add(Op.START)
        add(Op.LEARN_LIMIT, x=memory.false_accept_rate)
        add(Op.RUN, point="after_update")

        add(Op.LIST_TRACKS, b=True)
        confirmed = Formula(Op.MAXIMUM, pairs.track.confirmed, trace(lifecycle.confirm, pairs.track, "confirm rule"))
        add(Op.SET_TRACK, confirmed, b=locate(layout.TRACK, "confirmed")[0])
        add(Op.MEASURE_TRACKS)
        add(Op.RETIRE, keep)
        add(Op.LIST_TRACKS, b=True)
        add(Op.SHOW, trace(lifecycle.show, pairs.track, "show rule"))
        add(Op.END)

    def _add(self, operation: Op, value: Formula | None = None, **operands: Any) -> None:
        self._steps.append((operation, value, operands))

    def _match(self, stage: Stage) -> None:
        if stage.before:
            self._add(Op.RUN, hook=stage.before)
        cost, limit = self._cost(stage)
        gates = [trace(stage.gate, self._pairs, "gate")] if stage.gate else []
        self._list_pairs(stage.tracks, stage.detections, gates, cost < limit)
        self._add(Op.KEEP, limit - cost)
        self._add(Op.ASSIGN, b=Solver[stage.solver.upper()], x=stage.limit_step)
        if stage.accept:
            self._add(Op.LIST_MATCHES)
            self._add(Op.ACCEPT, trace(stage.accept, self._pairs, "acceptance rule"))

    def _cost(self, stage: Stage) -> tuple[Formula, Formula]:
        """The weighted sums of the terms' costs and limits. A term with no limit of its own takes the stage's."""
        costs, limits = [], []
        for term in _terms(stage):
            floor = declared(term.cost, "disjoint")
            values = trace(term.cost, self._pairs, term.name)
            cost: Any = Formula(Op.CHECK, values, x=-math.inf if floor is None else floor, note=term.name)
            limit: Any = stage.limit if term.limit is None else term.limit
            if not callable(limit) and not math.isfinite(limit):
                raise InputError(f"The limit of the {term.name} must be finite.")
            limit = trace(limit, self._pairs, f"limit of the {term.name}") if callable(limit) else limit
            costs.append(cost if term.weight == 1 else term.weight * cost)
            limits.append(limit if term.weight == 1 else term.weight * limit)
        return sum(costs[1:], costs[0]), formula(sum(limits[1:], limits[0]))

    def _list_pairs(self, tracks: Any, detections: Any, gates: list[Formula], *later: Formula) -> None:
        self._add(Op.LIST_TRACKS)
        if tracks:
            selected = trace(tracks, self._pairs.track, "track rule")
            self._add(Op.SET_TRACK, selected, b=locate(layout.TRACK, "selected")[0])
        self._set_detections("selected", detections)
        window = find_window([*gates, *later])
        self._add(Op.LIST_PAIRS, b=window.with_last, x=window.buffer, y=window.mahalanobis, z=window.box_sizes)
        for gate in gates:
            self._add(Op.KEEP, gate)

    def _set_detections(self, field: str, rule: Any) -> None:
        self._add(Op.LIST_DETECTIONS, b=field != "selected")
        if rule is not None:
            value = trace(rule, self._pairs.detection, f"{field} rule") if callable(rule) else formula(rule)
            column, is_flag = locate(layout.DETECTION, field)
            self._add(Op.SET_DETECTION, value, b=column, c=is_flag)

    def _settle(self, fps: float) -> None:
        """Write the recipe's settings into the blank records."""
        motion, scene, memory = self._motion, self.blanks.scene, self.memory or Memory()
        self.blanks.track["factors"] = 1.0
        scene["fps"], scene["time"], scene["extent"] = fps, -np.inf, (np.inf, np.inf, -np.inf, -np.inf)
        scene["appearance_limit"] = FIRST_APPEARANCE_LIMIT if memory.limit is None else memory.limit
        scene["column_words"] = sum(self.blanks.track[name].nbytes for name in self.columns) // 8
        scene["form"], scene["axes"] = _FORMS.index(motion.form), len(motion.axes)
        scene["predict_tentative"], scene["replay"] = motion.predict_tentative, motion.replay
        scene["show_detections"] = self._recipe.lifecycle.show_detections
        for axis, noise in enumerate(motion.axes):
            deviations = noise.measurement, noise.position, noise.velocity, noise.first_position, noise.first_velocity
            variances = (deviation**2 for deviation in deviations)
            scene["noise"][0, axis] = (*variances, noise.kept_when_lost, _SCALES.index(noise.scale))


def _own_extensions(recipe: Recipe) -> list[Extension]:
    """Those of the recipe, those that its costs declare, and last that of its `MotionModel`."""
    extensions = list(recipe.extensions)
    for stage in recipe.stages:
        for term in _terms(stage):
            extensions += declared(term.cost, "extensions") or ()
    if not isinstance(recipe.motion, Motion):
        extensions.append(recipe.motion.as_extension())
    return list(dict.fromkeys(extensions))


def _terms(stage: Stage) -> tuple[Term, ...]:
    return stage.cost if isinstance(stage.cost, tuple) else (Term(stage.cost, _name_of(stage.cost)),)


def _name_of(cost: PairRule) -> str:
    return f"cost {getattr(getattr(cost, 'func', cost), '__qualname__', cost)!r}"
