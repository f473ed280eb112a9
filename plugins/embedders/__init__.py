"""Announces the built-in embedders."""

from collections.abc import Iterator

from mottrack import Entry, hookimpl


@hookimpl
def mottrack_embedders() -> Iterator[Entry]:
    yield Entry(
        "histogram",
        f"{__name__}.histogram:Histogram",
        "HSV colour histogram in horizontal stripes; needs no weights",
        trained_on="nothing",
        needs=("pictures",),
    )
