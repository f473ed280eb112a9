"""The SPEC syntax: ``name`` or ``name:key=value,key=value``."""

import os
import re
from collections.abc import Iterator, Mapping
from itertools import product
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
    return f"{name}:{format_options(options)}" if options else name


def format_options(options: Mapping[str, Any]) -> str:
    return ",".join(
        f"{key}={str(value).lower() if value is None or isinstance(value, bool) else value}"
        for key, value in options.items()
    )


def expand_sweeps(spec: str, is_sum: bool, folder: Path) -> Iterator[tuple[str, dict[str, str]]]:
    """Each SPEC that ``name:key=1|2|3`` stands for, with the values that were chosen for it.

    Args:
        is_sum: A plus before a name starts another component, as in costs and chains of posts.
        folder: A value that names a file there is no sweep, whatever the file is called.
    """
    ends = _SEPARATOR.pattern + (r"|(?<![\d.][eE])\+(?=\s*(?:[\d.]+\s*\*\s*)?[A-Za-z_])" if is_sum else "")
    options = re.finditer(rf"([A-Za-z_][\w-]*)\s*=(.*?)(?={ends}|$)", spec, re.DOTALL)
    swept = [one for one in options if "|" in one[2] and not os.path.exists(folder / one[2])]  # noqa: PTH110
    for values in product(*([value.strip() for value in one[2].split("|")] for one in swept)):
        text, chosen = spec, {}
        for one, value in reversed(list(zip(swept, values, strict=True))):
            text = text[: one.start(2)] + value + text[one.end(2) :]
        for one, value in zip(swept, values, strict=True):
            chosen[one[1] + "'" * (one[1] in chosen)] = value  # two terms may have an option of one name
        yield text, chosen


def locate(spec: str, folder: Path) -> str:
    """The SPEC with full paths for the files in `folder` that it names, so that it means the same in any process."""
    if not re.match(r"[^:]*:\s*[A-Za-z_][\w-]*\s*=", spec):  # it has no options, or is a name of the user's
        return spec
    name, options = parse_spec(spec)
    for key, value in options.items():
        names_a_file = key == "path" or {".", "/", os.sep} & set(value)
        if names_a_file and os.path.exists(folder / value):  # noqa: PTH110 - never raises
            options[key] = str(folder / value)
    return format_spec(name, options)
