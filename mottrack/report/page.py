"""The HTML report, and the table that notebooks show."""

import math
import re
from collections import defaultdict
from dataclasses import asdict, dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2

from mottrack.errors import MottrackError
from mottrack.records import Row
from mottrack.report import tables
from mottrack.report.charts import Charts, HeatMap, Plot, Range
from mottrack.report.events import Card, Events, timeline
from mottrack.report.facts import worded
from mottrack.report.findings import Findings, find, notes
from mottrack.report.paper import ON_SCREEN, Paper
from mottrack.report.rows import marks, printable
from mottrack.report.sections import MOST_CLASSES, Contents, Section
from mottrack.report.tables import Table

TEMPLATES = Path(__file__).with_name("templates")
_TIMELINE_BINS = 60


@dataclass(frozen=True)
class View:
    """What the page shows of one section.

    Attributes:
        scale: Of the bars that show each row's difference from the leader.
        across: Its data set beside the others.
        worth: The embedders against the controls.
        errors: Which of the page's sets of timelines and cards is its own.
    """

    section: Section
    findings: Findings
    table: Table[Row]
    terms: dict[str, str]
    scale: Range
    across: Table[Row] | None
    detectors: Table[Row] | None
    worth: Table[Row] | None
    breakdowns: list[Table[Row]]
    heat_map: HeatMap | None
    plots: list[Plot]
    curves: dict[str, list[Plot]]
    errors: int


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.globals.update(marks=marks, best_rows=tables.best_rows, identity=id, bound=tables.bound)
    environment.filters["pieces"] = re.compile(r"[^:,=+]*[:,=+]|[^:,=+]+").findall  # a long name may break between them
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def render_page(contents: Contents, gallery: list[Card]) -> str:
    charts, names = Charts(contents), contents.names
    paper = Paper(contents, ON_SCREEN)
    across = {section: table for sections, table in paper.across().items() for section in sections}
    views: list[View] = []
    errors: list[dict[str, Any]] = []
    for section in contents.charted:
        # The two ways to combine classes make the same errors.
        if not (section.is_combined and views and views[-1].section.setting == section.setting):
            errors.append(_errors(section, contents, gallery))
        views.append(_view(section, paper, charts, across.get(section), len(errors) - 1))
    plots = [plot for view in views for plots in (view.plots, *view.curves.values()) for plot in plots]
    drawn = {repr(plot): plot for plot in plots}  # sections share their curves, which the page then holds once
    numbers = {key: number for number, key in enumerate(drawn)}
    crops = [[moment.get("crop") for moment in card["moments"]] for card in gallery]
    return (
        _environment()
        .get_template("report.html")
        .render(
            views=views,
            names=names,
            worded=lambda facts: worded(facts, names),
            plot_number=lambda plot: numbers[repr(plot)],
            data={"plots": list(map(asdict, drawn.values())), "errors": errors, "crops": crops},
            most_classes=MOST_CLASSES if len(views) < len(contents.sections) else None,
            notes=notes(contents),
            synthetic=any(row.synthetic for row in contents.rows),
            runs=[*contents.run.get("runs", ()), contents.run],
            protocols=_protocols(contents),
            tuned={names.method(row): row.tuned for row in contents.rows if row.tuned},
            plotly=_plotly_bundle() if drawn else "",
            asset=lambda name: (TEMPLATES / name).read_text(encoding="utf-8"),
        )
    )


def render_notebook(contents: Contents, findings: list[str]) -> str:
    paper = Paper(contents, ON_SCREEN)
    shown = tables.leaderboard_tables(contents.headlines, contents)
    shown += [*filter(None, map(paper.detectors, contents.headlines)), *paper.across().values()]
    terms = tables.terms_in([column for table in shown for column in table.columns], contents.headlines, contents)
    template = _environment().get_template("notebook.html")
    return template.render(tables=shown, findings=findings, terms=terms, notes=notes(contents))


def _view(section: Section, paper: Paper, charts: Charts, across: Table[Row] | None, errors: int) -> View:
    contents = paper.contents
    method = tables.text_column("Method", contents.names.method)
    table = tables.leaderboard_table(section, contents)
    # One column holds the names and the marks, and stays in sight. Intervals go under their scores.
    numbers = [
        column for column in table.columns if column.title not in ("Tracker", "Embedder", "Note", "95% interval")
    ]
    ranked = bool(numbers) and numbers[0].title == "Rank"
    blocks = [[row for row in ranking if row.is_scored] for ranking in section.blocks]
    breakdowns = {
        "Per sequence": tables.sequence_columns(section),
        "Per class": tables.class_columns(contents.classes_in(section)),
    }
    embedders = [row for row in section.scored if row.over_none is not None or row.over_random is not None]
    worth = Table("", [method, *tables.filled(tables.control_columns(), embedders)], [embedders])
    ends = [end for row in section.scored for end in row.HOTA_difference_interval or [row.HOTA_difference or 0]]
    return View(
        section=section,
        findings=find(section, contents),
        table=Table(table.title, [*numbers[:ranked], method, *numbers[ranked:]], table.blocks),
        terms=tables.terms_in(table.columns, [section], contents),
        scale=Range(min([*ends, -0.1]), max([*ends, 0.1])),
        across=across,
        detectors=paper.detectors(section),
        worth=worth if embedders else None,
        breakdowns=[Table(title, [method, *columns], blocks) for title, columns in breakdowns.items() if columns],
        heat_map=charts.heat_map(section),
        plots=charts.sweep_plots(section) + charts.scatter_plots(section),
        curves=charts.curves(section),
        errors=errors,
    )


def _errors(section: Section, contents: Contents, gallery: list[Card]) -> dict[str, Any]:
    """For the page's script: each sequence's timelines and cards. Lists run over the section's scored rows."""
    rows = section.scored
    places = {row.tracks: place for place, row in enumerate(rows)}
    events: dict[str, list[dict[str, Events]]] = defaultdict(lambda: [{} for _ in rows])  # by sequence, row and class
    for one in contents.classes_in(section) or [section]:
        for row in one.scored:
            for name, scores in row.sequences.items():
                if "evidence" in scores and row.tracks in places:
                    events[name][places[row.tracks]][one.class_name] = Events(row, name)
    rates = {one["name"]: one.get("fps") for one in contents.run_of(section.rows[0]).get("sequences", ())}
    sequences = []
    for name, methods in events.items():
        length = max(one.length for classes in methods for one in classes.values())
        bins = min(length, _TIMELINE_BINS)
        cards = [
            _card(card, number, places, [classes.get(card["class"]) for classes in methods])
            for number, card in enumerate(gallery)
            if card["sequence"] == name
            and card["made_by"] in places
            and card["class"] in methods[places[card["made_by"]]]
        ]
        sequences.append(
            {
                "name": printable(name),
                "length": length,
                "seconds": rates.get(name) and math.ceil(length * section.setting.condition.stride / rates[name]),
                "scores": [_totals(row.sequences.get(name, {})) for row in rows],
                "timelines": [timeline(list(classes.values()), length, bins) for classes in methods],
                "cards": cards,
            }
        )
    return {"methods": list(map(contents.names.method, rows)), "sequences": sequences}


def _totals(scores: dict[str, Any]) -> dict[str, float]:
    return {key: round(scores[key], 2) for key in ("HOTA", "IDSW", "FN", "FP") if key in scores}


def _card(card: Card, number: int, places: dict[str | None, int], methods: list[Events | None]) -> dict[str, Any]:
    """With the ids that each method gave in its frames, where they are known."""
    maker, item, moments = places[card["made_by"]], card["object"], card["moments"]
    ids: list[list[int | None] | None] = [
        [events.follower(item, moment["step"]) for moment in moments]
        if events and item is not None and "step" in card
        else None
        for events in methods
    ]
    ids[maker] = [moment["id"] for moment in moments]
    return {
        "number": number,
        "kind": card.get("kind", "switch"),
        "step": card.get("step"),
        "subject": printable(card["class"] if item is None else f"{card['class']} {item}"),
        "frames": [moment["frame"] for moment in moments],
        "maker": maker,
        "avoiders": [places[tracks] for tracks in card["avoided_by"] if tracks in places],
        "ids": ids,
    }


def _protocols(contents: Contents) -> list[tuple[Row, list[str]]]:
    """A row for each set of detections and protocol, with the trackers that used them."""
    found = defaultdict(list)
    for row in contents.rows:
        found[row.identity.group._replace(class_name=None, offline=False)].append(row)
    return [(rows[0], list(dict.fromkeys(map(contents.names.tracker, rows)))) for rows in found.values()]


def _plotly_bundle() -> str:
    """Plotly's browser library, from its Python package. Importing that package would take longer than the report."""
    package = find_spec("plotly")
    if package is None or package.origin is None:
        raise MottrackError("The HTML report needs plotly: pip install plotly")
    return (Path(package.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
