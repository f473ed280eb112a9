"""The cache: one file for each entry, written atomically and checked when read, so that runs can share it."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import xxhash

from mottrack.data.files import cache_folder, write_atomically
from mottrack.errors import RunError

log = logging.getLogger(__name__)

FORMAT = 1
SUFFIX = ".mottrack"
KINDS = ("detections", "embeddings", "warps", "scores", "tuning", "gallery")
_PLAIN = ".json"  # the array that holds an entry's other values
_CHECKSUM_BYTES = 16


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
