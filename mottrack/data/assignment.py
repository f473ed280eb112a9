"""The assignment problem over a sparse list of pairs, compiled."""

import numpy as np
from numpy.typing import NDArray

from mottrack.jit import cached


@cached(nogil=True)
def best_pairs(rows: NDArray[np.int64], columns: NDArray[np.int64], gains: NDArray[np.float64]) -> NDArray[np.bool_]:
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
