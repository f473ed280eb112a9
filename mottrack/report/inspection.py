"""What `mottrack inspect` measured, as tables, JSON and a Markdown page with plots."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from rich.console import Console

from mottrack.data.files import write_atomically
from mottrack.errors import InputError
from mottrack.report.rows import CONTROLS, printable, short_specs
from mottrack.report.tables import Column, Table, filled, number_column, text_column
from mottrack.report.terminal import print_table, print_text, report_console
from mottrack.report.text_formats import markdown_list, markdown_table, markdown_text

Measures = dict[str, Any]  # of one embedder, as ``inspection.json`` holds them

PLOTS = {
    "retrieval": "Rank-1 against time gap, and true against false accepts",
    "distances": "Distances between boxes of the same object, and of different objects",
    "manifold": "A t-SNE map of the longest tracks; extent and continuity along the longest",
    "occlusion": "How far a square of noise moves the vector",
    "misalignment": "How far a shift of the box moves the vector",
}


@dataclass(frozen=True)
class Inspection:
    """`record` is the content of ``inspection.json``."""

    record: dict[str, Any]

    @property
    def rows(self) -> list[Measures]:
        """One for each embedder."""
        return list(self.record["rows"])

    def to_json(self) -> str:
        return json.dumps(self.record, allow_nan=False)

    def to_markdown(self) -> str:
        parts = [f"## {markdown_text(table.title)}\n\n{markdown_table(table)}" for table in self.tables()]
        return "\n\n".join([markdown_list(self._notes()), *parts])

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    def print(self, console: Console | None = None) -> None:
        console = console or report_console()
        for table in self.tables():
            print_table(table, console)
            console.print()
        for note in self._notes():
            print_text(note, console, "dim")

    def figures(self) -> dict[str, Any]:
        """Matplotlib figures by their name in `PLOTS`. One with nothing to show is left out."""
        from mottrack.report import inspection_plots

        drawn = {name: getattr(inspection_plots, name)(self.rows, _names(self.rows)) for name in PLOTS}
        return {name: figure for name, figure in drawn.items() if figure is not None}

    @staticmethod
    def claim(folder: Path) -> None:
        """Make `folder`, so that a path that cannot hold the results is refused before any work."""
        if folder.is_file():
            raise InputError(f"{folder} is a file; the results need a folder.")
        folder.mkdir(parents=True, exist_ok=True)

    def save(self, folder: str | Path) -> None:
        """Write the files whose names start with ``inspection``, in place of those of an earlier inspection."""
        folder, figures = Path(folder), self.figures()
        pictures = [f"## {PLOTS[name]}\n\n![{name}](inspection-{name}.png)" for name in figures]
        page = "\n\n".join(["# Embedders without a tracker", self.to_markdown(), *pictures])
        for name, text in (("inspection.json", self.to_json()), ("inspection.md", page)):
            with write_atomically(folder / name) as temporary:
                temporary.write_text(text + "\n", encoding="utf-8")
        for name in PLOTS:
            path = folder / f"inspection-{name}.png"
            if name not in figures:
                path.unlink(missing_ok=True)  # it would show an earlier run
                continue
            with write_atomically(path) as temporary:
                figures[name].savefig(temporary, dpi=130)

    def tables(self) -> list[Table[Measures]]:
        rows = self.rows
        names = dict(zip(map(id, rows), _names(rows), strict=True))
        rates = rows[0]["tpr_at_far"]
        groups = {
            "Rank-1 in percent, by time gap (trials), from frames one gap apart": _gap_columns(rows[0], "rank1"),
            "The same from every frame, which is less noisy": _gap_columns(rows[0], "rank1_every_frame"),
            "True accepts in percent, by false-accept rate": [
                number_column(f"{rate['far']:g}", _at("tpr_at_far", index, "tpr")) for index, rate in enumerate(rates)
            ],
            "Euclidean distances: medians over pairs, means along tracks": [
                number_column("Same object", _at("same", "median"), ".3f"),
                number_column("Different objects", _at("different", "median"), ".3f"),
                number_column("Extent", _at("extent"), ".3f"),
                number_column("Continuity", _at("continuity"), ".3f"),
            ],
            "Disturbances, in percent of the median distance between different objects; speed": [
                _share_column("Noise, centre", lambda row: _band_mean(row["occlusion"]["bands"][:5])),
                _share_column("Noise, border", lambda row: _band_mean(row["occlusion"]["bands"][-2:])),
                _share_column("Shift 10%", lambda row: _shifted(row["misalignment"], 0.1)),
                _share_column("Shift 20%", lambda row: _shifted(row["misalignment"], 0.2)),
                number_column("ms per crop", _at("ms_per_crop"), ".2f"),
            ],
        }
        name: Column[Measures] = text_column("Embedder", lambda row: names[id(row)])
        return [
            Table(title, [name, *shown], [rows])
            for title, columns in groups.items()
            if (shown := filled(columns, rows))
        ]

    def _notes(self) -> list[str]:
        return [printable(note) for note in (*self._ranking(), *self.record["notes"])]

    def _ranking(self) -> list[str]:
        means = {
            name: fmean(percents)
            for name, row in zip(_names(self.rows), self.rows, strict=True)
            if (percents := [gap["percent"] for gap in row["rank1_every_frame"] if gap["percent"] is not None])
        }
        order = ", ".join(f"{name} ({means[name]:.1f})" for name in sorted(means, key=lambda name: -means[name]))
        return [f"Best first, by rank-1 from every frame, averaged over the gaps: {order}."] if len(means) > 1 else []


def _names(rows: list[Measures]) -> list[str]:
    short = short_specs(row["embedder"] for row in rows if not row.get("control"))
    return [CONTROLS[row["control"]] if row.get("control") else short[row["embedder"]] for row in rows]


def _at(*keys: Any) -> Callable[[Measures], Any]:
    def value(found: Any) -> Any:
        for key in keys:
            found = found[key]
        return found

    return value


def _gap_columns(row: Measures, key: str) -> list[Column[Measures]]:
    titles = (f"{gap['seconds']:g}s ({gap['trials']})" for gap in row[key])
    return [number_column(title, _at(key, index, "percent")) for index, title in enumerate(titles)]


def _share_column(title: str, distance: Callable[[Measures], float | None]) -> Column[Measures]:
    def share(row: Measures) -> float | None:
        moved = distance(row) if row["occlusion"] else None
        return None if moved is None or not row["different"]["median"] else 100 * moved / row["different"]["median"]

    return number_column(title, share, ".0f")


def _band_mean(bands: list[float | None]) -> float | None:
    measured = [band for band in bands if band is not None]
    return fmean(measured) if measured else None


def _shifted(misalignment: dict[str, Any], shift: float) -> float:
    """The mean over up, down, left and right."""
    before, middle, after = (misalignment["shifts"].index(value) for value in (-shift, 0, shift))
    return fmean(misalignment["map"][y][x] for end in (before, after) for y, x in ((middle, end), (end, middle)))
