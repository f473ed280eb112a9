"""Scores anyone's result files."""

import logging
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from mottrack.data.classes import NoClassesError
from mottrack.data.locating import find_files
from mottrack.data.reading import read_tracks
from mottrack.data.sequence import Sequence
from mottrack.errors import InputError, MottrackError
from mottrack.plugin.datasets import Data, open_data
from mottrack.plugin.registry import load_registry
from mottrack.progress import progress_bars
from mottrack.report.leaderboard import Leaderboard
from mottrack.scoring.diagnosis import diagnose
from mottrack.scoring.metrics import Counts, class_rows, score_sequence
from mottrack.scoring.protocols import Preprocessor
from mottrack.scoring.resampling import MIN_UNITS
from mottrack.scoring.statistics import rank_rows

log = logging.getLogger(__name__)

_FRAMES_WORTH_A_POOL = 1000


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
    jobs: int = 1,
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
        jobs: How many sequences to score at once. Linux only.
    """
    paths = short_names([results] if isinstance(results, str | Path) else list(results))
    sequences, registry = [sequences] if isinstance(sequences, str) else list(sequences), load_registry(plugins)

    def rows_under(protocol: str | None) -> list[dict[str, Any]]:
        options: dict[str, Any] = {"sequences": sequences, "split": split, "protocol": protocol, "length": length}
        opened = [one.strided(stride) for one in open_data(truth, registry=registry, needs_pictures=False, **options)]
        # Intervals on few sequences need evidence from the compiled matcher. Only a comparison is worth loading it.
        with_evidence = len(paths) > 1 and len(opened) < MIN_UNITS
        reading: dict[str, Any] = {"whole": whole_results, "shift": shift_frames, "class_map": class_map}
        rows = score_rows(opened, paths, jobs, fast=fast, with_evidence=with_evidence, **reading)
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
    sequences: list[Sequence], results: Mapping[str, Path], jobs: int = 1, **options: Any
) -> list[dict[str, Any]]:
    """The unranked rows of each of `results`, which are keyed by the name to show. `options` are `_score_one`'s."""
    if not (labelled := [one for one in sequences if one.has_truth]):
        raise InputError("The data has no ground truth, so there is nothing to score against.")
    files = zip(*(find_files(path, labelled) for path in results.values()), strict=True)
    if options.get("fast") or sum(one.length for one in labelled) * len(results) < _FRAMES_WORTH_A_POOL:
        jobs = 1
    with _mapper(min(jobs, len(labelled))) as map_over:
        pending = map_over(partial(_score_one, **options), labelled, files)
        with progress_bars() as bars:
            scored = list(bars.track(pending, len(labelled), description="Scoring"))
    rules = labelled[0].rules
    shared = {
        "embedder": None,
        "rules": rules.name,
        "counted_by": "compiled matcher" if options.get("fast") else "TrackEval",
        "frames": sum(one.length for one in labelled),
        "synthetic": any(one.synthetic for one in labelled),
    }
    rows = []
    for index, (name, path) in enumerate(results.items()):
        counts = {one.name: found[index][0] for one, found in zip(labelled, scored, strict=True)}
        evidence = {one.name: found[index][1] for one, found in zip(labelled, scored, strict=True) if found[index][1]}
        rows += [
            {"tracker": name, **shared, "tracks": path.as_posix(), **row} for row in class_rows(rules, counts, evidence)
        ]
    return rows


def _score_one(
    sequence: Sequence,
    files: Iterable[Path],
    whole: bool = False,
    fast: bool = False,
    with_evidence: bool = True,
    **reading: Any,
) -> list[tuple[dict[str, Counts], dict[str, Any]]]:
    """For each file, the counts and the evidence of each class."""
    prepare, found = Preprocessor(sequence), []
    for file in files:
        tracks = read_tracks(file, sequence.whole if whole else sequence, **reading)
        tracks = sequence.view(tracks)[0] if whole else tracks
        if cause := diagnose(sequence, tracks):
            log.warning("%s, %s", file, cause)
        classes, evidence = prepare(tracks), {}
        if with_evidence:
            from mottrack.scoring.evidence import gather_evidence

            evidence = gather_evidence(classes)
        found.append((score_sequence(sequence, tracks, classes, fast), evidence))
    return found


@contextmanager
def _mapper(jobs: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """`map`, in forked processes where that is safe. Fresh ones would take longer to start than to score."""
    if jobs < 2 or sys.platform != "linux":
        yield map
        return
    import_module("trackeval")  # once, for all of them
    pool = ProcessPoolExecutor(jobs, get_context("fork"), signal.signal, (signal.SIGINT, signal.SIG_DFL))
    try:
        yield pool.map
    except BrokenProcessPool:
        raise MottrackError("A scoring process died, perhaps for lack of memory. Try --jobs 1.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def short_names(results: list[str | Path]) -> dict[str, Path]:
    """Short names if they tell the results apart, and otherwise the paths as given."""
    paths = list(dict.fromkeys(map(Path, results)))
    if not paths:
        raise InputError("Give at least one result file or folder.")
    names = [path.stem if path.is_file() else path.resolve().name for path in paths]
    return dict(zip(names if len(set(names)) == len(names) else map(str, paths), paths, strict=True))
