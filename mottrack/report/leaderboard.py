"""The result of a comparison, and every way to show it."""

import json
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, Self

from mottrack.data.files import read_text, write_atomically
from mottrack.errors import InputError
from mottrack.extras import require
from mottrack.records import Condition, Row
from mottrack.report import text_formats
from mottrack.report.events import Card
from mottrack.report.facts import worded
from mottrack.report.findings import find, notes
from mottrack.report.paper import Layout, Paper, caption
from mottrack.report.rows import Names
from mottrack.report.sections import Contents, Section
from mottrack.report.tables import terms_in

FORMAT = 1
_DEFAULTS = {"class": None, "stride": 1, "tracks": None}
_PICTURED_FILES = ("evidence.json", "report.html")


class Leaderboard:
    """Ranked rows and their provenance. It iterates and indexes like its rows.

    Attributes:
        rows: Dicts with typed attributes, as `rank_rows` leaves them and ``leaderboard.json`` holds them.
        run: Options, versions and timings, as ``run.json`` holds them.
        folder: Where it is saved, if anywhere. Each row's ``tracks`` is relative to it.
        gallery: The switches, misses and false tracks that the HTML report shows in pictures.
        layout: Of the Markdown and LaTeX tables, where none is given.
    """

    def __init__(
        self, rows: Iterable[Mapping[str, Any]], run: dict[str, Any] | None = None, folder: str | Path | None = None
    ) -> None:
        self.rows, self.run = [Row(row) for row in rows], run or {}
        for row in self.rows:
            row.setdefault("sequences", {})
        self.folder = None if folder is None else Path(folder)
        self.gallery: list[Card] = []
        self.layout = Layout()

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Read a run folder."""
        folder = Path(folder)
        rows = _read_record(folder / "leaderboard.json").get("rows")
        if not isinstance(rows, list) or not all(map(_is_row, rows)):
            raise InputError(f"{folder / 'leaderboard.json'} does not hold the rows of a leaderboard.")
        rows = [row | {key: value for key, value in _DEFAULTS.items() if key not in row} for row in rows]
        board = cls(rows, _read_record(folder / "run.json") if (folder / "run.json").exists() else {}, folder)
        if (folder / "evidence.json").exists():
            stored = _read_record(folder / "evidence.json")
            board.gallery = stored.get("gallery", [])
            for row in board:
                for name, evidence in stored.get("rows", {}).get(_evidence_key(row), {}).items():
                    if name in row.sequences:
                        row.sequences[name]["evidence"] = evidence
        return board

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Row:
        return self.rows[index]

    def __repr__(self) -> str:
        return "\n".join([f"Leaderboard of {len(self)} rows.", *self.findings()])

    def __str__(self) -> str:
        from mottrack.report.terminal import report_console

        console = report_console(force_terminal=False, force_jupyter=False)
        with console.capture() as captured:
            self.print(console)
        return captured.get()

    @property
    def sections(self) -> list[Section]:
        return self._contents().sections

    @property
    def names(self) -> Names:
        return Names(self.rows)

    def _contents(self, repeatable: bool = False) -> Contents:
        """`repeatable` leaves out times and paths, for the files that a repeated run must give byte for byte."""
        return Contents(self.rows, {"notes": self.run.get("notes", ())} if repeatable else self.run)

    def findings(self) -> list[str]:
        """What to use, and what else the data shows, in sentences."""
        return _findings(self._contents())

    def notes(self) -> list[str]:
        """What a reader must know before quoting a number."""
        return notes(self._contents())

    def print(self, console: Any = None) -> None:
        from mottrack.report.terminal import print_leaderboard, report_console

        print_leaderboard(self._contents(), console or report_console())

    def to_json(self) -> str:
        """One row a line. The bulky evidence is left to `save`."""
        rows = ",\n".join(json.dumps(_without_evidence(row)) for row in self.rows)
        return f'{{"format": {FORMAT}, "rows": [\n{rows}\n]}}\n'

    def to_csv(self) -> str:
        return text_formats.csv_text(self.rows)

    def to_markdown(
        self,
        columns: str | Iterable[str] = (),
        rows: str | Iterable[str] = (),
        names: Mapping[str, str] | None = None,
        intervals: bool = False,
    ) -> str:
        """The findings, the tables of `to_latex` with the same options, and the notes."""
        contents = self._contents(repeatable=True)
        tables = Paper(contents, self._layout(columns, rows, names, intervals)).tables()
        parts = ["# Leaderboard", text_formats.markdown_list(_findings(contents))]
        for table in tables:
            title = table.title and f"## {text_formats.markdown_text(table.title)}"
            parts += [title, text_formats.markdown_table(table)]
        terms = terms_in([column for table in tables for column in table.columns], contents.sections, contents)
        parts += ["## Notes", text_formats.markdown_list(notes(contents))]
        parts += ["## Terms", text_formats.markdown_list([f"{term}: {meaning}." for term, meaning in terms.items()])]
        return "\n\n".join(filter(None, parts)) + "\n"

    def to_latex(
        self,
        columns: str | Iterable[str] = (),
        rows: str | Iterable[str] = (),
        names: Mapping[str, str] | None = None,
        intervals: bool = False,
    ) -> str:
        """Tables for a document that loads booktabs, with the best figures in bold.

        Args:
            columns: Such as ``["HOTA", "IDF1", "IDSW"]``.
            rows: Those to show, in order: each as the tables name it, or its id, or its tracker's SPEC.
            names: New names for rows, which are named likewise.
            intervals: Whether to add 95% margins.
        """
        tables = Paper(self._contents(repeatable=True), self._layout(columns, rows, names, intervals)).tables()
        synthetic = any(row.synthetic for row in self.rows)
        parts = [text_formats.latex_table(table, caption(table, synthetic)) for table in tables]
        return "\n\n".join([r"% Needs \usepackage{booktabs}. With graphicx, wide tables shrink to fit.", *parts]) + "\n"

    def set_layout(
        self,
        columns: str | Iterable[str] = (),
        rows: str | Iterable[str] = (),
        names: Mapping[str, str] | None = None,
        intervals: bool = False,
    ) -> None:
        """Make these options of `to_latex` and `to_markdown` their defaults, and so those of the saved files."""
        self.layout = Paper(self._contents(), Layout.of(columns, rows, names, intervals)).layout  # which checks it

    def _layout(self, *options: Any) -> Layout:
        return Layout.of(*options) if any(options) else self.layout

    def to_html(self) -> str:
        """The whole report, as one page that needs no network."""
        from mottrack.report.page import render_page

        return render_page(self._contents(), self.gallery)

    def _repr_html_(self) -> str:
        from mottrack.report.page import render_notebook

        return render_notebook(self._contents(), self.findings())

    def to_dataframe(self) -> Any:
        """A pandas DataFrame with the columns of the CSV file."""
        require("pandas", "A DataFrame")
        import pandas

        return pandas.DataFrame(text_formats.flat_rows(self.rows))

    def save_figures(self, folder: str | Path, file_format: str = "svg") -> list[Path]:
        """Draw each chart of the report as an ``svg``, ``pdf`` or ``png`` file."""
        from mottrack.report.figures import save_figures

        return save_figures(self._contents(), Path(folder), file_format)

    def move_tracks(self, move: Callable[[str], str]) -> None:
        """Rewrite each path of a folder of tracks."""
        for row in self.rows:
            row.tracks = row.tracks and move(row.tracks)
        for card in self.gallery:
            card["made_by"], card["avoided_by"] = move(card["made_by"]), list(map(move, card["avoided_by"]))

    def save(self, folder: str | Path, staging: Path | None = None, only: Iterable[str] = ()) -> None:
        """Write the records, the tables and ``report.html``. The tracks stay where they are, and the rows point there.

        With `staging`, the files are written there, for the caller to move into `folder`. `only` names some files.
        """
        if (home := self.folder) is not None:
            self.move_tracks(lambda tracks: Path(os.path.relpath(home / tracks, folder)).as_posix())
        self.folder = Path(folder)
        for name in only or SAVED_FILES:
            with write_atomically((staging or self.folder) / name) as temporary:
                temporary.write_text(SAVED_FILES[name](self), encoding="utf-8", errors="backslashreplace", newline="")

    def remove_pictures(self) -> None:
        """Drop every crop of the footage, also from the files of the folder that it was loaded from or saved to."""
        self.gallery = []
        if self.folder is not None:
            self.save(self.folder, only=_PICTURED_FILES)


def _findings(contents: Contents) -> list[str]:
    sentences, sections = [], contents.headlines
    for section in sections:
        found = find(section, contents)
        prefix = f"{section.title}: " if len(sections) > 1 else ""
        sentences += [prefix + sentence for sentence in worded(found.summary + found.details, contents.names)]
    return sentences


def _run_json(board: Leaderboard) -> str:
    return json.dumps({"format": FORMAT, **board.run}, indent=2, default=str) + "\n"


def _evidence_json(board: Leaderboard) -> str:
    evidence = {
        _evidence_key(row): {name: part["evidence"] for name, part in row.sequences.items() if "evidence" in part}
        for row in board.rows
        if row.sequences
    }
    return json.dumps({"format": FORMAT, "rows": evidence, "gallery": board.gallery})


SAVED_FILES: dict[str, Callable[[Leaderboard], str]] = {
    "leaderboard.json": Leaderboard.to_json,
    "run.json": _run_json,
    "evidence.json": _evidence_json,
    "leaderboard.md": Leaderboard.to_markdown,
    "leaderboard.csv": Leaderboard.to_csv,
    "leaderboard.tex": Leaderboard.to_latex,
    "report.html": Leaderboard.to_html,
}


def _is_row(row: Any) -> bool:
    if not isinstance(row, dict) or not isinstance(row.get("tracker"), str):
        return False
    parts = row.get("sequences", {})
    if not isinstance(parts, dict) or not all(isinstance(part, dict) and "counts" in part for part in parts.values()):
        return False
    numbers = [row[field.name] for field in fields(Condition) if field.name in row]
    if row.get("HOTA") is not None:
        numbers += [row.get(key) for key in ("HOTA", "DetA", "AssA", "MOTA", "IDF1", "IDSW")]
    return all(isinstance(number, int | float) and math.isfinite(number) for number in numbers)


def _evidence_key(row: Row) -> str:
    return f"{row.tracks} {row.class_name}"


def _without_evidence(row: Row) -> dict[str, Any]:
    parts = row.sequences.items()
    return {**row, "sequences": {name: {k: v for k, v in part.items() if k != "evidence"} for name, part in parts}}


def _read_record(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: this is not valid JSON ({error.msg}).") from None
    found = record.get("format") if isinstance(record, dict) else None
    if found != FORMAT:
        raise InputError(f"{path} has format {found!r}, and this version of mottrack reads format {FORMAT}.")
    return record
