"""Zip archives, unpacked once into the cache."""

import lzma
import tempfile
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from mottrack.data.files import cache_folder, digest_files, safe_name
from mottrack.data.limits import MAX_ARCHIVE_BYTES, MAX_ARCHIVE_FILES, MAX_ARCHIVE_RATIO
from mottrack.errors import InputError


def unpacked(path: Path) -> Path:
    """A folder with the contents of `path` if that is a zip file, and otherwise `path` itself."""
    if path.suffix.lower() != ".zip" or not path.is_file():
        return path
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            _check(path, members)
            folder = cache_folder("archives") / digest_files([path]) / safe_name(path.stem)
            for member in members:
                _extract(archive, member, folder)
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} cannot be unpacked: {error}") from None
    return folder


def _check(path: Path, members: list[zipfile.ZipInfo]) -> None:
    if not 0 < len(members) <= MAX_ARCHIVE_FILES:
        raise InputError(f"{path} holds {len(members):,} files. An archive may hold 1 to {MAX_ARCHIVE_FILES:,}.")
    size = sum(member.file_size for member in members)
    if size > (limit := min(MAX_ARCHIVE_BYTES, max(2**26, MAX_ARCHIVE_RATIO * path.stat().st_size))):
        raise InputError(f"{path} unpacks to {size >> 20:,} MiB, past its limit of {limit >> 20:,} MiB.")
    for member in members:
        name = PureWindowsPath(member.filename)  # knows both separators, and drives
        if name.anchor or ".." in name.parts or not name.parts:
            raise InputError(f"{path} holds {member.filename!r}, which points outside the archive.")


def _extract(archive: zipfile.ZipFile, member: zipfile.ZipInfo, folder: Path) -> None:
    """Files appear whole, so an interrupted or concurrent run, or a pruned cache, leaves only some to redo."""
    target = folder.joinpath(*PureWindowsPath(member.filename).parts)
    with suppress(FileNotFoundError):
        # Labels are small enough to verify each time; for pictures and videos the size has to do.
        if target.stat().st_size == member.file_size and (
            target.suffix not in (".txt", ".csv", ".json", ".ini") or zlib.crc32(target.read_bytes()) == member.CRC
        ):
            return
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
        Path(archive.extract(member, scratch)).replace(target)
