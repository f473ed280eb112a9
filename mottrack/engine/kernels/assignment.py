"""Assignment: quick rounds settle what is uncontested, and the sparse solver the rest."""

from typing import Any

import numpy as np

from mottrack.data.assignment import choose_pairs
from mottrack.engine.kernels.layout import Array
from mottrack.engine.kernels.operations import Solver


def top_two(pairs: Array, values: Array, by_track: Any, floor: float, best: Array, second: Array) -> None:
    """The two largest values of each track, or of each detection; `floor` where there are fewer."""
    for index in range(len(pairs)):
        owner = pairs[index].track if by_track else pairs[index].detection
        best[owner] = second[owner] = floor
    for index in range(len(pairs)):
        owner = pairs[index].track if by_track else pairs[index].detection
        second[owner] = max(second[owner], min(best[owner], values[index]))
        best[owner] = max(best[owner], values[index])


def _take_chosen(pairs: Array, tracks: Array, detections: Array) -> int:
    """Match the chosen pairs, and keep only pairs whose track and detection are still free."""
    for index in range(len(pairs)):
        pair = pairs[index]
        if pair.chosen and tracks[pair.track].match < 0 and detections[pair.detection].match < 0:
            track, detection = tracks[pair.track], detections[pair.detection]
            track.match, detection.match, detection.gain = pair.detection, pair.track, pair.gain
    count = 0
    for index in range(len(pairs)):
        if tracks[pairs[index].track].match < 0 and detections[pairs[index].detection].match < 0:
            pairs[count] = pairs[index]
            count += 1
    return count


def _keep_freshest(pairs: Array, tracks: Array, gains: Array) -> None:
    """Take away the gains of all but the tracks with the fewest misses."""
    fewest = tracks[pairs[0].track].misses
    for index in range(len(pairs)):
        fewest = min(fewest, tracks[pairs[index].track].misses)
    for index in range(len(pairs)):
        if tracks[pairs[index].track].misses > fewest:
            gains[index] = 0.0


def assign(pairs: Array, tracks: Array, detections: Array, solver: int, step: float, scratch: Array) -> None:
    """Match pairs, which are ordered by track, for the largest total gain.

    A pair whose gain exceeds that of the best rival for its track plus the best rival for its detection is in every
    optimum. Only what is left when there is no such pair needs the solver.
    """
    gains, track_best, track_second, box_best, box_second = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    count, bar = len(pairs), 0.0
    while count:
        free = pairs[:count]
        for index in range(count):
            gains[index] = min(free[index].gain, 1e100)  # an infinite limit would stall the solver
        if solver == Solver.CASCADE:
            _keep_freshest(free, tracks, gains)
        top_two(free, gains, np.int64(1), 0.0, track_best, track_second)
        top_two(free, gains, np.int64(0), 0.0, box_best, box_second)
        settled = False
        for index in range(count):
            pair, gain = free[index], gains[index]
            if gain == track_best[pair.track] and gain == box_best[pair.detection]:
                rivals = track_second[pair.track] + box_second[pair.detection]
                if gain > (bar if solver == Solver.ITERATIVE else rivals):
                    pair.chosen, settled = 1, True
        if not settled:
            if solver == Solver.ITERATIVE:
                return
            choose_pairs(free["track"], free["detection"], gains, free["chosen"], len(detections), scratch[1:])
        count, bar = _take_chosen(free, tracks, detections), bar + step
