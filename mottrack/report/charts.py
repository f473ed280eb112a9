"""What each chart shows, as plain data. The page draws it with Plotly, and `figures` with Matplotlib.

A chart has a ``name``, ``title``, ``caption`` and ``kind``. The kinds ``points`` and ``lines`` have axes ``x`` and
``y`` and a list of ``series``; ``heat`` has ``rows``, ``columns`` and ``values``.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from mottrack.report.rows import CONTROLS, Names, Row
from mottrack.report.sections import Section

Chart = dict[str, Any]

# Okabe and Ito's colours, less the yellow and black that vanish on one of the two backgrounds.
COLORS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#56b4e9", "#cc79a7")
CONTROL_COLOR = "#8a919c"
SHAPES = ("circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "star")
CURVE_METRICS = ("HOTA", "DetA", "AssA", "MOTA", "IDF1", "IDSW")
_CONTROL_STYLES = {"none": ("x", "dot"), "random": ("hexagon", "dashdot"), "identity": ("pentagon", "dash")}
_MOST_SERIES = 12
_MOST_CURVES = 8
_LEAST_SPAN = 4.0  # points; a scale that zoomed in further would make noise look like a finding


class Charts:
    """The charts of one leaderboard. A method keeps its colour and shape in all of them."""

    def __init__(self, sections: list[Section], names: Names, run: dict[str, Any]) -> None:
        self.sections, self.names, self.seconds = sections, names, run.get("seconds", {})
        methods = (names.method(row) for section in sections for row in section.scored if not row.get("control"))
        self._order = {method: index for index, method in enumerate(dict.fromkeys(methods))}

    def of_section(self, section: Section) -> list[Chart]:
        return list(filter(None, (self._heat(section), self._cost(section), self._association(section))))

    def curves(self, section: Section, metric: str) -> list[Chart]:
        """`metric` against frame rate, and against each degradation, through the condition of `section`."""
        found = (self._curve(section, metric, axis) for axis in ("stride", "dropout", "jitter"))
        return list(filter(None, found))

    def _heat(self, section: Section) -> Chart | None:
        rows = [row for row in section.scored if row.get("embedder") or row.get("control")]
        if len(rows) < 2:
            return None
        plain = [row for row in section.scored if not row.get("embedder") and not row.get("control")]
        cells = {(self.names.tracker(row), self.names.embedder(row) or CONTROLS["none"]): row for row in plain + rows}
        trackers = list(dict.fromkeys(self.names.tracker(row) for row in section.scored))
        embedders = list(dict.fromkeys(self.names.embedder(row) for row in rows if not row.get("control")))
        embedders += [name for name in CONTROLS.values() if any(embedder == name for _, embedder in cells)]
        return {
            "name": "heat-map",
            "kind": "heat",
            "title": "HOTA by tracker and embedder",
            "caption": "Darker is better.",
            "range": _padded([row["HOTA"] for row in cells.values()]),
            "rows": trackers,
            "columns": embedders,
            "values": [[cells.get((tracker, name), {}).get("HOTA") for name in embedders] for tracker in trackers],
        }

    def _cost(self, section: Section) -> Chart | None:
        shared = len({row.get("detections") for row in section.scored}) == 1
        stages = ("embed", "camera", "track", "post", *(() if shared else ("detect",)))

        def milliseconds(row: Row) -> float | None:
            seconds = self.seconds.get(row.get("id"), {})
            total = sum(seconds.get(stage) or 0 for stage in stages)
            return 1000 * total / seconds["frames"] if total and seconds.get("frames") else None

        rows = [row for row in section.scored if not row.get("control") and milliseconds(row)]
        work = "embedding, camera motion and tracking" if shared else "detection, embedding, camera motion and tracking"
        chart = self._points(rows, milliseconds, "HOTA", "Milliseconds per frame", log=True)
        caption = f"Measured time of {work}. Cached steps count what they took when they were computed."
        return chart and {"name": "cost", "title": "Accuracy against cost", "caption": caption, **chart}

    def _association(self, section: Section) -> Chart | None:
        chart = self._points(section.scored, lambda row: row["DetA"], "AssA", "DetA")
        caption = "HOTA is about the geometric mean of the two. Appearance acts mostly on AssA."
        return chart and {"name": "deta-assa", "title": "Detection against association", "caption": caption, **chart}

    def _points(
        self, rows: list[Row], x: Callable[[Row], Any], y: str, x_title: str, log: bool = False
    ) -> Chart | None:
        if len(rows) < 2:
            return None
        crowded = len(rows) > _MOST_SERIES
        groups = defaultdict(list)
        for row in rows:
            shared_name = self.names.embedder(row) if row.get("control") else self.names.tracker(row)
            groups[shared_name if crowded or row.get("control") else self.names.method(row)].append(row)
        series = [
            {
                **self._style(members[0], index if crowded else None),
                "name": name,
                "x": list(map(x, members)),
                "y": [row[y] for row in members],
                "labels": list(map(self.names.method, members)),
            }
            for index, (name, members) in enumerate(groups.items())
        ]
        span = _padded([row[y] for row in rows])
        return {"kind": "points", "x": x_title, "y": y, "log": log, "range": span, "series": series}

    def _curve(self, section: Section, metric: str, axis: str) -> Chart | None:
        def others(row: Row) -> tuple[Any, ...]:
            held = [value for key, value in _levels(row).items() if key != axis]
            return row.get("class"), tuple(sorted(row["sequences"])), row.get("origin"), *held

        wanted = {others(row) for row in section.scored}
        lines: dict[str, dict[float, Row]] = defaultdict(dict)
        for row in (row for other in self.sections for row in other.scored if others(row) in wanted):
            lines[self.names.method(row)].setdefault(_levels(row)[axis], row)
        lines = {name: line for name, line in lines.items() if len(line) > 1}
        if not lines:
            return None
        first = {name: next(iter(line.values())) for name, line in lines.items()}
        rivals = [name for name in lines if not first[name].get("control")]
        rivals.sort(key=lambda name: -sum(row["HOTA"] for row in lines[name].values()) / len(lines[name]))
        # Controls are drawn for one tracker: the one that appearance can help most.
        shown = [row for name in rivals[:_MOST_CURVES] for row in lines[name].values()]
        tracker = self.names.tracker(max(shown, key=lambda row: row.get("headroom", -100), default={}))
        controls = [name for name in lines if name not in rivals and self.names.tracker(first[name]) == tracker]
        has_rates = axis == "stride" and all(row.get("fps") for line in lines.values() for row in line.values())
        series = []
        for name in rivals[:_MOST_CURVES] + controls:
            levels = sorted(lines[name])
            rows = [lines[name][level] for level in levels]
            x = [row["fps"] for row in rows] if has_rates else levels
            labels = [f"{name}, {axis} {level:g}" for level in levels]
            series.append(
                {**self._style(rows[0]), "name": name, "x": x, "y": [r[metric] for r in rows], "labels": labels}
            )
        subject = "frame rate" if axis == "stride" else f"detection {axis}"
        return {
            "name": f"{metric}-by-{axis}",
            "kind": "lines",
            "title": f"{metric} against {subject}",
            "caption": f"The best {_MOST_CURVES} of {len(rivals)} methods." if len(rivals) > _MOST_CURVES else "",
            "x": "Frames per second" if has_rates else axis.capitalize(),
            "y": metric,
            "log": axis == "stride",
            "range": _padded([y for one in series for y in one["y"]]),
            "ticks": sorted({x for one in series for x in one["x"]}),
            "series": series,
        }

    def _style(self, row: Row, index: int | None = None) -> dict[str, Any]:
        """Shape as well as colour tells series apart. The two cycle at different lengths, so pairs rarely repeat."""
        if row.get("control"):
            shape, dash = _CONTROL_STYLES[row["control"]]
            return {"color": CONTROL_COLOR, "shape": shape, "dash": dash, "layer": 1}
        index = self._order[self.names.method(row)] if index is None else index
        return {"color": COLORS[index % len(COLORS)], "shape": SHAPES[index % len(SHAPES)], "dash": "solid", "layer": 2}


def _padded(values: list[float]) -> list[float]:
    low, high = min(values), max(values)
    margin = max(0.07 * (high - low), (_LEAST_SPAN - (high - low)) / 2)
    return [low - margin, high + margin]


def _levels(row: Row) -> dict[str, float]:
    """How far the row's conditions were hardened."""
    degraded = dict(re.findall(r"(dropout|jitter)=([^, ]+)", row.get("degradation") or ""))
    return {"stride": row.get("stride") or 1, **{key: float(degraded.get(key, 0)) for key in ("dropout", "jitter")}}
