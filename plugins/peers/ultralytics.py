"""Ultralytics' trackers, with the settings of the YAML files that come with them."""

import os
from collections.abc import Callable
from functools import cache, partial
from importlib.resources import files
from typing import Any, Literal
from unittest.mock import patch

import numpy as np

from mottrack import Tracked
from mottrack.api import InputError, load_cv2
from mottrack_plugins.peers.adapter import Adapter, Array, convert_options, from_columns, to_bgr, with_area

CLASSES = {
    "bytetrack": "BYTETracker",
    "botsort": "BOTSORT",
    "ocsort": "OCSORT",
    "deepocsort": "DeepOCSORT",
    "fasttrack": "FASTTracker",
    "tracktrack": "TRACKTRACK",
}
_REFUSED = {"model": "--embedder gives the vectors", "tracker_type": "the option `tracker` chooses it"}
_OFFLINE = {
    "YOLO_OFFLINE": "true",
    "YOLO_AUTOINSTALL": "false",
    "YOLO_VERBOSE": "false",
    "ULTRALYTICS_SAFE_LOAD": "true",
}


def ultralytics(
    tracker: Literal["bytetrack", "botsort", "ocsort", "deepocsort", "fasttrack", "tracktrack"] = "bytetrack",
    **options: str,
) -> Adapter:
    """A tracker of Ultralytics. Every other option is a key of its YAML file."""
    import_offline()
    from ultralytics import trackers
    from ultralytics.utils import YAML

    settings = YAML.load(files("ultralytics") / "cfg" / "trackers" / f"{tracker}.yaml")
    chosen = convert_options(f"ultralytics:tracker={tracker}", options, settings, _REFUSED)
    return UltralyticsAdapter(getattr(trackers, CLASSES[tracker]), settings | chosen, chosen.get("with_reid"))


@cache
def import_offline() -> None:
    """Import it with analytics and installing switched off, and undo what the import does to other libraries.

    Its stand-in for PIL's `open` tries to install a package when a picture is damaged.
    """
    import torch
    from PIL import Image

    cv2 = load_cv2()
    threads, originals = cv2.getNumThreads(), (Image.open, torch.save, cv2.imread, cv2.imwrite)
    with patch.dict(os.environ, _OFFLINE), np.printoptions():
        import ultralytics.trackers  # noqa: F401
    Image.open, torch.save, cv2.imread, cv2.imwrite = originals
    cv2.setNumThreads(threads)


class UltralyticsAdapter(Adapter):
    """`with_reid` is the user's choice. If there is none, re-id is on when the first frame brings embeddings."""

    def __init__(self, kind: type, settings: dict[str, Any], with_reid: bool | None) -> None:
        self._kind, self._settings, self._with_reid = kind, settings, bool(with_reid)
        takes = {
            "embeddings": "with_reid" in settings and with_reid is not False,
            "image": settings.get("gmc_method", "none").lower() != "none",
        }
        self.needs = ("embeddings",) if with_reid else ()
        self.accepts = tuple(name for name in takes if takes[name])
        self._made(with_reid=False)  # refuses bad settings before any work
        self.tracker: Any = None

    def _made(self, with_reid: bool) -> Any:
        from ultralytics.utils import IterableSimpleNamespace

        return self._kind(IterableSimpleNamespace(**self._settings | {"with_reid": with_reid}))

    def prepare(
        self, boxes: Array, scores: Array, labels: Array, embeddings: Array | None, image: Array | None
    ) -> Callable[[], Any]:
        from ultralytics.engine.results import Boxes

        rows = self._rows = with_area(boxes)
        vectors = np.asarray(embeddings)[rows] if embeddings is not None and "embeddings" in self.accepts else None
        if self.tracker is None:
            self._with_reid = self._with_reid or vectors is not None
            self.tracker = self._made(self._with_reid)
        if self._with_reid and vectors is None:
            raise InputError(f"Ultralytics' {self._kind.__name__} needs `embeddings` in every frame.")
        size = (1, 1) if image is None else image.shape[:2]  # only for coordinates from 0 to 1, which no tracker reads
        detections = Boxes(np.column_stack([boxes, scores, labels])[rows].astype(np.float32), size)
        return partial(self.tracker.update, detections, to_bgr(image), feats=vectors)

    def read(self, found: Any) -> Tracked:
        return from_columns(found, self._rows)
