"""Compare trackers and appearance embedders under identical detections.

``__init__.pyi`` lists the public names, for editors and type checkers too. Each is imported on first use, so that the
command line and plugin discovery start quickly.
"""

from importlib import import_module
from typing import Any

import lazy_loader

_find, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    return import_module("importlib.metadata").version("mottrack") if name == "__version__" else _find(name)
