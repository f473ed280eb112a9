"""The leaderboard in a terminal."""

from dataclasses import replace
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from mottrack.records import Row
from mottrack.report.facts import worded
from mottrack.report.findings import Findings, find, notes
from mottrack.report.paper import ON_SCREEN, Paper
from mottrack.report.sections import Contents
from mottrack.report.tables import Column, Item, Table, class_columns, leaderboard_table, leaderboard_tables, terms_in

WIDTH = 100  # of sentences everywhere, and of tables in a pipe or a log

# Columns give way in this order, so that no number is ever cut. The files have them all.
_DISPENSABLE = (
    "MOTSP", "IDSW_devkit", "Headroom %", "FN", "FP", "DetA", "95% interval", "AssA", "IDSW", "MOTA", "IDF1", "Note",
    "ms/frame", "vs leader", "vs baseline",
)  # fmt: skip
_FOLDED_WIDTH = 24  # names are folded to this before any column gives way
_MOST_CLASS_COLUMNS = 8


def report_console(**options: Any) -> Console:
    console = Console(**options)
    if not console.is_terminal and not console.is_jupyter:
        console.width = WIDTH
    return console


def print_leaderboard(contents: Contents, console: Console) -> None:
    shown: list[Column[Row]] = []
    paper = Paper(contents, ON_SCREEN)
    if all(len(section.rows) == 1 for section in contents.sections):  # there is nothing to choose between
        for table in leaderboard_tables(contents.sections, contents):
            shown += print_table(table, console)
        for section in contents.headlines:
            for sentence in worded(find(section, contents).details, contents.names):
                print_text(f"{section.title}: {sentence}", console)
        console.print()
    else:
        for section in contents.headlines:
            findings, classes = find(section, contents), contents.classes_in(section)
            _print_summary(findings, section.subtitle, contents, console)
            by_class = class_columns(classes) if len(classes) <= _MOST_CLASS_COLUMNS else []
            extra = [replace(column, title=f"HOTA {column.title}") for column in by_class]
            shown += print_table(replace(leaderboard_table(section, contents), title=""), console, extra)
            for sentence in worded(findings.details, contents.names):
                print_text(sentence, console)
            console.print()
            if pairs := paper.detectors(section):
                _print_in_parts(pairs, console)
    for table in paper.across().values():
        _print_in_parts(table, console)
        shown += table.columns
    for term, meaning in terms_in(shown, contents.headlines, contents).items():
        print_text(f"{term}: {meaning}", console, "dim")
    console.print()
    for note in notes(contents):
        if note.startswith("mottrack export "):
            _print_command(note, console)
        else:
            print_text(note, console, "dim")


def _print_summary(findings: Findings, title: str, contents: Contents, console: Console) -> None:
    print_text(" · ".join(filter(None, [*worded([findings.scope], contents.names), title])), console, "underline")
    for index, sentence in enumerate(worded(findings.summary, contents.names)):
        print_text(sentence, console, "" if index else "bold")
    for usage in findings.usages[:1]:
        for line in usage.command.splitlines():
            _print_command(line, console)
    console.print()


def _print_command(line: str, console: Console) -> None:
    console.print(Text(f"  {line}", "cyan"), soft_wrap=True)  # a break inside a line would spoil the command


def _print_in_parts(table: Table[Row], console: Console) -> None:
    """The columns that do not fit go into a further table, beside the names again."""
    names, *waiting = table.columns
    while waiting:
        fitted = print_table(replace(table, columns=[names, waiting[0]]), console, waiting[1:])
        table, waiting = replace(table, title=""), [column for column in waiting[1:] if column not in fitted]
        console.print()


def print_text(text: str, console: Console, style: str = "") -> None:
    for line in Text(text, style).wrap(console, min(WIDTH, console.width)):
        line.rstrip()
        console.print(line)


def print_table(table: Table[Item], console: Console, extra: list[Column[Item]] | None = None) -> list[Column[Item]]:
    """Returns the columns that fitted. Those in `extra` come last and give way first."""
    items, columns = [item for block in table.blocks for item in block], [*table.columns, *(extra or ())]
    widths = {column: max(map(cell_len, [*column.heading.split(), *map(column.text, items)])) for column in columns}
    spare = columns[len(table.columns) :][::-1]
    spare += [column for title in _DISPENSABLE for column in table.columns if column.title == title]

    def least_width() -> int:
        return sum(2 + (widths[column] if column.numeric else min(widths[column], _FOLDED_WIDTH)) for column in columns)

    while spare and least_width() - 2 > console.width:
        columns.remove(spare.pop(0))
    shown = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in columns:
        if column.numeric:
            shown.add_column(Text(column.heading), justify="right", width=widths[column])
        else:
            shown.add_column(Text(column.heading), overflow="fold")
    for block in table.blocks:
        for item in block:
            shown.add_row(*(Text(column.text(item)) for column in columns), style=_style(item))
        shown.add_section()
    if table.title:
        print_text(table.title, console, "bold underline")
    console.print(shown)
    return columns


def _style(item: object) -> str:
    if not isinstance(item, Row):
        return ""
    return "dim italic" if item.control else "red" if item.error else ""
