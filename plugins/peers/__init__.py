"""Other libraries' own trackers, run through their public APIs."""

from collections.abc import Iterator

from mottrack import Entry, hookimpl

_LIBRARIES = {
    "roboflow": ("A tracker of Roboflow's `trackers`", "https://github.com/roboflow/trackers"),
    "boxmot": ("A tracker of boxmot", "https://github.com/mikel-brostrom/boxmot"),
    "ultralytics": ("A tracker of Ultralytics", "https://docs.ultralytics.com/modes/track"),
}


@hookimpl
def mottrack_trackers() -> Iterator[Entry]:
    for name, (summary, page) in _LIBRARIES.items():
        yield Entry(name, f"{__name__}.{name}:{name}", summary, reference=page, extra=name)
