"""Data with no layout around it: files of labels or of detections, and footage alone."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np

from mottrack.api import CVAT_FILE, InputError, TextTable, is_cvat, list_folder, list_names, parse_cvat, parse_text
from mottrack.data.pictures import VIDEO_SUFFIXES, PictureFolder, find_pictures, is_picture, open_pictures
from mottrack.data.sequence import Sequence
from mottrack_plugins.datasets.mot import FirstFrame, Found, Length, ProtocolOption, build_sequences, unread_labels


def files(
    path: Path,
    protocol: ProtocolOption = "auto",
    first_frame: FirstFrame = None,
    length: Length = None,
    detections: Annotated[bool, "The files hold detections, although they have ids."] = False,
) -> list[Sequence] | None:
    """One file, or a folder with one for each sequence. A video or picture folder of its name gives the pictures."""
    exports, texts = _cvat_files(path), label_files(path)
    if exports and not {"gt", *(file.stem for file in exports)} & {text.stem for text in texts}:
        found = [_cvat_sequence(file, alone=len(exports) == 1) for file in exports]
    else:
        found = _text_sequences(texts, detections)
    if found and path.is_dir():
        read = {path / "labels.txt", *(one.path for one in found)}
        found[0].notes += unread_labels([file for file in list_folder(path) if file.is_file() and file not in read])
    return build_sequences([replace(one, length=length) for one in found], protocol, first_frame) or None


def footage(path: Path) -> list[Sequence] | None:
    """A video, a folder of pictures, or a folder of either. It can be tracked, but not scored."""
    places = [path] if _is_footage(path) else [entry for entry in list_folder(path) if _is_footage(entry)]
    nearby = unread_labels(sorted(set(list_folder(path)) - set(places))) if places else ()
    found = [
        Found(
            place.stem if place.is_file() else place.name,
            place,
            pictures=open_pictures(place),
            notes=nearby + (unread_labels(list_folder(place)) if place != path else ()),
        )
        for place in places
    ]
    return build_sequences(found, "plain") or None


def _is_footage(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES if path.is_file() else any(map(is_picture, list_names(path)))


def label_files(path: Path) -> list[Path]:
    """The text files at `path` that hold boxes."""
    if path.is_file():
        return [] if path.suffix.lower() in (".json", ".xml", *VIDEO_SUFFIXES) or is_picture(path.name) else [path]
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


def _text_sequences(texts: list[Path], detections: bool) -> list[Found]:
    parsed_files = [parse_text(text) for text in texts]
    notes: tuple[str, ...] = ()
    if {parsed.lacks_ids and parsed.path.stem != "gt" for parsed in parsed_files if len(parsed)} == {True}:
        detections, notes = True, ("These are detections, not tracks or labels: every id is -1, or there is none.",)
    found = []
    for file, parsed in zip(texts, parsed_files, strict=True):
        listed = file.with_name("labels.txt")
        label_names = listed if file.name == "gt.txt" and listed.is_file() else None
        parts = {name: parsed.take(group) for name, group in parsed.groups.items()} or {file.stem: parsed}
        for name, part in parts.items():
            pictures = find_pictures(file.parent, Path(name).name or file.stem)
            if detections:
                found.append(Found(name, file, detections=file, detected=part, pictures=pictures, notes=notes))
            else:
                found.append(Found(name, file, part, label_names, pictures=pictures))
    return found


def _cvat_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path] if path.suffix.lower() == ".xml" else []
    names = (name for name in list_names(path) if not is_picture(name))
    exports = [path / name if name.lower().endswith(".xml") else path / name / CVAT_FILE for name in names]
    return [file for file in exports if file.is_file() and is_cvat(file)]


def _cvat_sequence(file: Path, alone: bool) -> Found:
    """An export's ``images`` serve only if none is missing, since the trackers see the frames between labels too."""
    task, folder = parse_cvat(file), file.parent
    source = Path(task.source).stem
    name = file.stem if file.name != CVAT_FILE else (source if alone and source else folder.name)
    pictures = find_pictures(folder, name) or (find_pictures(folder, source) if source else None)
    if pictures is None and alone and len(videos := list_folder(folder, *VIDEO_SUFFIXES)) == 1:
        pictures = open_pictures(videos[0])
    notes: tuple[str, ...] = ()
    if pictures is None and (images := PictureFolder(folder / "images")).names:
        if task.frames in (None, range(len(images))):
            pictures = images
        else:
            notes = (f"{images.path} lacks frames of the video, and is not used. Put the video beside {file.name}.",)
    labels = replace(task.parsed, scores=np.ones(len(task.parsed)))
    return Found(name, file, labels, pictures=pictures, size=task.size, labelled_frames=task.frames, notes=notes)
