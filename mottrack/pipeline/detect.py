"""Saves a detector's boxes as files."""

from collections.abc import Iterable
from pathlib import Path

from mottrack.data.writing import write_detections
from mottrack.errors import InputError
from mottrack.pipeline.caching.models import Models
from mottrack.pipeline.extract import extract
from mottrack.plugin.datasets import open_data
from mottrack.plugin.registry import load_registry
from mottrack.progress import listening, progress_bars


def export_detections(
    data: str | Path,
    detector: str,
    out: str | Path,
    *,
    sequences: Iterable[str] = (),
    overwrite: bool = False,
    device: str = "auto",
    plugins: Iterable[str | Path] = (),
) -> dict[Path, int]:
    """Write one file per sequence into `out`, and return how many boxes each holds."""
    registry = load_registry(plugins)
    choice = registry.choose("detector", detector)
    opened = open_data(data, sequences=tuple(sequences), registry=registry)
    files = {Path(out).expanduser() / sequence.file_name: sequence for sequence in opened}
    # KITTI's labels have the very same names.
    if not overwrite and (existing := [path for path in files if path.exists()]):
        raise InputError(f"{existing[0]} exists. Choose another folder, or pass --overwrite.")
    models, counts = Models(device), {}
    with progress_bars() as bars:
        bar = bars.add_task("Detecting", total=None)
        with listening(lambda step: step and bars.update(bar, description=step[0], completed=step[1], total=step[2])):
            for path, sequence in files.items():
                table = extract(sequence, choice, [], None, models).detections
                write_detections(path, sequence, table)
                counts[path] = len(table)
    return counts
