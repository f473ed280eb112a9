"""What every process of a run needs in order to turn a SPEC into the same component."""

import uuid
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from mottrack.engine.protocol import Tracker
from mottrack.pipeline.caching.models import Models
from mottrack.plugin.component import Choice
from mottrack.plugin.registry import Registry, load_registry
from mottrack.plugin.spec import locate
from mottrack.plugin.trackers import create_tracker


@dataclass(frozen=True)
class Toolbox:
    """Small and picklable. Each process loads the registry and the models once for each run.

    Attributes:
        folder: What the paths in a SPEC are relative to.
    """

    plugins: tuple[Path, ...] = ()
    folder: Path = field(default_factory=Path.cwd)
    device: str = "auto"
    run: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def registry(self) -> Registry:
        return _open(self)[0]

    @property
    def models(self) -> Models:
        return _open(self)[1]

    def close(self) -> None:
        """Let go of the models that this process has loaded."""
        _open.cache_clear()

    def choose(self, kind: str, spec: str) -> Choice:
        return self.registry.choose(kind, locate(spec, self.folder))

    def create_tracker(self, spec: str, **options: object) -> Tracker:
        return create_tracker(locate(spec, self.folder), device=self.device, registry=self.registry, **options)  # type: ignore[arg-type]


@lru_cache(maxsize=1)
def _open(toolbox: Toolbox) -> tuple[Registry, Models]:
    return load_registry(toolbox.plugins), Models(toolbox.device)
