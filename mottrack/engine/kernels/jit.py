"""How kernels are compiled and cached."""

import logging
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock
from numba import njit
from numba.core import event

log = logging.getLogger(__name__)

# `_nrt=False` turns off reference counting, a fifth of a small frame's time. Such kernels cannot allocate.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}

# For kernels that only other kernels call: leaving out the Python wrapper shortens compilation.
kernel: Any = partial(njit, **_OPTIONS, no_cpython_wrapper=True)


class _Announce(event.Listener):
    done = False

    def on_start(self, event: event.Event) -> None:
        if not _Announce.done:
            log.info("Compiling the tracking engine. This happens once, and takes about 20 seconds.")
        _Announce.done = True

    def on_end(self, event: event.Event) -> None:
        pass


def source_version() -> int:
    """A checksum of all kernels.

    numba notices a change only in the file of the function that it caches, but it keys the cache on the function's
    closure too. An entry point that closes over this value is therefore rebuilt when any kernel changes.
    """
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


def entry_point(function: Callable[..., Any], signature: tuple[Any, ...], **options: Any) -> Callable[..., Any]:
    """Compile `function`, or load it from the cache. The result checks no types, so callers must."""
    dispatcher: Any = njit(function, cache=True, **(_OPTIONS | options))
    # The lock lets one of several processes that start together compile for all.
    with (
        FileLock(Path(dispatcher.stats.cache_path, "compile.lock")),
        event.install_listener("numba:compile", _Announce()),
    ):
        return dispatcher.compile(signature)
