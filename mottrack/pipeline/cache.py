"""The cache: one file for each entry, written atomically and checked when read, so that runs can share it.

Files that mottrack did not make are neither counted nor pruned.
"""

import json
import logging
import re
import shutil
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import xxhash

from mottrack.data.files import cache_folder, write_atomically
from mottrack.errors import InputError, RunError, suggest

log = logging.getLogger(__name__)

FORMAT = 1
SUFFIX = ".mottrack"
_PLAIN = ".json"  # the array that holds an entry's other values
_CHECKSUM_BYTES = 16
_KEY = "[0-9a-f]{32}"
_PARTIAL = re.compile(rf"\.partial-{_KEY}(\.\w+)?")
_WRITING_SECONDS = 600  # a partial file younger than this may belong to a running job

# For each kind, the names that mottrack gives to what it keeps there.
KINDS = {
    **dict.fromkeys(("detections", "embeddings", "warps", "scores", "tuning", "gallery"), _KEY + re.escape(SUFFIX)),
    "networks": rf"{_KEY}\.(onnx|json|xxh128|lock)",
    "features": rf"{_KEY}\.safetensors",
    "archives": _KEY,
    "digests": rf"{_KEY}\.txt",
}


def load(kind: str, key: str) -> dict[str, Any] | None:
    """The entry, or None if it is missing or damaged."""
    path = _path(kind, key)
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise _unusable(error) from error
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    if checksum != _checksum(key, payload):
        log.warning("The cache entry %s is damaged, and is computed again.", path)
        return None
    arrays = safetensors.numpy.load(payload)
    return json.loads(arrays.pop(_PLAIN).tobytes()) | arrays


def store(kind: str, key: str, entry: Mapping[str, Any]) -> None:
    """`entry` holds numeric arrays and JSON values."""
    arrays = {name: np.ascontiguousarray(value) for name, value in entry.items() if isinstance(value, np.ndarray)}
    plain = json.dumps({name: value for name, value in entry.items() if name not in arrays})
    payload = safetensors.numpy.save(arrays | {_PLAIN: np.frombuffer(plain.encode(), np.uint8)})
    try:
        with write_atomically(_path(kind, key)) as temporary:
            temporary.write_bytes(_checksum(key, payload) + payload)
    except OSError as error:
        raise _unusable(error) from error


def _path(kind: str, key: str) -> Path:
    assert kind in KINDS, "pruning knows only these"
    return cache_folder(kind) / f"{key}{SUFFIX}"


def _checksum(key: str, payload: bytes) -> bytes:
    """It covers the key, so that a sound entry under the wrong name is refused too."""
    hasher = xxhash.xxh3_128(f"{FORMAT} {key}".encode())
    hasher.update(payload)
    return hasher.digest()


def _unusable(error: OSError) -> RunError:
    return RunError(
        f"The cache in {cache_folder()} cannot be used: {error.strerror or error}. Free some space "
        "(mottrack cache prune) or set MOTTRACK_CACHE to another folder, and run again: finished work is kept."
    )


@dataclass(frozen=True)
class Item:
    """A file, or an unpacked archive. `used` is when it was last written or read, in seconds since the epoch."""

    kind: str
    path: Path
    size: int
    used: float


def list_items(kinds: Iterable[str] = ()) -> list[Item]:
    """The least recently used first."""
    items = []
    for kind in dict.fromkeys(kinds) or KINDS:
        if kind not in KINDS:
            raise InputError(f"The cache has no kind {kind!r}. {suggest(kind, KINDS)}")
        for path in cache_folder(kind).glob("*"):
            if path.is_symlink() or not (re.fullmatch(KINDS[kind], path.name) or _PARTIAL.fullmatch(path.name)):
                continue
            if path.is_dir() and kind != "archives":
                continue
            try:
                stat = path.stat()
                size = sum(file.lstat().st_size for file in path.rglob("*")) if path.is_dir() else stat.st_size
            except FileNotFoundError:  # another process has just renamed or pruned it
                continue
            used = stat.st_mtime if path.is_dir() else max(stat.st_mtime, stat.st_atime)
            items.append(Item(kind, path, size, used))
    return sorted(items, key=lambda item: item.used)


def prune(
    kinds: Iterable[str] = (), older_than_days: float | None = None, keep_bytes: float | None = None
) -> list[Item]:
    """Delete what is older, and then the oldest until the rest fits. With neither limit, all. Returns what went."""
    items, now, removed = list_items(kinds), time.time(), []
    left = sum(item.size for item in items)
    for item in items:
        if _PARTIAL.fullmatch(item.path.name):
            due = now - item.used > _WRITING_SECONDS
        else:
            too_old = older_than_days is not None and now - item.used > older_than_days * 86400
            too_big = keep_bytes is not None and left > keep_bytes
            due = too_old or too_big or (older_than_days is None and keep_bytes is None)
        if due:
            if item.path.is_dir():
                shutil.rmtree(item.path)
            else:
                item.path.unlink(missing_ok=True)
            left -= item.size
            removed.append(item)
    return removed
