"""The tracking engine, and the parts that recipes and costs are written with. Importing these needs no numba."""

from mottrack.engine.extension import Extension, class_row, for_each
from mottrack.engine.kernels.layout import Array, Record, apply_layer, numba_options
from mottrack.engine.lifecycle import Lifecycle, confirm_by_hits, show_by_streak
from mottrack.engine.motion import (
    BOOSTTRACK_MOTION,
    BOTSORT_MOTION,
    DEEPSORT_MOTION,
    NO_MOTION,
    SORT_MOTION,
    Motion,
    MotionModel,
    Noise,
)
from mottrack.engine.network import Network
from mottrack.engine.pairs import FrameDetections, Pairs, Tracks, Values
from mottrack.engine.recipe import FALSE_ACCEPT_RATE, Boost, Memory, Recipe, Stage, declare_cost

__all__ = [
    "BOOSTTRACK_MOTION", "BOTSORT_MOTION", "DEEPSORT_MOTION", "FALSE_ACCEPT_RATE", "NO_MOTION", "SORT_MOTION", "Array",
    "Boost", "Extension", "FrameDetections", "Lifecycle", "Memory", "Motion", "MotionModel", "Network", "Noise",
    "Pairs", "Recipe", "Record", "Stage", "Tracks", "Values", "apply_layer", "class_row", "confirm_by_hits",
    "declare_cost", "for_each", "numba_options", "show_by_streak",
]  # fmt: skip
