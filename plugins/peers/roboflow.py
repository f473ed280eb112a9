"""Roboflow's `trackers`."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any, Literal

import numpy as np

from mottrack import Tracked
from mottrack.api import InputError, suggest
from mottrack_plugins.peers.adapter import Adapter, Array, convert_options, defaults_of, to_bgr

CLASSES = {
    "bytetrack": "ByteTrackTracker",
    "sort": "SORTTracker",
    "ocsort": "OCSORTTracker",
    "botsort": "BoTSORTTracker",
    "cbiou": "CBIoUTracker",
    "mcbyte": "McByteTracker",
}
_REFUSED = dict.fromkeys(("enable_mask_manager", "mask_manager", "mask_config"), "it downloads networks for masks")


def roboflow(
    tracker: Literal["bytetrack", "sort", "ocsort", "botsort", "cbiou", "mcbyte"] = "bytetrack",
    fps: float = 30.0,
    **options: str,
) -> Adapter:
    """A tracker of Roboflow's `trackers`. Every other option is an argument of its class."""
    import trackers
    from trackers.utils import iou, state_representations

    kind = getattr(trackers, CLASSES[tracker])
    defaults = defaults_of(kind)
    chosen = convert_options(f"roboflow:tracker={tracker}", options, defaults, _REFUSED)
    chosen.setdefault("frame_rate", fps)
    if name := chosen.get("state_estimator_class"):
        chosen["state_estimator_class"] = _subclass(state_representations, "BaseStateEstimator", str(name))
    if name := chosen.get("iou"):
        chosen["iou"] = _subclass(iou, "BaseIoU", str(name))()
    return RoboflowAdapter(kind(**chosen), (defaults | chosen).get("enable_cmc", False), takes_rgb=tracker == "mcbyte")


def _subclass(module: ModuleType, base: str, name: str) -> Any:
    found = {kind.__name__: kind for kind in getattr(module, base).__subclasses__()}
    if name not in found:
        raise InputError(f"Roboflow's trackers has no {base.removeprefix('Base')} {name!r}. {suggest(name, found)}")
    return found[name]


class RoboflowAdapter(Adapter):
    def __init__(self, tracker: Any, takes_pictures: bool, takes_rgb: bool) -> None:
        self.tracker, self._takes_rgb = tracker, takes_rgb
        self.accepts = ("image",) if takes_pictures else ()

    def prepare(
        self, boxes: Array, scores: Array, labels: Array, embeddings: Array | None, image: Array | None
    ) -> Callable[[], Any]:
        import supervision

        detections = supervision.Detections(
            boxes, confidence=scores, class_id=labels, data={"row": np.arange(len(boxes))}
        )
        return partial(self.tracker.update, detections, image if self._takes_rgb else to_bgr(image))

    def read(self, found: Any) -> Tracked:
        if not len(found):
            none = np.zeros(0, np.int64)
            return Tracked(none, np.zeros((0, 4)), none, np.zeros(0), none)
        shown = found[found.tracker_id >= 0]  # the others are unmatched, or not yet confirmed
        return Tracked(shown.tracker_id, shown.xyxy, shown.data["row"], shown.confidence, shown.class_id)
