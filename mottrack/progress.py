"""Progress bars on stderr, drawn only on a terminal or in a notebook."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from rich.progress import Progress

# Receives what a call reports while it runs: a logging.LogRecord, a `Step`, or None for a heartbeat.
Listener = Callable[[Any], None]

_listeners: list[Listener] = []  # not per thread, since a call may report from threads of its own
_BEAT_SECONDS = 0.25
_next_beat = 0.0


class Step(NamedTuple):
    """How far the progress bar of this name has come."""

    bar: str
    done: int
    total: int


def progress_bars() -> "Progress":
    from rich.console import Console  # workers only report their progress, and are spared this import
    from rich.progress import MofNCompleteColumn, Progress, TextColumn

    console = Console(stderr=True)
    _, *columns = Progress.get_default_columns()
    return Progress(
        TextColumn("{task.description}", markup=False),
        *columns,
        MofNCompleteColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not (console.is_terminal or console.is_jupyter),
    )


def report(event: Any) -> None:
    """Tell whoever started the call that is running."""
    for listener in _listeners[-1:]:
        listener(event)


def advance(bar: str, done: int, total: int) -> None:
    report(Step(bar, done, total))


def heartbeat() -> None:
    """Show that the call that is running has not hung. Cheap enough for every frame."""
    global _next_beat
    if _listeners and time.monotonic() > _next_beat:
        _next_beat = time.monotonic() + _BEAT_SECONDS
        report(None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
