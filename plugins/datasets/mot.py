"""MOTChallenge's layout: a folder for each sequence, with gt/gt.txt, det/det.txt, img1/ and seqinfo.ini."""

import configparser
from pathlib import Path
from typing import Annotated

from mottrack.data.files import list_folder, read_text
from mottrack.data.pictures import VIDEO_SUFFIXES, check_size, find_pictures, open_pictures
from mottrack.data.sequence import Sequence
from mottrack.errors import InputError
from mottrack_plugins.datasets.labelled import Found, Protocol, build_sequences

ProtocolOption = Annotated[Protocol, "The scoring rules. By default they follow from the names and the labels."]
FirstFrame = Annotated[int | None, "The number that the labels give to the first frame."]
Length = Annotated[int | None, "The number of frames, where nothing else states it."]


def mot(
    path: Path, protocol: ProtocolOption = "auto", first_frame: FirstFrame = None, length: Length = None
) -> list[Sequence] | None:
    """A sequence folder, its gt/gt.txt, or a folder of sequence folders. Every part of a sequence is optional."""
    found = [find_parts(folder) for folder in sequence_folders(path)]
    for one in found:
        one.length = one.length or length
    return build_sequences(found, protocol, first_frame) or None


def sequence_folders(path: Path) -> list[Path]:
    if path.parts[-2:] == ("gt", "gt.txt"):
        return [path.parents[1]]
    return [path] if _is_sequence(path) else [folder for folder in list_folder(path) if _is_sequence(folder)]


def _is_sequence(folder: Path) -> bool:
    return any((folder / part).exists() for part in ("seqinfo.ini", "gt/gt.txt", "det/det.txt", "img1"))


def find_parts(folder: Path) -> Found:
    def present(part: str) -> Path | None:
        return folder / part if (folder / part).is_file() else None

    found = Found(folder.name, folder, present("gt/gt.txt"), present("gt/labels.txt"), present("det/det.txt"))
    picture_folder = _read_seqinfo(folder / "seqinfo.ini", found) if present("seqinfo.ini") else "img1"
    found.pictures = find_pictures(folder, picture_folder) or find_pictures(folder, "video")
    if found.pictures is None and len(videos := list_folder(folder, *VIDEO_SUFFIXES)) == 1:
        found.pictures = open_pictures(videos[0])
    return found


def _read_seqinfo(path: Path, found: Found) -> str:
    """Fills in what the file states, and returns the name of the picture folder."""
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=(";", "#"))
    try:
        parser.read_string(read_text(path), str(path))
        section = next((parser[name] for name in parser.sections() if name.lower() == "sequence"), None)
        if section is None:
            raise ValueError("it has no [Sequence] section")
        found.length, found.fps = section.getint("seqLength"), section.getfloat("frameRate")
        width, height = section.getint("imWidth"), section.getint("imHeight")
        if found.length == 0 or found.fps == 0:
            raise ValueError("seqLength and frameRate must be above zero")
    except (configparser.Error, ValueError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    if width and height:
        check_size(path, width, height)
        found.size = width, height
    return Path(section.get("imDir", "img1")).name or "img1"
