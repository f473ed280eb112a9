"""A leaderboard's rows, divided by the data and conditions that they were scored under."""

from collections import Counter, defaultdict
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from mottrack.records import COMBINED, DETECTION_AVERAGED, Group, Row
from mottrack.report.rows import Names, printable, table_of

MOST_CLASSES = 30  # that get charts and a view of their own, where another section combines them all


@dataclass(frozen=True, eq=False)
class Section:
    """One table: the rows of one class on one data set under one condition.

    Attributes:
        setting: Equal for the sections that differ only in class.
        setting_words: What tells the setting from the leaderboard's others, by ``data`` and the condition's fields.
        rankings: Rows that were ranked together, best first. Unlike protocols or detections make several.
    """

    setting: Group
    setting_words: dict[str, str]
    class_name: str
    rankings: list[list[Row]]

    @cached_property
    def rows(self) -> list[Row]:
        return [row for ranking in self.rankings for row in ranking]

    @cached_property
    def scored(self) -> list[Row]:
        return [row for row in self.rows if row.is_scored]

    @cached_property
    def estimated(self) -> list[Row]:
        return [row for row in self.rows if row.is_estimated]

    @cached_property
    def sweeps(self) -> list[list[Row]]:
        """The scored rows that differ only in a swept option, in the order of its values."""
        found = defaultdict(list)
        for row in sorted(self.rows, key=lambda row: row.order or 0):
            if row.sweep and row.is_scored and not row.control:
                kind = "public_filter" if row.sweep["kind"] == "filter" else row.sweep["kind"]
                others = asdict(row.method) | {kind: row.sweep["spec"]}
                ranking = None if kind == "detector" else row.ranking
                found[*others.values(), row.sweep["option"], bool(row.tuned), ranking].append(row)
        return [rows for rows in found.values() if len(rows) > 1]

    @cached_property
    def blocks(self) -> list[list[Row]]:
        """The rankings as tables show them: a sweep's rows stand together in their order, where the best one ranks."""
        sweep_of = {id(row): sweep for sweep in self.sweeps for row in sweep}
        blocks = []
        for ranking in self.rankings:
            together = (one for row in ranking for one in sweep_of.get(id(row), [row]) if one.ranking == row.ranking)
            blocks.append(list({id(row): row for row in together}.values()))
        return blocks

    @property
    def is_combined(self) -> bool:
        return self.class_name in COMBINED

    @property
    def title(self) -> str:
        return self.title_without(None)

    @property
    def subtitle(self) -> str:
        """The title, for a place where the data has been named."""
        return self.title_without("data" if self.rows[0].dataset else None)

    def title_without(self, axis: str | None) -> str:
        """The title of a curve, which runs through every level of `axis`."""
        name = f"all classes, {self.class_name}" if self.is_combined else self.class_name
        words = [name, *(words for part, words in self.setting_words.items() if part != axis)]
        return printable(" · ".join(filter(None, words)))


class Contents:
    """What every format shows: ranked rows in sections, their names, and what the run's record adds to them."""

    def __init__(self, rows: list[Row], run: dict[str, Any]) -> None:
        self.rows, self.run, self.names = rows, run, Names(rows)
        self._settings = _split(rows)
        self.sections = [section for sections in self._settings.values() for section in sections]

    @property
    def headlines(self) -> list[Section]:
        """The sections to speak of: where classes are combined, that one stands for them all."""
        found = []
        for sections in self._settings.values():
            found += sections[:1] if sections[0].class_name == DETECTION_AVERAGED else sections
        return found

    @cached_property
    def charted(self) -> list[Section]:
        """All sections but those of the rarest classes, where there are very many."""
        rare: set[Section] = set()
        for first, *_ in self._settings.values():
            rare.update(sorted(self.classes_in(first), key=_true_boxes, reverse=True)[MOST_CLASSES:])
        return [section for section in self.sections if section not in rare]

    def classes_in(self, section: Section) -> list[Section]:
        """The single classes that `section` combines, if it does."""
        return [one for one in self._settings[section.setting] if not one.is_combined] if section.is_combined else []

    def run_of(self, row: Row) -> dict[str, Any]:
        """The record of the run that made `row`. A merged leaderboard holds several."""
        return next((run for run in self.run.get("runs", ()) if run.get("name") == row.source), self.run)

    def milliseconds(self, row: Row, section: Section) -> float | None:
        """The time per frame. Detection counts only where the rows differ in it, and a control has no real time."""
        seconds = self.run.get("seconds", {}).get(row.id, {})
        stages = ["embed", "camera", "track", "post"]
        if len({ranking[0].detections for ranking in section.rankings}) > 1:
            stages.append("detect")
        total = sum(seconds.get(stage) or 0 for stage in stages)
        return 1000 * total / seconds["frames"] if total and seconds.get("frames") and not row.control else None


def _true_boxes(section: Section) -> int:
    return max(((row.TP or 0) + (row.FN or 0) for row in section.rows), default=0)


def _split(rows: list[Row]) -> dict[Group, list[Section]]:
    """The sections of each setting, the combined classes first."""
    rankings = defaultdict(list)
    for row in rows:
        rankings[row.ranking].append(row)
    for ranking in rankings.values():  # a sweep's rows come in its order
        ranking.sort(key=lambda row: (not row.is_scored, bool(row.control), -(row.HOTA or row.estimate or 0)))
    tables: dict[Group, dict[str, list[list[Row]]]] = defaultdict(lambda: defaultdict(list))
    for ranking in sorted(rankings.values(), key=lambda ranking: (not ranking[0].is_scored, ranking[0].offline)):
        tables[table_of(ranking[0])._replace(class_name=None)][ranking[0].class_name or ""].append(ranking)
    examples = [next(iter(classes.values()))[0][0] for classes in tables.values()]
    return {
        setting: [
            Section(setting, words, name, classes[name])
            for name in sorted(classes, key=lambda name: COMBINED.index(name) if name in COMBINED else len(COMBINED))
        ]
        for (setting, classes), words in zip(tables.items(), _describe(examples), strict=True)
    }


def _describe(rows: list[Row]) -> list[dict[str, str]]:
    """Words for each setting, given one row of each."""
    strided = any(row.stride > 1 for row in rows)
    several_data = len({row.condition for row in rows}) < len(rows)
    uses = Counter((row.dataset, row.condition) for row in rows)
    ambiguous = {name for (name, _), count in uses.items() if count > 1 or not name}
    described = []
    for row in rows:
        words = {
            "data": several_data
            and (f"data of {row.source or row.tracker}" if row.dataset in ambiguous else row.dataset),
            "stride": strided and f"stride {row.stride}" + (f" ({row.fps:.3g} fps)" if row.fps else ""),
            "dropout": row.dropout and f"dropout={row.dropout:g}",
            "jitter": row.jitter and f"jitter={row.jitter:g}",
        }
        described.append({part: str(text) for part, text in words.items() if text})
    return described
