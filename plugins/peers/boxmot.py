"""boxmot. Its own re-id networks are never built, since it downloads their weights."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np

from mottrack import Tracked
from mottrack.api import InputError
from mottrack_plugins.peers.adapter import Adapter, Array, convert_options, defaults_of, from_columns, to_bgr, with_area

CLASSES = {
    name.lower(): name
    for name in (
        "ByteTrack", "OcSort", "BotSort", "StrongSort", "DeepOcSort", "HybridSort", "BoostTrack", "OccluBoost", "SFSORT"
    )
}  # fmt: skip
_REFUSED = {
    **dict.fromkeys(
        ("reid_model", "reid_weights", "reid_preprocess", "device", "half"), "--embedder gives the vectors"
    ),
    **dict.fromkeys(("class_ids", "class_names"), "it is given the classes that the detections have"),
    "is_obb": "the boxes are upright",
    "variable_dt": "it is given no timestamps",
}
# How each is told to estimate no camera motion. StrongSORT cannot be.
_STILL_CAMERA: dict[str, dict[str, Any]] = {
    "botsort": {"use_cmc": False},
    "boosttrack": {"use_cmc": False},
    "occluboost": {"use_cmc": False},
    "deepocsort": {"cmc_off": True},
    "hybridsort": {"cmc_method": None},
}


def boxmot(
    tracker: Literal[
        "bytetrack", "ocsort", "botsort", "strongsort", "deepocsort", "hybridsort", "boosttrack", "occluboost", "sfsort"
    ] = "bytetrack",
    defaults: Annotated[Literal["class", "factory"], "those of its class, or those of its create_tracker"] = "class",
    fps: float = 30.0,
    **options: str,
) -> Adapter:
    """A tracker of boxmot. Every other option is an argument of its class."""
    import boxmot

    kind = getattr(boxmot, CLASSES[tracker])
    known = defaults_of(*kind.__mro__[:-1])
    chosen = convert_options(f"boxmot:tracker={tracker}", options, known, _REFUSED)
    if options.get("cmc_method", "").lower() == "none":
        chosen["cmc_method"] = None
    if "frame_rate" in known:
        chosen.setdefault("frame_rate", max(round(fps), 1))
    create = kind if defaults == "class" else partial(from_factory, tracker)
    without = {"image": _STILL_CAMERA.get(tracker, {})}
    if "use_embeddings" in known:  # on even where its default is off, or a row's embedder would go unused
        create, without["embeddings"] = partial(create, use_embeddings=True), {"use_embeddings": False}
    return BoxmotAdapter(create, chosen, without)


def from_factory(name: str, backend: str = "python", per_class: bool = False, **options: Any) -> Any:
    from boxmot import create_tracker
    from boxmot.trackers import TrackerSpec

    return create_tracker(TrackerSpec(name, backend, per_class=per_class, options=tuple(sorted(options.items()))))


class BoxmotAdapter(Adapter):
    """boxmot's trackers must be told beforehand what they will lack, so each is made once the first frame shows that.

    Args:
        options: The user's, which are never overruled.
        without: For ``"image"`` and ``"embeddings"``, the options that let the tracker run without it.
    """

    def __init__(self, create: Callable[..., Any], options: dict[str, Any], without: dict[str, dict[str, Any]]) -> None:
        self._create, self._options, self._without = create, options, without
        self.needs = _inputs(self._made(lacking=("image", "embeddings")))
        self.accepts = _inputs(self._made(lacking=()))
        self.tracker: Any = None

    def _made(self, lacking: tuple[str, ...]) -> Any:
        switches = {option: value for name in lacking for option, value in self._without.get(name, {}).items()}
        before = logging.root.manager.disable
        logging.disable(max(before, logging.INFO))  # each new tracker would print its options
        try:
            return self._create(**switches | self._options)
        finally:
            logging.disable(before)

    def prepare(
        self, boxes: Array, scores: Array, labels: Array, embeddings: Array | None, image: Array | None
    ) -> Callable[[], Any]:
        given = {"image": image, "embeddings": embeddings}
        if self.tracker is None:
            self.tracker = self._made(lacking=tuple(name for name, value in given.items() if value is None))
        wanted = _inputs(self.tracker)
        if missing := [name for name in wanted if given[name] is None]:
            raise InputError(f"boxmot's {type(self.tracker).__name__} needs `{missing[0]}` in every frame.")
        rows = self._rows = with_area(boxes)
        if embeddings is None or "embeddings" not in wanted:
            detections = np.column_stack([boxes, scores, labels])[rows].astype(np.float32)
        else:
            import torch
            from boxmot.structures import Boxes, Detections

            corners, confidence, vectors = (
                torch.tensor(np.asarray(part)[rows], dtype=torch.float32) for part in (boxes, scores, embeddings)
            )
            detections = Detections(Boxes(corners), confidence, torch.tensor(labels[rows]), "frame", embeddings=vectors)
        return partial(self.tracker.update, detections, to_bgr(image) if "image" in wanted else None)

    def read(self, found: Any) -> Tracked:
        if not isinstance(found, np.ndarray):
            columns = found.geometry.values, found.track_ids, found.scores, found.class_ids, found.detection_indices
            found = np.column_stack([column.numpy() for column in columns])
        return from_columns(found, self._rows)


def _inputs(tracker: Any) -> tuple[str, ...]:
    required = {"image": tracker.requirements.frame, "embeddings": tracker.requirements.embeddings}
    return tuple(name for name in required if required[name])
