"""The compiled parts of scoring, over flat lists of pairs: a row is a true box, and a column a tracked one."""

import numpy as np
from numpy.typing import NDArray

from mottrack.data.assignment import best_pairs
from mottrack.jit import cached
from mottrack.scoring.overlaps import EPSILON, Floats, Integers


@cached(nogil=True)
def box_pairs(
    truth_offsets: Integers, truth_boxes: Floats, track_offsets: Integers, track_boxes: Floats
) -> tuple[Integers, Integers, Floats]:
    """`overlaps.box_ious`, for a search that has loaded numba anyway and calls it thousands of times.

    The arithmetic is in TrackEval's order, so that the IoU is the same to the last bit.
    """
    capacity = 3 * len(truth_boxes)
    while True:
        rows, columns, ious = np.empty(capacity, np.int64), np.empty(capacity, np.int64), np.empty(capacity)
        count = 0
        for frame in range(len(truth_offsets) - 1):
            for row in range(truth_offsets[frame], truth_offsets[frame + 1]):
                x1, y1, x2, y2 = truth_boxes[row, 0], truth_boxes[row, 1], truth_boxes[row, 2], truth_boxes[row, 3]
                area = (x2 - x1) * (y2 - y1)
                for column in range(track_offsets[frame], track_offsets[frame + 1]):
                    left, right = track_boxes[column, 0], track_boxes[column, 2]
                    width = min(x2, right) - max(x1, left)
                    if width <= 0:
                        continue
                    top, bottom = track_boxes[column, 1], track_boxes[column, 3]
                    height, other_area = min(y2, bottom) - max(y1, top), (right - left) * (bottom - top)
                    if height > 0 and area > EPSILON and other_area > EPSILON:
                        if count < capacity:
                            rows[count], columns[count] = row, column
                            ious[count] = width * height / (area + other_area - width * height)
                        count += 1
        if count <= capacity:
            return rows[:count], columns[:count], ious[:count]
        capacity = count


@cached(nogil=True)
def link_pairs(objects: Integers, tracks: Integers) -> tuple[Integers, Integers, Integers]:
    """Number the distinct (object, track) pairs, called links: (link of each pair, object and track of each link).

    Links are ordered by object. This is `np.unique` in linear time, with no table of objects by tracks.
    """
    links = np.empty(len(objects), np.int64)
    link_objects, link_tracks = np.empty_like(links), np.empty_like(links)
    if len(objects) == 0:
        return links, link_objects, link_tracks
    first, following = np.full(objects.max() + 1, -1), np.empty_like(links)
    for pair in range(len(objects)):
        following[pair], first[objects[pair]] = first[objects[pair]], pair
    latest, count = np.full(tracks.max() + 1, -1), 0
    for item in range(len(first)):
        pair, start = first[item], count
        while pair >= 0:
            if latest[tracks[pair]] < start:
                latest[tracks[pair]], link_objects[count], link_tracks[count] = count, item, tracks[pair]
                count += 1
            links[pair], pair = latest[tracks[pair]], following[pair]
    return links, link_objects[:count], link_tracks[:count]


@cached(nogil=True)
def clear_pairs(
    offsets: Integers, rows: Integers, columns: Integers, similarity: Floats, objects: Integers, tracks: Integers
) -> NDArray[np.bool_]:
    """Which of the eligible pairs CLEAR matches. It prefers the pairs of the frame before, so frames go in order.

    `offsets` delimits the pairs of the frames that have both truth and tracks: CLEAR's memory skips the others.
    """
    chosen = np.zeros(len(rows), np.bool_)
    if len(rows) == 0:
        return chosen
    gains = similarity.copy()
    last_step, last_track = np.full(objects.max() + 1, -2), np.full(objects.max() + 1, -1)
    for step in range(len(offsets) - 1):
        start, stop = offsets[step], offsets[step + 1]
        for pair in range(start, stop):
            if last_step[objects[pair]] == step - 1 and last_track[objects[pair]] == tracks[pair]:
                gains[pair] += 1000
        matched = best_pairs(rows[start:stop], columns[start:stop], gains[start:stop])
        for pair in range(start, stop):
            if matched[pair - start]:
                chosen[pair], last_step[objects[pair]], last_track[objects[pair]] = True, step, tracks[pair]
    return chosen
