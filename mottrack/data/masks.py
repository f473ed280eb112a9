"""Instance masks, kept in ``extra["masks"]`` as COCO run-length encodings: ``{"size": [h, w], "counts": bytes}``."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as rle

from mottrack.data.boxes import BoxTable
from mottrack.data.limits import MAX_PIXELS
from mottrack.errors import InputError

if TYPE_CHECKING:
    from mottrack.data.parsed import ParsedFile
    from mottrack.data.sequence import Sequence

Masks = NDArray[np.object_]  # (N,) encodings; None where a row has no mask

_ENCODING = re.compile(rb"(?:[P-o]{0,5}+[0-O])++")  # numbers of up to six characters; the last of each is below "P"


def encode_masks(masks: Any) -> Masks:
    """From (N, H, W) booleans, or from N encodings whose counts are text or bytes."""

    def encode(mask: Any) -> dict[str, Any] | None:
        if mask is None:
            return None
        if not isinstance(mask, dict):
            mask = rle.encode(np.asfortranarray(mask, bool).view(np.uint8))
        counts = mask["counts"]
        return {
            "size": [int(side) for side in mask["size"]],
            "counts": counts.encode() if isinstance(counts, str) else counts,
        }

    return np.fromiter(map(encode, masks), object, len(masks))


def decode_mask(mask: dict[str, Any]) -> NDArray[np.bool_]:
    """(H, W)"""
    runs, _ = _run_lengths([mask["counts"]])
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(mask["size"], order="F")


def mask_boxes(masks: Masks) -> NDArray[np.float64]:
    """(N, 4) x1, y1, x2, y2 around each mask."""
    boxes = np.array([rle.toBbox(mask) for mask in masks]).reshape(-1, 4)
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def pack_masks(masks: Masks) -> NDArray[np.uint8]:
    """The column as bytes, to store or digest it without pickle."""
    return np.frombuffer(json.dumps(masks.tolist(), default=bytes.decode).encode(), np.uint8)


def unpack_masks(packed: NDArray[np.uint8]) -> Masks:
    return encode_masks(json.loads(packed.tobytes()))


def checked_masks(parsed: "ParsedFile", heights: NDArray[Any], widths: NDArray[Any], texts: NDArray[Any]) -> Masks:
    """Masks from a file. pycocotools trusts its input, so runs that do not fill the picture exactly never reach it."""
    heights, widths = (
        parsed.whole_numbers(heights, "height", MAX_PIXELS),
        parsed.whole_numbers(widths, "width", MAX_PIXELS),
    )
    pixels = heights * widths
    parsed.refuse((heights < 1) | (widths < 1) | (pixels > MAX_PIXELS), f"a mask must have 1 to {MAX_PIXELS:,} pixels.")
    parsed.refuse((heights != heights[0]) | (widths != widths[0]), "the mask's size differs from the first mask's.")
    masks = encode_masks([{"size": (heights[0], widths[0]), "counts": text} for text in texts])
    broken = np.concatenate([_is_broken(masks[start : start + 256], pixels[0]) for start in range(0, len(masks), 256)])
    parsed.refuse(broken, f"the mask is not a COCO run-length encoding of {heights[0]} by {widths[0]} pixels.")
    return masks


def _is_broken(masks: Masks, pixels: int) -> NDArray[np.bool_]:
    texts = [mask["counts"] if _ENCODING.fullmatch(mask["counts"]) else b"0" for mask in masks]
    runs, starts = _run_lengths(texts)
    return (np.add.reduceat(runs, starts) != pixels) | (np.minimum.reduceat(runs, starts) < 0)


def _run_lengths(texts: list[bytes]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The runs of all masks in a row, and where each mask's begin.

    COCO's text has five bits a character, low bits first. From the fourth run on, it holds the difference from the
    run two before.
    """
    codes = np.frombuffer(b"".join(texts), np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(codes < 32)
    lengths = np.diff(ends, prepend=-1)
    firsts = ends + 1 - lengths
    places = np.arange(len(codes)) - np.repeat(firsts, lengths)
    values = np.add.reduceat((codes & 31) << 5 * places, firsts) - ((codes[ends] & 16) << 5 * lengths - 4)
    starts = firsts.searchsorted(np.cumsum([0, *map(len, texts[:-1])]))
    start_of = np.repeat(starts, np.diff(starts, append=len(values)))
    position, runs = np.arange(len(values)) - start_of, values.copy()
    for chain in (position % 2 == 1, (position % 2 == 0) & (position > 0)):
        totals = np.cumsum(values * chain)
        runs[chain] = (totals - totals[start_of])[chain]
    return runs, starts


def require_masks(sequence: "Sequence", table: BoxTable) -> None:
    """Raise if the sequence is scored on masks, and the table has none or has them at another size."""
    if not sequence.rules.masks or not len(table):
        return
    if "masks" not in table.extra:
        raise InputError(
            f"{sequence.name} is scored on masks, but these are only boxes. Give MOTS text, or a detector that "
            "segments."
        )
    sizes = {tuple(mask["size"][::-1]) for mask in table.extra["masks"] if mask is not None}
    if sequence.size and (other := sizes - {sequence.size}):
        (width, height), (mask_width, mask_height) = sequence.size, other.pop()
        raise InputError(f"{sequence.name} is {width}x{height}, but the masks are {mask_width}x{mask_height}.")


def with_masks(tracks: BoxTable, detections: BoxTable) -> BoxTable:
    """Give each row of `tracks` the mask of the detection that it came from, if the detections have masks."""
    if "masks" not in detections.extra or "rows" not in tracks.extra:
        return tracks
    masks = np.append(detections.extra["masks"], np.array([None]))[tracks.extra["rows"]]  # row -1 takes the None
    return replace(tracks, extra={**tracks.extra, "masks": masks})


def with_boxes(table: BoxTable, boxes: NDArray[np.float64]) -> BoxTable:
    """`table` with these (N, 4) boxes. Each mask moves and stretches as its box does, and is cut at the edges."""
    if "masks" not in table.extra:
        return replace(table, boxes=boxes)
    moved = [_moved(*parts) for parts in zip(table.extra["masks"], table.boxes, boxes, strict=True)]
    return replace(table, boxes=boxes, extra={**table.extra, "masks": encode_masks(moved)})


def _moved(mask: dict[str, Any] | None, old: NDArray[np.float64], new: NDArray[np.float64]) -> Any:
    if mask is None or np.array_equal(old, new):
        return mask
    targets, sources = [], []
    for axis, pixels in zip((1, 0), mask["size"], strict=True):  # down, then across
        scale = (old[axis + 2] - old[axis]) / max(new[axis + 2] - new[axis], 1e-9)
        source = old[axis] + (np.arange(pixels) + 0.5 - new[axis]) * scale
        inside = (source >= max(old[axis] - 1, 0)) & (source < min(old[axis + 2] + 1, pixels))
        targets.append(np.flatnonzero(inside))
        sources.append(source[inside].astype(np.int64))
    canvas = np.zeros(mask["size"], np.uint8, order="F")
    canvas[np.ix_(*targets)] = decode_mask(mask)[np.ix_(*sources)]
    return rle.encode(canvas)


def overlapping_masks(table: BoxTable) -> NDArray[np.bool_]:
    """(T,) Whether any pixel of the frame belongs to two masks."""
    overlapping = np.zeros(table.length, bool)
    for frame in np.flatnonzero(np.diff(table.offsets) > 1).tolist():
        masks = table.extra["masks"][table.rows(frame)].tolist()
        overlapping[frame] = rle.area(rle.merge(masks)) < sum(int(rle.area(mask)) for mask in masks)
    return overlapping


def without_overlaps(table: BoxTable) -> BoxTable:
    """Each pixel goes to the mask with the highest score, then the earliest row. Rows left empty are dropped."""
    table = table.select(np.array([mask is not None for mask in table.extra["masks"]], bool))
    masks = table.extra["masks"].copy()
    losers, taken = [], []
    for frame in np.flatnonzero(overlapping_masks(table)).tolist():
        rows = table.offsets[frame] + np.argsort(-table.scores[table.rows(frame)], kind="stable")
        ranked = masks[rows].tolist()
        beaten_by = np.tril(rle.iou(ranked, ranked, [False] * len(ranked)) > 0, -1)
        for rank in np.flatnonzero(beaten_by.any(axis=1)):
            losers.append(rows[rank])
            taken.append(rle.merge(masks[rows[beaten_by[rank]]].tolist()))
    for row, free in zip(losers, _inverted(taken), strict=True):
        masks[row] = rle.merge([masks[row], free], intersect=True)
    table = replace(table, boxes=mask_boxes(masks), extra={**table.extra, "masks": masks})
    return table.select(table.boxes[:, 2] > table.boxes[:, 0])


def _inverted(masks: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Runs alternate from the background, so one empty run in front inverts a mask without painting it."""
    for start in range(0, len(masks), 256):
        some = masks[start : start + 256]
        all_runs, starts = _run_lengths([mask["counts"] for mask in some])
        for mask, runs in zip(some, np.split(all_runs, starts[1:]), strict=True):
            counts = runs[1:].tolist() if runs[0] == 0 else [0, *runs.tolist()]
            yield rle.frPyObjects({"size": mask["size"], "counts": counts}, *mask["size"])
