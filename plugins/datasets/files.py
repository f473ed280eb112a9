"""Ground truth with no layout around it: one file, or a folder with one file for each sequence."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mottrack.data.files import list_folder
from mottrack.data.pictures import VIDEO_SUFFIXES, find_pictures, is_picture
from mottrack.data.sequence import Sequence
from mottrack.data.text_formats import parse_text
from mottrack.data.text_table import TextTable
from mottrack.errors import InputError
from mottrack_plugins.datasets.labelled import Found, build_sequences
from mottrack_plugins.datasets.mot import FirstFrame, Length, ProtocolOption


def files(
    path: Path, protocol: ProtocolOption = "auto", first_frame: FirstFrame = None, length: Length = None
) -> list[Sequence] | None:
    """MOT text, or CSV with named columns. A video or picture folder named like a sequence gives it its pictures."""
    found = [replace(one, length=length) for file in label_files(path) for one in _sequences_in(file)]
    return build_sequences(found, protocol, first_frame) or None


def label_files(path: Path) -> list[Path]:
    if path.is_file():
        return [] if path.suffix.lower() in (".json", *VIDEO_SUFFIXES) or is_picture(path.name) else [path]
    entries = list_folder(path)
    if (path / "gt.txt").is_file():
        return [path / "gt.txt"]
    if any(is_picture(entry.name) for entry in entries):
        return []  # text beside pictures is a YOLO label or a note
    texts = [entry for entry in entries if entry.suffix.lower() in (".txt", ".csv", ".tsv")]
    texts = [text for text in texts if text.stem.lower() not in ("labels", "classes", "readme", "license", "notes")]
    # Among folders or videos, text files are labels only if one is named like them or holds a table.
    others = {entry.stem for entry in entries if entry.is_dir() or entry.suffix.lower() in VIDEO_SUFFIXES}
    return texts if not others or any(text.stem in others or _holds_boxes(text) for text in texts) else []


def _holds_boxes(file: Path) -> bool:
    try:
        return TextTable(file, head_only=True).width >= 5
    except InputError:
        return False


def _sequences_in(file: Path) -> Iterator[Found]:
    rows = parse_text(file)
    listed = file.with_name("labels.txt")
    label_names = listed if file.name == "gt.txt" and listed.is_file() else None
    parts = {name: rows.take(group) for name, group in rows.groups.items()} or {file.stem: rows}
    for name, part in parts.items():
        yield Found(name, file, part, label_names, pictures=find_pictures(file.parent, Path(name).name or file.stem))
