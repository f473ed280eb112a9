from pathlib import Path

import click

from mottrack.cli.options import plugin_option, sequences_option, split_option


@click.command("export")
@click.argument("paths", metavar="DATA RESULTS [DATA RESULTS]...", nargs=-1, required=True)
@click.option("--format", "kind", type=click.Choice(["submission", "cvat"], case_sensitive=False), default="submission")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="The zip to write. For cvat, a folder or FILE.xml.  [default for cvat: cvat]",
)
@sequences_option
@split_option
@click.option("--frames", metavar="FIRST-LAST", help="For cvat: only these frames, as result files number them.")
@click.option("--private", is_flag=True, help="Use one result for the DPM, FRCNN and SDP copies of a MOT17 video.")
@click.option("--force", is_flag=True, help="Replace what is there, and accept results that end early.")
@plugin_option
def command(
    paths: tuple[str, ...],
    kind: str,
    out: Path | None,
    sequences: tuple[str, ...],
    split: str,
    frames: str | None,
    private: bool,
    force: bool,
    plugins: tuple[Path, ...],
) -> None:
    """Write a submission zip for MOTChallenge, DanceTrack or KITTI, or tracks to correct in CVAT.

    RESULTS is a folder with a file for each sequence of DATA. MOTChallenge wants two pairs: training and test.
    """
    from mottrack.pipeline.export import compare_command, export, export_cvat
    from mottrack.plugin.datasets import open_data
    from mottrack.plugin.registry import load_registry
    from mottrack.wording import plural

    if len(paths) % 2:
        raise click.UsageError("Give each DATA with its RESULTS.")
    if kind == "cvat" and (len(paths) > 2 or private):
        raise click.UsageError("--format cvat takes one DATA with its RESULTS, and no --private.")
    if kind != "cvat" and (frames or split != "all" or not out):
        raise click.UsageError("A submission needs --out FILE.zip, and takes neither --frames nor --split.")
    registry, out = load_registry(plugins), out or Path("cvat")
    parts = [
        (open_data(data, sequences=sequences, split=split, registry=registry, needs_pictures=False), Path(results))
        for data, results in zip(paths[::2], paths[1::2], strict=True)
    ]
    written = export_cvat(*parts[0], out, frames, force) if kind == "cvat" else export(parts, out, private, force)
    click.echo(f"Wrote {plural(len(written), 'file')} to {out}.")
    if kind == "cvat":
        click.echo("Upload it to a task as CVAT 1.1, correct it, and save the export in its place. Then:")
        click.echo(f"  {compare_command(parts[0][0][0], out)}")
