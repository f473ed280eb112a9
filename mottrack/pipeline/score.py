"""From tracks to the rows of a leaderboard: those of `compare`, and anyone's result files."""

import logging
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from mottrack.data.boxes import BoxTable
from mottrack.data.classes import NoClassesError
from mottrack.data.locating import find_files
from mottrack.data.reading import read_tracks
from mottrack.data.sequence import Sequence
from mottrack.digests import digest
from mottrack.errors import InputError, RunError
from mottrack.pipeline import cache
from mottrack.pipeline.execute import Executor, LocalExecutor
from mottrack.pipeline.worker import Call, Failure
from mottrack.plugin.datasets import Data, open_data
from mottrack.plugin.registry import load_registry
from mottrack.plugin.sources import installation_digest
from mottrack.records import Row
from mottrack.report.leaderboard import Leaderboard
from mottrack.scoring.alignment import require_aligned
from mottrack.scoring.evidence import gather_evidence, truth_digest
from mottrack.scoring.metrics import class_rows, score_sequence, trackeval_metrics
from mottrack.scoring.protocols import Preprocessor, prepare
from mottrack.scoring.resampling import MIN_UNITS
from mottrack.scoring.statistics import lacks_units, rank_rows

log = logging.getLogger(__name__)
T = TypeVar("T")

DIGITS = 16  # of a digest in a row
_FRAMES_WORTH_WORKERS = 1000


class Scores(NamedTuple):
    """TrackEval's counts for one sequence, and the evidence for intervals and the gallery. Each is by class name."""

    counts: dict[str, Any]
    evidence: dict[str, Any]


@dataclass(frozen=True)
class Reading:
    """How to read result files. See `score`."""

    whole_results: bool = False
    shift_frames: int | None = None
    class_map: str | None = None

    def tracks(self, file: Path, sequence: Sequence) -> BoxTable:
        covered = sequence.whole if self.whole_results else sequence
        tracks = read_tracks(file, covered, shift=self.shift_frames or 0, class_map=self.class_map)
        require_aligned(sequence, tracks, file, self.shift_frames, self.class_map)
        return sequence.view(tracks)[0] if self.whole_results else tracks


def score(
    truth: Data,
    results: str | Path | Iterable[str | Path],
    *,
    sequences: str | Iterable[str] = (),
    split: str = "all",
    stride: int = 1,
    whole_results: bool = False,
    labelled_frames: str | None = None,
    protocol: str | None = None,
    match_distance: float | None = None,
    length: int | None = None,
    shift_frames: int | None = None,
    class_map: str | None = None,
    fast: bool = False,
    jobs: int = 1,
    plugins: Iterable[str | Path] = (),
) -> Leaderboard:
    """Score results against ground truth, with a row for each class. Several results are ranked together.

    Args:
        truth: A label file, or data in any layout.
        results: A file, or a folder or zip with one file for each sequence. Or several of them.
        sequences: Glob patterns for the names to keep.
        split: ``all``, ``train-half`` or ``val-half``.
        stride: The results are for every `stride`-th frame.
        whole_results: The files cover whole sequences. Otherwise their first frame is the first of the split.
        labelled_frames: Which frames were labelled, if not all: ``all``, ``present`` or ``FIRST-LAST``.
        protocol: The scoring rules, in place of those that the data suggests.
        match_distance: For labels that are points, the distance in pixels within which two match.
        length: The number of frames, where the labels do not state it.
        shift_frames: Added to the results' frame numbers. 0 says that they are meant as they are.
        class_map: The results' classes in the data's terms, like ``"0=car,2=bus"``.
        fast: Count with the compiled matcher. It equals TrackEval, except where two matchings tie exactly.
        jobs: How many sequences to score at once. Linux only.
        plugins: Plugin files with data layouts.
    """
    paths = short_names([results] if isinstance(results, str | Path) else list(results))
    reading = Reading(whole_results, shift_frames, class_map)
    opening: dict[str, Any] = {"split": split, "length": length, "labelled_frames": labelled_frames}
    opening["match_distance"] = match_distance
    opening["sequences"] = [sequences] if isinstance(sequences, str) else list(sequences)
    registry = load_registry(plugins)

    def rows_under(protocol: str | None) -> list[Row]:
        opened = open_data(truth, registry=registry, needs_pictures=False, protocol=protocol, **opening)
        rows = score_files([one.strided(stride) for one in opened], paths, reading, fast, jobs)
        return [Row(row, stride=stride, split=split) for row in rows]

    try:
        rows = rows_under(protocol)
    except NoClassesError:
        if protocol is not None or not isinstance(truth, str | Path):
            raise
        log.warning("The results have no classes, so those of the ground truth are merged into one.")
        rows = rows_under("classless")
    data = str(truth) if isinstance(truth, str | Path) else None
    return Leaderboard(rank_rows(rows), {"experiment": {"data": data, **opening}})


def score_files(
    sequences: list[Sequence],
    results: Mapping[str, Path],
    reading: Reading,
    fast: bool = False,
    jobs: int = 1,
    with_evidence: bool = False,
) -> list[Row]:
    """The unranked rows of each of `results`, which are keyed by the name to show.

    Evidence needs the compiled matcher, which is slow to load. Unasked, it is gathered only if an interval needs it.
    """
    if not (labelled := [one for one in sequences if one.has_truth]):
        notes = dict.fromkeys(note for one in sequences for note in one.notes)
        raise InputError(" ".join(["The data has no ground truth, so there is nothing to score against.", *notes]))
    files = list(zip(*(find_files(path, labelled) for path in results.values()), strict=True))
    worthwhile = not fast and sum(one.length for one in labelled) * len(results) >= _FRAMES_WORTH_WORKERS
    jobs = min(jobs, len(labelled)) if worthwhile and sys.platform == "linux" else 1
    trackeval_metrics()  # imported once, for all the workers
    with LocalExecutor(None, jobs, fork=True) if jobs > 1 else Executor() as executor:

        def for_each_sequence(function: Callable[..., T], *arguments: Any) -> list[T]:
            runs = (partial(function, one, own, reading, *arguments) for one, own in zip(labelled, files, strict=True))
            calls = [Call(f"the scores of {one.name}", run) for one, run in zip(labelled, runs, strict=True)]
            found = executor.run_in_order(calls, "Scoring")
            if failure := next((one for one in found if isinstance(one, Failure)), None):
                raise failure.as_error()
            return found

        with_evidence = with_evidence or len(labelled) < MIN_UNITS
        digests, scores = zip(*for_each_sequence(_score_each, fast, with_evidence), strict=True)
        rows = _rows_of_files(labelled, results, joint_digest(digests), scores)
        if not with_evidence and any(map(lacks_units, rows)):
            for own, evidence in zip(scores, for_each_sequence(_evidence_of_each), strict=True):
                own[:] = [one._replace(evidence=found) for one, found in zip(own, evidence, strict=True)]
            rows = _rows_of_files(labelled, results, joint_digest(digests), scores)
    return rows


def _score_each(
    sequence: Sequence, files: Iterable[Path], reading: Reading, fast: bool, with_evidence: bool
) -> tuple[str, list[Scores]]:
    """The digest of the sequence's labels, and the scores of each file."""
    preprocess, found = Preprocessor(sequence), []
    for file in files:
        classes = preprocess(tracks := reading.tracks(file, sequence))
        bare = {"truth": truth_digest(sequence), "cohorts": [], "spans": []}  # enough to know copies of a sequence
        evidence = gather_evidence(classes) if with_evidence else dict.fromkeys(classes, bare)
        found.append(Scores(score_sequence(sequence, tracks, classes, fast), evidence))
    if sequence.labelled_note:
        log.info("%s", sequence.labelled_note)
    if sequence.match_distance:
        log.info("Points of %s match within %.3g pixels; see --match-distance.", sequence.name, sequence.match_distance)
    return labels_digest(sequence), found


def _evidence_of_each(sequence: Sequence, files: Iterable[Path], reading: Reading) -> list[dict[str, Any]]:
    preprocess = Preprocessor(sequence)
    return [gather_evidence(preprocess(reading.tracks(file, sequence))) for file in files]


def _rows_of_files(
    sequences: list[Sequence], results: Mapping[str, Path], data: str, scores: Iterable[list[Scores]]
) -> list[Row]:
    """`scores` holds, for each sequence, those of each result."""
    rows = []
    for (name, path), own in zip(results.items(), zip(*scores, strict=True), strict=True):
        row = Row(tracker=name, embedder=None, rules=sequences[0].protocol, counted_by=Row.counted_by)
        row.frames, row.synthetic = sum(one.length for one in sequences), any(one.synthetic for one in sequences)
        row.tracks, row.data = path.as_posix(), data
        rows += scored_rows(row, zip(sequences, own, strict=True))
    return rows


def scored_rows(row: Row, scores: Iterable[tuple[Sequence, Scores]]) -> list[Row]:
    """A copy of `row` for each class and each way to combine classes, with its scores over these sequences."""
    scores = list(scores)
    counts = {sequence.name: one.counts for sequence, one in scores}
    evidence = {sequence.name: one.evidence for sequence, one in scores}
    classes = dict.fromkeys(name for sequence, _ in scores for name in sequence.scored_names)
    return [Row(row, **by_class) for by_class in class_rows(scores[0][0].rules, counts, evidence, classes)]


def cached_scores(sequence: Sequence, tracks: BoxTable) -> Scores:
    """Remembered by the content of the tracks and labels, since scoring takes far longer than tracking."""
    about = sorted(sequence.class_names.items()), asdict(sequence.rules), sequence.size
    key = digest(tracks, labels_digest(sequence), about, installation_digest())
    with suppress(RunError):  # a full or unreadable cache only costs time here
        if entry := cache.load("scores", key):
            return Scores(**entry)
    classes = prepare(sequence, tracks)
    scores = Scores(score_sequence(sequence, tracks, classes), gather_evidence(classes))
    with suppress(RunError):
        cache.store("scores", key, scores._asdict())
    return scores


def labels_digest(sequence: Sequence) -> str:
    if not sequence.has_truth:
        return digest(sequence.length, sequence.scored_classes)
    unusual: list[Any] = [] if sequence.labelled.all() else [sequence.labelled]
    unusual += [sequence.match_distance] if sequence.match_distance else []
    return digest(sequence.truth(), sequence.scored_classes, *unusual)


def joint_digest(digests: Iterable[str]) -> str:
    """One for all sequences, in any order, so that renaming them changes nothing."""
    return digest(sorted(digests))[:DIGITS]


def short_names(results: list[str | Path]) -> dict[str, Path]:
    """Short names if they tell the results apart, and otherwise the paths as given."""
    paths = list(dict.fromkeys(map(Path, results)))
    if not paths:
        raise InputError("Give at least one result file or folder.")
    names = [path.stem if path.is_file() else path.resolve().name for path in paths]
    return dict(zip(names if len(set(names)) == len(names) else map(str, paths), paths, strict=True))
