from pathlib import Path

import click

from mottrack.cli.options import plugin_option, sequences_option


@click.command("export")
@click.argument("paths", metavar="DATA RESULTS [DATA RESULTS]...", nargs=-1, required=True)
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="FILE.zip", help="The zip to write.")
@sequences_option
@click.option("--private", is_flag=True, help="Use one result for the DPM, FRCNN and SDP copies of a MOT17 video.")
@click.option("--force", is_flag=True, help="Replace the zip, and accept results that end early.")
@plugin_option
def command(
    paths: tuple[str, ...], out: Path, sequences: tuple[str, ...], private: bool, force: bool, plugins: tuple[Path, ...]
) -> None:
    """Write a submission zip for MOTChallenge, DanceTrack or KITTI.

    RESULTS is a folder with a file for each sequence of DATA. MOTChallenge wants two pairs: training and test.
    """
    from mottrack.pipeline.export import export
    from mottrack.plugin.datasets import open_data
    from mottrack.plugin.registry import load_registry
    from mottrack.wording import plural

    if len(paths) % 2:
        raise click.UsageError("Give each DATA with its RESULTS.")
    registry = load_registry(plugins)
    parts = [
        (open_data(data, sequences=sequences, registry=registry, needs_pictures=False), Path(results))
        for data, results in zip(paths[::2], paths[1::2], strict=True)
    ]
    click.echo(f"Wrote {plural(len(export(parts, out, private, force)), 'file')} to {out}.")
