"""The options of the tracker and of the detector. torch is imported only once one is created."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from mottrack import Limits, Range
from mottrack.api import BirthFilter, resolve_device
from mottrack_plugins.trackformer.checkpoint import read_header

if TYPE_CHECKING:
    from mottrack_plugins.trackformer.tracker import Predictor

Share = Annotated[float, Limits(0, 1)]
WeightsFile = Annotated[Path | None, "a file from `mottrack train trackformer`"]
CacheFeatures = Annotated[bool, "keep the encoder's output for each picture in the cache, for runs that repeat"]


def trackformer(
    weights: WeightsFile = None,
    birth_score: Annotated[Share, Range(0.2, 0.95), "an object query starts a track above this score"] = 0.4,
    track_score: Annotated[Share, Range(0.1, 0.9), "a track goes on above this score"] = 0.4,
    revival_score: Annotated[Share, Range(0.1, 0.9), "an inactive track comes back above this score"] = 0.4,
    nms_iou: Annotated[Share, Range(0.5, 0.95), "of two tracks that overlap by more, one is deleted"] = 0.9,
    patience_frames: Annotated[int, Limits(0), Range(0, 30), "in how many frames an inactive track is retried"] = 5,
    renew_patience: Annotated[bool, "false: patience is a budget for a track's life, as in the authors' code"] = True,
    track_queries: Annotated[bool, "false carries nothing from frame to frame, as an ablation"] = True,
    cache_features: CacheFeatures = False,
    birth_filter: BirthFilter | None = None,
    class_names: Mapping[int, str] | None = None,
    device: str = "auto",
) -> Any:
    """Tracking by attention: a DETR decodes its own earlier outputs as track queries, beside its object queries."""
    predictor = _predictor(weights, class_names, cache_features, device)
    from mottrack_plugins.trackformer.tracker import Rules, TrackFormer

    rules = Rules(birth_score, track_score, revival_score, nms_iou, patience_frames, renew_patience, track_queries)
    return TrackFormer(predictor, rules, birth_filter)


def object_queries(weights: WeightsFile = None, cache_features: CacheFeatures = False, device: str = "auto") -> Any:
    """The detections of a TrackFormer network without track queries, for other trackers to link."""
    return _predictor(weights, None, cache_features, device)


def _predictor(weights: Path | None, names: Mapping[int, str] | None, cache_features: bool, device: str) -> "Predictor":
    read_header(weights)  # refuses before the slow imports
    assert weights is not None
    from mottrack_plugins.trackformer.tracker import Predictor, shared_encoder

    return Predictor(shared_encoder(weights, resolve_device(device)), names, cache_features)
