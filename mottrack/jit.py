"""numba's cache of compiled functions, wherever mottrack is installed."""

import os
from collections.abc import Callable
from typing import Any

import numba

from mottrack.data.files import cache_folder


def cached(*signature: Any, compiler: Any = numba.njit, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Like ``numba.njit(cache=True)``, which refuses a function if both its folder and the home are read-only."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            numba.njit(function, cache=True)  # compiles nothing; only looks for a folder
        except RuntimeError:
            os.environ["NUMBA_CACHE_DIR"] = str(cache_folder("numba"))
            numba.config.reload_config()
        return compiler(*signature, cache=True, **options)(function)

    return decorate
