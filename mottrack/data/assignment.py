"""The assignment problem over a sparse list of pairs, compiled."""

from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from mottrack.jit import cached

WORK_ROWS = 7


@cached(nogil=True)
def best_pairs(rows: NDArray[np.int64], columns: NDArray[np.int64], gains: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which pairs form the one-to-one matching with the greatest total gain. A gain of 0 or less never matches.

    Pairs must be ordered by row. Each row joins by a shortest augmenting path over the listed pairs alone, so
    an uncontested row costs one look at its own pairs and a whole sequence is solved in one call.
    """
    chosen = np.zeros(len(rows), np.bool_)
    if len(rows):
        columns = columns - columns.min()
        choose_pairs(rows, columns, gains, chosen, columns.max() + 1, np.empty((WORK_ROWS, columns.max() + 1)))
    return chosen


@register_jitable
def choose_pairs(rows: Any, columns: Any, gains: Any, chosen: Any, width: int, work: NDArray[np.float64]) -> None:
    """`best_pairs` without allocating. Columns are below `width`, and `work` is at least (WORK_ROWS, width)."""
    price, distance, integers = work[0], work[1], work.view(np.int64)
    holder = integers[2]  # the pair that holds each column
    via, source = integers[3], integers[4]  # the path: a pair, and the column it leaves
    reached, settled = integers[5], integers[6]
    for column in range(width):
        price[column], distance[column], holder[column], settled[column] = 0.0, np.inf, -1, False
    for start in range(len(rows)):
        if start and rows[start] == rows[start - 1]:
            continue
        count, column, pair, base = 0, -1, start, 0.0
        length, last = 0.0, -1  # the shortest path so far; it ends with the holder of `last` going unmatched
        while True:
            row = rows[pair]
            while pair < len(rows) and rows[pair] == row:
                other = columns[pair]
                reach = base + price[other] - gains[pair]
                if gains[pair] > 0 and not settled[other] and reach < distance[other]:
                    if distance[other] == np.inf:
                        reached[count] = other
                        count += 1
                    distance[other], via[other], source[other] = reach, pair, column
                pair += 1
            column, nearest = -1, length
            for index in range(count):
                other = reached[index]
                if settled[other] or distance[other] > nearest:
                    continue
                # Of equals a free column comes first, or a heap of identical boxes would take cubic time.
                if distance[other] < nearest or (column >= 0 and holder[other] < 0 <= holder[column]):
                    column, nearest = other, distance[other]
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
    for column in range(width):
        if holder[column] >= 0:
            chosen[holder[column]] = True
