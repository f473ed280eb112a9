"""Saves a detector's boxes as files, and an embedder's vectors beside them."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from mottrack.data.files import write_atomically
from mottrack.data.reading import read_detections
from mottrack.data.sequence import Sequence
from mottrack.data.writing import write_detections
from mottrack.errors import InputError, PluginError
from mottrack.pipeline.execute import Executor
from mottrack.pipeline.extract import Inputs, Stage, extract_all
from mottrack.plugin.datasets import open_data, require_inputs
from mottrack.plugin.loader import Loader


def export_detections(
    data: str | Path,
    out: str | Path,
    *,
    detector: str | None = None,
    detections: Path | None = None,
    embedder: str | None = None,
    sequences: Iterable[str] = (),
    overwrite: bool = False,
    device: str = "auto",
    plugins: Iterable[str | Path] = (),
) -> dict[Path, int]:
    """Write into `out`, for each sequence, the detector's boxes and the embedder's ``.npy``. Returns their lengths.

    Without a detector, the vectors are those of `detections`, or of the data's own, row for row with their file.
    """
    if bool(detector) == bool(detections) and (detector or not embedder):
        raise InputError("Give either --detector or --detections; or --embedder alone, for the data's own detections.")
    if not (detector or embedder):
        raise InputError("With --detections there is nothing to write but an --embedder's vectors. Name one.")
    loader = Loader(tuple(map(Path, plugins)), device=device)
    stages = {kind: Stage(kind, spec) for kind, spec in (("detector", detector), ("embedder", embedder)) if spec}
    for stage in stages.values():
        loader.choose(*stage)
    opened = open_data(data, sequences=tuple(sequences), registry=loader.registry)
    needs = ["pictures"] * bool(embedder) + ["public"] * (not detector and not detections)
    require_inputs(f"The embedder {embedder}", needs, opened)

    def file_of(sequence: Sequence, kind: str) -> Path:
        path = Path(out).expanduser() / sequence.file_name
        return path.with_suffix(".npy") if kind == "embedder" else path

    # KITTI's labels have the very same names.
    if not overwrite and (
        existing := [path for one in opened for kind in stages if (path := file_of(one, kind)).exists()]
    ):
        raise InputError(f"{existing[0]} exists. Choose another folder, or pass --overwrite.")
    counts = {}
    with Executor(loader) as executor:

        def extracted(inputs: Inputs, kind: str) -> Inputs:
            (inputs,) = extract_all([inputs], [stages[kind]], loader, executor)
            if inputs.failures:
                raise PluginError(inputs.failures[stages[kind]])
            return inputs

        for sequence in opened:
            source = file_of(sequence, "detector") if detector else detections
            if source and detector:
                found = extracted(Inputs.without_boxes(sequence), "detector").detections
                write_detections(source, sequence, found)
                counts[source] = len(found)
            if embedder:  # of the boxes as the file holds them, which is how `compare` will read them
                boxes = read_detections(source, sequence) if source else sequence.public()
                assert boxes is not None
                vectors = extracted(Inputs(sequence, boxes), "embedder").embeddings[embedder].load()
                rows, count = boxes.file_rows or (np.arange(len(boxes)), len(boxes))
                in_file_order = np.zeros((count, vectors.shape[1]), np.float32)
                in_file_order[rows] = vectors
                with write_atomically(file_of(sequence, "embedder")) as temporary:
                    np.save(temporary, in_file_order)
                counts[file_of(sequence, "embedder")] = count
    return counts
