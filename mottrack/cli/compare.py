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
    click.argument("data"),
    _axis("--tracker", "SPEC", "A tracker."),
    _axis("--embedder", "SPEC", "An embedder, for each tracker that uses one."),
    _axis("--cost", "SPEC", "A cost, or a sum such as '0.7*iou+0.3*cosine', in place of each tracker's own."),
    _axis("--post", "SPEC[+SPEC]", "Offline post-processing, ranked apart from the online rows."),
    click.option("--detections", type=_PATH, metavar="FOLDER", help="Detection files.  [default: the data's det.txt]"),
    click.option("--detector", metavar="SPEC", help="A detector to run, once for all rows."),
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
)


def grid_options(function: Any) -> Any:
    for option in reversed(_GRID_OPTIONS):
        function = option(function)
    return function


def run(data: str, **options: Any) -> Any:
    """Run and print a comparison. Flags that were not typed are left to the experiment file, or to the defaults."""
    from mottrack.pipeline.experiment import default_folder, make_experiment

    source = click.get_current_context().get_parameter_source
    experiment = make_experiment(
        data, **{key: value for key, value in options.items() if source(key) != ParameterSource.DEFAULT}
    )
    experiment = replace(experiment, out=experiment.out or default_folder(data))

    from mottrack.pipeline.compare import run_experiment

    board = run_experiment(experiment, shlex.join(["mottrack", *sys.argv[1:]]))
    board.print()
    click.echo(f"Report: {click.format_filename(Path(board.folder or '', 'report.html'))}", err=True)
    if failed := {row["id"] for row in board if row["error"]}:
        raise click.ClickException(f"{len(failed)} of {len({row['id'] for row in board})} rows failed.")
    return board


@click.command("compare")
@grid_options
@click.option("--tune", type=int, metavar="N", help="Tune each row with N cross-validated trials.")
def command(data: str, **options: Any) -> None:
    """Rank trackers and embedders under identical detections.

    DATA is a sequence, a folder of them, an experiment's TOML file, or `demo`. Repeated flags form a grid. A SPEC is
    name or name:key=value,key=value; `mottrack list` shows the names.
    """
    run(data, **options)
