"""Turns a cost or rule into a formula: compiled when that is certain to be the same, and otherwise called."""

import builtins
import math
from collections.abc import Callable
from dataclasses import dataclass
from dis import get_instructions, opmap
from functools import cache, partial
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from mottrack.engine.formula import Formula
from mottrack.engine.kernels.operations import Op

_STORES = {opmap[name] for name in ("STORE_GLOBAL", "STORE_ATTR", "STORE_SUBSCR", "IMPORT_NAME")}
_PLAIN_BUILTINS = {"abs", "enumerate", "float", "int", "len", "max", "min", "range", "round", "sum", "tuple", "zip"}
_IMPURE_NAMES = (set(vars(builtins)) - _PLAIN_BUILTINS) | {"random", "load", "loadtxt", "fromfile"}


@dataclass(frozen=True)
class Call:
    """A function that the kernel pauses for.

    Attributes:
        subject: The pairs, tracks or detections that it is given. If None, it gets the formula's inputs as a matrix.
    """

    function: Callable[..., Any]
    name: str
    subject: Any = None


def declared(function: Any, attribute: str) -> Any:
    """What `declare_cost` said of a function, or None."""
    return getattr(function.func if isinstance(function, partial) else function, attribute, None)


def trace(function: Callable[..., Any], subject: Any, name: str) -> Formula:
    if is_pure(function, set()):
        try:
            if isinstance(result := function(subject), Formula):
                return result
        except Exception:  # not elementwise; if it is truly broken, it will raise again on real arrays
            pass
    return Formula(Op.CALL, note=Call(function, name, subject))


def is_pure(value: Any, seen: set[int]) -> bool:
    """Whether `value` can reach nothing but numbers, numpy and functions of which the same holds.

    Only then does one call with formulas say what every later call would compute.
    """
    if isinstance(value, float | int | str | None | np.number | np.ufunc) or value is np or value is math:
        return True
    if id(value) in seen or getattr(value, "traceable", False):
        return True
    if isinstance(value, tuple):
        return all(is_pure(item, seen) for item in value)
    if isinstance(value, partial):
        return is_pure((value.func, value.args, *value.keywords.values()), seen)
    if not isinstance(value, FunctionType) or (names := _names_read(value.__code__)) is None:
        return False
    seen.add(id(value))
    reached = [value.__globals__[name] for name in names if name in value.__globals__]
    reached += [cell.cell_contents for cell in value.__closure__ or ()]
    reached += [value.__defaults__, *(value.__kwdefaults__ or {}).values()]
    return all(is_pure(item, seen) for item in reached)


@cache
def _names_read(code: CodeType) -> frozenset[str] | None:
    """The global and attribute names in `code`, or None if it may have effects."""
    operations, names = set(code.co_code[::2]), frozenset(code.co_names)
    if operations & _STORES or names & _IMPURE_NAMES or opmap["PUSH_EXC_INFO"] in operations:
        return None
    if any(step.opname == "STORE_DEREF" and step.argval in code.co_freevars for step in get_instructions(code)):
        return None  # it assigns to a nonlocal
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            if (inner := _names_read(constant)) is None:
                return None
            names |= inner
    return names
