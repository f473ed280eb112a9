"""A section as cells of plain text, which each format then escapes in its own way."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from mottrack.records import Interval, Row
from mottrack.report.rows import is_baseline, marks, printable
from mottrack.report.sections import Contents, Section

Item = TypeVar("Item")  # what one line of a table shows

SCORES = ("HOTA", "DetA", "AssA", "MOTA", "IDF1", "sMOTSA", "MOTSA", "MOTSP")
ERRORS = ("IDSW", "IDSW_devkit", "FP", "FN")
BASELINE = "vs baseline"
MISSING = "-"
# Which end of each metric is the good one.
_BEST = dict.fromkeys((*SCORES, "DetRe", "DetPr", "AssRe", "AssPr", "LocA", "MOTP", "IDP", "IDR", "MT", "TP"), max)
_BEST |= dict.fromkeys((*ERRORS, "ML", "Frag"), min)

# Every heading, mark and control that a reader may not know.
TERMS = {
    "Rank": "shared (=) by rows that this data cannot tell apart",
    "HOTA": "the overall score, 0 to 100, for finding objects and keeping their ids",
    "Estimate": "0 to 100, made without labels; it orders the rows and is not HOTA",
    "95% interval": "where the score would likely fall on more data like this",
    "vs leader": "the gap in score to the best row, with its margin of chance",
    "Tracks": "how many ids the row gave out",
    "Seconds": "the median length of a track",
    "Fragments": "tracks that last less than a second",
    BASELINE: "the difference in HOTA from the baseline row, on the same data",
    "Mean": "over the data sets, each counting alike; only for methods that ran on all",
    "ms/frame": "measured milliseconds, without detection where all rows share it",
    "DetA": "the part of HOTA for finding objects",
    "AssA": "the part of HOTA for keeping their ids",
    "MOTA": "100 less the misses, false boxes and switches per 100 true boxes",
    "IDF1": "the percentage of boxes with the right id",
    "sMOTSA": "MOTSA, with each mask counted by its overlap",
    "MOTSA": "MOTA for masks",
    "MOTSP": "the mean overlap of matched masks",
    "IDSW": "switches, where an object gets another id",
    "IDSW_devkit": "switches as KITTI's own kit counts them",
    "FP": "false boxes, which match no object",
    "FN": "misses, where an object has no box",
    "Headroom %": "the embedder's share of what true identities add to no appearance",
    "control": "a reference, never ranked",
    "no appearance": "the same tracker on motion and overlap alone",
    "random vectors": "an embedder that knows nothing",
    "true identities": "an embedder that is told the labels",
    "offline": "it also looks at later frames",
    "adapted": "some of its weights learned from this footage",
    "no re-id": "the tracker can match by appearance, and had no embedder",
    "no camera motion": "the tracker can correct for the camera's motion, and was not given it",
    "no pictures": "the tracker can use the frames, and some sequences have none",
    "not TrackEval": "counted by mottrack's own code",
    "same tracks": "its result files equal those of a row above",
    "detection-averaged": "all classes together, each box counting alike",
    "class-averaged": "the mean of the classes' scores",
    "stride": "the tracker sees every Nth frame",
    "dropout": "this share of the detections is removed",
    "jitter": "each side of a box moves at random, by about this share of its size",
}


@dataclass(frozen=True)
class Column(Generic[Item]):
    """`value` is what a line sorts by, and `text` what it shows. A column whose values are all empty is left out.

    Attributes:
        best: `min` or `max`, where lines compete in it.
        group: A heading that it shares with its neighbours, such as a data set.
    """

    title: str
    value: Callable[[Item], Any]
    text: Callable[[Item], str]
    numeric: bool = True
    best: Callable[..., Any] | None = None
    group: str = ""

    @property
    def heading(self) -> str:
        return f"{self.group} {self.title}".strip()


@dataclass(frozen=True)
class Table(Generic[Item]):
    title: str
    columns: list[Column[Item]]
    blocks: list[list[Item]]  # a rule goes between them


def number(value: float | None, style: str = "z.1f") -> str:
    return MISSING if value is None else format(value, style)


def bound(value: float, sign: str = "") -> str:
    """One decimal, or as many as show on which side of zero it lies, since that decides what is chance."""
    decimals = math.ceil(-math.log10(abs(value))) if 1e-9 < abs(value) < 0.05 else 1
    return f"{value:{sign}z.{decimals}f}"


def interval_text(interval: Interval | None, sign: str = "") -> str:
    return f"[{bound(interval[0], sign)}, {bound(interval[1], sign)}]" if interval else MISSING


def difference_text(difference: float | None, interval: Interval | None) -> str:
    if difference is None:
        return MISSING
    return bound(difference, "+") + (f" ±{interval[1] - difference:.1f}" if interval else "")


def duration(milliseconds: float | None) -> str:
    """At least two significant digits."""
    return number(milliseconds, f".{max(0, 1 - math.floor(math.log10(milliseconds or 1)))}f")


def text_column(title: str, text: Callable[[Item], str]) -> Column[Item]:
    return Column(title, text, text, numeric=False)


def number_column(title: str, value: Callable[[Item], Any], style: str = "z.1f") -> Column[Item]:
    return Column(title, value, lambda item: number(value(item), style))


def key_column(key: str, style: str = "z.1f", title: str | None = None) -> Column[Row]:
    return replace(number_column(title or key, lambda row: row.get(key), style), best=_BEST.get(key))


def baseline_column(with_margin: bool = True) -> Column[Row]:
    def text(row: Row) -> str:
        if is_baseline(row):
            return "baseline"
        return difference_text(row.baseline_difference, row.baseline_difference_interval if with_margin else None)

    return Column(BASELINE, lambda row: row.baseline_difference, text)


NOTE_COLUMN: Column[Row] = text_column("Note", lambda row: ", ".join(marks(row)))
TRACKS_COLUMN: Column[Row] = text_column("Folder", lambda row: printable(row.tracks or ""))


def filled(columns: list[Column[Item]], items: list[Item]) -> list[Column[Item]]:
    return [column for column in columns if any(column.value(item) not in (None, "") for item in items)]


def leaderboard_table(section: Section, contents: Contents) -> Table[Row]:
    return Table(section.title, filled(leaderboard_columns(section, contents), section.rows), section.blocks)


def leaderboard_columns(section: Section, contents: Contents) -> list[Column[Row]]:
    ranks = Counter((row.ranking, row.rank) for row in section.rows)
    contested = len(section.rows) > 1
    score, judged = "HOTA" if section.scored else "estimate", section.scored or section.estimated

    def rank(row: Row) -> str:
        return MISSING if row.rank is None else f"{row.rank}{'=' * (ranks[row.ranking, row.rank] > 1)}"

    def gap(row: Row) -> float | None:
        return row[f"{score}_difference"] if len(judged) > 1 else None

    def behind(row: Row) -> str:
        is_leader = any(row is ranking[0] for ranking in section.rankings)
        return MISSING if is_leader else difference_text(gap(row), row[f"{score}_difference_interval"])

    def milliseconds(row: Row) -> float | None:
        return contents.milliseconds(row, section)

    columns: list[Column[Row]] = [
        Column("Rank", lambda row: row.rank if contested else None, rank),
        text_column("Tracker", contents.names.tracker),
        text_column("Embedder", contents.names.embedder),
        key_column("HOTA"),
        key_column("estimate", title="Estimate"),
        Column("95% interval", lambda row: row.HOTA_interval, lambda row: interval_text(row.HOTA_interval)),
        Column("vs leader", gap, behind),
        baseline_column(),
        Column("ms/frame", milliseconds, lambda row: duration(milliseconds(row))),
        key_column("track_count", ".0f", "Tracks"),
        key_column("median_track_seconds", title="Seconds"),
        key_column("fragments", ".0f", "Fragments"),
        *(key_column(key) for key in SCORES[1:]),
        *(key_column(key, ".0f") for key in ERRORS),
        key_column("headroom_share", "z.0f", "Headroom %"),
        NOTE_COLUMN,
    ]
    return columns if judged else [*columns, TRACKS_COLUMN]


def leaderboard_tables(sections: list[Section], contents: Contents) -> list[Table[Row]]:
    """One table per section; or, where a single method was scored, one table with a row per section."""
    tables = [leaderboard_table(section, contents) for section in sections]
    if len(sections) < 2 or any(len(section.rows) > 1 for section in sections):
        return tables
    titles = {id(section.rows[0]): section.title for section in sections}
    widest = max((table.columns for table in tables), key=len)
    rows = [section.rows[0] for section in sections]
    return [Table("", [text_column("Scored on", lambda row: titles[id(row)]), *widest], [rows])]


def class_columns(classes: list[Section]) -> list[Column[Row]]:
    """For rows that combine `classes`, the same method's HOTA in each."""

    def column(section: Section) -> Column[Row]:
        scores = {(row.tracks, row.method): row.HOTA for row in section.rows}
        return number_column(printable(section.class_name), lambda row: scores.get((row.tracks, row.method)))

    return [column(section) for section in classes]


def sequence_columns(section: Section) -> list[Column[Row]]:
    def column(name: str) -> Column[Row]:
        return number_column(printable(name), lambda row: row.sequences.get(name, {}).get("HOTA"))

    return [column(name) for name in dict.fromkeys(name for row in section.scored for name in row.sequences)]


def control_columns() -> list[Column[Row]]:
    """An embedder's differences from the controls."""

    def column(title: str, key: str) -> Column[Row]:
        def text(row: Row) -> str:
            interval = row[f"{key}_interval"]
            return number(row[key], "+z.1f") + (f" {interval_text(interval, '+')}" if interval else "")

        return Column(title, lambda row: row[key], text)

    titles = {"over_none": "Over no appearance", "over_random": "Over random vectors", "headroom": "Headroom"}
    return [*(column(title, key) for key, title in titles.items()), key_column("headroom_share", "z.0f", "Headroom %")]


def best_rows(column: Column[Row], block: list[Row]) -> set[int]:
    """The `id` of the rows that show the best figure of their block in this column. Controls do not compete."""
    if not column.best:
        return set()
    values = {id(row): round(value, 1) for row in block if not row.control and (value := column.value(row)) is not None}
    best = column.best(values.values(), default=None)
    return {key for key, value in values.items() if value == best and len(values) > 1}


def terms_in(columns: list[Column[Row]], sections: list[Section], contents: Contents) -> dict[str, str]:
    """The meaning of each term that these columns show of these sections."""
    used = {word for column in columns for word in (column.title, column.group)}
    for section in sections:
        used.update([section.class_name] if section.is_combined else [], section.setting_words)
        used.update(contents.names.embedder(row) for row in section.rows if row.control)
        used.update(mark for row in section.rows for mark in marks(row) if "Note" in used)
    return {term: meaning for term, meaning in TERMS.items() if term in used}
