"""A component's options, read from its factory's signature."""

import inspect
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from mottrack.errors import InputError, suggest

REQUIRED = inspect.Parameter.empty

# The core passes these itself, to factories that name them.
SUPPLIED = frozenset({"fps", "device", "class_names", "birth_filter"})

_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


@dataclass(frozen=True)
class Range:
    """The values that `mottrack tune` searches: ``Annotated[float, Range(0.1, 0.9), "what it means"]``."""

    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class Limits:
    """The lowest and highest value that an option takes: ``Annotated[int, Limits(1, 100)]``. Others are refused."""

    low: float = -math.inf
    high: float = math.inf

    def __str__(self) -> str:
        return f"at least {self.low:,}" if self.high == math.inf else f"from {self.low:,} to {self.high:,}"


@dataclass(frozen=True)
class Option:
    name: str
    type: type
    default: Any
    optional: bool = False
    choices: tuple[Any, ...] = ()
    range: Range | None = None
    help: str = ""
    limits: Limits | None = None

    def convert(self, value: Any) -> Any:
        """Turn a SPEC's text, or a Python value, into the option's type. Raises ValueError."""
        text = str(value)
        if "\0" in text:
            raise ValueError("it holds a zero byte")
        if value is None or (text.lower() == "none" and "none" not in self.choices):
            if self.optional:
                return None
            if self.type is not str or value is None:
                raise ValueError("it needs a value")
        if self.choices:
            by_text = {str(choice).lower(): choice for choice in self.choices}
            if text.lower() not in by_text:
                raise ValueError(f"it is not a choice. {suggest(text, by_text).rstrip('.')}")
            return by_text[text.lower()]
        if self.type is bool:
            if text.lower() not in _BOOLEANS:
                raise ValueError("expected true or false")
            return _BOOLEANS[text.lower()]
        if self.type is Path:
            return Path(os.path.expanduser(text))  # noqa: PTH111 - pathlib raises for an unknown ~user
        if self.type in (int, float):
            try:
                number = self.type(text)
            except ValueError:
                raise ValueError(f"expected {'a whole number' if self.type is int else 'a number'}") from None
            if self.limits and not self.limits.low <= number <= self.limits.high:
                raise ValueError(f"it must be {self.limits}")
            if math.isnan(number):
                raise ValueError("expected a number")
            return number
        return text if self.type is str else value

    def checked(self, value: Any, owner: str) -> Any:
        """`convert`, with an error for the user that starts with `owner`."""
        try:
            return self.convert(value)
        except ValueError as error:
            raise InputError(f"{owner} cannot take {self.name}={value}: {error}.".replace("?.", "?")) from None


def read_options(factory: Callable[..., Any], skip: int = 0) -> dict[str, Option]:
    """The options of `factory`: its parameters after the first `skip`, less those that the core supplies."""
    parameters = list(inspect.signature(factory, eval_str=True).parameters.values())[skip:]
    return {
        parameter.name: read_option(parameter.name, parameter.annotation, parameter.default)
        for parameter in parameters
        if parameter.name not in SUPPLIED and parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    }


def read_option(name: str, annotation: Any, default: Any = REQUIRED) -> Option:
    kind, optional = annotation, default is None
    notes: list[Any] = []
    if kind is inspect.Parameter.empty:
        kind = str if default is None or default is REQUIRED else type(default)
    while get_origin(kind) in (Annotated, Union, UnionType):
        first, *rest = get_args(kind)
        if get_origin(kind) is Annotated:
            notes += rest
        optional = optional or NoneType in rest
        kind = first
    choices = get_args(kind) if get_origin(kind) is Literal else ()
    return Option(
        name=name,
        type=type(choices[0]) if choices else kind,
        default=default,
        optional=optional,
        choices=choices,
        range=next((note for note in reversed(notes) if isinstance(note, Range)), None),
        help=next((note for note in reversed(notes) if isinstance(note, str)), ""),
        limits=next((note for note in reversed(notes) if isinstance(note, Limits)), None),
    )
