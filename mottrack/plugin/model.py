"""What detectors and embedders have in common: a plugin's object, run in batches and blamed for its own faults."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from threading import Lock
from typing import Any, TypeVar

import numpy as np

from mottrack.devices import Batcher, numerics
from mottrack.errors import InputError, MottrackError, PluginError
from mottrack.plugin.component import Choice
from mottrack.plugin.sources import FileReads
from mottrack.progress import heartbeat

T = TypeVar("T")


class Model:
    """`supplied` holds the data's ``fps`` and ``class_names``, for a factory that names them.

    Threads may share one, and take turns at its network. A pickle holds its options, and loads the weights again.

    Attributes:
        model: What the factory gave.
        reads: The files that it has read. None for a built-in plugin, which declares them.
    """

    batcher: Batcher

    def __init__(self, choice: Choice, device: str, **supplied: Any) -> None:
        numerics(device)  # refuses a mistyped device, even for a plugin that takes none
        self.choice, self._arguments, self._turn = choice, (device, supplied), Lock()
        self.device = device if choice.takes("device") else "cpu"
        self.reads = None if choice.component.is_built_in else FileReads()
        with self.reads or nullcontext():
            self.model = choice.create(device=device, **supplied)

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle  # the factory may be from a plugin file

        choice = replace(self.choice, component=replace(self.choice.component))  # without what it has loaded
        return _load_again, (cloudpickle.dumps((type(self), choice, *self._arguments)),)

    def _run(self, function: Callable[[Any], T], items: Any) -> list[T]:
        """The result of `function` for each batch of `items`."""

        def watched(batch: Any) -> T:
            heartbeat()
            with self.reads or nullcontext():
                return function(batch)

        try:
            with self._turn:
                return self.batcher.run(watched, items)
        except MottrackError:
            raise
        except Exception as error:
            raise self.choice.component.failure(error) from error

    def _broken(self, what: str) -> PluginError:
        return self.choice.component.fault(f"{what.rstrip('.')}.")


def _load_again(saved: bytes) -> Any:
    kind, choice, device, supplied = pickle.loads(saved)
    return kind(choice, device, **supplied)


def batches(
    items: Iterable[T], fits: Callable[[list[T], T], bool], is_full: Callable[[list[T]], bool]
) -> Iterator[list[T]]:
    """Runs of consecutive items. If `items` raises an error, those before it are yielded first."""
    batch: list[T] = []
    try:
        for item in items:
            if batch and not fits(batch, item):
                yield batch
                batch = []
            batch.append(item)
            if is_full(batch):
                yield batch
                batch = []
    except Exception:
        if batch:
            yield batch
        raise
    if batch:
        yield batch


def checked_image(image: Any) -> Any:
    image = image if hasattr(image, "detach") else np.asarray(image)
    if image.ndim != 3 or image.shape[2] != 3 or not str(image.dtype).endswith("uint8"):
        raise InputError(
            f"A picture must be (height, width, 3) uint8 RGB; this one is {tuple(image.shape)} {image.dtype}."
        )
    return image
