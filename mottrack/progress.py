"""Progress bars on stderr, drawn only on a terminal or in a notebook."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.progress import Progress

# Receives what a call reports while it runs: a logging.LogRecord, or the arguments of `advance`.
Listener = Callable[[Any], None]

_listeners: list[Listener] = []  # not per thread, since a call may report from threads of its own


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


def advance(bar: str, done: int, total: int) -> None:
    """Move a progress bar of whoever started the call that is running."""
    for listener in _listeners[-1:]:
        listener((bar, done, total))


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
