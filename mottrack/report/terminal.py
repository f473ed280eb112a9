"""The leaderboard in a terminal."""

from dataclasses import replace
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from mottrack.report.findings import findings
from mottrack.report.rows import Names
from mottrack.report.sections import COMBINED, Section, class_sections, headline_sections
from mottrack.report.tables import Column, Table, class_columns, leaderboard_table, leaderboard_tables

# In a narrow terminal columns give way in this order, so that no number is ever cut. The files have them all.
_DISPENSABLE = (
    "MOTSP",
    "IDSW_devkit",
    "FN",
    "FP",
    "DetA",
    "Note",
    "AssA",
    "Headroom %",
    "95% interval",
    "MOTA",
    "IDSW",
    "IDF1",
    "vs leader",
)
_FOLDED_WIDTH = 16


def report_console(**options: Any) -> Console:
    console = Console(**options)
    if not console.is_terminal and not console.is_jupyter:
        console.width = 10_000  # a pipe or a log has no width to fit
    return console


def print_leaderboard(sections: list[Section], names: Names, notes: list[str], console: Console | None = None) -> None:
    console = console or report_console()
    if all(len(section.rows) == 1 for section in sections):
        for table in leaderboard_tables(sections, names):
            print_table(table, [], console)
        for section in headline_sections(sections):
            for sentence in findings(section, names)[1:]:  # the first only repeats the row
                console.print(Text(f"{section.title}: {sentence}"))
    else:
        for section in headline_sections(sections):
            classes = class_sections(section, sections) if section.class_name in COMBINED else []
            extra = [replace(column, title=f"HOTA {column.title}") for column in class_columns(classes, names)]
            print_table(leaderboard_table(section, names), extra, console)
            for index, sentence in enumerate(findings(section, names)):
                console.print(Text(sentence, "" if index else "bold"))
            console.print()
    for note in notes:
        console.print(Text(note, "dim"))


def print_table(table: Table, extra: list[Column], console: Console) -> None:
    rows, columns = [row for block in table.blocks for row in block], [*table.columns, *extra]
    widths = {column: max(map(cell_len, [*column.title.split(), *map(column.text, rows)])) for column in columns}
    spare = [*extra[::-1], *(column for title in _DISPENSABLE for column in table.columns if column.title == title)]

    def least_width() -> int:
        return sum(2 + (widths[column] if column.numeric else min(widths[column], _FOLDED_WIDTH)) for column in columns)

    while spare and least_width() > console.width:
        columns.remove(spare.pop(0))
    shown = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in columns:
        if column.numeric:
            shown.add_column(Text(column.title), justify="right", width=widths[column] if console.is_terminal else None)
        else:
            shown.add_column(Text(column.title), overflow="fold")
    for block in table.blocks:
        for row in block:
            style = "dim italic" if row.get("control") else "red" if row.get("error") else ""
            shown.add_row(*(Text(column.text(row)) for column in columns), style=style)
        shown.add_section()
    if table.title:
        console.print(Text(table.title, "bold underline"))
    console.print(shown)
