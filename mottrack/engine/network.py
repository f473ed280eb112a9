"""A small learned function that rules can call, and that runs in the kernel."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mottrack.engine.compiler.formula import Formula, formula
from mottrack.engine.kernels.layout import NETWORK, NETWORK_INPUTS
from mottrack.engine.kernels.operations import Op


class Network:
    """A perceptron with up to 48 inputs, two hidden layers of 32 ReLUs and one output.

    Args:
        layers: Three matrices, (inputs + 1, 32), (33, 32) and (33, 1), each with its bias as the last row.
    """

    traceable = True

    def __init__(self, layers: Sequence[NDArray[np.float32]]) -> None:
        self._layers = first, second, last = tuple(np.array(layer, np.float32) for layer in layers)
        self.record = np.zeros((), NETWORK)
        self.record["count"], self.record["width"] = len(first) - 1, len(second) - 1
        self.record["first"][: len(first) - 1], self.record["first"][NETWORK_INPUTS] = first[:-1], first[-1]
        self.record["second"], self.record["last"][: len(last)] = second, last[:, 0]

    def __call__(self, *inputs: Any) -> Any:
        if len(inputs) != self.record["count"]:
            raise ValueError(f"the network takes {self.record['count']} inputs, not {len(inputs)}")
        if any(isinstance(value, Formula) for value in inputs):
            return Formula(Op.NETWORK, *map(formula, inputs), note=self)
        values = np.stack(np.broadcast_arrays(*inputs), axis=-1)
        for index, layer in enumerate(self._layers):
            values = (np.maximum(values, 0) if index else values) @ layer[:-1] + layer[-1]
        return values[..., 0]
