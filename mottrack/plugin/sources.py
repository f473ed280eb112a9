"""The identity of a component's code, found by reading its source files and importing nothing."""

import ast
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path

from mottrack.digests import digest

_OURS = ("mottrack", "mottrack_plugins")


def source_digest(target: object, with_libraries: bool = True) -> str:
    """The digest of the module that defines `target`, and of the code that this imports, however indirectly.

    Its own package, mottrack and files outside site-packages count by their content, so that an edit to a helper is
    noticed. Installed libraries count by their version.
    """
    while isinstance(target, partial):
        target = target.func
    module = inspect.getmodule(target)
    if module is None or not module.__file__:
        return ""
    own = module.__name__.partition(".")[0]
    files, libraries = {Path(module.__file__)}, set()
    unread, locate, modules_at = list(files), cache(_locate), cache(_modules_at)
    while unread:
        file = unread.pop()
        for level, name in _imports(file):
            top, *rest = name.split(".")
            root = file.parents[level - 1] / top if level else locate(top)
            if root is None:
                continue
            if not level and top not in (own, *_OURS) and _is_installed(root):
                libraries.add(top)
                continue
            found = modules_at(root, *rest)
            unread += found - files
            files |= found
    versions = {name: _version(name) for name in libraries if with_libraries}
    return digest(sorted(digest(file.read_bytes()) for file in files), versions)


@cache
def loaded_source_digest(target: Callable[..., object]) -> str:
    """`source_digest`, worked out once in a process. For code that is not loaded again when it is edited."""
    return source_digest(target)


def core_digest() -> str:
    """The digest of every module of mottrack itself."""
    return digest(sorted(digest(file.read_bytes()) for file in Path(__file__).parents[1].rglob("*.py")))


@cache
def _version(name: str) -> str | None:
    return next((found.version for found in distributions(name=name)), None)


def _imports(file: Path) -> list[tuple[int, str]]:
    return _parse_imports(file.read_bytes()) if file.suffix == ".py" else []


@cache
def _parse_imports(source: bytes) -> list[tuple[int, str]]:
    """The level and dotted name of everything that could be an imported module, inside functions too."""
    names: list[tuple[int, str]] = []
    for node in _statements(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [(node.level, ".".join(filter(None, (node.module, alias.name)))) for alias in node.names]
            names += [(node.level, node.module)] if node.module else []
    return names


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Several times quicker than `ast.walk`, since expressions hold no imports."""
    for part in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, part, ()):
            yield child
            yield from _statements(child)


def _locate(top: str) -> Path | None:
    """The folder of a top-level package, or a module's path without its suffix. None for the standard library."""
    if top in sys.stdlib_module_names or top == "__main__":
        return None
    # `find_spec` refuses a module that was put into sys.modules without a spec.
    spec = getattr(sys.modules[top], "__spec__", None) if top in sys.modules else find_spec(top)
    if spec is None:
        return None
    if spec.submodule_search_locations:
        return Path(next(iter(spec.submodule_search_locations)))
    return Path(spec.origin).with_suffix("") if spec.origin else None


def _modules_at(root: Path, *names: str) -> set[Path]:
    path = os.path.join(root, *names)  # noqa: PTH118 - several times quicker, and most names are not modules
    return {Path(file) for file in (f"{path}.py", f"{path}/__init__.py") if os.path.isfile(file)}  # noqa: PTH113


def _is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
