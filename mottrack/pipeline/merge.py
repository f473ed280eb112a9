"""Puts finished runs and other people's result folders on one leaderboard."""

import json
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mottrack.data.sequence import Sequence
from mottrack.digests import digest
from mottrack.errors import InputError, MottrackError
from mottrack.pipeline.experiment import DATA_OPTIONS
from mottrack.pipeline.gallery import build_gallery
from mottrack.pipeline.score import Reading, score_files, short_names
from mottrack.plugin.datasets import open_data
from mottrack.plugin.registry import load_registry
from mottrack.records import Condition, Row
from mottrack.report.events import Card
from mottrack.report.leaderboard import Leaderboard
from mottrack.scoring.statistics import rank_rows

log = logging.getLogger(__name__)


def merge_runs(
    paths: str | Path | Iterable[str | Path],
    *,
    data: str | Path | None = None,
    sequences: str | Iterable[str] = (),
    split: str | None = None,
    labelled_frames: str | None = None,
    whole_results: bool = False,
    shift_frames: int | None = None,
    class_map: str | None = None,
    same_detections: bool = False,
    gallery: bool = True,
    plugins: Iterable[str | Path] = (),
) -> Leaderboard:
    """Rank the rows of several runs afresh. Rows with unlike data, detections or protocols are ranked apart.

    Args:
        paths: Folders that `compare` wrote, and folders of result files from anywhere else.
        data: What outside results are scored against, and where pictures come from. By default, the runs' own data.
        sequences: Those that outside results are scored on. By default, the first run's.
        split: Likewise, ``all``, ``train-half`` or ``val-half``.
        labelled_frames: Likewise, ``all``, ``present`` or ``FIRST-LAST``.
        whole_results: The outside results cover whole sequences, and are split too.
        shift_frames: Added to their frame numbers. 0 says that those are meant as they are.
        class_map: Their classes in the data's terms, like ``"0=car,2=bus"``.
        same_detections: The outside results were made online from the first run's detections, so rank them together.
        gallery: Whether to include the identity switches, which show crops of the footage.
        plugins: Dataset plugins to open the data with. Those that a run's record names are never run.
    """
    paths = [paths] if isinstance(paths, str | Path) else paths
    named = short_names([run_or_results(path) for path in paths])
    runs = {name: Leaderboard.load(path) for name, path in named.items() if (path / "leaderboard.json").exists()}
    outside = {name: path for name, path in named.items() if name not in runs}
    moved = {"data": str(data)} if data else {}
    selection = {"sequences": [sequences] if isinstance(sequences, str) else list(sequences), "split": split}
    selection = {key: value for key, value in (selection | {"labelled_frames": labelled_frames}).items() if value}
    reading = Reading(whole_results, shift_frames, class_map)
    if not outside and (selection or whole_results or shift_frames or class_map):
        raise InputError(
            "A run keeps the scores that it has. --sequences, --split, --labelled-frames, --whole-results, "
            "--shift-frames and --class-map apply to outside results, and none are given."
        )
    rows, cards, described = [], [], []
    seconds: dict[str, Any] = {}
    for name, board in runs.items():
        parts = board.run.get("runs") or [board.run | {"name": name}]  # a merged report holds several
        described += [part | {"experiment": part.get("experiment", {}) | moved} for part in parts]
        seconds |= {f"{name}/{key}": value for key, value in board.run.get("seconds", {}).items()}
        cards += _adopt(board, name, named[name])
        rows += board.rows
    run: dict[str, Any] = {"runs": described, "seconds": seconds, "plugins": list(map(str, plugins))}
    run["notes"] = list(dict.fromkeys(note for one in described for note in one.get("notes", ())))
    opened: dict[str, list[Sequence]] = {}
    if outside:
        settings = (described[0]["experiment"] if described else moved) | selection
        if not settings.get("data"):
            raise InputError(f"{next(iter(outside.values()))} is not a run. To score it as results, give --data DATA.")
        described += [{"name": name, "experiment": settings, "results": str(path)} for name, path in outside.items()]
        opened[_data_key(settings)] = on_data = open_run_data(settings, run["plugins"])
        rows += _place_outside(score_files(on_data, outside, reading, with_evidence=True), rows, same_detections)
        if runs and not same_detections:
            run["notes"].append("Outside results are ranked apart, since their detections are unknown.")
    board = Leaderboard(rank_rows(_without_repeats(rows)), run, ".")
    if gallery:
        board.gallery = cards if len(named) == 1 and cards and not data else _gallery(board, opened, cards)
    return board


def open_run_data(settings: dict[str, Any], plugins: Iterable[str] = ()) -> list[Sequence]:
    """The sequences that a run's ``experiment`` names."""
    if not settings.get("data"):
        raise InputError("The run does not record where its data is. Give --data DATA.")
    options = {key: settings[key] for key in DATA_OPTIONS if settings.get(key)}
    return open_data(registry=load_registry(plugins), needs_pictures=False, **options)


def run_or_results(path: str | Path) -> Path:
    """A run's leaderboard or page stands for its folder."""
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    return path.parent if path.name in ("leaderboard.json", "report.html") else path


def _adopt(board: Leaderboard, name: str, folder: Path) -> list[Card]:
    """Give a run's rows names that stay unique among other runs' rows. Returns its gallery."""
    board.move_tracks(lambda tracks: (folder / tracks).as_posix())
    # Curves join rows of one origin: the digests of detections differ from stride to stride.
    origin = digest([board.run.get("experiment", {}).get(key) for key in ("split", "detections", "detector")])
    for row in board.rows:
        row.id, row.source, row.origin = f"{name}/{row.id}", row.source or name, row.origin or origin
        if row.baseline:
            row.baseline = f"{name}/{row.baseline}"
    return board.gallery


def _place_outside(rows: list[Row], known: list[Row], same_detections: bool) -> list[Row]:
    """Put outside results in the table of the `known` rows with the same labels, and if asked in their ranking."""

    def labels(row: Row) -> tuple[Any, ...]:
        truth = {name: row.sequences[name].get("evidence", {}).get("truth") for name in row.labelled_sequences}
        return row.class_name, row.rules, frozenset(truth.items())

    plain = [row for row in known if row.is_scored and not row.offline and row.condition == Condition()]
    # Sharing the detections says nothing of a public filter, nor of a tracker that finds its own boxes.
    plain.sort(key=lambda row: (not row.detections, bool(row.public_filter)))
    twins = {labels(row): row for row in reversed(plain)}
    for row in rows:
        row.id, row.source, row.stride, row.protocol = row.tracker, row.tracker, 1, "outside"
        if twin := twins.get(labels(row)):
            row.data = twin.data
            if same_detections:
                row.update(group=twin.get("group"), detections=twin.detections, protocol=twin.protocol)
        elif same_detections:
            raise InputError("--same-detections needs a run on the same data, at stride 1 and without degradation.")
    return rows


def _without_repeats(rows: list[Row]) -> list[Row]:
    """Runs often share rows, such as their controls."""
    kept: dict[object, Row] = {}
    for index, row in enumerate(rows):
        kept.setdefault((row.identity, row.tracks_digest) if row.tracks_digest else index, row)
    return list(kept.values())


def _data_key(settings: dict[str, Any]) -> str:
    return json.dumps([settings.get(key) for key in DATA_OPTIONS])


def _gallery(board: Leaderboard, opened: dict[str, list[Sequence]], stored: list[Card]) -> list[Card]:
    """Chosen afresh, so that it compares across runs. Where the data is out of reach, the runs' own cards stay."""
    by_data: dict[str, list[dict[str, Any]]] = {}
    for run in board.run["runs"]:
        by_data.setdefault(_data_key(run["experiment"]), []).append(run)
    cards = []
    for key, runs in by_data.items():
        rows = [row for row in board if any(run["name"] == row.source for run in runs)]
        try:
            cards += build_gallery(rows, opened.get(key) or open_run_data(runs[0]["experiment"], board.run["plugins"]))
        except (MottrackError, OSError) as error:
            log.info("The gallery keeps the runs' own pictures, since their data cannot be opened: %s", error)
            cards += [card for card in stored if any(card["made_by"] == row.tracks for row in rows)]
    return cards
