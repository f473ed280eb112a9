"""What the cache holds, and clearing it out. Files that mottrack did not make are neither counted nor touched."""

import re
import shutil
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mottrack.data.files import cache_folder
from mottrack.errors import InputError, suggest
from mottrack.pipeline import cache

_KEY = "[0-9a-f]{32}"
_PARTIAL = re.compile(rf"\.partial-{_KEY}(\.\w+)?")
_WRITING_SECONDS = 600  # a partial file younger than this may belong to a running job

# For each kind, the names that mottrack gives to what it keeps there.
KINDS = {
    **dict.fromkeys(cache.KINDS, _KEY + re.escape(cache.SUFFIX)),
    "networks": rf"{_KEY}\.(onnx|json|xxh128|lock)",
    "features": rf"{_KEY}\.safetensors",
    "archives": _KEY,
    "digests": rf"{_KEY}\.txt",
}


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
