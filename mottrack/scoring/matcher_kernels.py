"""The compiled parts of scoring, over flat lists of pairs. They share a file so that numba's cache stays valid."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

EPSILON = float(np.finfo(float).eps)  # TrackEval's tolerance


@njit(cache=True, nogil=True)
def box_pairs(
    truth_offsets: Integers, truth_boxes: Floats, track_offsets: Integers, track_boxes: Floats
) -> tuple[Integers, Integers, Floats]:
    """Every pair of boxes that overlap in one frame: (truth rows, track rows, IoU), ordered by truth row.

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


@njit(cache=True, nogil=True)
def best_pairs(rows: Integers, columns: Integers, gains: Floats) -> NDArray[np.bool_]:
    """Which pairs form the one-to-one matching with the greatest total gain. A gain of 0 or less never matches.

    Pairs must be ordered by row. Each row joins by a shortest augmenting path over the listed pairs alone, so
    an uncontested row costs one look at its own pairs and a whole sequence is solved in one call.
    """
    chosen = np.zeros(len(rows), np.bool_)
    if len(rows) == 0:
        return chosen
    first_column = columns.min()
    width = columns.max() - first_column + 1
    price, distance = np.zeros(width), np.full(width, np.inf)
    holder = np.full(width, -1)  # the pair that holds each column
    via, source = np.empty(width, np.int64), np.empty(width, np.int64)  # the path: a pair, and the column it leaves
    reached, settled = np.empty(width, np.int64), np.zeros(width, np.bool_)
    for start in range(len(rows)):
        if start and rows[start] == rows[start - 1]:
            continue
        count, column, pair, base = 0, -1, start, 0.0
        length, last = 0.0, -1  # the shortest path so far; it ends with the holder of `last` going unmatched
        while True:
            row = rows[pair]
            while pair < len(rows) and rows[pair] == row:
                other = columns[pair] - first_column
                reach = base + price[other] - gains[pair]
                if gains[pair] > 0 and not settled[other] and reach < distance[other]:
                    if distance[other] == np.inf:
                        reached[count] = other
                        count += 1
                    distance[other], via[other], source[other] = reach, pair, column
                pair += 1
            column, nearest = -1, length
            for index in range(count):
                if not settled[reached[index]] and distance[reached[index]] < nearest:
                    column, nearest = reached[index], distance[reached[index]]
            if column < 0:
                break
            settled[column] = True
            pair = holder[column]
            if pair < 0:
                length, last = nearest, column
                break
            base = nearest + gains[pair] - price[column]
            if base < length:
                length, last = base, column
            while pair and rows[pair - 1] == rows[pair]:
                pair -= 1
        while last >= 0:
            holder[last], last = via[last], source[last]
        for index in range(count):
            other = reached[index]
            if settled[other]:
                price[other] += length - distance[other]
            distance[other], settled[other] = np.inf, False
    for pair in holder:
        if pair >= 0:
            chosen[pair] = True
    return chosen


@njit(cache=True, nogil=True)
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


@njit(cache=True, nogil=True)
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
