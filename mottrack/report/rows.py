"""How rows are named and marked, in the same words for every format."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable

from mottrack.records import Group, Row

CONTROLS = {"none": "no appearance", "random": "random vectors", "identity": "true identities"}
TRACKER_PARTS = {"embeddings": "re-id", "warp": "camera motion", "image": "pictures"}  # by the input that each reads
TRACKEVAL = "TrackEval"
_FOLDERS = re.compile(r"(?<==)[^,=]*[/\\](?=[^,/\\]+\.[A-Za-z]+(,|$))")  # in front of an option's file name


def printable(text: object) -> str:
    """`text` on one line, with control characters spelled out so that no terminal acts on them."""
    text = str(text)
    return text if text.isprintable() else "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def is_baseline(row: Row) -> bool:
    return row.baseline is not None and row.baseline == row.id


def table_of(row: Row) -> Group:
    """What the rows of one table share. They may be ranked apart within it."""
    return row.identity.group._replace(detections=None, protocol=None, rules=None, offline=False)


def short_specs(specs: Iterable[str]) -> dict[str, str]:
    """Each SPEC without the folders of its files, unless two would then look alike."""
    shortened = {spec: _FOLDERS.sub("", spec) for spec in specs}
    uses = Counter(shortened.values())
    return {spec: printable(short if uses[short] == 1 else spec) for spec, short in shortened.items()}


class Names:
    """The shortest names that keep the rows of one leaderboard apart."""

    def __init__(self, rows: list[Row]) -> None:
        self._short = short_specs({spec for row in rows for spec in (row.tracker, row.embedder, row.detector) if spec})

        def varies(detail: Callable[[Row], Hashable], among: Callable[[Row], Hashable]) -> bool:
            pairs = {(among(row), detail(row)) for row in rows}
            return len(pairs) > len({alike for alike, _ in pairs})

        # A detail is named only where rows would be confused without it.
        self._protocol = varies(lambda row: row.protocol, lambda row: (table_of(row), row.detector))
        self._filter = varies(lambda row: row.public_filter, lambda row: row.protocol)
        self._detector = varies(lambda row: row.detector, table_of)
        other_detections = varies(lambda row: row.detections, lambda row: (table_of(row), row.protocol, row.detector))
        twice = varies(lambda row: row.source, lambda row: (row.identity, row.detector))
        self._source = twice or (other_detections and len({row.source for row in rows}) > 1)
        self._detections = varies(
            lambda row: row.detections, lambda row: (table_of(row), row.protocol, row.detector, row.source)
        )

    def spec(self, spec: str) -> str:
        return self._short.get(spec) or printable(spec)

    def tracker(self, row: Row, with_detector: bool = True) -> str:
        """The tracker, with whatever else was chosen for it."""
        details = [
            row.cost,
            row.post,
            row.tuned and "tuned",
            self._protocol and row.protocol,
            self._filter and row.public_filter,
            self._source and row.source,
            self._detections and row.detections and f"detections {row.detections[:6]}",
            self._detector and with_detector and row.detector and self.spec(row.detector),
        ]
        suffix = printable(", ".join(str(detail) for detail in details if detail))
        return self.spec(row.tracker or "results") + (f" ({suffix})" if suffix else "")

    def embedder(self, row: Row) -> str:
        return CONTROLS[row.control] if row.control else self.spec(row.embedder or "")

    def method(self, row: Row, with_detector: bool = True) -> str:
        return " + ".join(filter(None, (self.tracker(row, with_detector), self.embedder(row))))


def missing_parts(row: Row) -> list[str]:
    """The parts of its tracker that did not run."""
    return [printable(TRACKER_PARTS.get(name, name)) for name in row.ran_without or ()]


def marks(row: Row) -> list[str]:
    """What a reader must know about a row before quoting it. A control leaves its tracker's marks to other rows."""
    if row.control and not row.error:
        return ["control"]
    found = {
        "not scored" if row.tracks else "failed": row.error,
        "offline": row.offline,
        "adapted": row.adapted,
        **{f"no {part}": True for part in missing_parts(row)},
        "not TrackEval": row.is_scored and row.counted_by != TRACKEVAL,
        "same tracks": row.same_tracks_as,
    }
    return [mark for mark, applies in found.items() if applies]
