"""Submission zips for the benchmarks' servers."""

import logging
import re
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mottrack.data.files import write_atomically
from mottrack.data.locating import MissingFileError, find_file
from mottrack.data.reading import read_tracks
from mottrack.data.sequence import Sequence
from mottrack.data.writing import format_tracks
from mottrack.errors import InputError

log = logging.getLogger(__name__)

_FOLDERS = {"dancetrack": "tracker/"}
_EXPECTED = {  # how many files a server takes, and which
    "mot15": (22, "training and test"),
    "mot16": (14, "training and test"),
    "mot17": (42, "training and test"),
    "mot20": (8, "training and test"),
    "dancetrack": (35, "test"),
    "kitti": (29, "test"),
}


def export(
    parts: Iterable[tuple[list[Sequence], Path]], out: Path, private: bool = False, force: bool = False
) -> list[str]:
    """Check the results for each (sequences, results folder), and zip them. Returns the names in the zip.

    Args:
        private: The detections were the user's own, so one result serves all three copies of a MOT17 video.
        force: Replace `out`, and accept results that end before the middle of every sequence.
    """
    if out.suffix.lower() != ".zip":
        raise InputError(f"The name of a submission ends in .zip, and {out} does not.")
    if out.exists() and not force:
        raise InputError(f"{out} exists. Choose another name, or use --force to replace it.")
    files: dict[str, tuple[Sequence, Path]] = {}
    for sequences, results in parts:
        for sequence in (copy for one in sequences for copy in (_copies(one) if private else [one])):
            name = _FOLDERS.get(sequence.protocol, "") + sequence.file_name
            if name in files and not private:
                raise InputError(f"Two of the data sets have a sequence named {sequence.name}.")
            files[name] = replace(sequence, has_siblings=False), _find(results, sequence, private)
    with write_atomically(out) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        halfway = []  # where each result ends, as a share of the longer half
        for name, (sequence, file) in files.items():
            tracks = read_tracks(file, sequence)
            halfway += (
                [(tracks.frames[-1] + 1) / (sequence.length // 2 + 1)] if len(tracks) and sequence.length > 2 else []
            )
            member = zipfile.ZipInfo(name)  # with its fixed date, equal results give equal archives
            member.external_attr = 0o644 << 16
            archive.writestr(member, format_tracks(sequence, tracks), zipfile.ZIP_DEFLATED)
        if halfway and max(halfway) <= 1 and not force:
            raise InputError(
                "The results end by the middle of every sequence, as those of a run with --split or --stride do. Use "
                "--force if they are complete."
            )
    count, which = _EXPECTED.get(sequence.protocol, (len(files), ""))
    if count != len(files):
        log.warning(
            "The %s server expects its %d %s sequences, and %s has %d.",
            sequence.protocol,
            count,
            which,
            out,
            len(files),
        )
    return list(files)


def _copies(sequence: Sequence) -> list[Sequence]:
    video = re.fullmatch(r"(MOT17-\d\d)(-\w+)?", sequence.name)
    return [replace(sequence, name=f"{video[1]}-{kind}") for kind in ("DPM", "FRCNN", "SDP")] if video else [sequence]


def _find(results: Path, sequence: Sequence, private: bool) -> Path:
    if results.is_file() and results.suffix.lower() != ".zip" and sequence.has_siblings:
        raise InputError(f"{results} is one file. Give the folder with a file for each sequence.")
    video = replace(sequence, name=sequence.name.rpartition("-")[0])
    others = [*_copies(sequence), video] if private and len(_copies(sequence)) > 1 else []
    for candidate in [sequence, *others]:
        with suppress(MissingFileError):
            return find_file(results, candidate)
    return find_file(results, sequence)
