"""The report's charts as files for a paper."""

import re
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from mottrack.data.files import safe_name, write_atomically
from mottrack.errors import InputError, suggest
from mottrack.report.charts import Charts, HeatMap, Plot
from mottrack.report.sections import Contents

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


def save_figures(contents: Contents, folder: Path, file_format: str) -> list[Path]:
    if file_format not in _METADATA:
        raise InputError(f"Figures cannot be saved as {file_format!r}. {suggest(file_format, _METADATA)}")
    charts, paths = Charts(contents), []
    suffix = " (synthetic data)" if any(row.synthetic for row in contents.rows) else ""
    for section in contents.charted:
        curves = [plot for of_metric in charts.curves(section).values() for plot in of_metric]
        plots = [*charts.sweep_plots(section), *charts.scatter_plots(section)]
        for chart in filter(None, [charts.heat_map(section), *plots, *curves]):
            subject = section.title_without(chart.axis if isinstance(chart, Plot) else None)
            words = re.split(r"[ ·,()]+", f"{chart.name} {subject.removeprefix('all classes,')}")
            path = folder / f"{safe_name('_'.join(filter(None, words)))}.{file_format}"
            if path in paths:  # a curve belongs to each section that it runs through
                continue
            paths.append(path)
            with matplotlib.rc_context(_SETTINGS), write_atomically(path) as temporary:
                figure = _draw_heat_map(chart) if isinstance(chart, HeatMap) else _draw_plot(chart)
                figure.axes[0].set_title(f"{chart.title}\n{subject}{suffix}")
                figure.savefig(temporary, dpi=200, bbox_inches="tight", metadata=_METADATA[file_format])
    return paths


def _draw_heat_map(chart: HeatMap) -> Figure:
    figure = Figure((max(3, 0.8 * len(chart.columns)), max(1.2, 0.4 * len(chart.rows))))
    axes, values = figure.subplots(), np.array(chart.values, float)
    axes.pcolormesh(values, cmap="Blues", vmin=chart.range.low, vmax=chart.range.high, edgecolors="white")
    axes.set_xticks(np.arange(values.shape[1]) + 0.5, chart.columns, rotation=30, ha="right")
    axes.set_yticks(np.arange(values.shape[0]) + 0.5, chart.rows)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    for (row, column), value in np.ndenumerate(values):
        if np.isfinite(value):
            color = "white" if np.interp(value, chart.range, (0, 1)) > 0.65 else "black"
            axes.text(column + 0.5, row + 0.5, f"{value:.1f}", ha="center", va="center", color=color)
    return figure


def _draw_plot(chart: Plot) -> Figure:
    figure = Figure((4.5, 3.2))
    axes = figure.subplots()
    for series in chart.series:
        dash, layer = _DASHES[series.dash] if chart.axis else "none", 2 if series.is_control else 3
        axes.plot(series.x, series.y, color=series.color, marker=_MARKERS[series.shape], ls=dash, zorder=layer)
    axes.set(xlabel=chart.x, ylabel=chart.y, ylim=chart.range)
    if chart.log:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:.3g}")
        axes.xaxis.set_minor_formatter("" if chart.ticks or np.divide(*axes.get_xlim()) < 0.1 else "{x:.3g}")
    if chart.ticks:
        axes.set_xticks(chart.ticks, chart.tick_labels)
    axes.grid(alpha=0.3)
    names = [series.name for series in chart.series]
    axes.legend(axes.lines, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, ncols=1 + len(names) // 25)
    return figure
