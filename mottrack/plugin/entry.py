"""What a plugin announces about a component."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Target = str | Callable[..., Any]


@dataclass(frozen=True)
class Entry:
    """One component, described without importing it.

    Attributes:
        name: The name in a SPEC.
        target: Its factory, or a lazy ``"module:attr"``. The annotated keyword arguments are the options.
        summary: One line for ``mottrack list``.
        reference: The paper or page that defines it.
        trained_on: What its default weights were trained on.
        needs: What it needs to run, such as ``"embeddings"`` or ``"weights"``. A detector is given what it lists
            of ``"pictures"``, ``"truth"``, ``"public"`` and ``"previous"``.
        extra: The pip extra of mottrack that installs its libraries.
        version: Raise it when results change for a reason that the source does not show.
        weights: Takes the resolved options as a dict and returns `Weights`, without loading a network.
            Only needed for weights that no option names by path.
    """

    name: str
    target: Target
    summary: str = ""
    reference: str = ""
    trained_on: str = ""
    needs: tuple[str, ...] = ()
    extra: str = ""
    version: str = "1"
    weights: Target | None = None


@dataclass(frozen=True)
class Weights:
    """The weights that a set of options selects.

    Attributes:
        files: Their checksums enter the cache key and the run record.
        trained_on: Shown in reports.
        footage: What they learned from, so that a row scored on it is marked: each sequence's `Pictures.digest`,
            its `label_fingerprints`, or both.
    """

    files: tuple[Path, ...]
    trained_on: str = ""
    footage: tuple[str, ...] = ()
