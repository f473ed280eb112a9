"""Assignment. Kernels settle what is uncontested, and lay out the rest for `lap`."""

import numpy as np

from mottrack.engine.kernels.layout import MAX_PAIRS, Array
from mottrack.engine.kernels.operations import Solver


def top_two(pairs: Array, values: Array, by_track: int, floor: float, best: Array, second: Array) -> None:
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


def _freshest_first(pairs: Array, tracks: Array) -> int:
    """Move the pairs of the tracks with the fewest misses to the front, and count them."""
    fewest = tracks[pairs[0].track].misses
    for index in range(len(pairs)):
        fewest = min(fewest, tracks[pairs[index].track].misses)
    count = 0
    for index in range(len(pairs)):
        a, b = pairs[count], pairs[index]
        if tracks[b.track].misses == fewest:
            a.track, a.detection, a.gain, b.track, b.detection, b.gain = (
                b.track, b.detection, b.gain, a.track, a.detection, a.gain,
            )  # fmt: skip
            count += 1
    return count


def assign(pairs: Array, tracks: Array, detections: Array, solver: int, step: float, scratch: Array) -> tuple[int, int]:
    """Match pairs for the largest total gain. Returns how many pairs remain, and how many of those are contested.

    A pair whose gain exceeds that of the best rival for its track plus the best rival for its detection is in every
    optimum. When no such pair is left, the caller marks an optimal choice among the contested ones and calls again.
    """
    gains, track_best, track_second, box_best, box_second = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    count, bar = len(pairs), 0.0
    while True:
        count = _take_chosen(pairs[:count], tracks, detections)
        if count == 0:
            return 0, 0
        active = pairs[: _freshest_first(pairs[:count], tracks) if solver == Solver.CASCADE else count]
        for index in range(len(active)):
            gains[index] = active[index].gain
        top_two(active, gains, np.int64(1), 0.0, track_best, track_second)
        top_two(active, gains, np.int64(0), 0.0, box_best, box_second)
        settled = False
        for index in range(len(active)):
            pair = active[index]
            if pair.gain == track_best[pair.track] and pair.gain == box_best[pair.detection]:
                rivals = track_second[pair.track] + box_second[pair.detection]
                if pair.gain > (bar if solver == Solver.ITERATIVE else rivals):
                    pair.chosen, settled = 1, True
        if not settled:
            return (0, 0) if solver == Solver.ITERATIVE else (count, len(active))
        bar += step


def _root(parent: Array, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


def contested_blocks(pairs: Array, track_count: int, detection_count: int) -> tuple[Array, Array, Array]:
    """Split pairs into connected components, each as a square cost matrix in which 0 means no pair.

    Returns the matrices' sizes, their costs end to end, and the pair behind each cost or -1; or nothing, if they
    would be too large.
    """
    nodes = track_count + detection_count
    work = np.empty((5, nodes), np.int64)
    parent, place, rows, columns, start = work[0], work[1], work[2], work[3], work[4]
    for node in range(nodes):
        parent[node], place[node], rows[node], columns[node] = node, -1, 0, 0
    for pair in pairs:
        parent[_root(parent, pair.track)] = _root(parent, track_count + pair.detection)
    for pair in pairs:
        root, column = _root(parent, pair.track), track_count + pair.detection
        if place[pair.track] < 0:
            place[pair.track] = rows[root]
            rows[root] += 1
        if place[column] < 0:
            place[column] = columns[root]
            columns[root] += 1
    sizes, blocks, cells = np.empty(nodes, np.int64), 0, 0
    for root in range(nodes):
        if rows[root]:
            sizes[blocks] = columns[root] = max(rows[root], columns[root])
            start[root], blocks, cells = cells, blocks + 1, cells + columns[root] * columns[root]
    if cells > MAX_PAIRS:
        return sizes[:0], np.empty(0, np.float64), sizes[:0]
    costs, sources = np.empty(cells, np.float64), np.empty(cells, np.int64)
    for cell in range(cells):
        costs[cell], sources[cell] = 0.0, -1
    for index in range(len(pairs)):
        pair = pairs[index]
        root = _root(parent, pair.track)
        cell = start[root] + place[pair.track] * columns[root] + place[track_count + pair.detection]
        costs[cell], sources[cell] = -pair.gain, index
    return sizes[:blocks], costs, sources
