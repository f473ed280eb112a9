"""Compiles a recipe into the program of one frame. `Program._assemble` is the order of a frame."""

import math
from collections.abc import Callable
from typing import Any, get_args, get_type_hints

import numpy as np

from mottrack.engine.assembler import Assembler
from mottrack.engine.formula import Formula, formula
from mottrack.engine.kernels import layout
from mottrack.engine.kernels.operations import Op, Solver
from mottrack.engine.motion import Motion, Noise
from mottrack.engine.pairs import locate, symbolic_pairs
from mottrack.engine.pruning import find_window
from mottrack.engine.recipe import Memory, PairRule, Recipe, Stage, Term
from mottrack.engine.tracing import Call, declared, trace
from mottrack.errors import InputError

_FORMS, _SCALES = get_args(get_type_hints(Motion)["form"]), get_args(get_type_hints(Noise)["scale"])
MAX_GALLERY = 1000

# Steps that cost time, and the fields that they alone fill. Each runs only if a rule may read one.
_OPTIONAL_STEPS = {
    Op.RATE_SCORES: {
        "rank",
        "reliability",
        "mean_rank",
        "mean_reliability",
        "mean_fit",
        "probability",
        "mean_probability",
    },
    Op.MEASURE_DETECTIONS: {"stronger_iou", "matched_iou"},
    Op.MEASURE_TRACKS: {"occluded", "matched_iou", "duplicate_iou"},
    Op.LEARN_LIMIT: {"appearance_limit"},
    Op.LEARN_DISTANCES: {"same.mean", "same.variance", "other.mean", "other.variance", "other.count"},
}


class Program:
    """A recipe as the kernel runs it.

    Attributes:
        memory: None if the recipe makes no use of appearance.
        python_calls: The names of the rules that could not be compiled.
    """

    def __init__(self, recipe: Recipe, fps: float, admit: Callable[..., Any] | None = None) -> None:
        self._recipe, self._admit = recipe, admit
        self._pairs = symbolic_pairs(_FORMS.index(recipe.motion.form), fps)
        self._steps: list[tuple[Op, Formula | None, dict[str, Any]]] = []
        self._assemble()

        parts = [part for _, value, _ in self._steps if value is not None for part in value.walk()]
        calls = [part.note for part in parts if part.operation is Op.CALL and part.note.subject is not None]
        self.python_calls = [call.name for call in calls]
        reads_appearance = any(part.operation is Op.COSINE_DISTANCE for part in parts)
        reads_appearance |= any(declared(call.function, "appearance") for call in calls)
        self.memory = recipe.memory or (Memory(gallery=100) if reads_appearance else None)
        if self.memory and not 1 <= self.memory.gallery <= MAX_GALLERY:
            raise InputError(f"A gallery holds 1 to {MAX_GALLERY} embeddings, not {self.memory.gallery}.")

        fields = {part.note for part in parts if part.operation <= Op.SCENE}
        skipped = {op for op, filled in _OPTIONAL_STEPS.items() if not calls and not fields & filled}
        if Op.RATE_SCORES in skipped:
            skipped.add(Op.LEARN_SCORES)
        if self.memory is None or self.memory.limit is not None:
            skipped |= {Op.LEARN_LIMIT} if self.memory else {Op.LEARN_LIMIT, Op.LEARN_DISTANCES}

        code = Assembler()
        for operation, value, operands in self._steps:
            if operation not in skipped:
                code.step(operation, 0 if value is None else code.compute(value), **operands)
        self.instructions, self.networks = code.instructions(), code.networks()
        self.registers, self.notes, self.settings = code.registers, code.notes, self._settings()

    def _assemble(self) -> None:
        recipe, pairs, add = self._recipe, self._pairs, self._add
        memory, lifecycle = recipe.memory or Memory(), recipe.lifecycle
        add(Op.LOAD)
        add(Op.PREDICT)
        add(Op.RATE_SCORES)
        add(Op.MEASURE_DETECTIONS)
        for boost in recipe.boosts:
            self._list_pairs(None, None, [trace(boost.gate, pairs, "boost gate")])
            add(Op.SET_AFFINITY, trace(boost.affinity, pairs, "boost affinity"))
            self._set_detections("score", boost.score)
        for stage in recipe.stages:
            self._match(stage)
        for field, rule in (("noise_factor", recipe.motion.noise_factor), ("appearance_weight", memory.weight)):
            if rule not in (None, 1.0):
                self._set_detections(field, rule)
        add(Op.LEARN_DISTANCES)
        add(Op.UPDATE)
        add(Op.LEARN_SCORES)

        add(Op.MEASURE_DETECTIONS)
        add(Op.LIST_DETECTIONS)
        if recipe.birth:
            add(Op.KEEP, trace(recipe.birth, pairs.detection, "birth rule"))
        if self._admit:
            corners = pairs.detection.x1, pairs.detection.y1, pairs.detection.x2, pairs.detection.y2
            add(Op.KEEP, Formula(Op.CALL, *corners, note=Call(self._admit, "birth filter")))
        add(Op.START)
        add(Op.LEARN_LIMIT, x=memory.false_accept_rate)

        add(Op.LIST_TRACKS, b=True)
        confirmed = Formula(Op.MAXIMUM, pairs.track.confirmed, trace(lifecycle.confirm, pairs.track, "confirm rule"))
        add(Op.SET_TRACK, confirmed, b=locate(layout.TRACK, "confirmed")[0])
        add(Op.MEASURE_TRACKS)
        add(Op.RETIRE, trace(lifecycle.keep, pairs.track, "keep rule"))
        add(Op.LIST_TRACKS, b=True)
        add(Op.SHOW, trace(lifecycle.show, pairs.track, "show rule"))
        add(Op.END)

    def _add(self, operation: Op, value: Formula | None = None, **operands: Any) -> None:
        self._steps.append((operation, value, operands))

    def _match(self, stage: Stage) -> None:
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
        terms = stage.cost if isinstance(stage.cost, tuple) else (Term(stage.cost, _name_of(stage.cost)),)
        costs, limits = [], []
        for term in terms:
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

    def _settings(self) -> layout.Array:
        motion, settings = self._recipe.motion, np.zeros(1, layout.SETTINGS)
        settings["form"], settings["axes"] = _FORMS.index(motion.form), len(motion.axes)
        settings["show_detections"] = self._recipe.lifecycle.show_detections
        for name in ("predict_tentative", "replay", "adaptive", "shake_memory"):
            settings[name] = getattr(motion, name)
        for axis, noise in enumerate(motion.axes):
            deviations = noise.measurement, noise.position, noise.velocity, noise.first_position, noise.first_velocity
            variances = (deviation**2 for deviation in deviations)
            settings["noise"][0, axis] = (*variances, noise.kept_when_lost, _SCALES.index(noise.scale))
        return settings


def _name_of(cost: PairRule) -> str:
    return f"cost {getattr(getattr(cost, 'func', cost), '__qualname__', cost)!r}"
