"""What a component's results may depend on: its code, found without importing any, and the files that it reads."""

import ast
import inspect
import json
import os
import re
import subprocess
import sys
import sysconfig
import threading
from collections.abc import Iterable, Iterator
from functools import cache, partial
from importlib.metadata import distributions, packages_distributions
from importlib.util import find_spec, source_from_cache
from pathlib import Path
from types import ModuleType
from typing import Any

from mottrack.data.files import cache_folder
from mottrack.digests import digest

LIBRARIES = ("mottrack", "numpy", "numba", "scipy", "trackeval")
PICTURE_LIBRARIES = (
    "opencv-python", "pillow", "av", "torch", "torchvision", "onnxruntime", "torchreid", "kornia", "timm", "mmdet",
    "transformers",
)  # fmt: skip

_OURS = ("mottrack", "mottrack_plugins")
_BYTECODE = re.compile(r"__pycache__.[^.]+\.[^.]+\.pyc$")
_watching = threading.local()


def source_digest(target: object, with_libraries: bool = True) -> str:
    """The digest of the module that defines `target`, and of the code that this imports, however indirectly.

    Its own package and files outside site-packages count by their content, so that an edit to a helper is noticed.
    Installed libraries count by their version, and mottrack does not count.
    """
    files, libraries = _reach(target)
    versions = {name: _version(name) for name in libraries if with_libraries}
    return digest(sorted(digest(file.read_bytes()) for file in files), versions) if files else ""


def imported_versions(target: object) -> dict[str, str]:
    """The version of each installed library that the code of `target` imports."""
    names = sorted(_reach(target)[1])
    # A module is seldom named unlike its package, as cv2 is, and finding those is slow.
    packages = _packages() if not _is_ours(target) and not all(map(_version, names)) else {}
    return library_versions(package for name in names for package in packages.get(name, [name]))


def commit_of(target: object) -> str | None:
    """The git commit of the code of `target`, with ``-dirty`` if tracked files have changed since. None outside git."""
    if (module := _module_of(target)) is None:
        return None
    if _is_installed(file := Path(str(module.__file__))):
        packages = _packages().get(module.__name__.partition(".")[0], ())
        origins = (found.read_text("direct_url.json") for name in packages for found in distributions(name=name))
        return json.loads(next(filter(None, origins), "{}")).get("vcs_info", {}).get("commit_id")
    git = ["git", "-C", str(file.parent), "--no-optional-locks"]
    try:
        subprocess.run([*git, "ls-files", "--error-unmatch", "--", file.name], check=True, capture_output=True)
        described = [*git, "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        return subprocess.run(described, check=True, capture_output=True, text=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None


def _unwrapped(target: Any) -> Any:
    return _unwrapped(target.func) if isinstance(target, partial) else target


def _module_of(target: object) -> ModuleType | None:
    """None where there is no file, as in a notebook."""
    module = inspect.getmodule(_unwrapped(target))
    return module if Path(getattr(module, "__file__", None) or "").is_file() else None


def _is_ours(target: object) -> bool:
    return str(getattr(_unwrapped(target), "__module__", "")).partition(".")[0] in _OURS


_packages = cache(packages_distributions)


def _reach(target: object) -> tuple[set[Path], set[str]]:
    """The source files that count by their content, and the modules of the libraries that count by their version."""
    if (module := _module_of(target)) is None:
        return set(), set()
    own = module.__name__.partition(".")[0]
    files, libraries = {Path(str(module.__file__))}, set()
    unread, locate, modules_at = list(files), cache(_locate), cache(_modules_at)
    while unread:
        file = unread.pop()
        for level, name in _imports(file):
            top, *rest = name.split(".")
            root = file.parents[level - 1] / top if level else locate(top)
            if root is None or (not level and top != own and top in _OURS):
                continue
            if not level and top != own and _is_installed(root):
                libraries.add(top)
                continue
            found = modules_at(root, *rest)
            unread += found - files
            files |= found
    return files, libraries


def outside_digest(target: Any) -> str:
    """The name and the source of a class or function from outside mottrack. Empty for mottrack's own."""
    name = getattr(_unwrapped(target), "__qualname__", "")
    return "" if _is_ours(target) else digest(name, source_digest(target))


@cache
def core_digest() -> str:
    """The digest of every module of mottrack and its built-in plugins."""
    files = (file for name in _OURS if (root := _locate(name)) for file in root.rglob("*.py"))
    return digest(sorted(digest(file.read_bytes()) for file in files))


@cache
def installation_digest() -> str:
    """It changes when mottrack is edited or upgraded, or a library that computes its results is."""
    return digest(core_digest(), library_versions(LIBRARIES + PICTURE_LIBRARIES))


def library_versions(names: Iterable[str]) -> dict[str, str]:
    return {name: version for name in names if (version := _version(name))}


class FileReads:
    """The files that Python opens for reading inside ``with``, on that thread. Libraries' own files are left out."""

    def __init__(self) -> None:
        self._opened: set[str] = set()
        self._files: set[Path] = set()
        _listen_for_opens()

    def __enter__(self) -> None:
        _watching.paths = self._opened

    def __exit__(self, *_: object) -> None:
        _watching.paths = None

    def files(self) -> set[Path]:
        roots = [sysconfig.get_path("stdlib"), "/proc", "/sys", "/dev", cache_folder(), *map(_locate, _OURS)]
        others = [Path(root).resolve() for root in roots if root]
        while self._opened:
            name = self._opened.pop()
            path = Path(source_from_cache(name) if _BYTECODE.search(name) else name).resolve()
            if not _is_installed(path) and not any(map(path.is_relative_to, others)) and path.is_file():
                self._files.add(path)
        return self._files


@cache
def _listen_for_opens() -> None:
    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (paths := getattr(_watching, "paths", None)) is not None:
            path, _, flags = arguments
            if not isinstance(path, int) and not flags & (os.O_WRONLY | os.O_RDWR):
                paths.add(os.path.abspath(os.fsdecode(path)))  # noqa: PTH100

    sys.addaudithook(hear)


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
