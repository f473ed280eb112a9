"""Where a method went wrong: its switches, misses and false tracks, from the evidence that scoring keeps."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple, NotRequired, TypedDict

import numpy as np

from mottrack.records import Row

Kind = Literal["switch", "miss", "false"]


class Moment(TypedDict):
    frame: int  # as the data's own files number it
    id: int | None  # that the card's method gave; None where it had no box on the object
    step: NotRequired[int]  # the frame as the tracker counted it, from 0
    crop: NotRequired[str]  # a JPEG in base64, where the sequence has pictures


# One event in a few frames. It names rows by their `tracks`. Cards of the first release are all switches.
Card = TypedDict(
    "Card",
    {
        "kind": NotRequired[Kind],
        "step": NotRequired[int],
        "sequence": str,
        "class": str,
        "object": int | None,  # the true object; a false track has none
        "moments": list[Moment],
        "made_by": str,
        "avoided_by": list[str],
    },
)


class Span(NamedTuple):
    """A stretch in which one track follows an object, but for its misses."""

    first: int
    last: int
    track: int


class Run(NamedTuple):
    """Successive boxes without a match."""

    first: int
    last: int
    boxes: int


class Events:
    """Those of one row in one sequence. Frames are as its tracker counted them."""

    def __init__(self, row: Row, sequence: str) -> None:
        self.evidence = row.sequences.get(sequence, {}).get("evidence", {})

    @cached_property
    def spans(self) -> dict[int, list[Span]]:
        """By object, in the order of time."""
        spans = defaultdict(list)
        for item, *span in self.evidence.get("spans", ()):
            spans[item].append(Span(*span))
        return dict(spans)

    @cached_property
    def misses(self) -> dict[int, list[Run]]:
        """Likewise."""
        misses = defaultdict(list)
        for item, *run in self.evidence.get("misses", ()):
            misses[item].append(Run(*run))
        return dict(misses)

    def switches(self) -> Iterator[tuple[int, Span, Span]]:
        """Each object that gets another id, with its spans before and after."""
        return ((item, *pair) for item, spans in self.spans.items() for pair in pairwise(spans))

    def follower(self, item: int, frame: int) -> int | None:
        """The track that is on an object."""
        if any(run.first <= frame <= run.last for run in self.misses.get(item, ())):
            return None
        return next((span.track for span in self.spans.get(item, ()) if span.first <= frame <= span.last), None)

    @property
    def length(self) -> int:
        """The number of frames up to the last that it knows of."""
        return 1 + max(
            (run[2] for key in ("spans", "misses", "strays") for run in self.evidence.get(key, ())), default=0
        )


def timeline(classes: list[Events], length: int, bins: int) -> dict[Kind, list[int]]:
    """The switches, missed boxes and false boxes of one method in each of `bins` equal parts of `length` frames."""
    edges = np.arange(bins + 1) * length // bins

    def spread(key: str) -> list[int]:
        runs = np.array([run for events in classes for run in events.evidence.get(key, ())], int).reshape(-1, 4)
        _, first, last, boxes = runs.T
        rates = boxes / (last + 1 - first)  # a run's boxes are taken to lie evenly over its frames
        per_frame = np.cumsum(np.bincount(first, rates, length + 1) - np.bincount(last + 1, rates, length + 1))
        so_far = np.concatenate(([0], np.cumsum(per_frame)))
        return [int(count) for count in np.diff(np.rint(so_far[edges]))]

    switches = [after.first for events in classes for _, _, after in events.switches()]
    return {"switch": np.histogram(switches, edges)[0].tolist(), "miss": spread("misses"), "false": spread("strays")}
