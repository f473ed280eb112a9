"""Proves which pairs cannot match, so that the kernel never lists them. It never changes a result."""

import math
from typing import NamedTuple

from mottrack.engine.compiler.formula import Formula
from mottrack.engine.kernels.operations import Op
from mottrack.engine.recipe import declared

Interval = tuple[float, float]
_ANY = (-math.inf, math.inf)


class Window(NamedTuple):
    """The area around a track that a detection must touch.

    Outside it every IoU, up to this buffer, is 0, and both distances exceed these values.
    """

    buffer: float = 0.0
    mahalanobis: float = 0.0
    box_sizes: float = 0.0
    with_last: bool = False


EVERYWHERE = Window(buffer=math.inf)


def find_window(conditions: list[Formula]) -> Window:
    """A window outside which one of `conditions`, applied in order, is false."""
    for condition in conditions:
        parts = condition.walk()
        if any(map(_reads_other_pairs, parts)):
            break
        window = _window_for(parts)
        bounds: dict[int, Interval] = {}
        for part in parts:
            bounds[id(part)] = _bounds_outside(window, part, [bounds[id(value)] for value in part.inputs])
        if bounds[id(condition)] == (0, 0):
            return window
    return EVERYWHERE


def _reads_other_pairs(part: Formula) -> bool:
    """Whether leaving out one pair might change the value of another."""
    if part.operation is Op.CALL:
        return declared(part.note.function, "disjoint") is None
    return part.operation in (Op.TOTAL, Op.RIVAL)


def _window_for(parts: list[Formula]) -> Window:
    limits = {"mahalanobis": 0.0, "box_sizes": 0.0}
    for part in parts:
        if part.operation in (Op.LESS, Op.LESS_EQUAL):
            for value, limit in (part.inputs, part.inputs[::-1]):
                value = value.inputs[0] if value.operation is Op.CHECK else value
                if isinstance(value.note, str) and value.note in limits and limit.operation is Op.CONSTANT:
                    limits[value.note] = max(limits[value.note], limit.x)
    overlaps = [part for part in parts if part.operation is Op.IOU]
    buffer = max((part.x for part in overlaps), default=0.0)
    return Window(buffer, limits["mahalanobis"], limits["box_sizes"], any(part.b for part in overlaps))


def _bounds_outside(window: Window, part: Formula, inputs: list[Interval]) -> Interval:
    """Interval arithmetic: the range of `part` over all pairs outside the window."""
    if isinstance(part.note, str) and part.note in ("mahalanobis", "box_sizes"):
        return math.nextafter(getattr(window, part.note), math.inf), math.inf
    (a_low, a_high), (b_low, b_high), (c_low, c_high) = (*inputs, _ANY, _ANY, _ANY)[:3]
    match part.operation:
        case Op.CONSTANT:
            return part.x, part.x
        case Op.IOU:
            return 0.0, 0.0
        case Op.CHECK:  # a whole cost, with the floor that it declares
            return max(a_low, part.x), max(a_high, part.x)
        case Op.ADD:
            return _or_any(a_low + b_low, a_high + b_high)
        case Op.SUBTRACT:
            return _or_any(a_low - b_high, a_high - b_low)
        case Op.MULTIPLY:
            products = [a * b if a and b else 0.0 for a in (a_low, a_high) for b in (b_low, b_high)]
            return min(products), max(products)
        case Op.DIVIDE if 0 < b_low == b_high < math.inf:
            return a_low / b_low, a_high / b_low
        case Op.MINIMUM:
            return min(a_low, b_low), min(a_high, b_high)
        case Op.MAXIMUM:
            return max(a_low, b_low), max(a_high, b_high)
        case Op.LESS:
            return float(a_high < b_low), float(a_low < b_high)
        case Op.LESS_EQUAL:
            return float(a_high <= b_low), float(a_low <= b_high)
        case Op.WHERE if a_low == a_high:
            return (b_low, b_high) if a_low else (c_low, c_high)
        case Op.WHERE:
            return min(b_low, c_low), max(b_high, c_high)
        case Op.COSINE_DISTANCE | Op.ABSOLUTE | Op.SQRT | Op.EXP | Op.ARCCOS:
            return 0.0, math.inf
    return (0.0, 1.0) if part.dtype is bool else _ANY


def _or_any(low: float, high: float) -> Interval:
    return _ANY if math.isnan(low) or math.isnan(high) else (low, high)
