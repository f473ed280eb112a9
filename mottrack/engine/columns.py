"""Formulas side by side, so that a cost written on (N, 4) arrays of boxes compiles too."""

import operator
from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np

from mottrack.engine.formula import Formula


class Columns(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands in for an (N, k) array. Anything that mixes its rows raises TypeError."""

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
