import shlex
import sys
from pathlib import Path
from typing import Any

import click

from mottrack.cli.options import class_map_option, labelled_frames_option, plugin_option, sequences_option, shift_option


@click.command("report")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="FOLDER|FILE",
    help="A folder, or one .html, .tex or .md file.  [default: a single run's own folder, else runs/report]",
)
@click.option("--data", metavar="DATA", help="The data to score outside results on.  [default: the first run's]")
@sequences_option
@click.option("--split", type=click.Choice(["all", "train-half", "val-half"]), help="[default: the first run's]")
@click.option("--whole-results", is_flag=True, help="Outside results cover whole sequences: split them too.")
@labelled_frames_option
@shift_option
@class_map_option
@click.option("--same-detections", is_flag=True, help="Outside results used the run's detections: rank them together.")
@click.option(
    "--columns", default="", metavar="NAME,...", help="Of the LaTeX and Markdown tables, like HOTA,IDF1,IDSW."
)
@click.option("--row", "rows", multiple=True, metavar="ROW", help="Show only these in those tables, in this order.")
@click.option("--name", "names", multiple=True, nargs=2, metavar="ROW NAME", help="What those tables call a row.")
@click.option("--intervals", is_flag=True, help="Give 95% margins in those tables.")
@click.option("--figures", multiple=True, type=click.Choice(["svg", "pdf", "png"]), help="Also save each chart.")
@click.option("--video", nargs=2, metavar="ID ID", help="Also make a video of two rows, named as in tracks/.")
@click.option("--video-sequence", metavar="NAME", help="Its sequence.  [default: where the two differ most]")
@click.option("--gallery/--no-gallery", default=True, help="Show identity switches, with crops of the footage.")
@plugin_option
def command(
    runs: tuple[Path, ...],
    out: Path | None,
    columns: str,
    rows: tuple[str, ...],
    names: tuple[tuple[str, str], ...],
    intervals: bool,
    figures: tuple[str, ...],
    video: tuple[str, str] | None,
    video_sequence: str | None,
    **options: Any,
) -> None:
    """Merge runs and result folders into one report.

    A RUN is a folder that `compare` wrote, or a folder of anyone's result files. Rows with unlike data, detections or
    protocols are ranked apart.
    """
    from mottrack.pipeline.merge import merge_runs
    from mottrack.pipeline.report import write_report

    board = merge_runs(runs, **options)
    board.set_layout(columns, rows, dict(names), intervals)
    board.run["command"] = shlex.join(["mottrack", *sys.argv[1:]])
    written = write_report(board, runs, out, figures, video, video_sequence, options["gallery"])
    board.print()
    for path in written:
        click.echo(f"Wrote {click.format_filename(path)}")
