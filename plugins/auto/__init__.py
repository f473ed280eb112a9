"""`auto`: a tracker and a post-processor that learned from simulated scenes, and their trainer. See docs/auto.md."""

from collections.abc import Iterator
from typing import Any

from mottrack import Entry, hookimpl

_LEARNED: dict[str, Any] = {"trained_on": "simulated scenes", "weights": f"{__name__}.weights_file:describe_weights"}


@hookimpl
def mottrack_trackers() -> Iterator[Entry]:
    summary = "Adapts itself to the detector, the motion and the embedder"
    yield Entry("auto", f"{__name__}.tracker:auto", summary, needs=("embeddings (optional)",), **_LEARNED)


@hookimpl
def mottrack_posts() -> Iterator[Entry]:
    yield Entry(
        "auto", f"{__name__}.post:auto", "Cuts tracks at doubtful places, then rejoins and redraws them", **_LEARNED
    )


@hookimpl
def mottrack_trainers() -> Iterator[Entry]:
    summary = "Train auto on simulated scenes, and on your labels too"
    yield Entry("auto", f"{__name__}.training.command:train", summary, extra="torch")
