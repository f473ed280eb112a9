"""Compiles plain Python functions, the engine's and plugins' alike, together with the functions that they call.

numba's cache notices a change only in the file of the outermost function. So that function gets a digest of all
that it reaches in its name, under which the cache keeps it.
"""

import hashlib
import logging
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from enum import EnumType
from functools import cache
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType, NoneType
from typing import Any

import numba
import numpy as np
from filelock import FileLock
from llvmlite import ir
from numba import types
from numba.core import cgutils, event
from numba.core.dispatcher import Dispatcher
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.extending import intrinsic

from mottrack.engine.kernels import layout
from mottrack.engine.kernels.layout import PAIR
from mottrack.jit import cached

log = logging.getLogger(__name__)

_LIBRARIES = sys.stdlib_module_names | {"numba", "numpy"}  # numba has its own versions of their functions
_ANY_NUMBER = 2**20  # of registers; a loop knows how many it has
_loops: dict[str, Any] = {}  # by digest: a C function, or why there is none


def entry_point(function: Callable[..., Any], example: tuple[Any, ...]) -> Callable[..., Any]:
    """Compile a kernel for the types of `example`, or load it. The result checks no types, so callers must."""
    # `_nrt=False` turns off reference counting, a fifth of a small frame's time. Such kernels cannot allocate.
    options = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
    outermost = _Compilation(options, _digest(function, options)).copy(function)
    with _locked(outermost), event.install_listener("numba:compile", _Announce()):
        return cached(**options)(outermost).compile(tuple(map(numba.typeof, example)))


def loop_address(loop: Callable[..., None], scene: Any, track: Any, detection: Any) -> int | str:
    """The address of a `Loop`'s function for records of these dtypes, or why numba refuses it."""
    digest = _digest(_c_function, loop, scene, track, detection)
    if digest not in _loops:
        compilation = _Compilation({"error_model": "numpy", "boundscheck": True}, digest)
        outermost = compilation.copy(_c_function)
        outermost.__globals__.update(_LOOP=compilation.compiled(loop), _SCENE=scene, _TRACK=track, _DETECTION=detection)
        try:
            with _locked(outermost), event.install_listener("numba:compile", _Announce()):
                _loops[digest] = cached(types.int64(*[types.voidptr] * 5), compiler=numba.cfunc)(outermost)
        except (NumbaError, UnsupportedBytecodeError, NotImplementedError) as error:
            # numba repeats its heading for each call on the way, and ends with the engine's own calls.
            _loops[digest] = re.sub(r"Failed in nopython.*\n", "", str(error)).partition("During: Pass")[0].strip()
    return getattr(_loops[digest], "address", _loops[digest])


# Each copy of `_c_function` has its own values of these. In a closure they would enter the cache's key, and the
# loop's part of it differs in every process.
_LOOP: Any = None
_SCENE = _TRACK = _DETECTION = None


def _c_function(tracks: Any, detections: Any, scene_words: Any, listed: Any, out: Any) -> int:
    """Returns 1. If the loop raises, numba prints the exception and returns 0."""
    scene = numba.carray(scene_words, 1, _SCENE)[0]
    _LOOP(
        numba.carray(tracks, scene.tracks, _TRACK),
        numba.carray(detections, scene.detections, _DETECTION),
        scene,
        numba.carray(listed, scene.pairs, PAIR),
        numba.carray(out, (_ANY_NUMBER, scene.detail), np.float64),
    )
    return 1


def _call_address(typing_context: Any, address: Any, arrays: Any) -> Any:
    """In a kernel: call the C function at `address` with a pointer to each of a tuple of arrays."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, pointers = context.get_value_type(types.voidptr), []
        for index, array_type in enumerate(arrays):
            array = context.make_array(array_type)(context, builder, builder.extract_value(arguments[1], index))
            pointers.append(builder.bitcast(array.data, pointer))
        function_type = ir.FunctionType(ir.IntType(64), [pointer] * len(pointers))
        return builder.call(builder.inttoptr(arguments[0], function_type.as_pointer()), pointers)

    return types.int64(address, arrays), generate


call_address: Any = intrinsic(_call_address)


def _apply_layer(typing_context: Any, inputs: Any, weights: Any, out: Any, floor: Any) -> Any:
    """`layout.apply_layer`, with all its sums in vector registers. From loops, LLVM makes code a third as fast."""
    arrays = inputs, weights, out
    if not all(isinstance(array, types.NestedArray) and array.dtype == types.float32 for array in arrays):
        return None
    rows, width = weights.shape
    if inputs.shape[0] < rows - 1 or out.shape[0] < width:
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, index = ir.VectorType(ir.FloatType(), width), context.get_value_type(types.intp)
        x, w, y = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(arrays, arguments, strict=False)
        )

        def spread(value: Any) -> Any:
            first = builder.insert_element(vector(None), value, index(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), width)(None))

        def row(at: Any) -> Any:
            return builder.load(
                builder.bitcast(builder.gep(w, [builder.mul(at, index(width))]), vector.as_pointer()), align=4
            )

        def add_row(total: Any, at: Any) -> None:
            term = builder.fmul(spread(builder.load(builder.gep(x, [at]))), row(at), flags=["contract"])
            builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)

        # Two sums, so that each addition need not wait for the one before.
        even, odd = (cgutils.alloca_once_value(builder, first) for first in (row(index(rows - 1)), vector(None)))
        with cgutils.for_range_slice(builder, index(0), index(rows - 2), index(2)) as (at, _):
            add_row(even, at)
            add_row(odd, builder.add(at, index(1)))
        if rows % 2 == 0:
            add_row(even, index(rows - 2))
        total = builder.fadd(builder.load(even), builder.load(odd))
        least = spread(context.cast(builder, arguments[3], floor, types.float32))
        result = builder.select(builder.fcmp_ordered(">", total, least), total, least)
        builder.store(result, builder.bitcast(y, vector.as_pointer()), align=4)
        return context.get_dummy_value()

    return types.none(inputs, weights, out, floor), generate


_compiled_layer: Any = intrinsic(_apply_layer)


def names_reached(*functions: Callable[..., Any]) -> set[str]:
    """The attribute and global names that these functions, and those that they call, may read."""
    _, reached = _describe(functions)
    return {name for function in reached for name in _names(function.__code__)}


def _is_own(value: Any) -> bool:
    """Whether `value` is a function or module of the engine or a plugin."""
    if not isinstance(value, FunctionType | ModuleType):
        return False
    module = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
    return module.partition(".")[0] not in _LIBRARIES


@cache
def _names(code: CodeType) -> tuple[str, ...]:
    inner = (name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant))
    return (*code.co_names, *inner)


def _named_in(namespace: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: namespace[name] for name in names if name in namespace}


def _members(module: ModuleType, names: tuple[str, ...]) -> Iterator[tuple[str, Any, tuple[str, ...]]]:
    """The members that code with these names may read, each with the names that are left to read from it."""
    for name, member in _named_in(vars(module), names).items():
        yield name, member, tuple(other for other in names if other != name)


class _Compilation:
    """Copies functions for numba, so that the originals stay plain Python."""

    def __init__(self, options: dict[str, Any], digest: str) -> None:
        # Only compiled code calls the inner functions, and leaving out wrappers for others shortens compilation.
        self._options: dict[str, Any] = options | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
        self._digest = digest
        self._done: dict[Any, Any] = {}

    def copy(self, function: Any) -> FunctionType:
        """The function, but calling compiled functions."""
        names = _names(function.__code__)
        reached = _named_in(function.__globals__, names)
        namespace = {name: self.compiled(value, names) for name, value in reached.items()}
        namespace["__name__"] = __name__  # numba imports this module when it loads the function from its cache
        cells = tuple(CellType(self.compiled(cell.cell_contents, names)) for cell in function.__closure__ or ())
        copy = FunctionType(function.__code__, namespace, None, function.__defaults__, cells)
        copy.__qualname__ += f"_{self._digest}"
        return copy

    def compiled(self, value: Any, names: tuple[str, ...] = ()) -> Any:
        if not _is_own(value):
            return value
        if value is layout.apply_layer:
            return _compiled_layer
        if isinstance(value, ModuleType):
            module = ModuleType(value.__name__)
            vars(module).update({name: self.compiled(member, left) for name, member, left in _members(value, names)})
            return module
        if value not in self._done:
            self._done[value] = value  # numba refuses a function that calls itself, and says so
            outer, self._options = self._options, self._options | getattr(value, "numba_options", {})
            self._done[value] = numba.njit(self.copy(value), **self._options)
            self._options = outer
        return self._done[value]


def _digest(*values: Any) -> str:
    description, _ = _describe(values)
    return hashlib.blake2b(repr(description).encode(), digest_size=10).hexdigest()


def _describe(values: tuple[Any, ...]) -> tuple[Any, list[FunctionType]]:
    """All that numba would compile into these values, in a form whose `repr` is stable; and the functions in it."""
    seen: dict[Any, int] = {}

    def describe(value: Any, names: tuple[str, ...] = ()) -> Any:
        if type(value) in (int, float, str, bytes, NoneType):
            return value
        if isinstance(value, Dispatcher):
            return describe(value.py_func), describe(value.targetoptions)
        if _is_own(value) and isinstance(value, ModuleType):
            return [describe(member, left) for _, member, left in _members(value, names)]
        if _is_own(value) and value not in seen:
            seen[value] = len(seen)
            names, cells = _names(value.__code__), [cell.cell_contents for cell in value.__closure__ or ()]
            reached = *_named_in(value.__globals__, names).values(), *cells
            return [describe(item, names) for item in (value.__code__, value.__defaults__, vars(value), *reached)]
        match value:
            case FunctionType():
                return seen.get(value, value.__qualname__)
            case CodeType():
                return value.co_code, value.co_names, describe(value.co_consts)
            case np.ndarray():
                return describe(value.dtype), value.shape, value.tobytes()
            case np.dtype():
                return _record_text(value)
            case dict():
                return describe(tuple(value.items()))
            case tuple() | EnumType():
                return [describe(item) for item in value]
            case set() | frozenset():
                return sorted(value, key=repr)
        return value

    return describe(values), list(seen)


_record_text = cache(str)  # numpy takes a millisecond to spell out a record


def _locked(function: FunctionType) -> AbstractContextManager[Any]:
    """Lets one of several processes that start together compile for all."""
    return FileLock(Path(cached()(function).stats.cache_path, "compile.lock"))


class _Announce(event.Listener):
    done = False

    def on_start(self, event: event.Event) -> None:
        if not _Announce.done:
            log.info("Compiling the tracker. This happens once, and takes up to a minute.")
        _Announce.done = True

    def on_end(self, event: event.Event) -> None:
        pass
