"""One axis of methods in a grid, as users give it: SPECs, sweeps of an option, and SPECs or objects under a name."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mottrack.errors import InputError
from mottrack.plugin.spec import expand_sweeps, format_options, locate
from mottrack.records import Sweep

_MOST_VALUES = 10_000


class Member(NamedTuple):
    """One value on an axis.

    Attributes:
        label: What rows call it: its SPEC, or the user's name for it.
        meaning: The SPEC or the Python object.
        given: The name and the SPEC that it came from, before a sweep was spelt out.
    """

    label: str
    meaning: Any
    given: tuple[str, str]
    sweep: Sweep | None = None


@dataclass(frozen=True)
class Axis:
    """It iterates over the labels of its members."""

    members: tuple[Member, ...] = ()

    def __iter__(self) -> Iterator[str]:
        return (member.label for member in self.members)

    def __len__(self) -> int:
        return len(self.members)

    @property
    def only(self) -> str | None:
        """The label on an axis of one."""
        return next(iter(self), None)

    @property
    def meanings(self) -> dict[str, Any]:
        """What each of the user's own names stands for."""
        return {member.label: member.meaning for member in self.members if member.meaning is not member.label}

    def sweep(self, label: str | None) -> Sweep | None:
        return next((member.sweep for member in self.members if member.label == label), None)

    def split(self) -> list["Axis"]:
        """An axis of one for each member."""
        texts = [one.meaning if isinstance(one.meaning, str) else one.given[1] for one in self.members]
        return [Axis((one._replace(given=(one.label, text)),)) for one, text in zip(self.members, texts, strict=True)]

    def as_given(self) -> list[str] | dict[str, str]:
        """What an experiment file would say."""
        given = dict(member.given for member in self.members)
        return given if self.meanings else list(given)


NO_AXIS = Axis()


def read_axis(kind: str, given: Any, folder: Path) -> Axis:
    """`given` is a SPEC or an object, a list of them, or a dict of them by name. Paths start from `folder`."""
    if isinstance(given, Mapping):
        pairs = [(str(name).strip(), meaning) for name, meaning in given.items()]
    else:
        is_list = isinstance(given, Iterable) and not isinstance(given, str) and not callable(given)
        pairs = [(one if isinstance(one, str) else _name_of(one), one) for one in (given if is_list else [given])]
    members: dict[str, Member] = {}
    for name, meaning in pairs:
        is_plain_value = type(meaning).__module__ in ("builtins", "datetime") and not callable(meaning)
        if not name or "\0" in name or (is_plain_value and not isinstance(meaning, str)):
            raise InputError(f"{meaning!r} is no {kind}. Give a SPEC, a table of names and SPECs, or an object.")
        for member in _members(kind, name, meaning, folder):
            if members.setdefault(member.label, member).meaning != member.meaning:
                raise InputError(f"Two {kind}s are called {member.label}. Give each a name of its own, in a dict.")
            if len(members) > _MOST_VALUES:
                raise InputError(f"There are more than {_MOST_VALUES:,} {kind}s. Compare fewer things at a time.")
    return Axis(tuple(members.values()))


def _members(kind: str, name: str, meaning: Any, folder: Path) -> Iterator[Member]:
    if not isinstance(meaning, str):
        yield Member(name, meaning, (name, _name_of(meaning)))
        return
    is_sum = kind in ("cost", "post")  # whose terms are joined by +
    for spec, swept in expand_sweeps(meaning, is_sum, folder):
        sweep = None
        if swept:
            *fixed, (option, value) = swept.items()
            sweep = Sweep(kind=kind, spec=_with_options(name, dict(fixed)), option=option, value=value)
        if name == meaning:
            yield Member(spec, spec, (name, meaning), sweep)
        else:
            yield Member(_with_options(name, swept), spec if is_sum else locate(spec, folder), (name, meaning), sweep)


def _with_options(name: str, options: Mapping[str, str]) -> str:
    return f"{name} ({format_options(options)})" if options else name


def _name_of(value: Any) -> str:
    return str(getattr(value, "__name__", type(value).__name__))
