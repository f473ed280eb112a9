from collections.abc import Iterator

from mottrack import Entry, hookimpl


@hookimpl
def mottrack_trackers() -> Iterator[Entry]:
    yield Entry("pace", f"{__name__}.state:pace", "Looks as far as each object, or the video's objects, tend to move")
    yield Entry("glide", f"{__name__}.motion:glide", "IoU with a box that moves on by its average step")


@hookimpl
def mottrack_costs() -> Iterator[Entry]:
    yield Entry("pose", f"{__name__}.column:pose", "How far the joints have moved; needs the column `pose`")
