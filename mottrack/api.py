"""All that a plugin may import, beside `mottrack` itself and the modules that docs/plugins.md lists."""

from mottrack.digests import digest
from mottrack.plugin.datasets import open_data
from mottrack.plugin.detectors import LOWEST_SCORE, NO_DETECTIONS, Detections, Frame, match_class
from mottrack.plugin.footage import label_fingerprints
from mottrack.plugin.sources import source_digest

__all__ = [
    "LOWEST_SCORE",
    "NO_DETECTIONS",
    "Detections",
    "Frame",
    "digest",
    "label_fingerprints",
    "match_class",
    "open_data",
    "source_digest",
]
