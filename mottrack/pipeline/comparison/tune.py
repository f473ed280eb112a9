"""Searching a tracker's options, with an honest estimate of what they are worth."""

from typing import Any

from mottrack.errors import InputError
from mottrack.pipeline.comparison.compare import compare
from mottrack.report.leaderboard import Leaderboard

DEFAULT_TRIALS = 50


def tune(
    data: Any, tracker: str | list[str] | None = None, trials: int = DEFAULT_TRIALS, **options: Any
) -> Leaderboard:
    """`compare` with `trials` for every row, and without controls unless ``controls=True`` asks for them.

    board = mottrack.tune("demo", "bytetrack", trials=50)
    board[0]["tuned"]["spec"], board[0]["HOTA"]   # the SPEC found on all the data, and the held-out score
    """
    if trials < 1:
        raise InputError(f"Tuning needs at least one trial, not {trials}.")
    return compare(data, **{"tracker": tracker, "controls": False, **options}, tune=trials)
