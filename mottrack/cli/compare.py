import shlex
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from mottrack.cli.options import (
    class_map_option,
    device_option,
    fps_option,
    labelled_frames_option,
    length_option,
    match_distance_option,
    plugin_option,
    protocol_option,
    sequences_option,
    shift_option,
    split_option,
)

_PATH = click.Path(path_type=Path)


def _axis(flag: str, metavar: str, text: str, kind: type = str) -> Callable[[Any], Any]:
    name = f"{flag.removeprefix('--').replace('-', '_')}s"
    return click.option(flag, name, multiple=True, type=kind, metavar=metavar, help=f"{text} Repeatable.")


_GRID_OPTIONS = (
    click.argument("data", nargs=-1, required=True, metavar="DATA..."),
    _axis("--tracker", "SPEC", "A tracker."),
    _axis("--embedder", "SPEC", "An embedder, for each tracker that uses one."),
    _axis("--cost", "SPEC", "A cost, or a sum such as '0.7*iou+0.3*cosine', in place of each tracker's own."),
    _axis("--post", "SPEC[+SPEC]", "Offline post-processing, ranked apart from the online rows."),
    click.option(
        "--detections",
        multiple=True,
        type=_PATH,
        metavar="FOLDER",
        help="Detection files. Repeatable.  [default: the data's det.txt]",
    ),
    click.option("--detector", multiple=True, metavar="SPEC", help="A detector to run, once for all rows. Repeatable."),
    _axis("--public-filter", "iou|center|none", "Start tracks only at the data's public detections."),
    sequences_option,
    split_option,
    _axis("--stride", "N", "Use every N-th frame.", int),
    _axis("--dropout", "SHARE", "Remove this share of the detections at random.", float),
    _axis("--jitter", "SHARE", "Add noise to the detections, as a share of their size.", float),
    click.option("--camera", type=click.Choice(["flow", "ecc", "none"]), help="Camera motion.  [default: flow]"),
    click.option(
        "--controls/--no-controls",
        default=True,
        help="Add reference rows beside embedders.  [default: on, but off for tune]",
    ),
    click.option("--seed", type=int, help="For controls, dropout, jitter and tuning.  [default: 0]"),
    click.option("--baseline", metavar="ROW", help="Give every row its paired difference from this one."),
    click.option("--fail-below", type=float, metavar="POINTS", help="Fail if a row is so far behind the baseline."),
    labelled_frames_option,
    protocol_option,
    match_distance_option,
    fps_option,
    length_option,
    shift_option,
    class_map_option,
    plugin_option,
    device_option,
    click.option("--jobs", type=int, metavar="N", help="Worker processes; 0 for none.  [default: cores, up to 8]"),
    click.option(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="Fail a row that shows no progress for so long.  [default: 600]",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
    click.option("--out", type=_PATH, metavar="FOLDER", help="Earlier results there are kept.  [default: runs/DATA]"),
    click.option("--add", is_flag=True, help="Keep the rows in --out, and run only those that it lacks."),
    click.option("--json", "as_json", is_flag=True, help="Print the leaderboard as JSON."),
)


def grid_options(function: Any) -> Any:
    for option in reversed(_GRID_OPTIONS):
        function = option(function)
    return function


def run(data: tuple[str, ...], as_json: bool = False, **options: Any) -> Any:
    """Run and print a comparison. Flags that were not typed are left to the experiment file, or to the defaults."""
    from mottrack.pipeline.study import default_folder, make_study

    source = click.get_current_context().get_parameter_source
    typed = {key: value for key, value in options.items() if source(key) != ParameterSource.DEFAULT}
    parts = make_study(data[0] if len(data) == 1 else data, **typed)
    out = parts[0].experiment.out or default_folder(data)
    parts = [replace(part, experiment=replace(part.experiment, out=out)) for part in parts]

    from mottrack.pipeline.compare import require_level, run_study

    board = run_study(parts, shlex.join(["mottrack", *sys.argv[1:]]))
    if as_json:
        click.echo(board.to_json().rstrip())
    else:
        board.print()
    click.echo(f"Report: {click.format_filename(out / 'report.html')}", err=True)
    if failed := {row.id for row in board if row.error}:
        raise click.ClickException(f"{len(failed)} of {len({row.id for row in board})} rows failed.")
    require_level(board, parts[0].experiment.fail_below)
    return board


@click.command("compare")
@grid_options
@click.option("--tune", type=int, metavar="N", help="Tune each row with N cross-validated trials.")
def command(data: tuple[str, ...], **options: Any) -> None:
    """Rank trackers and embedders under identical detections.

    DATA is a sequence, a folder of them, an experiment's TOML file, or `demo`. Several data sets get a table
    each, and one across them. Repeated flags form a grid. A SPEC is name or name:key=value,key=value, and key=1|2|3
    sweeps an option. `mottrack list` shows the names.
    """
    run(data, **options)
