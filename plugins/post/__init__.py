"""Offline post-processing of a whole sequence's tracks."""

from collections.abc import Iterator

from mottrack import Entry, hookimpl

_STRONGSORT = "Du et al., StrongSORT: Make DeepSORT Great Again, IEEE TMM 2023"


@hookimpl
def mottrack_posts() -> Iterator[Entry]:
    yield Entry(
        "interpolate",
        f"{__name__}.interpolate:interpolate",
        "Fills short gaps in a track with boxes on a straight line",
        "Zhang et al., ByteTrack, ECCV 2022",
    )
    yield Entry("smooth", f"{__name__}.smooth:smooth", "Gaussian smoothing of each track's boxes", _STRONGSORT)
    yield Entry("link", f"{__name__}.link:link", "Joins tracks that continue each other, by motion and appearance")
