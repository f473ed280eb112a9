"""The HTML report, and the table that notebooks show."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from mottrack.errors import MottrackError
from mottrack.report import tables
from mottrack.report.charts import Charts
from mottrack.report.findings import findings
from mottrack.report.rows import Names, Row, is_scored, marks
from mottrack.report.sections import COMBINED, Section, class_sections, headline_sections

if TYPE_CHECKING:
    from mottrack.report.leaderboard import Leaderboard

TEMPLATES = Path(__file__).with_name("templates")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.globals.update(marks=marks, best_rows=tables.best_rows, identity=id)
    return environment


def render_page(board: "Leaderboard") -> str:
    sections, names = board.sections, board.names
    charts = Charts(sections, names, board.run)
    drawn: list[Any] = []

    def place(chart: Any) -> dict[str, Any]:
        """Sections share their curves, which the page then holds once."""
        if chart not in drawn:
            drawn.append(chart)
        return {**chart, "index": drawn.index(chart)}

    views = [
        {
            **_view(section, sections, names),
            "charts": list(map(place, charts.of_section(section))),
            "curves": {metric: list(map(place, found)) for metric, found in charts.curves(section).items()},
        }
        for section in sections
    ]
    by_tracks = {row.get("tracks"): names.method(row) for row in board}
    return (
        _environment()
        .get_template("report.html")
        .render(
            views=views,
            conditions=list(dict.fromkeys(section.condition for section in sections)),
            charts=drawn,
            gallery=_gallery(board, sections, by_tracks),
            notes=board.notes(),
            synthetic=any(row.get("synthetic") for row in board),
            runs=[*board.run.get("runs", ()), board.run],
            protocols=_protocols(board.rows, names),
            tuned={names.method(row): row["tuned"] for row in board if row.get("tuned")},
            plotly=_plotly_bundle() if drawn else "",
            asset=lambda name: (TEMPLATES / name).read_text(encoding="utf-8"),
        )
    )


def render_notebook(board: "Leaderboard") -> str:
    shown = tables.leaderboard_tables(headline_sections(board.sections), board.names)
    template = _environment().get_template("notebook.html")
    return template.render(tables=shown, findings=board.findings(), notes=board.notes())


def _view(section: Section, sections: list[Section], names: Names) -> dict[str, Any]:
    method = tables.text_column("Method", names.method)
    blocks = [list(filter(is_scored, ranking)) for ranking in section.rankings]
    classes = class_sections(section, sections)
    breakdowns = {"Per sequence": tables.sequence_columns(section)}
    breakdowns["Per class"] = tables.class_columns(classes, names) if len(classes) > 1 else []
    embedders = [row for row in section.scored if "over_none" in row or "over_random" in row]
    worth = [
        method,
        *(_difference_column(title, key) for title, key in _AGAINST_CONTROLS.items()),
        tables.number_column("Share of headroom %", tables.field("headroom_share"), "z.0f"),
    ]
    ends = [end for row in section.scored for end in row["HOTA_difference_interval"] or [row["HOTA_difference"] or 0]]
    return {
        "section": section,
        "combined": section.class_name in COMBINED,
        "findings": findings(section, names),
        "table": tables.leaderboard_table(section, names),
        "scale": (min([*ends, -0.1]), max([*ends, 0.1])),
        "worth": embedders and tables.Table("", tables.filled(worth, embedders), [embedders]),
        "breakdowns": [
            tables.Table(title, [method, *columns], blocks) for title, columns in breakdowns.items() if columns
        ],
    }


_AGAINST_CONTROLS = {"Over no appearance": "over_none", "Over random vectors": "over_random", "Headroom": "headroom"}


def _difference_column(title: str, key: str) -> tables.Column:
    def text(row: Row) -> str:
        interval = row.get(f"{key}_interval")
        return tables.number(row.get(key), "+z.1f") + (
            f" {tables.interval_text(interval, '+z.1f')}" if interval else ""
        )

    return tables.Column(title, tables.field(key), text)


def _gallery(board: "Leaderboard", sections: list[Section], methods: dict[Any, str]) -> list[dict[str, Any]]:
    conditions = list(dict.fromkeys(section.condition for section in sections))
    places = {row.get("tracks"): conditions.index(section.condition) for section in sections for row in section.rows}
    return [
        {
            **card,
            "condition": places[card["made_by"]],
            "made_by": methods[card["made_by"]],
            "avoided_by": [methods[tracks] for tracks in card["avoided_by"] if tracks in methods],
        }
        for card in board.gallery
        if card["made_by"] in methods
    ]


def _protocols(rows: list[Row], names: Names) -> dict[tuple[Any, ...], list[str]]:
    """The methods that used each set of detections under each protocol."""
    found: dict[tuple[Any, ...], dict[str, None]] = {}
    for row in rows:
        key = tuple(row.get(field) for field in ("detections", "protocol", "rules", "stride", "degradation"))
        found.setdefault(key, {})[names.tracker(row)] = None
    return {key: list(methods) for key, methods in found.items()}


def _plotly_bundle() -> str:
    """Plotly's browser library, from its Python package. Importing that package would take longer than the report."""
    package = find_spec("plotly")
    if package is None or package.origin is None:
        raise MottrackError("The HTML report needs plotly: pip install plotly")
    return (Path(package.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
