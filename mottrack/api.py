"""All that a plugin may import, beside `mottrack` itself and the modules that docs/plugins.md lists."""

from mottrack.pipeline.caching.digests import digest
from mottrack.pipeline.caching.sources import source_digest
from mottrack.pipeline.components.datasets import open_data
from mottrack.pipeline.components.detector_classes import match_class
from mottrack.pipeline.components.detector_protocol import LOWEST_SCORE, NO_DETECTIONS, Detections, Frame

__all__ = [
    "LOWEST_SCORE",
    "NO_DETECTIONS",
    "Detections",
    "Frame",
    "digest",
    "match_class",
    "open_data",
    "source_digest",
]
