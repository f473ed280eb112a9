"""Progress bars on stderr, drawn only on a terminal or in a notebook."""

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn


def progress_bars() -> Progress:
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
