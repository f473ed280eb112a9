from pathlib import Path
from typing import Any

import click

from mottrack.cli.options import (
    class_map_option,
    labelled_frames_option,
    length_option,
    match_distance_option,
    plugin_option,
    protocol_option,
    sequences_option,
    shift_option,
    split_option,
)
from mottrack.cores import default_workers


@click.command("score")
@click.argument("truth", metavar="GT")
@click.argument("results", nargs=-1, required=True, type=click.Path(path_type=Path))
@sequences_option
@split_option
@click.option("--stride", type=click.IntRange(min=1), default=1, help="The results are for every N-th frame.")
@click.option("--whole-results", is_flag=True, help="The results cover whole sequences: split and stride them too.")
@protocol_option
@length_option
@labelled_frames_option
@match_distance_option
@shift_option
@class_map_option
@click.option("--fast", is_flag=True, help="Count with the compiled matcher in place of TrackEval's classes.")
@click.option(
    "--jobs",
    type=click.IntRange(min=0),
    default=default_workers(),
    help="Sequences scored at once.  [default: the cores, up to 8]",
)
@plugin_option
@click.option("--json", "as_json", is_flag=True, help="Print the leaderboard as JSON.")
def command(truth: str, results: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Score result files against ground truth.

    Give two files, or a data folder and a folder with one result file for each sequence. Several RESULTS are ranked
    together.
    """
    from mottrack.pipeline.score import score

    board = score(truth, results, **options)
    if as_json:
        click.echo(board.to_json().rstrip())
    else:
        board.print()
