"""Submission zips for the benchmarks' servers, and tracks to correct in CVAT."""

import logging
import re
import shlex
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mottrack.data.cvat import format_cvat
from mottrack.data.files import safe_name, write_atomically
from mottrack.data.locating import MissingFileError, find_file
from mottrack.data.reading import read_tracks
from mottrack.data.sequence import Sequence, take_frames
from mottrack.data.text_formats import parse_text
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


def export_cvat(
    sequences: list[Sequence], results: Path, out: Path, frames: str | None = None, force: bool = False
) -> list[Path]:
    """Write each sequence's tracks as CVAT's XML for video. Returns the files.

    Args:
        out: A folder or, for one sequence, an XML file.
        frames: ``FIRST-LAST``, as the data's result files number them. The XML says that it covers only those.
        force: Replace files, which may hold corrections.
    """
    is_file = out.suffix.lower() == ".xml"
    if out.suffix.lower() == ".zip" or (out.is_file() and not is_file):
        raise InputError(f"For CVAT, --out is a folder or a FILE.xml, and {out} is neither.")
    if len(sequences) > 1 and (is_file or (results.is_file() and results.suffix.lower() != ".zip")):
        raise InputError(
            f"There are {len(sequences)} sequences, and each has a file. Give folders, or --sequences NAME."
        )
    texts = {}
    for sequence in sequences:
        file = out if is_file else out / f"{safe_name(sequence.name)}.xml"
        if file.exists() and not force:
            raise InputError(f"{file} exists, and may hold corrections. Choose another --out, or use --force.")
        chosen = _frames_in_view(sequence, frames)
        texts[file] = format_cvat(sequence.window(chosen), take_frames(read_tracks(results, sequence), chosen)[0])
    for file, text in texts.items():
        with write_atomically(file) as temporary:
            temporary.write_text(text, encoding="utf-8")
    return list(texts)


def compare_command(sequence: Sequence, labels: Path) -> str:
    """What scores trackers on the corrected `labels`, which hold neither the detections nor the frame rate."""
    words, source = ["mottrack", "compare", str(labels), "--detections"], sequence.path
    if source is None or not sequence.has_public:
        words.append("YOUR_DETECTIONS")
    else:
        words.append(str(source if source.is_file() and not sequence.has_siblings else source.absolute().parent))
        # Beside CVAT's XML, a CSV is taken to count from 0, and MOT text from 1.
        is_csv = source.is_file() and parse_text(source).format == "csv"
        if shift := -sequence.first_label_frame if is_csv else 1 - sequence.first_frame:
            words += ["--shift-frames", str(shift)]
    return shlex.join(words if sequence.fps_assumed else [*words, "--fps", f"{sequence.fps:g}"])


def _frames_in_view(sequence: Sequence, frames: str | None) -> range:
    if frames is None:
        return range(sequence.length)
    if not (numbers := re.fullmatch(r" *([0-9]{1,9}) *- *([0-9]{1,9}) *", frames)):
        raise InputError(f"--frames takes FIRST-LAST, such as 101-250, not {frames!r}.")
    start = sequence.source_frames.start + sequence.first_frame
    if not (chosen := range(max(int(numbers[1]) - start, 0), min(int(numbers[2]) + 1 - start, sequence.length))):
        raise InputError(
            f"--frames {frames} names no frame of {sequence.name}, which has {start} to {start + sequence.length - 1}."
        )
    return chosen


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
