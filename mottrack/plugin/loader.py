"""Turns a SPEC into the same component in every process of a run."""

import uuid
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from mottrack.data.sequence import Sequence
from mottrack.digests import digest
from mottrack.plugin.component import Choice
from mottrack.plugin.detectors import Detector
from mottrack.plugin.embedders import Embedder
from mottrack.plugin.named import NamedRegistry
from mottrack.plugin.registry import Registry, load_registry
from mottrack.plugin.spec import locate


@dataclass(frozen=True)
class Loader:
    """Small and picklable. Each process loads the plugin files and the models once for each run.

    Attributes:
        folder: What the paths in a SPEC are relative to.
        names: The file of the user's own names for methods; see `named`.
    """

    plugins: tuple[Path, ...] = ()
    folder: Path = field(default_factory=Path.cwd)
    device: str = "auto"
    names: Path | None = None
    run: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def registry(self) -> Registry:
        return _loaded(self)[0]

    def choose(self, kind: str, spec: str) -> Choice:
        return self.registry.choose(kind, locate(spec, self.folder))

    def load(self, choice: Choice, sequence: Sequence) -> Any:
        """The `Detector` or `Embedder` to run on this sequence."""
        kind, supplied, models = choice.component.kind, supplied_to(choice, sequence), _loaded(self)[1]
        known = models.get((kind, choice.spec))
        if known is None or known[0] != digest(supplied):
            model = (Detector if kind == "detector" else Embedder)(choice, self.device, **supplied)
            known = models[kind, choice.spec] = digest(supplied), model
        return known[1]

    def close(self) -> None:
        """Let go of the models that this process has loaded."""
        _loaded.cache_clear()


def supplied_to(choice: Choice, sequence: Sequence) -> dict[str, Any]:
    """What the component's factory asks to know of the data."""
    known = {"fps": sequence.fps, "class_names": dict(sequence.class_names)}
    return {name: value for name, value in known.items() if choice.takes(name)}


@lru_cache(maxsize=1)
def _loaded(loader: Loader) -> tuple[Registry, dict[tuple[str, str], tuple[str, Any]]]:
    return NamedRegistry(loader.plugins, loader.names) if loader.names else load_registry(loader.plugins), {}
