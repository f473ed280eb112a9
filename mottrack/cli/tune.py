import shlex
from typing import Any

import click

from mottrack.cli.compare import grid_options, run


@click.command("tune", context_settings={"default_map": {"controls": False}})
@grid_options
@click.option("--trials", type=click.IntRange(min=1), default=50, show_default=True, help="For each row and fold.")
def command(data: tuple[str, ...], trials: int, **options: Any) -> None:
    """Search trackers' options, and print a SPEC to paste.

    Options that declare a range are searched, except those that the SPEC sets. Scores are cross-validated, so no part
    of the data is scored with options found on it. Without labels the search goes by the estimate. Run it again
    to resume, or with more trials to go on.
    """
    board = run(data, tune=trials, **options)
    tuned = {row.id: row for row in board if row.tuned and not row.control}
    if not tuned:
        raise click.ClickException("Nothing was tuned: no tracker has a free option with a range.")
    if options["as_json"]:
        return
    click.echo("\nThe best options on all the data:")
    for row in tuned.values():
        flags = {"--tracker": row["tuned"]["spec"], "--embedder": row["embedder"], "--cost": row["cost"]}
        flags |= {"--post": row["post"], "--public-filter": row["public_filter"]}
        line = shlex.join(word for flag, value in flags.items() if value for word in (flag, value))
        condition = ", ".join(filter(None, (row["stride"] > 1 and f"stride {row['stride']}", row["degradation"])))
        click.echo(f"  {line}" + (f"  # {condition}" if condition else ""))
