"""Which class of one list is meant by a name from another."""

from collections.abc import Mapping

from mottrack.api import match_class
from mottrack.data.sequence import ANY_OBJECT


def find_class(name: str, names: Mapping[int, str]) -> int | None:
    """The label of that name or of a synonym. The one class of classless data stands for the only one, or people."""
    classless = set(ANY_OBJECT.values())
    if len(names) == 1 and classless & {name, *names.values()}:
        return next(iter(names))
    label = match_class(name, names)
    return match_class("person", names) if label is None and name in classless else label
