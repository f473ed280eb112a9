from pathlib import Path
from typing import Any

import click

from mottrack.cli.options import (
    class_map_option,
    fps_option,
    labelled_frames_option,
    length_option,
    plugin_option,
    protocol_option,
    sequences_option,
    shift_option,
    split_option,
)


@click.command("check")
@click.argument("data")
@sequences_option
@click.option("--detections", type=click.Path(path_type=Path), help="Check these in place of the data's own.")
@click.option("--results", type=click.Path(path_type=Path), help="Check these result files too.")
@click.option("--draw", type=click.Path(path_type=Path), metavar="FOLDER", help="Save a few frames with their boxes.")
@split_option
@click.option("--stride", type=click.IntRange(min=1), default=1, help="Check every N-th frame.")
@click.option("--whole-results", is_flag=True, help="The results cover whole sequences: split and stride them too.")
@protocol_option
@fps_option
@length_option
@labelled_frames_option
@shift_option
@class_map_option
@plugin_option
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
def command(data: str, as_json: bool, **options: Any) -> None:
    """Say what DATA holds, and what looks wrong with it.

    The exit code is 1 if something would stop a run.
    """
    from mottrack.pipeline.check import check

    findings = check(data, **options)
    if as_json:
        click.echo(findings.to_json())
    else:
        findings.print()
    if any(one.errors for one in findings.sequences):
        raise SystemExit(1)
