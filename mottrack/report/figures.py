"""The report's charts as files for a paper."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from mottrack.data.files import safe_name, write_atomically
from mottrack.errors import InputError, suggest
from mottrack.report.charts import Chart, Charts

if TYPE_CHECKING:
    from mottrack.report.leaderboard import Leaderboard

# Without its date a figure is the same file on every run.
_METADATA: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}
_MARKERS = {
    "circle": "o", "square": "s", "diamond": "D", "triangle-up": "^", "triangle-down": "v", "cross": "P", "star": "*",
    "x": "X", "hexagon": "h", "pentagon": "p",
}  # fmt: skip
_DASHES = {"solid": "-", "dot": ":", "dash": "--", "dashdot": "-."}
_SETTINGS: Any = {
    "text.parse_math": False,  # a name with dollar signs is not a formula
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "mottrack",
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
}


def save_figures(board: "Leaderboard", folder: Path, file_format: str) -> list[Path]:
    if file_format not in _METADATA:
        raise InputError(f"Figures cannot be saved as {file_format!r}. {suggest(file_format, _METADATA)}")
    sections = board.sections
    charts, paths, drawn = Charts(sections, board.names, board.run), [], []
    suffix = " (synthetic data)" if any(row.get("synthetic") for row in board) else ""
    for section in sections:
        curves = [chart for of_metric in charts.curves(section).values() for chart in of_metric]
        for chart in charts.of_section(section) + [chart for chart in curves if chart not in drawn]:
            drawn.append(chart)
            subject = section.title_without(chart["name"].rpartition("-by-")[2])
            words = re.split(r"[ ·,()]+", f"{chart['name']} {subject.removeprefix('all classes,')}")
            paths.append(folder / f"{safe_name('_'.join(filter(None, words)))}.{file_format}")
            with matplotlib.rc_context(_SETTINGS), write_atomically(paths[-1]) as temporary:
                figure = _draw(chart, f"{chart['title']}\n{subject}{suffix}")
                figure.savefig(temporary, dpi=200, bbox_inches="tight", metadata=_METADATA[file_format])
    return paths


def _draw(chart: Chart, title: str) -> Figure:
    if chart["kind"] == "heat":
        figure = Figure((max(3, 0.8 * len(chart["columns"])), max(1.2, 0.4 * len(chart["rows"]))))
        _draw_heat(figure.subplots(), chart)
    else:
        figure = Figure((4.5, 3.2))
        _draw_series(figure.subplots(), chart)
    figure.axes[0].set_title(title)
    return figure


def _draw_heat(axes: Any, chart: Chart) -> None:
    values = np.array(chart["values"], float)
    mesh = axes.pcolormesh(values, cmap="Blues", vmin=chart["range"][0], vmax=chart["range"][1], edgecolors="white")
    axes.set_xticks(np.arange(values.shape[1]) + 0.5, chart["columns"], rotation=30, ha="right")
    axes.set_yticks(np.arange(values.shape[0]) + 0.5, chart["rows"])
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    for (row, column), value in np.ndenumerate(values):
        if np.isfinite(value):
            color = "white" if mesh.norm(value) > 0.6 else "black"
            axes.text(column + 0.5, row + 0.5, f"{value:.1f}", ha="center", va="center", color=color)


def _draw_series(axes: Any, chart: Chart) -> None:
    lines = []
    for series in chart["series"]:
        dash = _DASHES[series["dash"]] if chart["kind"] == "lines" else "none"
        lines += axes.plot(series["x"], series["y"], color=series["color"], marker=_MARKERS[series["shape"]], ls=dash)
        lines[-1].set_zorder(1 + series["layer"])
    axes.set(xlabel=chart["x"], ylabel=chart["y"], ylim=chart["range"])
    if chart["log"]:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:.3g}")
        axes.xaxis.set_minor_formatter("" if "ticks" in chart or np.divide(*axes.get_xlim()) < 0.1 else "{x:.3g}")
    if "ticks" in chart:
        axes.set_xticks(chart["ticks"])
    axes.grid(alpha=0.3)
    names = [series["name"] for series in chart["series"]]
    axes.legend(lines, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, ncols=1 + len(names) // 25)
