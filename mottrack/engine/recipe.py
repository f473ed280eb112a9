"""A tracker, described as data. Every rule is a numpy function of pairs, tracks or detections."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, Self

from mottrack.engine.extension import Extension, Hook
from mottrack.engine.kernels.layout import Function
from mottrack.engine.lifecycle import Lifecycle, TrackRule, confirm_by_hits
from mottrack.engine.motion import BOTSORT_MOTION, Motion, MotionModel
from mottrack.engine.pairs import FrameDetections, Pairs, Values

PairRule = Callable[[Pairs], Values]
DetectionRule = Callable[[FrameDetections], Values]

FALSE_ACCEPT_RATE = 0.1


def declare_cost(
    *,
    limit: float | Callable[..., Values] | None = None,
    disjoint: float | None = None,
    appearance: bool = False,
    extensions: tuple[Extension, ...] = (),
) -> Callable[[Function], Function]:
    """Say more about a cost function.

    Args:
        limit: Its default limit. A function here gets the pairs and the cost's options.
        disjoint: A value that it never goes below for boxes that do not overlap. Lets the engine skip such pairs.
            It works this out itself for a compiled cost that is built on ``pairs.iou`` and its relatives.
        appearance: It cannot work without embeddings.
        extensions: Those whose fields it reads. Any recipe that is given this cost gets them.
    """

    def decorate(function: Function) -> Function:
        vars(function).update(limit=limit, disjoint=disjoint, appearance=appearance, extensions=extensions)
        return function

    return decorate


def declared(function: Any, attribute: str) -> Any:
    """What `declare_cost` said of a function, or None."""
    return getattr(function.func if isinstance(function, partial) else function, attribute, None)


@dataclass(frozen=True)
class Term:
    """One weighted part of a cost. Errors carry its name."""

    cost: PairRule
    name: str
    weight: float = 1.0
    limit: float | PairRule | None = None


@dataclass(frozen=True)
class Stage:
    """One round of matching among the tracks and detections that are still free.

    Attributes:
        cost: Lower is better; ``inf`` forbids a pair.
        limit: A pair must cost less. The assignment maximises the sum of limit - cost.
        tracks, detections: Which of them take part; all by default.
        gate: Which pairs are candidates. It runs before the cost.
        accept: Undoes matches for which it is false, after the assignment (SORT).
        solver: ``"cascade"`` solves for the tracks with the fewest misses first (DeepSORT). ``"iterative"`` takes
            mutual best pairs in rounds, lowering the limit by `limit_step` each time (TrackTrack).
        before: A function like those of an `Extension`, which runs first and sees the earlier stages' matches.
    """

    cost: PairRule | tuple[Term, ...]
    limit: float | PairRule
    tracks: TrackRule | None = None
    detections: DetectionRule | None = None
    gate: PairRule | None = None
    accept: PairRule | None = None
    solver: Literal["optimal", "cascade", "iterative"] = "optimal"
    limit_step: float = 0.0
    before: Hook | None = None


@dataclass(frozen=True)
class Boost:
    """Changes scores before the stages (BoostTrack).

    Attributes:
        affinity: Its largest value over a detection's gated pairs, or 0, becomes ``detection.affinity``.
        score: The new score.
    """

    gate: PairRule
    affinity: PairRule
    score: DetectionRule


@dataclass(frozen=True)
class Memory:
    """What a track remembers of its appearance.

    Attributes:
        gallery: How many of its last embeddings; distances are to the nearest.
        weight: With a gallery of 1, the share of a new embedding in a running average. 0 leaves the memory alone.
        limit: The cosine distance behind ``pairs.appearance_limit``. If None, it is set without labels, so that
            `false_accept_rate` of the pairs of boxes in one frame, which are different objects, fall under it.
        required: Whether the tracker refuses to run without embeddings.
    """

    gallery: int = 1
    weight: float | DetectionRule = 1.0
    limit: float | None = None
    false_accept_rate: float = FALSE_ACCEPT_RATE
    required: bool = True


@dataclass(frozen=True)
class Recipe:
    """Each frame: predict, boost, run the stages, update, start tracks where `birth` holds, apply the lifecycle."""

    stages: tuple[Stage, ...]
    motion: Motion | MotionModel = BOTSORT_MOTION
    birth: DetectionRule | None = None
    lifecycle: Lifecycle = field(default_factory=confirm_by_hits)
    memory: Memory | None = None
    boosts: tuple[Boost, ...] = ()
    extensions: tuple[Extension, ...] = ()

    def with_cost(self, terms: tuple[Term, ...]) -> Self:
        """Give the first stage another cost. Its gate stays; its acceptance test, made for the old cost, goes."""
        stages, memory = (replace(self.stages[0], cost=terms, accept=None), *self.stages[1:]), self.memory
        if memory and any(declared(term.cost, "appearance") for term in terms):
            memory = replace(memory, required=True)
        return replace(self, stages=stages, memory=memory)
