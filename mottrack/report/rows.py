"""How rows are named and marked, in the same words for every format."""

import re
from collections import Counter
from typing import Any

Row = dict[str, Any]

CONTROLS = {"none": "no appearance", "random": "random vectors", "identity": "true identities"}
_DETAILS = {
    "protocol": (),
    "public_filter": ("protocol",),
    "source": ("tracker", "embedder", "cost", "post", "protocol", "data", "stride", "degradation"),
}
_FOLDERS = re.compile(r"(?<==)[^,=]*[/\\](?=[^,/\\]+\.[A-Za-z]+(,|$))")  # in front of an option's file name


def printable(text: object) -> str:
    """`text` on one line, with control characters spelled out so that no terminal acts on them."""
    text = str(text)
    return text if text.isprintable() else "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def is_scored(row: Row) -> bool:
    return row.get("HOTA") is not None and not row.get("error")


class Names:
    """The shortest names that keep the rows of one leaderboard apart."""

    def __init__(self, rows: list[Row]) -> None:
        specs = {row[key] for row in rows for key in ("tracker", "embedder") if row.get(key)}
        uses = Counter(_FOLDERS.sub("", spec) for spec in specs)
        self._short = {spec: _FOLDERS.sub("", spec) for spec in specs if uses[_FOLDERS.sub("", spec)] == 1}
        # A detail is named only where rows would be confused without it.
        self._details = [key for key, others in _DETAILS.items() if _varies(rows, key, others)]
        if _varies(rows, "detections", ("data", "stride", "degradation", "protocol")) and _varies(rows, "source", ()):
            self._details = list(dict.fromkeys([*self._details, "source"]))

    def tracker(self, row: Row) -> str:
        """The tracker, with whatever else was chosen for it."""
        details = [row.get("cost"), row.get("post"), "tuned" if row.get("tuned") else None]
        details += [row.get(key) for key in self._details]
        name, suffix = row.get("tracker") or "results", ", ".join(map(str, filter(None, details)))
        return printable(self._short.get(name, name) + (f" ({suffix})" if suffix else ""))

    def embedder(self, row: Row) -> str:
        name = row.get("embedder") or ""
        return CONTROLS[row["control"]] if row.get("control") else printable(self._short.get(name, name))

    def method(self, row: Row) -> str:
        return " + ".join(filter(None, (self.tracker(row), self.embedder(row))))


def _varies(rows: list[Row], key: str, others: tuple[str, ...]) -> bool:
    """Whether rows that agree in `others` differ in `key`."""
    alike = [tuple(row.get(other) for other in others) for row in rows]
    return len(set(zip(alike, (row.get(key) for row in rows), strict=True))) > len(set(alike))


def marks(row: Row) -> list[str]:
    """What a reader must know about a row before quoting it."""
    found = {
        "control": row.get("control"),
        "failed": row.get("error"),
        "offline": row.get("offline"),
        "adapted": row.get("adapted"),
        "same tracks": row.get("same_tracks_as"),
    }
    return [mark for mark, applies in found.items() if applies]
