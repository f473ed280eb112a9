"""The random draws that scenes and detectors are made of."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from mottrack.api import cached

Array = NDArray[Any]
Item = TypeVar("Item")


class Chance(np.random.Generator):
    def __init__(self, *seed: int) -> None:
        super().__init__(np.random.PCG64(seed))

    def happens(self, probability: float) -> bool:
        return self.random() < probability

    def between(self, low: float, high: float, size: Any = None) -> Any:
        """A value that is as likely to lie from 1 to 2 as from 10 to 20."""
        return np.exp(self.uniform(math.log(low), math.log(high), size))

    def one_of(self, items: Sequence[Item], weights: Sequence[float]) -> Item:
        return items[self.choice(len(items), p=np.divide(weights, sum(weights)))]

    def factors(self, deviation: float, size: Any) -> Array:
        return np.exp(self.normal(0, deviation, size))

    def wander(self, shape: tuple[int, ...], steps: float, smooth: float = 0.0) -> Array:
        """Noise of variance 1 that forgets itself in `steps` along the first axis, and is eased over `smooth`."""
        kept, eased = (math.exp(-1 / max(span, 1e-3)) for span in (steps, smooth))
        noise = self.standard_normal((shape[0] + 1, math.prod(shape[1:])), np.float32)
        return _follow(noise, kept, eased).reshape(shape)

    def spells(self, shape: tuple[int, ...], steps: float, share: Any) -> Array:
        """Flags that are on for `share` of the time, in runs of about `steps`."""
        level = self.wander(shape, 2 * steps, steps / 2)
        return level > np.log(1 / np.clip(share, 1e-6, 1 - 1e-6) - 1) / 1.75  # close to the normal quantile


@cached()
def _follow(noise: Array, kept: float, eased: float) -> Array:
    variance = (1 - eased) * (1 + kept * eased) / ((1 + eased) * (1 - kept * eased))
    values, rough, smoothed = np.empty(noise[1:].shape), noise[0] * 1.0, noise[0] * math.sqrt(variance)
    for step in range(len(values)):
        for at in range(len(rough)):
            rough[at] = kept * rough[at] + math.sqrt(1 - kept * kept) * noise[step + 1, at]
            smoothed[at] = eased * smoothed[at] + (1 - eased) * rough[at]
            values[step, at] = smoothed[at] / math.sqrt(variance)
    return values
