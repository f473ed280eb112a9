"""Content digests: the keys of the cache, and what a run record says of its inputs."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xxhash

from mottrack.data.boxes import BoxTable


def digest(*values: Any) -> str:
    """32 hex digits for JSON-like values, bytes, arrays and tables, the same in every process."""
    hasher = xxhash.xxh3_128()
    for value in values:
        for part in _parts(value):
            hasher.update(b"%d:" % len(part))
            hasher.update(part)
    return hasher.hexdigest()


def _parts(value: Any) -> Iterator[bytes]:
    if isinstance(value, BoxTable):
        extra = (item for name in sorted(value.extra) for item in (name, value.extra[name]))
        for column in (value.offsets, value.boxes, value.scores, value.labels, value.ids, *extra):
            yield from _parts(column)
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield f"{value.dtype.str}{value.shape}".encode()
        yield value.tobytes()
    elif isinstance(value, bytes):
        yield value
    else:
        yield json.dumps(value, sort_keys=True, default=_plain).encode()


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(value)
    return dict(value) if isinstance(value, Mapping) else str(value)
