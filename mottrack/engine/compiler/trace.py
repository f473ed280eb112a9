"""Turns a cost or rule into a formula: compiled when that is certain to be the same, and otherwise called."""

import builtins
import logging
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from dis import get_instructions, opmap
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from mottrack.engine.compiler.formula import Formula
from mottrack.engine.kernels.operations import Op

log = logging.getLogger(__name__)
_explained: set[str] = set()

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


class _Impure(Exception):
    """Why one call with formulas might not say what every later call would compute."""


def compiling() -> bool:
    """Whether rules and extensions are compiled. ``MOTTRACK_COMPILE=0`` lets a debugger step through them."""
    return os.environ.get("MOTTRACK_COMPILE", "1").lower() not in ("0", "false", "no", "off")


def explain_once(name: str, reason: str) -> None:
    if name not in _explained:
        _explained.add(name)
        log.warning("The %s runs in Python, which is slower: %s", name, reason)


def trace(function: Callable[..., Any], subject: Any, name: str) -> Formula:
    if compiling():
        try:
            _require_pure(function, "it", set())
            if isinstance(result := function(subject), Formula):
                return result
            reason = "it does not compute one value from each entry"
        except _Impure as impure:
            reason = str(impure)
        except Exception as error:  # if it is truly broken, it will raise again on real arrays
            reason = f"it is not elementwise arithmetic ({error})"
        code = getattr(getattr(function, "func", function), "__code__", None)
        place = f" ({Path(code.co_filename).name}, line {code.co_firstlineno})" if code else ""
        explain_once(name + place, f"{reason}.")
    return Formula(Op.CALL, note=Call(function, name, subject))


def _require_pure(value: Any, name: str, seen: set[int]) -> None:
    """Raises unless `value` can reach nothing but numbers, numpy and functions of which the same holds."""
    if isinstance(value, float | int | str | None | np.number | np.ufunc) or value is np or value is math:
        return
    if id(value) in seen or getattr(value, "traceable", False):
        return
    if isinstance(value, tuple):
        reached = [(name, item) for item in value]
    elif isinstance(value, partial):
        reached = [(name, value.func), ("an argument", value.args), *value.keywords.items()]
    elif isinstance(value, FunctionType):
        seen.add(id(value))
        code, cells = value.__code__, [cell.cell_contents for cell in value.__closure__ or ()]
        reached = [(read, value.__globals__[read]) for read in _names_read(code) if read in value.__globals__]
        reached += zip(code.co_freevars, cells, strict=True)
        reached += [("a default", value.__defaults__), *(value.__kwdefaults__ or {}).items()]
    else:
        raise _Impure(f"{name} is a {type(value).__name__}, which may change between frames")
    for inner_name, item in reached:
        _require_pure(item, inner_name, seen)


@cache
def _names_read(code: CodeType) -> tuple[str, ...]:
    """The global and attribute names in `code`. Raises if it may have effects."""
    operations, names = set(code.co_code[::2]), code.co_names
    nonlocals = (step.opname == "STORE_DEREF" and step.argval in code.co_freevars for step in get_instructions(code))
    if operations & _STORES or any(nonlocals):
        raise _Impure(f"{code.co_name} imports, or assigns to an item, an attribute or an outer variable")
    if opmap["PUSH_EXC_INFO"] in operations:
        raise _Impure(f"{code.co_name} handles exceptions")
    if impure := _IMPURE_NAMES.intersection(names):
        raise _Impure(f"{code.co_name} uses {min(impure)}")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += _names_read(constant)
    return names
