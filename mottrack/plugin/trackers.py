"""Builds a tracker from SPECs."""

import math
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mottrack.data.classes import match_class
from mottrack.engine.protocol import BirthFilter, Tracker
from mottrack.engine.recipe import Recipe, Term, declared
from mottrack.errors import InputError, PluginError, suggest
from mottrack.plugin.component import Choice
from mottrack.plugin.registry import Registry, load_registry

if TYPE_CHECKING:
    from mottrack.engine.tracker import RecipeTracker

_NUMBER = r"[\d.]+(?:[eE][-+]?\d+)?"
_PLUS = re.compile(rf"(?<![\d.][eE])\+(?=\s*(?:{_NUMBER}\s*\*\s*)?[A-Za-z_])")
_WEIGHTED = re.compile(rf"\s*(?:({_NUMBER})\s*\*)?(.*)", re.DOTALL)


def resolve_cost(spec: str, registry: Registry | None = None) -> list[tuple[float, Choice]]:
    """The weighted terms of a cost such as ``0.7*iou+0.3*cosine:limit=0.4``."""
    registry, terms = registry or load_registry(), []
    if (meaning := registry.stands_for("cost", spec)) is None:
        return [(1.0, registry.choose("cost", spec))]
    for term in _PLUS.split(meaning):
        weight, name = _WEIGHTED.fullmatch(term).groups("1")  # type: ignore[union-attr]
        if weight.count(".") > 1 or weight == "." or not 0 < float(weight) < math.inf:
            raise InputError(f"{spec!r}: the weight {weight} is not a positive number.")
        terms.append((float(weight), registry.choose_installed("cost", name)))
    return terms


def create_tracker(
    spec: str = "auto",
    *,
    fps: float = 30.0,
    cost: str | None = None,
    public_filter: str | None = None,
    class_names: Mapping[int, str] | None = None,
    device: str = "auto",
    registry: Registry | None = None,
    **options: Any,
) -> "RecipeTracker | Tracker":
    """A new tracker for one sequence.

    Args:
        spec: ``name`` or ``name:key=value,...``. `options` do the same in Python.
        fps: The rate at which frames are passed to `update`; lifetimes are in seconds.
        cost: Replaces the cost of a recipe's first stage.
        public_filter: Gates births by the ``public`` boxes passed to `update`.
        class_names: Lets the option ``classes`` name classes.
        registry: From `load_registry`, to use plugin files.
    """
    if not 0 < fps < math.inf:
        raise InputError(f"fps must be a positive number, not {fps}.")
    registry = registry or load_registry()
    choice = registry.choose("tracker", spec, options)
    supplied = {"fps": fps, "device": device, "class_names": class_names}
    birth_filter = _birth_filter(registry.choose("filter", public_filter), supplied) if public_filter else None
    made = choice.create(birth_filter=birth_filter, **supplied)
    if isinstance(made, Recipe):
        from mottrack.engine.tracker import RecipeTracker  # loads numba

        if cost:
            made = made.with_cost(tuple(_term(*term, supplied) for term in resolve_cost(cost, registry)))
        return RecipeTracker(made, fps, birth_filter, _grouping(choice.options["classes"], class_names or {}))

    if not callable(getattr(made, "update", None)):
        raise PluginError(f"The {choice.component} must give a Recipe or an object with `update`, not {made!r}.")
    if cost or (choice.options["classes"] != "separate" and "classes" not in choice.component.options):
        raise InputError(f"The {choice.component} is not a recipe, so it takes neither a cost nor `classes`.")
    if birth_filter and not choice.takes("birth_filter"):
        raise InputError(f"The {choice.component} cannot take a public filter: its factory has no `birth_filter`.")
    return made


def _term(weight: float, choice: Choice, supplied: Mapping[str, Any]) -> Term:
    cost = choice.bind(**supplied)
    limit = declared(cost, "limit") if choice.options["limit"] is None else choice.options["limit"]
    name = f"{choice.component} from {choice.component.provider}"
    return Term(cost, name, weight, partial(limit, **cost.keywords) if callable(limit) else limit)


def _birth_filter(choice: Choice, supplied: Mapping[str, Any]) -> BirthFilter:
    function = choice.bind(**supplied)

    def admit(candidates: NDArray[np.float64], public: NDArray[np.float64]) -> NDArray[np.bool_]:
        try:
            admitted = np.asarray(function(candidates, public))
            if admitted.shape != (len(candidates),) or (admitted.size and admitted.dtype != bool):
                raise ValueError(f"it must give {len(candidates)} booleans, not {admitted.dtype} {admitted.shape}")
        except Exception as error:
            raise choice.component.failure(error) from error
        return admitted

    return admit


def _grouping(classes: str, class_names: Mapping[int, str]) -> Callable[[NDArray[np.int64]], NDArray[np.int64]] | None:
    """The map from labels to groups that the option ``classes`` describes."""
    if classes.lower() in ("separate", "ignore"):
        return np.zeros_like if classes.lower() == "ignore" else None

    def label_of(word: str) -> int:
        if (label := match_class(word, class_names)) is not None:
            return label
        if not word.isdecimal():
            choices = [*class_names.values(), "ignore"]
            raise InputError(f"classes={classes}: no class is named {word!r}. {suggest(word, choices)}")
        return int(word)

    groups = [[label_of(word.strip()) for word in group.split("+")] for group in classes.lower().split("/")]
    if len({label for group in groups for label in group}) < sum(map(len, groups)):
        raise InputError(f"classes={classes}: a class can be in only one group.")

    def group_labels(labels: NDArray[np.int64]) -> NDArray[np.int64]:
        grouped = labels.copy()
        for first, *others in groups:
            for label in others:
                grouped[labels == label] = first
        return grouped

    return group_labels
