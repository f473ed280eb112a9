"""What each chart shows. The page draws it with Plotly or as a table, and `figures` with Matplotlib."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, fields, replace
from statistics import fmean
from typing import Any, NamedTuple

from mottrack.records import Condition, Row
from mottrack.report.rows import CONTROLS, printable
from mottrack.report.sections import Contents, Section

# Okabe and Ito's colours, less the yellow and black that vanish on one of the two backgrounds.
COLORS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#56b4e9", "#cc79a7")
SHAPES = ("circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "star")
CURVE_METRICS = ("HOTA", "DetA", "AssA", "MOTA", "IDF1", "IDSW")
_CONTROL_COLOR = "#8a919c"
_CONTROL_STYLES = {"none": ("x", "dot"), "random": ("hexagon", "dashdot"), "identity": ("pentagon", "dash")}
_MOST_STYLES = 18  # with more methods, those that differ only in the tracker's options share a colour and shape
_MOST_CURVES = 8
_LEAST_SPAN = 4.0  # points; a scale that zoomed in further would make noise look like a finding

Line = list[Row]  # one method at each level of a condition, in order


class Range(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True)
class Series:
    name: str
    x: list[float]
    y: list[float]
    labels: list[str]
    color: str
    shape: str
    dash: str
    is_control: bool


@dataclass(frozen=True)
class Plot:
    """Points, or with `axis` curves through the levels of that field of the condition, or of that option."""

    name: str
    title: str
    caption: str
    x: str
    y: str
    series: list[Series]
    range: Range
    log: bool = False
    axis: str | None = None
    ticks: list[float] | None = None
    tick_labels: list[str] | None = None  # where the ticks stand for words


@dataclass(frozen=True)
class HeatMap:
    rows: list[str]
    columns: list[str]
    values: list[list[float | None]]
    range: Range
    name: str = "heat-map"
    title: str = "HOTA by tracker and embedder"


class Charts:
    """The charts of one leaderboard. A method keeps its colour and shape in all of them."""

    def __init__(self, contents: Contents) -> None:
        self.contents, self.names = contents, contents.names
        rows = [row for section in contents.charted for row in section.scored]
        rivals = [row for row in rows if not row.control]
        self._crowded = len(set(map(self.names.method, rivals))) > _MOST_STYLES
        self._styles = {name: index for index, name in enumerate(dict.fromkeys(map(self._style_name, rivals)))}
        self._families: dict[str, dict[Hashable, list[Row]]] = {}
        for axis in (field.name for field in fields(Condition)):
            if len({row[axis] for row in rows}) > 1:
                self._families[axis] = defaultdict(list)
                for row in rows:
                    self._families[axis][_family(row, axis)].append(row)

    def heat_map(self, section: Section) -> HeatMap | None:
        rows = [row for row in section.scored if row.embedder or row.control]
        if len(rows) < 2:
            return None
        plain = [row for row in section.scored if not row.embedder and not row.control]
        cells = {(self.names.tracker(row), self.names.embedder(row) or CONTROLS["none"]): row for row in plain + rows}
        scores = {place: row["HOTA"] for place, row in cells.items()}
        trackers = list(dict.fromkeys(map(self.names.tracker, section.scored)))
        embedders = list(dict.fromkeys(self.names.embedder(row) for row in rows if not row.control))
        embedders += [name for name in CONTROLS.values() if any(embedder == name for _, embedder in cells)]
        values = [[scores.get((tracker, embedder)) for embedder in embedders] for tracker in trackers]
        scale = _padded(list(scores.values()))
        if len(embedders) > len(trackers):  # the longer list runs down, where a narrow screen has room
            return HeatMap(embedders, trackers, [list(column) for column in zip(*values, strict=True)], scale)
        return HeatMap(trackers, embedders, values, scale)

    def scatter_plots(self, section: Section) -> list[Plot]:
        def milliseconds(row: Row) -> float | None:
            return self.contents.milliseconds(row, section)

        plots = []
        if len(timed := list(filter(milliseconds, section.scored))) > 1:
            caption = "Up and to the left is better. Cached steps count what they took when they were computed."
            axes = "Milliseconds per frame", "HOTA", *self._points(timed, milliseconds, "HOTA")
            plots.append(Plot("cost", "Accuracy against cost", caption, *axes, log=True))
        if len(section.scored) > 1:
            caption = "DetA is for finding objects, and AssA for keeping their ids. Appearance acts mostly on AssA."
            axes = "DetA", "AssA", *self._points(section.scored, lambda row: row.DetA, "AssA")
            plots.append(Plot("deta-assa", "Detection against association", caption, *axes))
        return plots

    def sweep_plots(self, section: Section) -> list[Plot]:
        """HOTA against each option that was swept."""
        by_option = defaultdict(list)
        for line in section.sweeps:
            by_option[printable(line[0]["sweep"]["option"])].append(line)
        return [self._sweep(lines, option) for option, lines in by_option.items()]

    def _sweep(self, lines: list[Line], option: str) -> Plot:
        values = list(dict.fromkeys(row["sweep"]["value"] for line in lines for row in line))
        numeric = all(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d\d?)?", value) for value in values)
        places = {value: float(value) if numeric else place for place, value in enumerate(values)}

        def place(row: Row) -> float:
            return places[row["sweep"]["value"]]

        series = []
        for line in lines:
            name = self.names.method(line[0]).replace(f"{option}={line[0]['sweep']['value']}", f"{option}=...")
            series.append(self._series(name, sorted(line, key=place), place, "HOTA", self.names.method))
        return Plot(
            name=f"HOTA-by-{option}",
            title=f"HOTA against {option}",
            caption="The peak is found on the data that is scored. --tune scores options on held-out data.",
            x=option,
            y="HOTA",
            series=series,
            range=_padded([y for one in series for y in one.y]),
            axis=f"option {option}",
            ticks=sorted(places.values()),
            tick_labels=None if numeric else list(map(printable, values)),
        )

    def curves(self, section: Section) -> dict[str, list[Plot]]:
        """For each metric, its charts against frame rate and each degradation, through the condition of `section`."""
        found = {}
        for axis, families in self._families.items():
            wanted = dict.fromkeys(_family(row, axis) for row in section.scored)
            if lines := self._lines([row for family in wanted for row in families[family]], axis):
                found[axis] = lines
        return {metric: [self._curve(lines, metric, axis) for axis, lines in found.items()] for metric in CURVE_METRICS}

    def _points(self, rows: list[Row], x: Callable[[Row], Any], y: str) -> tuple[list[Series], Range]:
        groups = defaultdict(list)
        for row in rows:
            groups[self._style_name(row)].append(row)
        series = [self._series(name, members, x, y, self.names.method) for name, members in groups.items()]
        return series, _padded([row[y] for row in rows])

    def _lines(self, rows: list[Row], axis: str) -> list[Line]:
        """The methods that were run at several levels of `axis`: the best first, and then controls."""
        by_method: dict[str, dict[float, Row]] = defaultdict(dict)
        for row in sorted(rows, key=lambda row: row[axis]):
            by_method[self.names.method(row)].setdefault(row[axis], row)
        lines = [list(levels.values()) for levels in by_method.values() if len(levels) > 1]
        rivals = [line for line in lines if not line[0].control]
        rivals = sorted(rivals, key=lambda line: -fmean(row["HOTA"] for row in line))[:_MOST_CURVES]
        # Controls are drawn for one tracker: the one that appearance can help most.
        measured = [row for line in rivals for row in line if row.headroom is not None]
        tracker = self.names.tracker(max(measured, key=lambda row: row["headroom"])) if measured else None
        return rivals + [line for line in lines if line[0].control and self.names.tracker(line[0]) == tracker]

    def _curve(self, lines: list[Line], metric: str, axis: str) -> Plot:
        x = "fps" if axis == "stride" and all(row.fps for line in lines for row in line) else axis

        def label(row: Row) -> str:
            return f"{self.names.method(row)}, {axis} {row[axis]:g}"

        series = [self._series(self.names.method(line[0]), line, lambda row: row[x], metric, label) for line in lines]
        is_cut = sum(not one.is_control for one in series) == _MOST_CURVES
        return Plot(
            name=f"{metric}-by-{axis}",
            title=f"{metric} against {'frame rate' if axis == 'stride' else f'detection {axis}'}",
            caption=f"The {_MOST_CURVES} methods with the best mean HOTA." if is_cut else "",
            x="Frames per second" if x == "fps" else axis.capitalize(),
            y=metric,
            series=series,
            range=_padded([y for one in series for y in one.y]),
            log=axis == "stride",
            axis=axis,
            ticks=sorted({level for one in series for level in one.x}),
        )

    def _style_name(self, row: Row) -> str:
        if row.control:
            return self.names.embedder(row)
        if self._crowded:
            return " + ".join(filter(None, (self.names.spec(row.tracker.partition(":")[0]), self.names.embedder(row))))
        return self.names.method(row)

    def _series(
        self, name: str, rows: list[Row], x: Callable[[Row], Any], y: str, label: Callable[[Row], str]
    ) -> Series:
        """Shape as well as colour tells series apart. The two cycle at different lengths, so pairs rarely repeat."""
        points = list(map(x, rows)), [row[y] for row in rows], list(map(label, rows))
        if control := rows[0].control:
            return Series(name, *points, _CONTROL_COLOR, *_CONTROL_STYLES[control], is_control=True)
        index = self._styles[self._style_name(rows[0])]
        return Series(name, *points, COLORS[index % len(COLORS)], SHAPES[index % len(SHAPES)], "solid", False)


def _padded(values: list[float]) -> Range:
    low, high = min(values), max(values)
    margin = max(0.07 * (high - low), (_LEAST_SPAN - (high - low)) / 2)
    return Range(low - margin, high + margin)


def _family(row: Row, axis: str) -> Hashable:
    """What stays the same along a curve. Digests change with the stride, so merged runs are told apart by origin."""
    data = row.get("dataset"), row.origin, row.origin and row.labelled_sequences
    return data, row.class_name, replace(row.condition, **{axis: 0})
