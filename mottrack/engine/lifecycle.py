"""When tracks are confirmed, kept and shown."""

from collections.abc import Callable
from dataclasses import dataclass

from mottrack.engine.pairs import Tracks, Values

TrackRule = Callable[[Tracks], Values]


@dataclass(frozen=True)
class Lifecycle:
    """Three rules, applied in this order to every track at the end of each frame.

    Attributes:
        confirm: Once this holds, the track is confirmed for good.
        show_detections: Show a matched track at its detection, not at the filter's estimate.
    """

    confirm: TrackRule
    keep: TrackRule
    show: TrackRule
    show_detections: bool = False


def confirm_by_hits(
    hits: int = 2,
    lost_seconds: float = 1.0,
    *,
    trust_first_frame: bool = True,
    shown_misses: int = 0,
    duplicate_iou: float | None = None,
    show_detections: bool = False,
) -> Lifecycle:
    """A new track needs `hits` matches in a row, its birth included, and dies on a miss before that.

    Args:
        shown_misses: For how many missed frames a track is still shown, at its prediction.
        duplicate_iou: When a lost and a matched track overlap by more than this, drop the shorter-lived.
    """

    def keep(track: Tracks) -> Values:
        alive = ((track.misses == 0) | track.confirmed) & track.lost_at_most(lost_seconds)
        return alive if duplicate_iou is None else alive & (track.duplicate_iou <= duplicate_iou)

    return Lifecycle(
        confirm=lambda track: (track.hits >= hits) | (track.scene.frame < int(trust_first_frame)),
        keep=keep,
        show=lambda track: track.confirmed & (track.misses <= shown_misses),
        show_detections=show_detections,
    )


def show_by_streak(streak: int = 3, lost_seconds: float = 1.0, *, show_detections: bool = False) -> Lifecycle:
    """SORT's rule: show a track after `streak` matches in a row, and in as many first frames. A miss resets it."""
    return Lifecycle(
        confirm=lambda track: track.streak >= streak,
        keep=lambda track: track.lost_at_most(lost_seconds),
        show=lambda track: (track.misses == 0) & ((track.streak >= streak) | (track.scene.frame < streak)),
        show_detections=show_detections,
    )
