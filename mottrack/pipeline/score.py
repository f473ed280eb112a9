"""Scores anyone's result files."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mottrack.data.boxes import BoxTable
from mottrack.data.classes import NoClassesError
from mottrack.data.reading import find_files, read_tracks
from mottrack.data.sequence import Sequence
from mottrack.errors import InputError
from mottrack.pipeline.datasets import Data, open_data
from mottrack.plugin.registry import load_registry
from mottrack.progress import progress_bars
from mottrack.report.leaderboard import Leaderboard
from mottrack.scoring.diagnosis import diagnose
from mottrack.scoring.metrics import score_sequence
from mottrack.scoring.protocols import Preprocessor
from mottrack.scoring.resampling import MIN_UNITS
from mottrack.scoring.rows import class_rows
from mottrack.scoring.statistics import rank_rows

log = logging.getLogger(__name__)


def score(
    truth: Data,
    results: str | Path | Iterable[str | Path],
    *,
    sequences: str | Iterable[str] = (),
    split: str = "all",
    stride: int = 1,
    whole_results: bool = False,
    protocol: str | None = None,
    length: int | None = None,
    shift_frames: int = 0,
    class_map: str | None = None,
    fast: bool = False,
    plugins: Iterable[str | Path] = (),
) -> Leaderboard:
    """Score results against ground truth, with a row for each class. Several results are ranked together.

    Args:
        truth: A label file, or data in any layout.
        results: A file, or a folder or zip with one file for each sequence. Or several of them.
        whole_results: The files cover whole sequences. Otherwise their first frame is the first of the split.
        protocol: The scoring rules, in place of those that the data suggests.
        length: The number of frames, where the labels do not state it.
        shift_frames: Added to the results' frame numbers.
        class_map: The results' classes in the data's terms, like ``"0=car,2=bus"``.
        fast: Count with the compiled matcher. It equals TrackEval, except where two matchings tie exactly.
    """
    paths = _by_name([results] if isinstance(results, str | Path) else list(results))
    sequences, registry = [sequences] if isinstance(sequences, str) else list(sequences), load_registry(plugins)

    def rows_under(protocol: str | None) -> list[dict[str, Any]]:
        options: dict[str, Any] = {"sequences": sequences, "split": split, "protocol": protocol, "length": length}
        opened = [one.strided(stride) for one in open_data(truth, registry=registry, needs_pictures=False, **options)]
        # Intervals on few sequences need evidence from the compiled matcher. Only a comparison is worth loading it.
        with_evidence = len(paths) > 1 and len(opened) < MIN_UNITS
        rows = score_rows(opened, paths, whole_results, fast, with_evidence, shift=shift_frames, class_map=class_map)
        return [row | {"stride": stride, "split": split} for row in rows]

    try:
        rows = rows_under(protocol)
    except NoClassesError:
        if protocol is not None or not isinstance(truth, str | Path):
            raise
        log.warning("The results have no classes, so those of the ground truth are merged into one.")
        rows = rows_under("classless")
    return Leaderboard(rank_rows(rows))


def score_rows(
    sequences: list[Sequence],
    results: Mapping[str, Path],
    whole: bool = False,
    fast: bool = False,
    with_evidence: bool = True,
    **reading: Any,
) -> list[dict[str, Any]]:
    """The unranked rows of each of `results`, which are keyed by the name to show."""
    if not (labelled := [one for one in sequences if one.has_truth]):
        raise InputError("The data has no ground truth, so there is nothing to score against.")
    files = {name: find_files(path, labelled) for name, path in results.items()}
    counts: dict[str, dict[str, Any]] = {name: {} for name in results}
    evidence: dict[str, dict[str, Any]] = {name: {} for name in results}
    with progress_bars() as bars:
        for index, sequence in enumerate(bars.track(labelled, description="Scoring")):
            prepare = Preprocessor(sequence)
            for name in results:
                tracks = _read(files[name][index], sequence, whole, reading)
                classes = prepare(tracks)
                counts[name][sequence.name] = score_sequence(sequence, tracks, classes, fast)
                if with_evidence:
                    from mottrack.scoring.evidence import evidence_of

                    evidence[name][sequence.name] = {key: evidence_of(pairs) for key, pairs in classes.items()}
    rules = labelled[0].rules
    shared = {
        "embedder": None,
        "rules": rules.name,
        "counted_by": "compiled matcher" if fast else "TrackEval",
        "frames": sum(one.length for one in labelled),
        "synthetic": any(one.synthetic for one in labelled),
    }
    return [
        {"tracker": name, **shared, "tracks": path.as_posix(), **row}
        for name, path in results.items()
        for row in class_rows(rules, counts[name], evidence[name])
    ]


def _read(file: Path, sequence: Sequence, whole: bool, reading: dict[str, Any]) -> BoxTable:
    tracks = read_tracks(file, sequence.whole if whole else sequence, **reading)
    tracks = sequence.view(tracks)[0] if whole else tracks
    if cause := diagnose(sequence, tracks):
        log.warning("%s, %s", file, cause)
    return tracks


def _by_name(results: list[str | Path]) -> dict[str, Path]:
    """Short names if they tell the results apart, and otherwise the paths as given."""
    paths = list(dict.fromkeys(map(Path, results)))
    if not paths:
        raise InputError("Give at least one result file or folder.")
    names = [path.stem if path.is_file() else path.resolve().name for path in paths]
    return dict(zip(names if len(set(names)) == len(names) else map(str, paths), paths, strict=True))
