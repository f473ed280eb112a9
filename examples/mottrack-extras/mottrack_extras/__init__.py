from collections.abc import Iterator

from mottrack import Entry, hookimpl


@hookimpl
def mottrack_embedders() -> Iterator[Entry]:
    yield Entry("thumbnail", "mottrack_extras.embedder:Thumbnail", "The crop itself, a few pixels wide")


@hookimpl
def mottrack_costs() -> Iterator[Entry]:
    yield Entry("steady_height", "mottrack_extras.cost:steady_height", "1 - IoU, plus the change in height")


@hookimpl
def mottrack_trackers() -> Iterator[Entry]:
    yield Entry("second_look", "mottrack_extras.tracker:second_look", "IoU, then appearance", needs=("embeddings",))
