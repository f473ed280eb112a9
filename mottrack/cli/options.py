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
    "--shift-frames", type=int, metavar="N", help="Add N to the files' frame numbers. 0: they are right as they are."
)
class_map_option = click.option(
    "--class-map", metavar="0=car,...", help="The files' classes in the data's terms. Others are left out."
)
labelled_frames_option = click.option(
    "--labelled-frames", metavar="all|present|FIRST-LAST", help="Which frames were labelled, and so are scored."
)
match_distance_option = click.option(
    "--match-distance",
    type=click.FloatRange(min=0, min_open=True),
    metavar="PIXELS",
    help="For labels that are points: how near a match must be.  [default: from the labels]",
)


class SingleFlags(click.Group):
    """Refuses a repeated flag that takes one value, where click would let the last one win."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None:
            context = click.Context(command, ctx, name, resilient_parsing=True)
            *_, given = command.make_parser(context).parse_args(list(rest))
            for option in given:
                if isinstance(option, click.Option) and not option.multiple and given.count(option) > 1:
                    flags = " or ".join([*option.opts, *option.secondary_opts])
                    raise click.UsageError(
                        f"{flags} is given {given.count(option)} times, and takes one value.", context
                    )
        return name, command, rest
