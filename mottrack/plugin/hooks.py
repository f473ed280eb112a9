"""The pluggy hooks. Each announces components of one kind, and none is called per frame."""

from collections.abc import Iterable

import pluggy

from mottrack.plugin.entry import Entry

hookimpl = pluggy.HookimplMarker("mottrack")
hookspec = pluggy.HookspecMarker("mottrack")

HOOKS = {
    "tracker": "mottrack_trackers",
    "embedder": "mottrack_embedders",
    "detector": "mottrack_detectors",
    "cost": "mottrack_costs",
    "filter": "mottrack_filters",
    "post": "mottrack_posts",
    "dataset": "mottrack_datasets",
    "trainer": "mottrack_trainers",
}


@hookspec
def mottrack_trackers() -> Iterable[Entry] | None:
    """Factories that return a `Recipe`, or an object with the tracker protocol."""


@hookspec
def mottrack_embedders() -> Iterable[Entry] | None:
    """Factories of objects that turn crops into vectors."""


@hookspec
def mottrack_detectors() -> Iterable[Entry] | None:
    """Factories of objects that find boxes in pictures."""


@hookspec
def mottrack_costs() -> Iterable[Entry] | None:
    """Functions from candidate pairs to one number per pair, lower being better."""


@hookspec
def mottrack_filters() -> Iterable[Entry] | None:
    """Functions that say which candidates may start tracks, given the frame's public boxes."""


@hookspec
def mottrack_posts() -> Iterable[Entry] | None:
    """Functions that improve a whole sequence's tracks offline."""


@hookspec
def mottrack_datasets() -> Iterable[Entry] | None:
    """Readers of a data layout."""


@hookspec
def mottrack_trainers() -> Iterable[Entry] | None:
    """Functions that `mottrack train NAME` runs."""
