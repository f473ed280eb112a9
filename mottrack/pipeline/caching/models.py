"""Detectors and embedders as the cache sees them: a key that needs no model, and a model that is loaded on demand."""

from pathlib import Path
from typing import Any

from mottrack.data.files import digest_files
from mottrack.devices import numerics
from mottrack.digests import digest
from mottrack.plugin.component import Choice
from mottrack.plugin.detectors import Detector, network_options
from mottrack.plugin.embedders import Embedder
from mottrack.plugin.sources import loaded_source_digest, source_digest


class Models:
    """Remembers keys and loaded models for the length of one run."""

    def __init__(self, device: str = "auto") -> None:
        self.device = device
        self._keys: dict[tuple[str, str], str] = {}
        self._loaded: dict[str, Any] = {}

    def key(self, choice: Choice) -> str:
        """The digest of everything on the component's side that changes its output."""
        component = choice.component
        if (name := (component.kind, choice.spec)) not in self._keys:
            self._keys[name] = digest(
                [component.kind, component.entry.name, component.entry.version],
                [source_digest(component.factory), loaded_source_digest(_runner(choice))],
                {option: _by_content(value) for option, value in network_options(choice).items()},
                digest_files(choice.weights().files),
                numerics(self.device) if uses_device(choice) else "cpu",
            )
        return self._keys[name]

    def load(self, choice: Choice) -> Any:
        if (key := self.key(choice)) not in self._loaded:
            self._loaded[key] = _runner(choice)(choice, self.device)
        return self._loaded[key]


def uses_device(choice: Choice) -> bool:
    """Whether the component runs a network: its factory asks for the device."""
    return "device" in choice.bind(device=None).keywords


def _runner(choice: Choice) -> Any:
    return Detector if choice.component.kind == "detector" else Embedder


def _by_content(value: Any) -> Any:
    """A file counts by what it holds, so that moving it costs nothing."""
    return digest_files([value]) if isinstance(value, Path) and value.is_file() else value
