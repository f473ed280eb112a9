"""Trackers, each a recipe for the one engine."""

from collections.abc import Iterator

from mottrack import Entry, hookimpl

_NEEDS, _OPTIONAL = ("embeddings",), ("embeddings (optional)",)
_TRACKERS = [
    ("sort", "IoU with a Kalman prediction", "Bewley et al. 2016", ()),
    ("deepsort", "Appearance in a cascade, then IoU", "Wojke et al. 2017", _NEEDS),
    ("bytetrack", "High scores first, then low ones", "Zhang et al. 2022", ()),
    ("ocsort", "SORT with direction, recovery and a refitted filter", "Cao et al. 2023", ()),
    ("odesa", "Appearance-led association; suits comparing embedders", "Borysenko et al. 2020", _NEEDS),
    ("botsort", "ByteTrack with camera motion and appearance", "Aharon et al. 2022", _OPTIONAL),
    ("strongsort", "DeepSORT with one global stage and score-scaled noise", "Du et al. 2023", _NEEDS),
    ("deepocsort", "OC-SORT with camera motion and adaptive appearance", "Maggiolino et al. 2023", _OPTIONAL),
    ("hybridsort", "OC-SORT with score, height and corner cues", "Yang et al. 2024", _OPTIONAL),
    ("boosttrack", "Boosts scores and similarities from the tracks", "Stanojevic and Todorovic 2024", _OPTIONAL),
    ("cbiou", "Buffered IoU in two rounds", "Yang et al. 2023", ()),
    ("tracktrack", "One stage over all boxes, matched iteratively", "Shim et al. 2025", _OPTIONAL),
]


@hookimpl
def mottrack_trackers() -> Iterator[Entry]:
    for name, summary, reference, needs in _TRACKERS:
        yield Entry(name, f"{__name__}.{name}:{name}", summary, reference, needs=needs)
