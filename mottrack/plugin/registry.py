"""Finds components through entry points and plugin files."""

import importlib.util
import logging
import sys
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from mottrack.errors import InputError, PluginError, suggest
from mottrack.plugin import hooks
from mottrack.plugin.component import Choice, Component
from mottrack.plugin.entry import Entry
from mottrack.plugin.spec import parse_spec

log = logging.getLogger(__name__)


class Registry:
    """The installed components, plus those of `files`.

    Attributes:
        broken: For each plugin that could not be loaded, what went wrong. The others keep working.
    """

    def __init__(self, files: Iterable[str | Path] = ()) -> None:
        self.files = tuple(dict.fromkeys(Path(file).expanduser().resolve() for file in files))
        self.broken: list[str] = []
        self._components: dict[tuple[str, str], list[Component]] = defaultdict(list)
        # pluggy's own loader stops at the first plugin that raises.
        providers: dict[object, str] = {}
        for point in entry_points(group="mottrack"):
            package = point.dist
            if package and package not in providers:
                providers[package] = "{Name} {Version}".format_map(package.metadata)
            self._add(providers.get(package, point.module), point.load)
        for file in self.files:
            if not file.is_file():
                raise InputError(f"The plugin file {file} does not exist.")
            if self._add(str(file), partial(_import_file, file)) == []:
                log.warning("The plugin %s announces nothing. Does each hook have @mottrack.hookimpl?", file)

    def _add(self, provider: str, load: Callable[[], object]) -> list[Component] | None:
        """Returns what the plugin announces, or None if it is broken."""
        manager = pluggy.PluginManager("mottrack")
        manager.add_hookspecs(hooks)
        try:
            manager.register(load())
            manager.check_pending()
            found = [
                Component(kind, entry, provider)
                for kind, hook in hooks.HOOKS.items()
                for entries in getattr(manager.hook, hook)()
                for entry in entries
            ]
            if not all(isinstance(component.entry, Entry) for component in found):
                raise TypeError("a hook must yield mottrack.Entry objects")
        except (Exception, SystemExit) as error:
            self.broken.append(f"The plugin {provider} is broken and was skipped: {type(error).__name__}: {error}")
            log.warning("%s", self.broken[-1])
            return None
        for component in found:
            self._components[component.kind, component.entry.name].append(component)
        return found

    def components(self, kind: str | None = None) -> list[Component]:
        """Every component, or those of one kind. Names that clash appear once per provider."""
        found = (component for group in self._components.values() for component in group)
        return sorted((c for c in found if kind in (None, c.kind)), key=lambda c: c.entry.name)

    def find(self, kind: str, name: str) -> Component:
        found = self._components.get((kind, name)) or self._components.get((kind, name.lower()))
        if not found:
            names = (component.entry.name for component in self.components(kind))
            raise InputError("\n".join([f"There is no {kind} named {name!r}. {suggest(name, names)}", *self.broken]))
        if len(found) > 1:
            providers = " and by ".join(component.provider for component in found)
            raise PluginError(f"The {kind} {name!r} is provided by {providers}. Rename or remove one.")
        return found[0]

    def stands_for(self, kind: str, spec: str) -> str | None:
        """The SPEC behind a name of the user's, or None for a Python object. A SPEC stands for itself."""
        return spec

    def choose(self, kind: str, spec: str, options: Mapping[str, Any] | None = None) -> Choice:
        """Resolve a SPEC. `options` override those in its text."""
        return self.choose_installed(kind, spec, options)

    def choose_installed(self, kind: str, spec: str, options: Mapping[str, Any] | None = None) -> Choice:
        """`choose`, without regard to the user's own names."""
        name, given = parse_spec(spec)
        return self.find(kind, name).choose({**given, **(options or {})})


@cache
def _installed() -> Registry:
    return Registry()


def load_registry(files: str | Path | Iterable[str | Path] = ()) -> Registry:
    """The registry for these plugin files. Files are read afresh, so that an edit is never missed."""
    files = (files,) if isinstance(files, str | Path) else tuple(files)
    return Registry(files) if files else _installed()


def _import_file(file: Path) -> ModuleType:
    name = f"mottrack_plugin_{zlib.crc32(bytes(file)):08x}"
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, None, origin=str(file)))
    module.__file__ = str(file)
    sys.modules[name] = module
    # Compiled from source, since Python's bytecode cache misses a same-size edit within one second.
    code = compile(file.read_bytes(), file, "exec")
    try:
        exec(code, module.__dict__)
    except ModuleNotFoundError as error:
        neighbour = file.parent / str(error.name)
        if neighbour.is_dir() or neighbour.with_suffix(".py").is_file():
            raise ModuleNotFoundError(f"{error}. To import from its folder, set PYTHONPATH={file.parent}") from error
        raise
    import cloudpickle

    cloudpickle.register_pickle_by_value(module)  # so that a tracker from this file unpickles in any process
    return module
