"""Formulas: what a numpy function computes, recorded so that the kernel can run it."""

import operator
from collections.abc import Callable, Iterable
from functools import reduce
from numbers import Real
from typing import Any

import numpy as np

from mottrack.engine.kernels.operations import Op


def _method(ufunc: np.ufunc, reflected: bool = False) -> Callable[..., "Formula"]:
    if reflected:
        return lambda self, other: _UFUNCS[ufunc](formula(other), self)
    return lambda self, *other: _UFUNCS[ufunc](self, *map(formula, other))


class Formula:
    """Stands in for an array with one value per pair. Anything but elementwise arithmetic raises TypeError.

    Attributes:
        a, b, x: The operands that are not formulas; see `kernels.step`.
        dtype: What numpy would give. The kernel computes everything as float64.
        note: A name or an object that the compiler or the pruning needs.
    """

    __slots__ = ("a", "b", "dtype", "inputs", "note", "operation", "x")

    def __init__(
        self, operation: Op, *inputs: "Formula", a: int = 0, b: int = 0, x: float = 0.0, dtype: type = float,
        note: Any = None,
    ) -> None:  # fmt: skip
        self.operation, self.inputs, self.a, self.b, self.x = operation, inputs, a, b, x
        self.dtype, self.note = dtype, note

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc not in _UFUNCS:
            raise TypeError(f"the kernel has no such use of np.{ufunc.__name__}")
        return _UFUNCS[ufunc](*map(formula, inputs))

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if function is np.where and len(args) == 3:
            condition, yes, no = map(formula, args)
            return Formula(Op.WHERE, condition, yes, no, dtype=bool if yes.dtype is no.dtype is bool else float)
        return args[0].clip(*args[1:], **options) if function is np.clip and args[0] is self else NotImplemented

    def clip(self, min: Any = None, max: Any = None) -> "Formula":
        raised = self if min is None else _UFUNCS[np.maximum](self, formula(min))
        return raised if max is None else _UFUNCS[np.minimum](raised, formula(max))

    def __bool__(self) -> bool:
        raise TypeError("a formula has no single truth value; use &, | and np.where")

    def __array__(self, *args: Any, **options: Any) -> Any:
        raise TypeError("a formula has no values yet")

    def walk(self) -> list["Formula"]:
        """Each distinct part once, after its inputs."""
        parts: dict[int, Formula] = {}
        self._collect(parts)
        return list(parts.values())

    def _collect(self, parts: dict[int, "Formula"]) -> None:
        for part in self.inputs:
            if id(part) not in parts:
                part._collect(parts)
        parts[id(self)] = self

    __add__, __radd__ = _method(np.add), _method(np.add, True)
    __sub__, __rsub__ = _method(np.subtract), _method(np.subtract, True)
    __mul__, __rmul__ = _method(np.multiply), _method(np.multiply, True)
    __truediv__, __rtruediv__ = _method(np.divide), _method(np.divide, True)
    __pow__, __rpow__ = _method(np.power), _method(np.power, True)
    __and__, __rand__ = _method(np.bitwise_and), _method(np.bitwise_and, True)
    __or__, __ror__ = _method(np.bitwise_or), _method(np.bitwise_or, True)
    __lt__, __le__ = _method(np.less), _method(np.less_equal)
    __gt__, __ge__ = _method(np.greater), _method(np.greater_equal)
    __eq__, __ne__ = _method(np.equal), _method(np.not_equal)  # type: ignore[assignment]
    __neg__, __abs__, __invert__ = _method(np.negative), _method(np.absolute), _method(np.invert)


def formula(value: Any) -> Formula:
    if isinstance(value, Formula):
        return value
    if isinstance(value, bool | np.bool_):
        return Formula(Op.CONSTANT, x=float(value), dtype=bool)
    if isinstance(value, float | int | Real):
        return Formula(Op.CONSTANT, x=float(value))
    raise TypeError(f"a formula cannot hold {type(value).__name__}")


def _numeric(operation: Op) -> Callable[..., Formula]:
    def build(*inputs: Formula) -> Formula:
        if inputs[0].dtype is inputs[-1].dtype is bool:
            raise TypeError("numpy gives arithmetic on flags another meaning")
        return Formula(operation, *inputs)

    return build


def _logical(build: Callable[..., Formula]) -> Callable[..., Formula]:
    def checked(*inputs: Formula) -> Formula:
        if not inputs[0].dtype is inputs[-1].dtype is bool:
            raise TypeError("&, | and ~ need comparisons on both sides")
        return build(*inputs)

    return checked


_multiply, _power = _numeric(Op.MULTIPLY), _numeric(Op.POWER)
_and = _logical(lambda a, b: Formula(Op.MINIMUM, a, b, dtype=bool))
_or = _logical(lambda a, b: Formula(Op.MAXIMUM, a, b, dtype=bool))
_not = _logical(lambda a: Formula(Op.SUBTRACT, formula(1.0), a, dtype=bool))
_UFUNCS: dict[np.ufunc, Callable[..., Formula]] = {
    np.add: _numeric(Op.ADD),
    np.subtract: _numeric(Op.SUBTRACT),
    np.multiply: _multiply,
    np.divide: _numeric(Op.DIVIDE),
    np.minimum: _numeric(Op.MINIMUM),
    np.maximum: _numeric(Op.MAXIMUM),
    np.absolute: _numeric(Op.ABSOLUTE),
    np.sqrt: _numeric(Op.SQRT),
    np.log: _numeric(Op.LOG),
    np.exp: _numeric(Op.EXP),
    np.arccos: _numeric(Op.ARCCOS),
    np.power: lambda a, b: _multiply(a, a) if b.operation is Op.CONSTANT and b.x == 2 else _power(a, b),
    np.square: lambda a: _multiply(a, a),
    np.hypot: lambda a, b: Formula(Op.SQRT, a * a + b * b),
    np.negative: lambda a: _multiply(a, formula(-1.0)),
    np.less: lambda a, b: Formula(Op.LESS, a, b, dtype=bool),
    np.less_equal: lambda a, b: Formula(Op.LESS_EQUAL, a, b, dtype=bool),
    np.greater: lambda a, b: Formula(Op.LESS, b, a, dtype=bool),
    np.greater_equal: lambda a, b: Formula(Op.LESS_EQUAL, b, a, dtype=bool),
    np.equal: lambda a, b: Formula(Op.EQUAL, a, b, dtype=bool),
    np.not_equal: lambda a, b: _not(Formula(Op.EQUAL, a, b, dtype=bool)),
    **dict.fromkeys((np.bitwise_and, np.logical_and), _and),
    **dict.fromkeys((np.bitwise_or, np.logical_or), _or),
    **dict.fromkeys((np.invert, np.logical_not), _not),
}


class Columns(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands in for an (N, k) array, so that costs on boxes compile too. Mixing its rows raises TypeError."""

    def __init__(self, columns: Iterable[Formula]) -> None:
        self.T = tuple(columns)

    def __getitem__(self, key: Any) -> Any:
        rows, columns = key
        if rows is not Ellipsis and rows != slice(None):
            raise TypeError("only whole columns can be taken")
        return Columns(self.T[columns]) if isinstance(columns, slice) else self.T[columns]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or any(isinstance(value, Formula) for value in inputs):
            return NotImplemented
        columns = (value.T if isinstance(value, Columns) else (value,) * len(self.T) for value in inputs)
        return Columns(ufunc(*values) for values in zip(*columns, strict=True))

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if function not in (np.clip, np.prod, np.sum) or args[0] is not self:
            return NotImplemented
        return getattr(self, function.__name__)(*args[1:], **options)

    def __array__(self, *args: Any, **options: Any) -> Any:
        raise TypeError("a formula has no values yet")

    def __bool__(self) -> bool:
        raise TypeError("a formula has no single truth value")

    def clip(self, min: Any = None, max: Any = None) -> "Columns":
        return Columns(column.clip(min, max) for column in self.T)

    def prod(self, axis: int) -> Formula:
        return self._reduce(operator.mul, axis)

    def sum(self, axis: int) -> Formula:
        return self._reduce(operator.add, axis)

    def _reduce(self, operation: Any, axis: int) -> Formula:
        if axis not in (1, -1):
            raise TypeError("only columns can be combined")
        return reduce(operation, self.T)
