"""What each chart shows, as plain data. The page draws it with Plotly, and `figures` with Matplotlib.

A chart has a ``name``, ``title``, ``caption`` and ``kind``. The kinds ``points`` and ``lines`` have axes ``x`` and
``y`` and a list of ``series``; ``heat`` has ``rows``, ``columns`` and ``values``.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from statistics import fmean
from typing import Any

from mottrack.report.rows import CONTROLS, Names, Row
from mottrack.report.sections import Section

Chart = dict[str, Any]
Line = tuple[str, dict[float, Row]]  # a method's name, and its row at each level of a condition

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
        rows = [row for section in sections for row in section.scored]
        self._families: dict[str, dict[tuple[Any, ...], list[Row]]] = {}
        for axis in ("stride", "dropout", "jitter"):
            if len({_levels(row)[axis] for row in rows}) > 1:
                self._families[axis] = defaultdict(list)
                for row in rows:
                    self._families[axis][_family(row, axis)].append(row)

    def of_section(self, section: Section) -> list[Chart]:
        return list(filter(None, (self._heat(section), self._cost(section), self._association(section))))

    def curves(self, section: Section) -> dict[str, list[Chart]]:
        """For each metric, its charts against frame rate and each degradation, through the condition of `section`."""
        found = []
        for axis, families in self._families.items():
            wanted = dict.fromkeys(_family(row, axis) for row in section.scored)
            if lines := self._lines([row for family in wanted for row in families[family]], axis):
                found.append((axis, lines))
        return {metric: [self._curve(lines, metric, axis) for axis, lines in found] for metric in CURVE_METRICS}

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
            if row.get("control"):
                groups[self.names.embedder(row)].append(row)
            else:
                groups[self.names.tracker(row).partition(":")[0] if crowded else self.names.method(row)].append(row)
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

    def _lines(self, rows: list[Row], axis: str) -> list[Line]:
        """The methods that were run at several levels of `axis`: the best first, and then controls."""
        by_method: dict[str, dict[float, Row]] = defaultdict(dict)
        for row in rows:
            by_method[self.names.method(row)].setdefault(_levels(row)[axis], row)
        lines = [(name, dict(sorted(line.items()))) for name, line in by_method.items() if len(line) > 1]
        rivals = [(name, line) for name, line in lines if not _first(line).get("control")]
        rivals = sorted(rivals, key=lambda item: -fmean(row["HOTA"] for row in item[1].values()))[:_MOST_CURVES]
        # Controls are drawn for one tracker: the one that appearance can help most.
        shown = (row for _, line in rivals for row in line.values())
        tracker = self.names.tracker(max(shown, key=lambda row: row.get("headroom", -100), default={}))
        controls = [(name, line) for name, line in lines if _first(line).get("control")]
        return rivals + [(name, line) for name, line in controls if self.names.tracker(_first(line)) == tracker]

    def _curve(self, lines: list[Line], metric: str, axis: str) -> Chart:
        has_rates = axis == "stride" and all(row.get("fps") for _, line in lines for row in line.values())
        series = [
            {
                **self._style(_first(line)),
                "name": name,
                "x": [row["fps"] if has_rates else level for level, row in line.items()],
                "y": [row[metric] for row in line.values()],
                "labels": [f"{name}, {axis} {level:g}" for level in line],
            }
            for name, line in lines
        ]
        return {
            "name": f"{metric}-by-{axis}",
            "kind": "lines",
            "title": f"{metric} against {'frame rate' if axis == 'stride' else f'detection {axis}'}",
            "caption": f"The {_MOST_CURVES} methods with the best mean HOTA." * (len(self._order) > _MOST_CURVES),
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


def _first(line: dict[float, Row]) -> Row:
    return next(iter(line.values()))


def _family(row: Row, axis: str) -> tuple[Any, ...]:
    """What stays the same along a curve."""
    held = [value for key, value in _levels(row).items() if key != axis]
    return row.get("class"), frozenset(row["sequences"]), row.get("origin"), *held


def _levels(row: Row) -> dict[str, float]:
    """How far the row's conditions were hardened."""
    degraded = dict(re.findall(r"(dropout|jitter)=([^, ]+)", row.get("degradation") or ""))
    return {"stride": row.get("stride") or 1, **{key: float(degraded.get(key, 0)) for key in ("dropout", "jitter")}}
