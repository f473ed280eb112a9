"""Real arrays for a cost or rule that could not be compiled."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mottrack.engine.formula import Formula
from mottrack.engine.kernels.layout import Array
from mottrack.engine.kernels.operations import Op
from mottrack.engine.pairs import Box, Detections, Scene

if TYPE_CHECKING:
    from mottrack.engine.machine import Machine


class Live:
    """Mirrors a `Pairs`, `Tracks` or `Detections`, and computes each attribute as a fresh array."""

    def __init__(self, symbol: Any, machine: "Machine", count: int) -> None:
        self._symbol, self._machine, self._count = symbol, machine, count

    def __len__(self) -> int:
        return self._count

    def __getattr__(self, name: str) -> Any:
        return self._realise(getattr(self._symbol, name))

    def _realise(self, value: Any) -> Any:
        if isinstance(value, Formula):
            if value.operation is Op.COSINE_DISTANCE:
                self._require_memory()
            return self._machine.evaluate(value)
        if isinstance(value, Box | Scene):
            return Live(value, self._machine, self._count)
        if isinstance(value, tuple):
            return tuple(map(self._realise, value))
        return (lambda *args, **options: self._realise(value(*args, **options))) if callable(value) else value

    def _require_memory(self) -> None:
        if self._machine.program.memory is None:
            raise TypeError("it reads appearance, so decorate it with @declare_cost(appearance=True)")

    def _owners(self, side: str) -> Array:
        return self._machine.state.pairs[side][: self._count]

    @property
    def boxes(self) -> Array:
        """(N, 4) x1, y1, x2, y2."""
        first, state = self._symbol.x1, self._machine.state
        if first.operation is Op.SCENE:
            return np.stack((self.x1, self.y1, self.x2, self.y2), axis=1)
        side, records = ("track", state.tracks) if first.operation is Op.TRACK else ("detection", state.detections)
        columns = records.view(np.float64).reshape(len(records), -1)
        return columns[:, first.a : first.a + 4].take(self._owners(side), axis=0)

    @property
    def embedding(self) -> Array:
        """(N, E) A detection's embedding, or the newest in a track's memory; zeros when there is none."""
        self._require_memory()
        state = self._machine.state
        if isinstance(self._symbol, Detections):
            vectors = state.vectors[self._owners("detection")]
        else:
            tracks = self._owners("track")
            newest = (state.tracks["remembered"][tracks] - 1) % state.memory.shape[1]
            vectors = state.memory[state.tracks["slot"][tracks], newest]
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
