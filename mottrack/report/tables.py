"""A section as cells of plain text, which each format then escapes in its own way."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mottrack.report.rows import Names, Row, marks, printable
from mottrack.report.sections import Section

SCORES = ("HOTA", "DetA", "AssA", "MOTA", "IDF1", "sMOTSA", "MOTSA", "MOTSP")
ERRORS = ("IDSW", "IDSW_devkit", "FP", "FN")
MISSING = "-"


@dataclass(frozen=True)
class Column:
    """`value` is what a row sorts by, and `text` what it shows. A column whose values are all empty is left out."""

    title: str
    value: Callable[[Row], Any]
    text: Callable[[Row], str]
    numeric: bool = True


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[Column]
    blocks: list[list[Row]]  # a rule goes between them


def number(value: float | None, style: str = "z.1f") -> str:
    return MISSING if value is None else format(value, style)


def interval_text(interval: list[float] | None, style: str = "z.1f") -> str:
    return f"[{interval[0]:{style}}, {interval[1]:{style}}]" if interval else MISSING


def text_column(title: str, text: Callable[[Row], str]) -> Column:
    return Column(title, text, text, numeric=False)


def number_column(title: str, value: Callable[[Row], Any], style: str = "z.1f") -> Column:
    return Column(title, value, lambda row: number(value(row), style))


def field(key: str) -> Callable[[Row], Any]:
    return lambda row: row.get(key)


def leaderboard_table(section: Section, names: Names) -> Table:
    ranks = Counter((row["ranking"], row["rank"]) for row in section.rows)
    contested = len(section.scored) > 1

    def rank(row: Row) -> str:
        return MISSING if row["rank"] is None else f"{row['rank']}{'=' * (ranks[row['ranking'], row['rank']] > 1)}"

    def behind(row: Row) -> str:
        difference, interval = row["HOTA_difference"], row["HOTA_difference_interval"]
        if difference is None or any(row is ranking[0] for ranking in section.rankings):
            return MISSING
        return f"{difference:+z.1f}" + (f" ±{interval[1] - difference:.1f}" if interval else "")

    columns = [
        Column("Rank", lambda row: row["rank"] if contested else None, rank),
        text_column("Tracker", names.tracker),
        text_column("Embedder", names.embedder),
        number_column("HOTA", field("HOTA")),
        Column("95% interval", field("HOTA_interval"), lambda row: interval_text(row["HOTA_interval"])),
        Column("vs leader", lambda row: row["HOTA_difference"] if contested else None, behind),
        *(number_column(key, field(key)) for key in SCORES[1:]),
        *(number_column(key, field(key), ".0f") for key in ERRORS),
        number_column("Headroom %", field("headroom_share"), "z.0f"),
        text_column("Note", lambda row: ", ".join(marks(row))),
    ]
    if not section.scored:
        columns.append(text_column("Tracks", lambda row: printable(row.get("tracks") or "")))
    return Table(section.title, filled(columns, section.rows), section.rankings)


def leaderboard_tables(sections: list[Section], names: Names) -> list[Table]:
    """One table per section; or, where a single method was scored, one table with a row per section."""
    tables = [leaderboard_table(section, names) for section in sections]
    if len(sections) < 2 or any(len(section.rows) > 1 for section in sections):
        return tables
    titles = {id(section.rows[0]): section.title for section in sections}
    widest = max((table.columns for table in tables), key=len)
    rows = [section.rows[0] for section in sections]
    return [Table("", [text_column("Scored on", lambda row: titles[id(row)]), *widest], [rows])]


def class_columns(classes: list[Section], names: Names, metric: str = "HOTA") -> list[Column]:
    """For rows of one section, the same method's score in each of `classes`."""

    def column(section: Section) -> Column:
        scores = {(row.get("tracks"), names.method(row)): row.get(metric) for row in section.rows}
        return number_column(
            printable(section.class_name), lambda row: scores.get((row.get("tracks"), names.method(row)))
        )

    return [column(section) for section in classes]


def sequence_columns(section: Section, metric: str = "HOTA") -> list[Column]:
    def column(name: str) -> Column:
        return number_column(printable(name), lambda row: row["sequences"].get(name, {}).get(metric))

    return [column(name) for name in dict.fromkeys(name for row in section.scored for name in row.get("sequences", ()))]


def filled(columns: list[Column], rows: list[Row]) -> list[Column]:
    return [column for column in columns if any(column.value(row) not in (None, "") for row in rows)]


def best_rows(column: Column, block: list[Row]) -> set[int]:
    """The `id` of the rows with the best score of their ranking in this column. Controls do not compete."""
    values = {id(row): column.value(row) for row in block if row["rank"] and column.value(row) is not None}
    if column.title not in SCORES + ERRORS or len(values) < 2:
        return set()
    best = (min if column.title in ERRORS else max)(values.values())
    return {key for key, value in values.items() if value == best}
