"""Listing, reading, naming, digesting, unpacking and safely writing files."""

import lzma
import os
import re
import tempfile
import time
import uuid
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath

import platformdirs
import xxhash

from mottrack.data.limits import MAX_ARCHIVE_BYTES, MAX_ARCHIVE_FILES, MAX_ARCHIVE_RATIO, MAX_FILE_BYTES
from mottrack.errors import InputError

_LITTER = {"__macosx", "thumbs.db", "desktop.ini"}
_WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def cache_folder(kind: str = "") -> Path:
    """Where one kind of cached file is kept. It may not exist yet."""
    return Path(os.environ.get("MOTTRACK_CACHE") or platformdirs.user_cache_dir("mottrack")).expanduser() / kind


def list_names(folder: Path) -> list[str]:
    """The names in `folder` in natural order (2 before 10), less hidden files and what file managers leave behind."""
    if not folder.is_dir():
        return []
    names = (name for name in os.listdir(folder) if name[0] != "." and name.lower() not in _LITTER)  # noqa: PTH208
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(24), name), name))


def list_folder(folder: Path, *suffixes: str) -> list[Path]:
    """The entries of `folder` as `list_names` gives them, or those with one of the lower-case `suffixes`."""
    return [folder / name for name in list_names(folder) if not suffixes or name.lower().endswith(suffixes)]


def read_text(path: Path) -> str:
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise InputError(f"{path} holds {size >> 20} MiB, and the limit for one file is {MAX_FILE_BYTES >> 20} MiB.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise InputError(f"{path} holds zero bytes, so it is damaged or not UTF-8 text. Save the file as UTF-8.")
    return text


def safe_name(text: str) -> str:
    """A portable file name for `text`. Names that must change get a checksum, so that they stay distinct."""
    name = re.sub(r"[^\w.,=+@() -]", "_", text).strip(". ").encode()[:120].decode(errors="ignore")
    if name == text and name and not _WINDOWS_DEVICES.match(name):
        return name
    return f"{name.replace('.', '_')}-{xxhash.xxh32_hexdigest(text.encode(errors='backslashreplace'))}"


@contextmanager
def write_atomically(path: str | Path) -> Iterator[Path]:
    """Yields a temporary path with the same suffix, which replaces `path` only if the block succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".partial-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def digest_files(paths: Iterable[str | Path]) -> str:
    """A digest of the files' contents and order. For large files it is remembered until one of them is touched."""
    files = [Path(path) for path in paths]
    stats = [file.stat() for file in files]
    # An edit within the same tick of the file system's clock would leave the times unchanged.
    settled = all(time.time() - stat.st_ctime > 2 for stat in stats)
    if not settled or sum(stat.st_size for stat in stats) < 2**24:
        return _digest_contents(files)
    state = [(stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
    note = cache_folder("digests") / f"{xxhash.xxh3_128_hexdigest(ascii((files, state)).encode())}.txt"
    with suppress(OSError, ValueError):
        digest, checksum = note.read_text().split()
        if xxhash.xxh32_hexdigest(digest.encode()) == checksum:
            return digest
    digest = _digest_contents(files)
    with suppress(OSError), write_atomically(note) as temporary:  # a full or read-only cache only costs time
        temporary.write_text(f"{digest} {xxhash.xxh32_hexdigest(digest.encode())}")
    return digest


def _digest_contents(files: list[Path]) -> str:
    digest = xxhash.xxh3_128()
    for file in files:
        with file.open("rb") as stream:
            while block := stream.read(2**20):
                digest.update(block)
            digest.update(b"%d;" % stream.tell())
    return digest.hexdigest()


def unpacked(path: Path) -> Path:
    """A folder in the cache with the contents of `path` if that is a zip file, and otherwise `path` itself."""
    if path.suffix.lower() != ".zip" or not path.is_file():
        return path
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            _check_archive(path, members)
            folder = cache_folder("archives") / digest_files([path]) / safe_name(path.stem)
            for member in members:
                _extract(archive, member, folder)
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} cannot be unpacked: {error}") from None
    return folder


def _check_archive(path: Path, members: list[zipfile.ZipInfo]) -> None:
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
