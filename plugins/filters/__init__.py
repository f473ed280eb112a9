"""Public-detection filters: a track may start only where the benchmark's own detector saw something."""

from collections.abc import Iterator

from mottrack import Entry, hookimpl


@hookimpl
def mottrack_filters() -> Iterator[Entry]:
    yield Entry("iou", f"{__name__}.public:iou", "TrackFormer's rule: overlap a public box", "Meinhardt et al. 2022")
    yield Entry("center", f"{__name__}.public:center", "CenterTrack's rule: lie near a public box", "Zhou et al. 2020")
