"""Compare trackers and appearance embedders under identical detections.

Names are imported on first use, so that the command line and plugin discovery start quickly.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Detections": "plugin.detectors",
    "Frame": "plugin.detectors",
    "Entry": "plugin.entry",
    "Leaderboard": "report.leaderboard",
    "MottrackError": "errors",
    "PostContext": "plugin.posts",
    "Range": "plugin.options",
    "Tracked": "engine.protocol",
    "Weights": "plugin.entry",
    "compare": "pipeline.comparison.compare",
    "create_detector": "plugin.detectors",
    "create_embedder": "plugin.embedders",
    "create_tracker": "plugin.trackers",
    "embed_frames": "plugin.embedders",
    "hookimpl": "plugin.hooks",
    "inspect": "pipeline.inspection.inspect",
    "load_registry": "plugin.registry",
    "merge_runs": "pipeline.results.merge",
    "open_data": "plugin.datasets",
    "score": "pipeline.results.score",
    "side_by_side": "pipeline.results.side_by_side",
    "track": "pipeline.streaming.track",
    "tune": "pipeline.comparison.tune",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("mottrack")
    if name not in _HOMES:
        raise AttributeError(f"module 'mottrack' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"mottrack.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
