"""Finds a sequence's file in a folder of detections or results."""

from collections.abc import Iterable
from pathlib import Path

from mottrack.data.files import list_folder, safe_name, unpacked
from mottrack.data.sequence import Sequence
from mottrack.errors import InputError

SUFFIXES = (".txt", ".csv", ".tsv", ".json", ".xml")
CVAT_FILE = "annotations.xml"


class MissingFileError(InputError):
    """A folder has no file for a sequence."""


def find_file(path: str | Path, sequence: Sequence) -> Path:
    """`path` if it is a file, or else the sequence's file or YOLO folder in it."""
    path = unpacked(Path(path).expanduser())
    if path.is_file():
        return path
    if not path.is_dir():
        raise InputError(f"{path} does not exist.")
    names = dict.fromkeys([safe_name(sequence.name), Path(sequence.name).name])
    # TrackEval keeps results under data/, and DanceTrack's submissions under tracker/.
    for folder in (path, path / "data", path / "tracker", path / path.name):
        files = [folder / (name + suffix) for name in names for suffix in SUFFIXES]
        if found := [file for file in files if file.is_file()]:
            return next((file for file in found if file.suffix == sequence.suffix), found[0])
        for inner in (folder / name for name in names):
            if file := next(filter(Path.is_file, (inner / "det" / "det.txt", inner / CVAT_FILE)), None):
                return file
            if yolo := next((place for place in (inner / "labels", inner) if _is_yolo(place)), None):
                return yolo
    if yolo := next((place for place in (path / "labels", path) if _is_yolo(place)), None):
        return yolo
    if (path / CVAT_FILE).is_file():
        return path / CVAT_FILE
    if (path / "leaderboard.json").is_file():
        raise InputError(f"{path} is a run. Its result files are in the folders of {path / 'tracks'}.")
    raise MissingFileError(
        f"{path} has no file for the sequence {sequence.name}: expected {sequence.file_name}. An empty file stands "
        "for no boxes."
    )


def find_files(path: str | Path, sequences: Iterable[Sequence]) -> list[Path]:
    """The file of each sequence, so that a missing one is noticed before any work."""
    path = unpacked(Path(path).expanduser())
    return [find_file(path, sequence) for sequence in sequences]


def is_from_run(path: Path) -> bool:
    """Whether it is a result file that `compare` wrote, or the folder of one row's."""
    folders = path.absolute().parents[:2]
    return any(folder.name == "tracks" and (folder.parent / "leaderboard.json").is_file() for folder in folders)


def yolo_files(folder: Path) -> list[Path]:
    return [file for file in list_folder(folder, ".txt") if file.name != "classes.txt"]


def _is_yolo(folder: Path) -> bool:
    filled = next((file for file in yolo_files(folder) if file.stat().st_size), None)
    if filled is None:
        return False
    with filled.open(encoding="latin-1") as stream:  # any bytes will do here; the parser judges them
        fields = stream.readline(1000).split()
    if len(fields) < 5 or any("," in field for field in fields):
        return False
    return "." in fields[1] and (len(fields) < 8 or fields[0].isdigit())
