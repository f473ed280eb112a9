"""The figures of an inspection. Each function takes its rows and their names, and returns None with nothing to show."""

import re
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter

Measures = dict[str, Any]  # of one embedder

_MOVED = "distance moved, as a share of that\nbetween different objects"
_DASHES = ("-", "--", ":", "-.")


def retrieval(rows: list[Measures], names: list[str]) -> Figure:
    figure = Figure((11, 4.2), layout="constrained")
    by_gap, roc = figure.subplots(1, 2)
    for index, row in enumerate(rows):
        by_gap.plot(*_columns(row["rank1_every_frame"], "seconds", "percent"), marker="o", **_style(index))
        roc.plot(*_columns(row["roc"], "far", "tpr"), **_style(index))
    gaps = [gap["seconds"] for gap in rows[0]["rank1"]]
    by_gap.set(
        xlim=(gaps[0] / 1.2, gaps[-1] * 1.2), xscale="log", xlabel="time gap (s)", ylabel="rank-1 from every frame (%)"
    )
    by_gap.set_xticks(gaps, [f"{gap:g}" for gap in gaps])
    by_gap.xaxis.set_minor_formatter(NullFormatter())
    roc.set(xlim=(1e-6, 1), ylim=(0, 100), xscale="log", xlabel="false-accept rate", ylabel="true accepts (%)")
    for axes in (by_gap, roc):
        axes.grid(alpha=0.3)
    _legend(figure, roc.lines, names)
    return figure


def distances(rows: list[Measures], names: list[str]) -> Figure:
    figure = Figure((min(len(rows), 4) * 3.2 + 0.5, -(-len(rows) // 4) * 2.8), layout="constrained")
    for index, (row, name) in enumerate(zip(rows, names, strict=True)):
        axes = _titled(figure.add_subplot(-(-len(rows) // 4), min(len(rows), 4), index + 1), name)
        for key, label in (("same", "same object"), ("different", "different objects")):
            counts = np.array(row[key]["histogram"])
            edges = np.linspace(0, 2, len(counts) + 1)
            axes.stairs(counts / max(counts.sum(), 1), edges, fill=True, alpha=0.55, label=label)
        axes.set(xlim=(0, 2), yticks=[], xlabel="Euclidean distance")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
    return figure


def manifold(rows: list[Measures], names: list[str]) -> Figure | None:
    shown = [(row["manifold"], name) for row, name in zip(rows, names, strict=True) if row["manifold"]]
    if not shown:
        return None
    figure = Figure((3.3 * len(shown) + 0.6, 6), layout="constrained")
    maps, courses = figure.subplots(2, len(shown), squeeze=False, height_ratios=(3, 2))
    for (found, name), plane, course in zip(shown, maps, courses, strict=True):
        ids, points, track = np.array(found["ids"]), np.array(found["points"]), found["track"]
        for identity in dict.fromkeys(found["ids"]):
            (line,) = plane.plot(*points[ids == identity].T, linewidth=0.6, alpha=0.35)
            plane.scatter(*points[ids == identity].T, s=9, color=line.get_color())
        _titled(plane, name).set(xticks=[], yticks=[])
        plane.set_xlabel(_plain(f"t-SNE; a colour for each object\nof {found['sequence']}"), fontsize=9)
        for key in ("extent", "continuity"):
            course.plot(track["frames"], np.array(track[key], float), linewidth=1, label=key)
        course.set(ylim=(0, 2), xlabel=f"frame of object {track['id']}")
    courses[0].set_ylabel("Euclidean distance")
    courses[0].legend(frameon=False, ncols=2, loc="upper center", fontsize=9)
    return figure


def occlusion(rows: list[Measures], names: list[str]) -> Figure | None:
    shown = list(_relative_maps(rows, names, "occlusion"))
    if not shown:
        return None
    figure = Figure((1.9 * len(shown) + 6, 4.6), layout="constrained")
    *panels, bands = figure.subplots(1, len(shown) + 1, width_ratios=[1] * len(shown) + [2.2])
    highest = max(values.max() for _, _, values in shown)
    for index, (axes, (row, name, values)) in enumerate(zip(panels, shown, strict=True)):
        image = axes.imshow(values, vmin=0, vmax=highest, aspect=2.2, cmap="magma")
        _titled(axes, name, 20).set(xticks=[], yticks=[])
        profile = np.array(row["occlusion"]["bands"], float) / row["different"]["median"]
        bands.plot(np.arange(1, len(profile) + 1), profile, marker="o", **_style(index))
    figure.colorbar(image, ax=panels, format=PercentFormatter(1, 0), label=_MOVED, shrink=0.8)
    bands.set(xlabel="band, from the centre to the border", ylim=(0, None), xticks=range(1, 11))
    bands.yaxis.set_major_formatter(PercentFormatter(1, 0))
    _legend(figure, bands.lines, [name for _, name, _ in shown])
    return figure


def misalignment(rows: list[Measures], names: list[str]) -> Figure | None:
    shown = list(_relative_maps(rows, names, "misalignment"))
    if not shown:
        return None
    figure = Figure((3 * len(shown) + 1.6, 3.6), layout="constrained")
    panels = figure.subplots(1, len(shown), sharey=True, squeeze=False)[0]
    highest = max(values.max() for _, _, values in shown)
    for axes, (row, name, values) in zip(panels, shown, strict=True):
        shifts = 100 * np.array(row["misalignment"]["shifts"])
        image = axes.pcolormesh(shifts, shifts, values, vmin=0, vmax=highest, cmap="magma")
        _titled(axes, name).set(xlabel="shift right (% of width)", aspect=1)
    panels[0].set_ylabel("shift down (% of height)")
    panels[0].invert_yaxis()
    figure.colorbar(image, ax=panels, format=PercentFormatter(1, 0), label=_MOVED, shrink=0.8)
    return figure


def _relative_maps(rows: list[Measures], names: list[str], key: str) -> Iterator[tuple[Measures, str, Any]]:
    """Embedders spread their vectors differently, so only relative distances can share a colour scale."""
    for row, name in zip(rows, names, strict=True):
        if row[key] and row["different"]["median"]:
            yield row, name, np.array(row[key]["map"]) / row["different"]["median"]


def _columns(points: list[dict[str, Any]], *keys: str) -> list[Any]:
    return [np.array([point[key] for point in points], float) for key in keys]


def _style(index: int) -> dict[str, str]:
    return {"color": f"C{index % 10}", "linestyle": _DASHES[index // 10 % len(_DASHES)]}


def _plain(text: str) -> str:
    return text.replace("$", r"\$")  # two of them would start a formula


def _titled(axes: Any, name: str, width: int = 34) -> Any:
    parts = re.split(r"(?<=[:,])", name) if len(name) > width else [name]
    lines = [line for part in parts for line in textwrap.wrap(part, width)]
    axes.set_title(_plain("\n".join(lines)), fontsize=10)
    return axes


def _legend(figure: Figure, lines: Any, names: list[str]) -> None:
    labels = [_plain(textwrap.fill(name, 40)) for name in names]
    figure.legend(list(lines), labels, loc="outside lower center", ncols=min(len(names), 3), frameon=False)
