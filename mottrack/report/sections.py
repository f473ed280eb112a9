"""A leaderboard's rows, divided by the data and conditions that they were scored under."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from mottrack.report.rows import Row, is_scored, printable

COMBINED = ("detection-averaged", "class-averaged")


@dataclass(frozen=True)
class Section:
    """One table: the rows of one class under one condition.

    Attributes:
        condition: Equal for the sections that differ only in class.
        setting: The condition in words; empty if the leaderboard has only one.
        rankings: Rows that were ranked together, best first. Unlike protocols or detections make several.
    """

    condition: tuple[Any, ...]
    setting: str
    class_name: str
    rankings: list[list[Row]]

    @property
    def rows(self) -> list[Row]:
        return [row for ranking in self.rankings for row in ranking]

    @property
    def scored(self) -> list[Row]:
        return list(filter(is_scored, self.rows))

    @property
    def title(self) -> str:
        name = f"all classes, {self.class_name}" if self.class_name in COMBINED else self.class_name
        return printable(" · ".join(filter(None, (name, self.setting))))

    def title_without(self, axis: str) -> str:
        """The title of a curve, which runs through every level of `axis`."""
        parts = (re.sub(rf"\b{axis}(=[^, ]+,? ?| .*)", "", part).strip(", ") for part in self.title.split(" · "))
        return " · ".join(filter(None, parts))


def condition_of(row: Row) -> tuple[Any, ...]:
    return row.get("data"), row.get("stride") or 1, row.get("degradation"), tuple(sorted(row.get("sequences") or ()))


def split_sections(rows: list[Row]) -> list[Section]:
    """Sections of ranked rows, by condition. Within one, the combined classes come first."""
    rankings = defaultdict(list)
    for row in rows:
        rankings[row["ranking"]].append(row)
    grouped: dict[tuple[Any, ...], dict[str, list[list[Row]]]] = defaultdict(lambda: defaultdict(list))
    for ranking in sorted(rankings.values(), key=lambda ranking: not is_scored(ranking[0])):
        condition = condition_of(ranking[0])
        if not is_scored(ranking[0]):  # such rows list no sequences
            condition = next((known for known in grouped if known[:3] == condition[:3]), condition)
        grouped[condition][ranking[0].get("class") or ""].append(ranking)
    settings = _describe([next(iter(classes.values()))[0][0] for classes in grouped.values()])
    order = {name: index for index, name in enumerate(COMBINED)}
    return [
        Section(condition, setting, name, sorted(classes[name], key=lambda ranking: bool(ranking[0].get("offline"))))
        for (condition, classes), setting in zip(grouped.items(), settings, strict=True)
        for name in sorted(classes, key=lambda name: order.get(name, len(order)))
    ]


def headline_sections(sections: list[Section]) -> list[Section]:
    """The sections to speak of: where classes are combined, that one stands for them all."""
    combined = {section.condition for section in sections if section.class_name == COMBINED[0]}
    return [section for section in sections if section.condition not in combined or section.class_name == COMBINED[0]]


def class_sections(section: Section, sections: list[Section]) -> list[Section]:
    """The single classes under the same condition as `section`."""
    return [other for other in sections if other.condition == section.condition and other.class_name not in COMBINED]


def _describe(rows: list[Row]) -> list[str]:
    """Words for each condition, given one row of each."""
    strided = any((row.get("stride") or 1) > 1 for row in rows)
    settings = []
    for row in rows:
        rate = f" ({row['fps']:.3g} fps)" if row.get("fps") else ""
        stride = f"stride {row.get('stride') or 1}{rate}" if strided else None
        settings.append(" · ".join(filter(None, (stride, row.get("degradation")))))
    if len(set(settings)) == len(settings):
        return settings
    return [
        " · ".join(filter(None, (f"data of {row.get('source') or row.get('tracker')}", setting)))
        for row, setting in zip(rows, settings, strict=True)
    ]
