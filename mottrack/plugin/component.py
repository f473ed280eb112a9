"""An announced component, and a choice of its options."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from mottrack import extras
from mottrack.errors import InputError, MottrackError, PluginError, suggest
from mottrack.plugin.entry import Entry, Target, Weights
from mottrack.plugin.options import REQUIRED, Option, read_options
from mottrack.plugin.spec import format_spec

# Kinds that are plain functions, and how many inputs precede their options.
_INPUT_COUNTS = {"cost": 1, "filter": 2, "post": 2, "dataset": 1}

# Options that the core gives to every component of a kind.
_SHARED_OPTIONS = {
    "tracker": [Option("classes", str, "separate", help="separate, ignore, or groups such as car+truck/person+rider")],
    "detector": [
        Option("min_score", float, 0.1, help="leave out boxes that score lower"),
        Option("classes", str, None, optional=True, help="to keep, with any new names: person+car+truck:car, or all"),
    ],
    "cost": [Option("limit", float, None, optional=True, help="a pair must cost less; overrides the cost's own limit")],
}


@dataclass(frozen=True)
class Component:
    """An entry with its kind and provider. Nothing is imported until `factory` or `options` is read."""

    kind: str
    entry: Entry
    provider: str

    def __str__(self) -> str:
        return f"{self.kind} {self.entry.name!r}"

    @cached_property
    def factory(self) -> Callable[..., Any]:
        return self.load(self.entry.target)

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.factory)

    @cached_property
    def options(self) -> dict[str, Option]:
        try:
            return read_options(self.factory, skip=_INPUT_COUNTS.get(self.kind, 0))
        except (NameError, TypeError, ValueError) as error:
            raise PluginError(f"Cannot read the options of {self} from {self.provider}: {error}") from error

    @property
    def takes_any_option(self) -> bool:
        """A factory with ``**options: str`` gets the options that it does not name as text, to check by itself."""
        return any(
            one.kind is one.VAR_KEYWORD and one.annotation in (str, "str") for one in self.signature.parameters.values()
        )

    @property
    def is_built_in(self) -> bool:
        return self.provider.partition(" ")[0] == "mottrack"

    def load(self, target: Target) -> Callable[..., Any]:
        extras.require(self.entry.extra, f"The {self}")
        try:
            return pkgutil.resolve_name(target) if isinstance(target, str) else target
        except Exception as error:
            raise self.failure(error) from error

    def failure(self, error: Exception) -> PluginError:
        """Name this component as the source of `error`."""
        lacks_extra = isinstance(error, ImportError) and self.entry.extra
        advice = f"\nRun: {extras.install_command(self.entry.extra)}" if lacks_extra else ""
        return self.fault(f"failed: {type(error).__name__}: {error}{advice}")

    def fault(self, what: str) -> PluginError:
        return PluginError(f"The {self} from {self.provider} {what}")

    @property
    def all_options(self) -> dict[str, Option]:
        """Its own options, then those that every component of its kind has."""
        shared = {option.name: option for option in _SHARED_OPTIONS.get(self.kind, ())}
        return self.options | {name: option for name, option in shared.items() if name not in self.options}

    def choose(self, given: Mapping[str, Any]) -> "Choice":
        """Check and convert `given`."""
        options = self.all_options
        values = {name: option.default for name, option in options.items()}
        for name, value in given.items():
            if name not in options and not self.takes_any_option:
                raise InputError(f"The {self} has no option {name!r}. {suggest(name, options)}")
            values[name] = options[name].checked(value, f"The {self}") if name in options else str(value)
        if missing := [name for name, value in values.items() if value is REQUIRED]:
            raise InputError(f"The {self} needs {format_spec(self.entry.name, dict.fromkeys(missing, '...'))}")
        return Choice(self, values, format_spec(self.entry.name, {name: values[name] for name in given}))


@dataclass(frozen=True)
class Choice:
    """A component with every option resolved.

    Attributes:
        options: All options, defaults included.
        spec: The name with only the options that were given.
    """

    component: Component
    options: Mapping[str, Any]
    spec: str

    def takes(self, name: str) -> bool:
        """Whether the factory names this parameter. One that takes ``device`` is taken to run a network."""
        return name in self.component.signature.parameters

    def bind(self, **supplied: Any) -> "partial[Any]":
        """The factory with its options filled in, and those of `supplied` that it names."""
        arguments = {key: value for key, value in {**self.options, **supplied}.items() if self.takes(key)}
        unnamed = {key: value for key, value in self.options.items() if key not in self.component.all_options}
        return partial(self.component.factory, **unnamed | arguments)

    def create(self, **supplied: Any) -> Any:
        try:
            return self.bind(**supplied)()
        except MottrackError:
            raise
        except Exception as error:
            raise self.component.failure(error) from error

    def weights(self) -> Weights:
        """What the entry declares, or else the files that the options name."""
        entry = self.component.entry
        if entry.weights is not None:
            return self.component.load(entry.weights)(dict(self.options))
        paths = (Path(value) for value in self.options.values() if isinstance(value, str | Path))
        return Weights(tuple(path for path in paths if path.is_file()), entry.trained_on)
