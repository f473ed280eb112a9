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
protocol_option = click.option(
    "--protocol",
    metavar="NAME",
    help="Scoring rules in place of the data's: plain, classless, mot15, mot16, mot17, mot20, dancetrack, sportsmot.",
)
fps_option = click.option("--fps", type=float, help="The frame rate, in place of the data's.")
length_option = click.option(
    "--length", type=click.IntRange(min=1), help="The number of frames, if the labels do not state it."
)
shift_option = click.option(
    "--shift-frames", type=int, default=0, metavar="N", help="Add N to the files' frame numbers."
)
class_map_option = click.option(
    "--class-map", metavar="0=car,...", help="The files' classes in the data's terms. Others are left out."
)
