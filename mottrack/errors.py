"""Errors that the user can act on. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class MottrackError(Exception):
    """The message says what is wrong and what to do about it."""


class InputError(MottrackError, ValueError):
    """A file, an array or an option is not usable."""


class PluginError(MottrackError):
    """A component could not be loaded, or broke its contract."""


class RunError(MottrackError):
    """A fault that no row is to blame for, such as a full disk. It ends the whole run."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or all of them."""
    choices = sorted(choices)
    folded = {choice.lower(): choice for choice in choices}
    if nearest := get_close_matches(word.lower(), folded, n=1):
        return f"Did you mean {folded[nearest[0]]!r}?"
    return f"Choose from: {', '.join(choices)}." if choices else "There are none."
