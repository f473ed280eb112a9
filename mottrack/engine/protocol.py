"""What every tracker looks like from outside, whether it is a recipe or not."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

# (candidates (N, 4), public boxes (M, 4)) -> (N,) which candidates may start a track
BirthFilter = Callable[[NDArray[np.float64], NDArray[np.float64]], NDArray[np.bool_]]


class Tracked(NamedTuple):
    """The tracks to show in one frame.

    Attributes:
        ids: (N,) From 1, unique across classes.
        boxes: (N, 4) x1, y1, x2, y2.
        rows: (N,) The row of the detection that each was matched to, or -1.
        scores: (N,) A third-party tracker may leave this and `labels` out; they then come from `rows`.
        labels: (N,)
    """

    ids: NDArray[np.int64]
    boxes: NDArray[np.float64]
    rows: NDArray[np.int64]
    scores: NDArray[np.float64] | None = None
    labels: NDArray[np.int64] | None = None


class Tracker(Protocol):
    """An online tracker for one sequence. `update` is called for every frame, empty ones too.

    Three attributes are optional:

    - ``needs``: inputs it cannot run without, of ``"embeddings"``, ``"warp"``, ``"image"`` and ``"public"``.
      It may also name ``"time"``, ``"cut"`` and columns of the detections' ``extra``.
      Each arrives as the keyword argument of that name. ``"own_boxes"`` says that it ignores detections.
    - ``accepts``: inputs that it uses when they are at hand.
    - ``counts``: a dict of event counts for the run record, such as ``births_admitted`` and ``births_refused``.
    """

    def update(self, boxes: Any, scores: Any, labels: Any = None, embeddings: Any = None) -> Tracked: ...


def needs_of(tracker: Tracker) -> frozenset[str]:
    return frozenset(getattr(tracker, "needs", ()))


def inputs_of(tracker: Tracker) -> frozenset[str]:
    """Everything that the tracker needs or accepts."""
    return needs_of(tracker) | frozenset(getattr(tracker, "accepts", ()))
