"""Markdown, LaTeX and CSV. Names that users chose stay text in each."""

import csv
import io
import re
from typing import Any

from mottrack.records import Row
from mottrack.report.tables import Table, best_rows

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
}


def markdown_text(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]|~$#]|(?<=\w):(?=//)", r"\\\g<0>", text)
    return re.sub("[<>&]", lambda found: _MARKDOWN_ENTITIES[found[0]], text)


def markdown_table(table: Table[Any]) -> str:
    lines = [[markdown_text(column.title) for column in table.columns]]
    lines.append(["--:" if column.numeric else ":--" for column in table.columns])
    for row in (row for block in table.blocks for row in block):
        lines.append(
            [column.text(row) if column.numeric else markdown_text(column.text(row)) for column in table.columns]
        )
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def markdown_list(sentences: list[str]) -> str:
    return "\n".join(f"- {markdown_text(sentence)}" for sentence in sentences)


def latex_text(text: str) -> str:
    return "".join(_LATEX.get(char, char) for char in text)


def latex_table(table: Table[Row], caption: str) -> str:
    """A booktabs table, with the best score of each ranking in bold."""
    alignment = "".join("r" if column.numeric else "l" for column in table.columns)
    lines = [
        r"\begin{table*}",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{latex_text(caption)}}}",
    ]
    lines.append(r"\providecommand{\resizebox}[3]{#3}")  # graphicx is optional
    lines.append(r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%")  # shrinks, never enlarges
    lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule"]
    lines.append(" & ".join(latex_text(column.title) for column in table.columns) + r" \\")
    for block in table.blocks:
        lines.append(r"\midrule")
        best = [best_rows(column, block) if table.title else set() for column in table.columns]
        for row in block:
            cells = []
            for column, winners in zip(table.columns, best, strict=True):
                text = latex_text(column.text(row))
                text = text.replace("-", "$-$") if column.numeric else text
                cells.append(rf"\textbf{{{text}}}" if id(row) in winners else text)
            lines.append(" & ".join(cells) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}", r"\end{table*}"])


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
