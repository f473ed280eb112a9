"""Saves a detector's boxes as files."""

from collections.abc import Iterable
from pathlib import Path

from mottrack.data.writing import write_detections
from mottrack.errors import InputError, PluginError
from mottrack.pipeline.execute import Executor
from mottrack.pipeline.extract import Inputs, Stage, extract_all
from mottrack.plugin.datasets import open_data
from mottrack.plugin.loader import Loader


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
    loader, stage = Loader(tuple(map(Path, plugins)), device=device), Stage("detector", detector)
    loader.choose(*stage)
    opened = open_data(data, sequences=tuple(sequences), registry=loader.registry)
    files = {Path(out).expanduser() / sequence.file_name: sequence for sequence in opened}
    # KITTI's labels have the very same names.
    if not overwrite and (existing := [path for path in files if path.exists()]):
        raise InputError(f"{existing[0]} exists. Choose another folder, or pass --overwrite.")
    counts = {}
    with Executor(loader) as executor:
        for path, sequence in files.items():
            (inputs,) = extract_all([Inputs.without_boxes(sequence)], [stage], loader, executor)
            if inputs.failures:
                raise PluginError(inputs.failures[stage])
            write_detections(path, sequence, inputs.detections)
            counts[path] = len(inputs.detections)
    return counts
