"""The SPEC syntax: ``name`` or ``name:key=value,key=value``."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mottrack.errors import InputError

# A comma only separates when an option follows, so that paths may hold commas.
_SEPARATOR = re.compile(r",(?=\s*[A-Za-z_][\w-]*\s*=)")


def parse_spec(spec: str) -> tuple[str, dict[str, str]]:
    """Split a SPEC into its name and its options, still as text."""
    name, _, rest = spec.partition(":")
    options: dict[str, str] = {}
    for item in _SEPARATOR.split(rest) if rest.strip() else ():
        key, equals, value = item.partition("=")
        key = key.strip().replace("-", "_")
        if not equals:
            raise InputError(f"{spec!r}: write options as {name}:key=value,key=value; {item!r} has no '='.")
        if key in options:
            raise InputError(f"{spec!r} sets {key!r} twice.")
        options[key] = value.strip()
    return name.strip(), options


def format_spec(name: str, options: Mapping[str, Any]) -> str:
    """The inverse of `parse_spec`."""
    items = (
        f"{key}={str(value).lower() if value is None or isinstance(value, bool) else value}"
        for key, value in options.items()
    )
    return f"{name}:{','.join(items)}" if options else name


def locate(spec: str, folder: Path) -> str:
    """The SPEC with full paths for the files in `folder` that it names, so that it means the same in any process."""
    name, options = parse_spec(spec)
    for key, value in options.items():
        names_a_file = key == "path" or {".", "/", os.sep} & set(value)
        if names_a_file and os.path.exists(folder / value):  # noqa: PTH110 - never raises
            options[key] = str(folder / value)
    return format_spec(name, options)
