"""Markdown, LaTeX and CSV. Names that users chose stay text in each."""

import csv
import io
import re
from collections.abc import Callable
from itertools import cycle, groupby
from string import ascii_lowercase
from typing import Any

from mottrack.records import Row
from mottrack.report.tables import MISSING, TERMS, Column, Table, best_rows

_MARKDOWN_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
_LATEX = {
    **{char: "\\" + char for char in "&%$#_{}"},
    **{char: "{" + char + "}" for char in "[]*"},  # after \\ they would be read as its arguments
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "·": r"$\cdot$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
}
_ARROWS: dict[Any, str] = {max: " ↑", min: " ↓"}


def markdown_text(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]|~$#]|(?<=\w):(?=//)", r"\\\g<0>", text)
    return re.sub("[<>&]", lambda found: _MARKDOWN_ENTITIES[found[0]], text)


def markdown_table(table: Table[Any]) -> str:
    """With the best figure of each block in bold. Markdown has no rules, so an empty line of cells parts blocks."""

    def cell(column: Column[Any], item: Any) -> str:
        return column.text(item) if column.numeric else markdown_text(column.text(item))

    lines = [[markdown_text(column.heading) + _ARROWS.get(column.best, "") for column in table.columns]]
    lines.append(["--:" if column.numeric else ":--" for column in table.columns])
    for index, block in enumerate(table.blocks):
        if index and any(column.best for column in table.columns):
            lines.append([""] * len(table.columns))
        lines += _cells(table.columns, block, cell, "**{}**")
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _cells(
    columns: list[Column[Any]], block: list[Any], cell: Callable[[Column[Any], Any], str], bold: str
) -> list[list[str]]:
    best = {column: best_rows(column, block) for column in columns}
    return [
        [(bold if id(item) in best[column] else "{}").format(cell(column, item)) for column in columns]
        for item in block
    ]


def markdown_list(sentences: list[str]) -> str:
    return "\n".join(f"- {markdown_text(sentence)}" for sentence in sentences)


def latex_text(text: str) -> str:
    return "".join(_LATEX.get(char, char) for char in text)


def latex_table(table: Table[Row], caption: str) -> str:
    """A booktabs table, with the best figure of each block in bold. Marks become letters that the caption explains."""
    columns = [column for column in table.columns if column.title != "Note"]
    notes = [column for column in table.columns if column.title == "Note"]

    def marks(row: Row) -> list[str]:
        return [mark for note in notes for mark in note.text(row).split(", ") if mark]

    used = dict.fromkeys(mark for block in table.blocks for row in block for mark in marks(row))
    letters = dict(zip(used, cycle(ascii_lowercase)))

    def cell(column: Column[Row], row: Row) -> str:
        text = latex_text(column.text(row))
        if column.numeric:
            return "--" if text == MISSING else text.replace("-", "$-$")
        raised = ",".join(letters[mark] for mark in marks(row)) if column.title == "Method" else ""
        return rf"{text}\textsuperscript{{{raised}}}" if raised else text

    caption = latex_text(caption)
    for mark, letter in letters.items():
        meaning = f"{mark}: {TERMS[mark]}" if mark in TERMS else mark
        caption += rf" \textsuperscript{{{letter}}}{latex_text(meaning[0].upper() + meaning[1:])}."
    environment = "table*" if any(column.group for column in columns) else "table"  # the wide one spans two columns
    lines = [
        rf"\begin{{{environment}}}",
        r"\centering\small\setlength{\tabcolsep}{4pt}\setlength{\belowcaptionskip}{4pt}",
        rf"\caption{{{caption}}}",
        r"\providecommand{\resizebox}[3]{#3}",  # graphicx is optional
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",  # shrinks, never enlarges
        rf"\begin{{tabular}}{{{''.join('r' if column.numeric else 'l' for column in columns)}}}",
        r"\toprule",
        *_latex_groups(columns),
        " & ".join(latex_text(column.title + _ARROWS.get(column.best, "").strip()) for column in columns) + r" \\",
    ]
    for block in table.blocks:
        lines.append(r"\midrule")
        lines += [" & ".join(cells) + r" \\" for cells in _cells(columns, block, cell, r"\textbf{{{}}}")]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}", rf"\end{{{environment}}}"])


def _latex_groups(columns: list[Column[Row]]) -> list[str]:
    """The line of headings that span several columns, and the rules under them."""
    headings, rules, first = [], "", 1
    for group, members in groupby(columns, key=lambda column: column.group):
        width = len(list(members))
        headings.append(rf"\multicolumn{{{width}}}{{c}}{{{latex_text(group)}}}")
        rules += rf"\cmidrule(lr){{{first}-{first + width - 1}}}" if group else ""
        first += width
    return [" & ".join(headings) + r" \\", rules] if rules else []


def flat_rows(rows: list[Row]) -> list[dict[str, Any]]:
    """Rows with the same scalar columns. An interval becomes ``HOTA_low`` and ``HOTA_high``."""
    flat = []
    for row in rows:
        cells = {key: row.get(key) for key in ("rank", "tracker", "embedder", "class", "stride")}
        for key, value in row.items():
            if key.endswith("_interval"):
                stem = key.removesuffix("_interval")
                cells[f"{stem}_low"], cells[f"{stem}_high"] = value or (None, None)
            elif key == "tuned":
                cells[key] = value and value["spec"]
            elif key == "sweep":
                cells["swept_option"], cells["swept_value"] = (
                    (value["option"], value["value"]) if value else (None, None)
                )
            elif key == "ran_without":
                cells[key] = " ".join(value or ()) or None
            elif key == "adapted_components":
                cells[key] = " ".join(f"{one['kind']}={one['spec']}" for one in value or ()) or None
            elif not isinstance(value, dict | list):
                cells[key] = value
        flat.append(cells)
    keys = dict.fromkeys(key for cells in flat for key in cells)
    return [{key: cells.get(key) for key in keys} for cells in flat]


def csv_text(rows: list[Row]) -> str:
    flat, stream = flat_rows(rows), io.StringIO()
    writer = csv.writer(stream)
    writer.writerows([*map(list, flat[:1]), *(map(_csv_cell, cells.values()) for cells in flat)])
    return stream.getvalue()


def _csv_cell(value: Any) -> Any:
    """Spreadsheets run text that starts like a formula, unless an apostrophe comes first."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
