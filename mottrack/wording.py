"""Small pieces of the sentences that mottrack prints."""

from collections.abc import Iterable


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[str], most: int = 4) -> str:
    """``a, b and c``, or ``a, b, c and 9 others``."""
    names = list(dict.fromkeys(items))
    if len(names) > most:
        names[most - 1 :] = [plural(len(names) - most + 1, "other")]
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
