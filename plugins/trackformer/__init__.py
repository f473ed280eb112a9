"""TrackFormer: a tracker that reads pixels, its network as a detector, and its trainer."""

from collections.abc import Iterator

from mottrack import Entry, hookimpl

_PAPER = "Meinhardt et al., TrackFormer: Multi-Object Tracking with Transformers, CVPR 2022"


def _trained(factory: str, summary: str) -> Entry:
    return Entry(
        "trackformer",
        f"{__name__}.factories:{factory}",
        summary,
        reference=_PAPER,
        needs=("pictures", "weights"),
        extra="trackformer",
        weights=f"{__name__}.checkpoint:chosen_weights",
    )


@hookimpl
def mottrack_trackers() -> Iterator[Entry]:
    yield _trained("trackformer", "Tracking by attention; finds its own boxes")


@hookimpl
def mottrack_detectors() -> Iterator[Entry]:
    yield _trained("object_queries", "A TrackFormer network without its track queries")


@hookimpl
def mottrack_trainers() -> Iterator[Entry]:
    summary = "A DETR's track queries, from labelled sequences or still pictures"
    yield Entry("trackformer", f"{__name__}.trainer:train", summary, reference=_PAPER, extra="trackformer")
