"""Picks identity switches that tell methods apart, and cuts out the pictures that show them."""

import base64
import io
import logging
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, pairwise, zip_longest
from typing import Any

import numpy as np

from mottrack.data.pictures import Picture
from mottrack.data.sequence import Sequence
from mottrack.digests import digest
from mottrack.errors import MottrackError
from mottrack.pipeline import cache

log = logging.getLogger(__name__)

Row = dict[str, Any]
Card = dict[str, Any]

CARDS_PER_CONDITION = 12
MOST_CARDS = 60
_METHODS = 8  # whose switches are shown, from the top of each ranking
_CROP_SIZE = (144, 180)  # width and height


def build_gallery(rows: list[Row], sequences: Iterable[Sequence]) -> list[Card]:
    """Cards for the HTML report, from ranked rows and the unstrided sequences that they were scored on.

    A card names rows by their ``tracks``. Its two moments have a frame number as in the data's own files, the id that
    the method gave, and a base64 JPEG where the sequence has pictures.
    """
    by_name = {sequence.name: sequence for sequence in sequences}
    conditions: dict[tuple[Any, ...], dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        if row.get("rank"):
            conditions[row.get("data"), row.get("stride"), row.get("degradation")][row["class"]].append(row)
    cards = []
    for classes in conditions.values():
        found = [queue for members in classes.values() for queue in _switches(members, by_name)]
        cards += _take_turns(found, max(2, min(CARDS_PER_CONDITION, MOST_CARDS // len(conditions))))
    for name, sequence in by_name.items():
        _illustrate([card for card in cards if card["sequence"] == name], sequence)
    return cards


def _switches(rows: list[Row], sequences: dict[str, Sequence]) -> list[list[Card]]:
    """For each of the best rows, its switches: first those with pictures, that most others avoid, and that last."""
    rows = [row for row in rows if not row.get("same_tracks_as")][:_METHODS]
    spans: list[dict[tuple[str, int], list[list[int]]]] = [defaultdict(list) for _ in rows]
    for row, followed in zip(rows, spans, strict=True):
        for name in filter(sequences.__contains__, row["sequences"]):
            for item, *span in row["sequences"][name].get("evidence", {}).get("spans", ()):
                followed[name, item].append(span)
    queues = []
    for row, followed in zip(rows, spans, strict=True):
        cards = []
        for (name, item), stretches in followed.items():
            for (start, before, old), (after, end, new) in list(pairwise(stretches))[:5]:
                keepers = [
                    other["tracks"]
                    for other, theirs in zip(rows, spans, strict=True)
                    if any(first <= before and after <= last for first, last, _ in theirs.get((name, item), ()))
                ]
                stride = row.get("stride") or 1
                moments = [{"frame": before * stride, "id": old}, {"frame": after * stride, "id": new}]
                card = {"sequence": name, "class": row["class"], "object": item, "moments": moments}
                merit = bool(sequences[name].pictures), len(keepers), min(before - start, end - after)
                cards.append((merit, {**card, "made_by": row["tracks"], "avoided_by": keepers}))
        queues.append([card for _, card in sorted(cards, key=lambda item: item[0], reverse=True)])
    return queues


def _take_turns(queues: list[list[Card]], count: int) -> list[Card]:
    """Methods take turns, no object is shown twice, and switches that nobody avoids only fill what is left."""
    cards = sorted(filter(None, chain.from_iterable(zip_longest(*queues))), key=lambda card: not card["avoided_by"])
    chosen: dict[tuple[Any, ...], Card] = {}
    for card in cards:
        chosen.setdefault((card["sequence"], card["class"], card["object"]), card)
    return list(chosen.values())[:count]


def _illustrate(cards: list[Card], sequence: Sequence) -> None:
    """Add the crops, and renumber the frames from those of the view to those of the data's files."""
    moments = [moment for card in cards for moment in card["moments"]]
    if moments and sequence.pictures:
        truth = sequence.truth()
        labels = {name: label for label, name in sequence.class_names.items()}
        wanted = []
        for card in cards:
            for moment in card["moments"]:
                here = truth.rows(moment["frame"])
                found = (truth.ids[here] == card["object"]) & (truth.labels[here] == labels[card["class"]])
                wanted.append((moment["frame"], truth.boxes[here][found.argmax()].tolist()))
        try:
            for moment, crop in zip(moments, _cached_crops(sequence, wanted), strict=True):
                moment["crop"] = base64.b64encode(crop).decode()
        except (MottrackError, OSError) as error:  # the scores stand without pictures
            log.warning("The gallery has no pictures of %s: %s", sequence.name, error)
    for moment in moments:
        moment["frame"] = sequence.source_frames[moment["frame"]] + sequence.first_frame


def _cached_crops(sequence: Sequence, wanted: list[tuple[int, list[float]]]) -> list[bytes]:
    assert sequence.pictures
    key = digest(sequence.pictures.digest, wanted, _CROP_SIZE)
    if (crops := cache.load("gallery", key)) is None:
        crops, frames = {}, sorted({frame for frame, _ in wanted})
        for frame, picture in zip(frames, sequence.pictures.read(frames), strict=True):
            for index, (_, box) in filter(lambda item: item[1][0] == frame, enumerate(wanted)):
                crops[str(index)] = np.frombuffer(_crop(picture, box), np.uint8)
        cache.store("gallery", key, crops)
    return [crops[str(index)].tobytes() for index in range(len(wanted))]


def _crop(picture: Picture, box: list[float]) -> bytes:
    """A JPEG of the box and its surroundings, which usually hold the cause of the switch."""
    from PIL import Image, ImageDraw

    corners, size = np.reshape(box, (2, 2)), np.array(_CROP_SIZE)
    scale = np.clip((1.35 * (corners[1] - corners[0]) / size).max(), 0.1, max(picture.shape) / size.min())
    window = np.rint(corners.mean(0) + np.outer([-0.5, 0.5], size * scale))
    crop = Image.fromarray(picture).crop(tuple(window.ravel())).resize(_CROP_SIZE, Image.Resampling.BICUBIC)
    ImageDraw.Draw(crop).rectangle(
        ((np.sort(corners, 0) - window[0]) / scale).ravel().tolist(), outline="#f0e442", width=2
    )
    stream = io.BytesIO()
    crop.save(stream, "JPEG", quality=80)
    return stream.getvalue()
