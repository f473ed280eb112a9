"""Picks the switches, misses and false tracks that tell methods apart, and cuts out the pictures that show them."""

import base64
import heapq
import io
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

import numpy as np

from mottrack.data.pictures import Picture
from mottrack.data.sequence import Sequence
from mottrack.digests import digest
from mottrack.errors import MottrackError
from mottrack.pipeline import cache
from mottrack.records import Group, Row
from mottrack.report.events import Card, Events, Kind, Moment
from mottrack.report.rows import table_of

log = logging.getLogger(__name__)

CARDS_PER_CONDITION = 12
MOST_CARDS = 60
_CANDIDATES = 20  # of each kind from each row: the longest, which are then checked against every other row
_CONTEXT_SECONDS = 0.4  # before and after an event
_CROP_SIZE = (144, 180)  # width and height

Box = list[float]


@dataclass(frozen=True)
class _Event:
    """Something that one row got wrong between two frames, counted as its tracker counted them.

    Attributes:
        item: The true object, or for a false track that track.
        duration: How many frames it spoils.
    """

    kind: Kind
    row: Row
    sequence: Sequence
    events: Events
    item: int
    first: int
    last: int
    duration: int
    avoided_by: tuple[Row, ...] = ()


def build_gallery(rows: list[Row], sequences: Iterable[Sequence]) -> list[Card]:
    """Cards for the HTML report, from ranked rows and the unstrided sequences that they were scored on."""
    by_name = {sequence.name: sequence for sequence in sequences}
    settings: dict[Group, dict[str | None, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        if row.rank and row.tracks:
            settings[table_of(row)._replace(class_name=None)][row.class_name].append(row)
    chosen: list[_Event] = []
    for classes in settings.values():
        count = max(2, min(CARDS_PER_CONDITION, MOST_CARDS // len(settings)))
        queues = [queue for members in classes.values() for queue in _candidates(members, by_name)]
        others = [event for kind in ("miss", "false") for event in _take_turns(queues, kind)[: count // 6]]
        chosen += _take_turns(queues, "switch")[: count - len(others)] + others
    cards = []
    for sequence in by_name.values():
        cards += _cards([event for event in chosen if event.sequence is sequence], sequence)
    return sorted(cards, key=lambda card: card["step"])


def _candidates(rows: list[Row], sequences: dict[str, Sequence]) -> Iterator[list[_Event]]:
    """For each row of one class, its events: first those with pictures, that most others avoid, and that last."""
    events = [{name: Events(row, name) for name in row.sequences if name in sequences} for row in rows]

    def checked(event: _Event) -> _Event:
        theirs = (by_sequence.get(event.sequence.name) for by_sequence in events)
        avoiders = (row for row, other in zip(rows, theirs, strict=True) if other and _avoids(other, event))
        return replace(event, avoided_by=tuple(avoiders))

    def merit(event: _Event) -> tuple[bool, int, int]:
        return bool(event.sequence.pictures), len(event.avoided_by), event.duration

    # Rows further down would never get a turn.
    for row, by_sequence in zip(rows[:CARDS_PER_CONDITION], events, strict=False):
        if not row.same_tracks_as:
            by_kind = defaultdict(list)
            for name, found in by_sequence.items():
                for event in _longest(row, sequences[name], found):
                    by_kind[event.kind].append(event)
            longest = (event for some in by_kind.values() for event in heapq.nlargest(_CANDIDATES, some, merit))
            yield sorted(map(checked, longest), key=merit, reverse=True)


def _longest(row: Row, sequence: Sequence, events: Events) -> Iterator[_Event]:
    switches = (
        (min(before.last - before.first, after.last - after.first), item, before.last, after.first)
        for item, before, after in events.switches()
    )
    for duration, item, first, last in heapq.nlargest(_CANDIDATES, switches):
        yield _Event("switch", row, sequence, events, item, first, last, duration)
    for item, first, last, boxes in heapq.nlargest(_CANDIDATES, events.evidence.get("misses", ()), lambda run: run[3]):
        yield _Event("miss", row, sequence, events, item, first, last, boxes)
    if stray := events.evidence.get("longest_stray"):
        first, last = int(stray["boxes"][0][0]), int(stray["boxes"][-1][0])
        yield _Event("false", row, sequence, events, stray["id"], first, last, last - first + 1)


def _avoids(other: Events, event: _Event) -> bool:
    """Whether one track follows the object throughout a switch, or any track through most of a miss."""
    if event.kind == "switch":
        return any(span.first <= event.first and event.last <= span.last for span in other.spans.get(event.item, ()))
    if event.kind == "miss" and "misses" in other.evidence:
        runs = other.misses.get(event.item, ())
        missed = sum(max(0, min(run.last, event.last) + 1 - max(run.first, event.first)) for run in runs)
        return 2 * missed < event.last + 1 - event.first
    return False


def _take_turns(queues: list[list[_Event]], kind: str) -> list[_Event]:
    """Methods and sequences take turns, no object comes twice, and what nobody avoids only fills what is left."""
    of_kind = ([event for event in queue if event.kind == kind] for queue in queues)
    events = sorted(filter(None, chain.from_iterable(zip_longest(*of_kind))), key=lambda event: not event.avoided_by)
    turns: Counter[str] = Counter()
    placed = {}
    for event in events:
        name = event.sequence.name
        # Several methods often make the same false track, each under an id of its own.
        subject = name, event.row.class_name, None if kind == "false" else event.item
        if subject not in placed:
            turns[name] += 1
            placed[subject] = (not event.sequence.pictures, not event.avoided_by, turns[name]), event
    return [event for _, event in sorted(placed.values(), key=lambda pair: pair[0])]


def _cards(events: list[_Event], sequence: Sequence) -> list[Card]:
    cards: list[Card] = []
    wanted: list[tuple[int, Box]] = []
    for event in events:
        moments: list[Moment] = []
        for step, box in _boxes(event).items():
            frame = step * event.row.stride
            track = event.item if event.kind == "false" else event.events.follower(event.item, step)
            moments.append({"frame": sequence.source_frames[frame] + sequence.first_frame, "step": step, "id": track})
            wanted.append((frame, box))
        cards.append(
            {
                "kind": event.kind,
                "step": event.last if event.kind == "switch" else (event.first + event.last) // 2,
                "sequence": sequence.name,
                "class": event.row["class"],
                "object": None if event.kind == "false" else event.item,
                "moments": moments,
                "made_by": event.row["tracks"],
                "avoided_by": [row["tracks"] for row in event.avoided_by],
            }
        )
    if wanted and sequence.pictures:
        try:
            moments = [moment for card in cards for moment in card["moments"]]
            for moment, crop in zip(moments, _cached_crops(sequence, wanted), strict=True):
                moment["crop"] = base64.b64encode(crop).decode()
        except (MottrackError, OSError) as error:  # the scores stand without pictures
            log.warning("The gallery has no pictures of %s: %s", sequence.name, error)
    return cards


def _boxes(event: _Event) -> dict[int, Box]:
    """Up to four frames around the event, each with the box to show. Without pictures, its two ends and no boxes."""
    if event.kind == "false":
        return {int(frame): box for frame, *box in event.events.evidence["longest_stray"]["boxes"]}
    if not event.sequence.pictures:
        return {event.first: [], event.last: []}
    truth, stride = event.sequence.truth(), event.row.stride
    labels = [label for label, name in event.sequence.class_names.items() if name == event.row.class_name]
    rows = np.flatnonzero((truth.ids == event.item) & np.isin(truth.labels, labels) & (truth.frames % stride == 0))
    steps = truth.frames[rows] // stride
    # A box that was neither matched nor missed is one that scoring ignores.
    known = [*event.events.spans.get(event.item, ()), *event.events.misses.get(event.item, ())]
    scored = (min(one.first for one in known) <= steps) & (steps <= max(one.last for one in known))
    rows, steps = rows[scored], steps[scored]
    context = max(1, round(_CONTEXT_SECONDS * event.sequence.fps / stride))
    if "misses" not in event.events.evidence:  # the first release kept too little to say who had the object then
        context = 0
    targets = (event.first - context, event.first, event.last, event.last + context)
    nearest = [int(np.abs(steps - target).argmin()) for target in targets] if len(rows) else []
    return {int(steps[index]): truth.boxes[rows[index]].tolist() for index in nearest}


def _cached_crops(sequence: Sequence, wanted: list[tuple[int, Box]]) -> list[bytes]:
    assert sequence.pictures
    key = digest(sequence.pictures.digest, wanted, _CROP_SIZE)
    if (crops := cache.load("gallery", key)) is None:
        crops, frames = {}, sorted({frame for frame, _ in wanted})
        for frame, picture in zip(frames, sequence.pictures.read(frames), strict=True):
            for index, (_, box) in filter(lambda item: item[1][0] == frame, enumerate(wanted)):
                crops[str(index)] = np.frombuffer(_crop(picture, box), np.uint8)
        cache.store("gallery", key, crops)
    return [crops[str(index)].tobytes() for index in range(len(wanted))]


def _crop(picture: Picture, box: Box) -> bytes:
    """A JPEG of the box and its surroundings, which usually hold the cause of the error."""
    from PIL import Image, ImageDraw

    corners, size = np.reshape(box, (2, 2)), np.array(_CROP_SIZE)
    scale = np.clip((1.35 * (corners[1] - corners[0]) / size).max(), 0.25, max(picture.shape) / size.min())
    window = np.rint(corners.mean(0) + np.outer([-0.5, 0.5], size * scale))
    crop = Image.fromarray(picture).crop(tuple(window.ravel())).resize(_CROP_SIZE, Image.Resampling.BICUBIC)
    outline = (np.sort(corners, 0) - window[0]) / scale + [[-2], [2]]  # around the box, so that a point shows too
    ImageDraw.Draw(crop).rectangle(outline.ravel().tolist(), outline="#f0e442", width=2)
    stream = io.BytesIO()
    crop.save(stream, "JPEG", quality=80)
    return stream.getvalue()
