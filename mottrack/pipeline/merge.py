"""Puts finished runs and other people's result folders on one leaderboard."""

import json
import logging
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from mottrack.data.sequence import Sequence
from mottrack.errors import InputError, MottrackError
from mottrack.pipeline.datasets import open_data
from mottrack.pipeline.digests import digest
from mottrack.pipeline.gallery import build_gallery
from mottrack.pipeline.score import score_rows, short_names
from mottrack.plugin.registry import load_registry
from mottrack.report.leaderboard import Leaderboard
from mottrack.report.rows import Row, is_scored
from mottrack.scoring.statistics import rank_rows

log = logging.getLogger(__name__)

_DATA_OPTIONS = ("data", "sequences", "split", "fps", "protocol")
_DETECTION_FIELDS = ("group", "detections", "protocol")


def merge_runs(
    paths: Iterable[str | Path],
    *,
    data: str | Path | None = None,
    sequences: Iterable[str] = (),
    split: str | None = None,
    same_detections: bool = False,
    gallery: bool = True,
    plugins: Iterable[str | Path] = (),
) -> Leaderboard:
    """Rank the rows of several runs afresh. Rows with unlike data, detections or protocols are ranked apart.

    Args:
        paths: Folders that `compare` wrote, and folders of result files from anywhere else.
        data: What outside results are scored against, and where pictures come from. By default, the runs' own data.
        sequences: With `split`, selects from the data. By default, as the first run did.
        same_detections: The outside results were made online from the first run's detections, so rank them together.
        gallery: Whether to include the identity switches, which show crops of the footage.
        plugins: Dataset plugins to open the data with. Those that a run's record names are never run.
    """
    named = short_names([_folder(Path(path).expanduser()) for path in paths])
    runs = {name: Leaderboard.load(path) for name, path in named.items() if (path / "leaderboard.json").exists()}
    outside = {name: path for name, path in named.items() if name not in runs}
    given = {"data": data and str(data), "sequences": list(sequences), "split": split}
    given = {key: value for key, value in given.items() if value}
    rows, cards, described = [], [], []
    seconds: dict[str, Any] = {}
    for name, board in runs.items():
        parts = board.run.get("runs") or [board.run | {"name": name}]  # a merged report holds several
        described += [part | {"experiment": part.get("experiment", {}) | given} for part in parts]
        seconds |= {f"{name}/{key}": value for key, value in board.run.get("seconds", {}).items()}
        cards += _adopt(board, name, named[name])
        rows += board.rows
    run: dict[str, Any] = {"runs": described, "seconds": seconds, "plugins": list(map(str, plugins))}
    run["notes"] = list(dict.fromkeys(note for one in described for note in one.get("notes", ())))
    opened: dict[str, list[Sequence]] = {}
    if outside:
        settings = described[0]["experiment"] if described else given
        if not settings.get("data"):
            raise InputError(f"{next(iter(outside.values()))} has no leaderboard.json. To score it, give --data DATA.")
        described += [{"name": name, "experiment": settings, "results": str(path)} for name, path in outside.items()]
        opened[_data_key(settings)] = open_run_data(settings, run["plugins"])
        rows += _score_outside(outside, opened[_data_key(settings)], rows, same_detections)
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
    options = {key: settings[key] for key in _DATA_OPTIONS if settings.get(key)}
    return open_data(registry=load_registry(plugins), needs_pictures=False, **options)


def relocate(board: Leaderboard, folder: Path) -> None:
    """Make the paths of the tracks relative to `folder`, where the leaderboard is about to be saved."""
    _move_tracks(board, lambda tracks: Path(os.path.relpath((board.folder or Path()) / tracks, folder)).as_posix())
    board.folder = folder


def _folder(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    return path.parent if path.name == "leaderboard.json" else path


def _move_tracks(board: Leaderboard, move: Callable[[str], str]) -> None:
    for row in board.rows:
        row["tracks"] = row.get("tracks") and move(row["tracks"])
    for card in board.gallery:
        card.update(made_by=move(card["made_by"]), avoided_by=list(map(move, card["avoided_by"])))


def _adopt(board: Leaderboard, name: str, folder: Path) -> list[dict[str, Any]]:
    """Give a run's rows names that stay unique among other runs' rows. Returns its gallery."""
    _move_tracks(board, lambda tracks: (folder / tracks).as_posix())
    # Curves join rows of one origin: the digests of detections differ from stride to stride.
    origin = digest([board.run.get("experiment", {}).get(key) for key in ("split", "detections", "detector")])
    for row in board.rows:
        row.update(id=f"{name}/{row.get('id')}", source=row.get("source", name), origin=row.get("origin", origin))
    return board.gallery


def _score_outside(results: dict[str, Path], sequences: list[Sequence], known: list[Row], same: bool) -> list[Row]:
    def labels(row: Row) -> tuple[Any, ...]:
        parts = row["sequences"].items()
        return row["class"], row.get("rules"), {name: part.get("evidence", {}).get("truth") for name, part in parts}

    plain = [row for row in known if is_scored(row) and not row.get("offline") and not row.get("degradation")]
    rows = score_rows(sequences, results, with_evidence=True)
    for row in rows:
        twin = next((other for other in plain if labels(other) == labels(row)), None)
        row.update(id=row["tracker"], source=row["tracker"], stride=1, protocol="outside", data=twin and twin["data"])
        if same and twin is None:
            raise InputError("--same-detections needs a run on the same data, at stride 1 and without degradation.")
        if same and twin:
            row.update({key: twin[key] for key in _DETECTION_FIELDS})
    return rows


def _without_repeats(rows: list[Row]) -> list[Row]:
    """Runs often share rows, such as their controls."""
    kept: dict[Any, Row] = {}
    for index, row in enumerate(rows):
        what = [row.get(key) for key in ("tracker", "embedder", "cost", "post", "group", "tracks_digest")]
        kept.setdefault(json.dumps(what) if row.get("tracks_digest") else index, row)
    return list(kept.values())


def _data_key(settings: dict[str, Any]) -> str:
    return json.dumps([settings.get(key) for key in _DATA_OPTIONS])


def _gallery(board: Leaderboard, opened: dict[str, list[Sequence]], stored: list[dict[str, Any]]) -> list[Any]:
    """Chosen afresh, so that it compares across runs. Where the data is out of reach, the runs' own cards stay."""
    by_data: dict[str, list[dict[str, Any]]] = {}
    for run in board.run["runs"]:
        by_data.setdefault(_data_key(run["experiment"]), []).append(run)
    cards = []
    for key, runs in by_data.items():
        rows = [row for row in board if any(run["name"] == row["source"] for run in runs)]
        try:
            cards += build_gallery(rows, opened.get(key) or open_run_data(runs[0]["experiment"], board.run["plugins"]))
        except (MottrackError, OSError) as error:
            log.info("The gallery keeps the runs' own pictures, since their data cannot be opened: %s", error)
            cards += [card for card in stored if any(card["made_by"] == row["tracks"] for row in rows)]
    return cards
