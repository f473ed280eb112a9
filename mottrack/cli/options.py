"""Options that several commands share."""

from pathlib import Path

import click

plugin_option = click.option(
    "--plugin", "plugins", multiple=True, type=click.Path(path_type=Path), metavar="FILE.py", help="Load a plugin file."
)
sequences_option = click.option(
    "--sequences", multiple=True, metavar="GLOB", help="Use only sequences with matching names. Repeatable."
)
split_option = click.option(
    "--split",
    type=click.Choice(["all", "train-half", "val-half"]),
    default="all",
    help="Which frames of each sequence to use.",
)
device_option = click.option(
    "--device", default="auto", metavar="auto|cpu|cuda[:N]|mps", help="Where networks run.  [default: auto]"
)
