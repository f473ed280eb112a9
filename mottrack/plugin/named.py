"""Methods under names of the user's choosing: SPECs, and classes, functions and objects from a script or a notebook."""

import copy
import inspect
import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cloudpickle

from mottrack.data.files import cache_folder
from mottrack.digests import digest
from mottrack.errors import InputError
from mottrack.plugin.component import Choice, Component
from mottrack.plugin.entry import Entry
from mottrack.plugin.registry import Registry
from mottrack.plugin.sources import outside_digest

Names = Mapping[tuple[str, str], Any]  # what each stands for, by kind and name

PROVIDER = "your Python code"
_FUNCTION_KINDS = ("cost", "filter", "post")


@contextmanager
def shared_names(names: Names) -> Iterator[Path | None]:
    """A file from which each process reads `names` once, since a network is too large to send with each call."""
    if not names:
        yield None
        return
    packed = {key: value if isinstance(value, str) else _pickled(*key, value) for key, value in names.items()}
    cache_folder().mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".run-", dir=cache_folder()) as folder:  # only this user can open it
        path = Path(folder, "names").absolute()
        path.write_bytes(pickle.dumps(packed))
        yield path


def _pickled(kind: str, name: str, value: Any) -> bytes:
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise InputError(f"The {kind} {name} cannot be copied for each sequence: {error}. Pass its class.") from error


class NamedRegistry(Registry):
    """Also knows the names in a file of `shared_names`. They hide installed components of the same name."""

    def __init__(self, files: tuple[Path, ...], names: Path) -> None:
        super().__init__(files)
        self._named: dict[tuple[str, str], str | bytes] = pickle.loads(names.read_bytes())
        self._objects: dict[tuple[str, str], Component] = {}

    def stands_for(self, kind: str, spec: str) -> str | None:
        meaning = self._named.get((kind, spec), spec)
        return meaning if isinstance(meaning, str) else None

    def choose(self, kind: str, spec: str, options: Mapping[str, Any] | None = None) -> Choice:
        meaning = self._named.get((kind, spec), spec)
        if isinstance(meaning, str):
            return self.choose_installed(kind, meaning, options)
        if (kind, spec) not in self._objects:  # unpickled only where it is used, since that may import torch
            self._objects[kind, spec] = Component(kind, self._entry(kind, spec, meaning), PROVIDER)
        return self._objects[kind, spec].choose(options or {})

    def _entry(self, kind: str, name: str, pickled: bytes) -> Entry:
        value = pickle.loads(pickled)
        is_code = inspect.isclass(value) or inspect.isroutine(value)
        entry = Entry(name, value, version=digest(pickled, outside_digest(value if is_code else type(value))))
        if kind == "embedder" and not is_code and hasattr(value, "state_dict"):
            run = self.find("embedder", "module").factory
            return replace(entry, target=lambda device: run(value, device))
        return entry if kind in _FUNCTION_KINDS or _is_factory(value) else replace(entry, target=_copier(value))


def _is_factory(value: Any) -> bool:
    return inspect.isclass(value) or (
        callable(value) and not any(hasattr(value, verb) for verb in ("update", "encode", "detect"))
    )


def _copier(value: Any) -> Callable[[], Any]:
    """Each sequence starts from the object as it was given."""
    return lambda: copy.deepcopy(value)
