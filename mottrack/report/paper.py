"""Tables as a paper has them: a few scores with the best in bold, data sets side by side, detectors in pairs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations
from statistics import fmean
from typing import Any

from mottrack.errors import InputError, suggest
from mottrack.records import Row
from mottrack.report import tables
from mottrack.report.rows import is_baseline, marks, printable
from mottrack.report.sections import Contents, Section
from mottrack.report.tables import BASELINE, ERRORS, SCORES, Column, Table, filled, text_column

MEAN = "Mean"
_USUAL = (*SCORES, "IDSW", "Estimate", "Tracks", "Fragments", BASELINE)
_USUAL_SIDE_BY_SIDE = ("HOTA", "MOTA", "IDF1", BASELINE)
_MOST_WIDE_SETS = 3  # more data sets than this get HOTA alone

Line = dict[Section, Row]  # one method, in each section that has it


@dataclass(frozen=True)
class Layout:
    """What the tables show. A row is named as the tables name it, by its id, or by its tracker's SPEC.

    Attributes:
        columns: Headings of the leaderboard or metrics of its rows, in any letter case.
        rows: Those to show, in order.
        names: What to call each.
        intervals: Whether to give the 95% margin of each figure that has one.
    """

    columns: tuple[str, ...] = ()
    rows: tuple[str, ...] = ()
    names: Mapping[str, str] = field(default_factory=dict)
    intervals: bool = False

    @classmethod
    def of(
        cls,
        columns: str | Iterable[str] = (),
        rows: str | Iterable[str] = (),
        names: Mapping[str, str] | None = None,
        intervals: bool = False,
    ) -> "Layout":
        """`columns` may also be one text with commas."""
        titles = (title.strip() for title in (columns.split(",") if isinstance(columns, str) else columns))
        rows = (rows,) if isinstance(rows, str) else tuple(rows)
        return cls(tuple(filter(None, titles)), rows, dict(names or {}), intervals)


ON_SCREEN = Layout(columns=("HOTA",))  # each data set's own table has the rest


class Paper:
    """The tables of one leaderboard in one layout."""

    def __init__(self, contents: Contents, layout: Layout) -> None:
        self.contents, self.layout = contents, layout
        if layout.rows or layout.names:
            known = {name for row in contents.rows for name in self._aliases(row)}
            for name in (*layout.rows, *layout.names):
                if name not in known:
                    choices = dict.fromkeys(map(contents.names.method, contents.rows))
                    raise InputError(f"The leaderboard has no row named {name!r}. {suggest(name, choices)}")
        self._titles = self._chosen_titles()

    def tables(self) -> list[Table[Row]]:
        """Those across data sets, and then each section's. For a single method, a section is one line."""
        sections = self.contents.sections
        if len(sections) > 1 and all(len(section.rows) == 1 for section in sections):
            return [self._single_method(sections), *self.across().values()]
        found: list[Table[Row] | None] = list(self.across().values())
        for section in sections:
            found += [self._section(section), self.detectors(section)]
        return [table for table in found if table and table.blocks]

    def across(self) -> dict[tuple[Section, ...], Table[Row]]:
        """For each condition under which methods ran on several data sets, the sections and their table."""
        by_condition = defaultdict(list)
        for section in self.contents.headlines:
            if section.scored:
                by_condition[section.setting.condition].append(section)
        found = {}
        for sections in by_condition.values():
            lines = self._lines(sections)
            if any(len({section.setting for section in line}) > 1 for line in lines):
                found[tuple(sections)] = self._side_by_side(sections, lines)
        return found

    def detectors(self, section: Section) -> Table[Row] | None:
        """A column for each pair of detectors, with each method's difference between the two."""
        rows = self._shown(row for row in section.rows if row.detector_differences)
        by_method: dict[Hashable, dict[str | None, Row]] = defaultdict(dict)
        for row in rows:
            by_method[row.method, bool(row.tuned)][row.detector] = row

        def column(first: str, second: str) -> Column[Row]:
            def paired(row: Row) -> Mapping[str, Any]:
                own = by_method[row.method, bool(row.tuned)].get(second)
                return (own.detector_differences or {}).get(first, {}) if own else {}

            def text(row: Row) -> str:
                return tables.difference_text(paired(row).get("difference"), paired(row).get("interval"))

            return Column(printable(f"{second} vs {first}"), lambda row: paired(row).get("difference"), text)

        detectors = dict.fromkeys(row.detector for row in section.rows if row.detector)
        lines = [next(iter(alike.values())) for alike in by_method.values()]
        if not (pairs := filled([column(*pair) for pair in combinations(detectors, 2)], lines)):
            return None
        method: Column[Row] = text_column("Method", lambda row: self.name(row, with_detector=False))
        title = _titled("Detectors in pairs, as differences in HOTA", section.title)
        return Table(title, [method, *pairs], [lines])

    def name(self, row: Row, with_detector: bool = True) -> str:
        """A new name for a tracker keeps what tells its rows apart."""
        names, given = self.contents.names, self.layout.names
        method = names.method(row, with_detector)
        if row.tracker in given:
            method = printable(given[row.tracker]) + method.removeprefix(names.spec(row.tracker))
        exact = (given[alias] for alias in self._aliases(row) if alias in given and alias != row.tracker)
        return printable(next(exact, method))

    def _aliases(self, row: Row) -> list[str]:
        """Merging puts a run's name in front of an id."""
        return [self.contents.names.method(row), row.id, row.id.rpartition("/")[2], row.tracker]

    def _place(self, row: Row) -> int | None:
        chosen = self.layout.rows
        return next((chosen.index(alias) for alias in self._aliases(row) if alias in chosen), None)

    def _shown(self, rows: Iterable[Row]) -> list[Row]:
        """In the order that was chosen for the table, or else for the run. Controls come last."""
        if self.layout.rows:
            return sorted((row for row in rows if self._place(row) is not None), key=lambda row: self._place(row) or 0)
        return sorted(rows, key=lambda row: (bool(row.control), row.order is None, row.order or 0))

    def _offered(self, section: Section) -> dict[str, Column[Row]]:
        """The leaderboard's columns of figures, by title."""
        columns = tables.leaderboard_columns(section, self.contents)
        return {column.title: column for column in columns if column.numeric and column.title != "ms/frame"}

    def _chosen_titles(self) -> list[str]:
        if not self.layout.columns or not self.contents.sections:
            return []
        metrics = (key for row in self.contents.rows for key in row if key[0].isupper() and "_interval" not in key)
        titles = {title.lower(): title for title in (*metrics, *self._offered(self.contents.sections[0]))}
        for title in self.layout.columns:
            if title.lower() not in titles:
                raise InputError(f"The tables have no column {title!r}. {suggest(title, titles.values())}")
        return list(dict.fromkeys(titles[title.lower()] for title in self.layout.columns))

    def _columns(self, section: Section, usual: Iterable[str]) -> list[Column[Row]]:
        offered = self._offered(section) | {BASELINE: tables.baseline_column(self.layout.intervals)}
        columns = [offered.get(title) or _metric_column(title, section) for title in self._titles or usual]
        return list(map(_with_margin, columns)) if self.layout.intervals else columns

    def _section(self, section: Section) -> Table[Row]:
        blocks = [rows for ranking in section.rankings if (rows := self._shown(ranking))]
        columns = [text_column("Method", self.name), *self._columns(section, _USUAL), tables.NOTE_COLUMN]
        if not (section.scored or section.estimated):
            columns.append(tables.TRACKS_COLUMN)
        return Table(section.title, filled(columns, [row for block in blocks for row in block]), blocks)

    def _single_method(self, sections: list[Section]) -> Table[Row]:
        titles = {id(section.rows[0]): section.title for section in sections}
        rows = [section.rows[0] for section in sections]
        columns = [replace(column, best=None) for column in self._columns(sections[0], _USUAL)]
        names = [text_column("Scored on", lambda row: titles[id(row)]), text_column("Method", self.name)]
        return Table("", filled([*names, *columns, tables.NOTE_COLUMN], rows), [rows])

    def _lines(self, sections: list[Section]) -> list[Line]:
        lines: dict[Hashable, Line] = defaultdict(dict)
        for section in sections:
            keys = [(row.method, bool(row.tuned), row.detector) for row in section.rows]
            uses = Counter(keys)
            for key, row in zip(keys, section.rows, strict=True):
                lines[key, uses[key] > 1 and row.source][section] = row  # merged runs may each have the method
        return list(lines.values())

    def _side_by_side(self, sections: list[Section], lines: list[Line]) -> Table[Row]:
        """Its items are each line's first row, by which the columns find the others."""
        lines.sort(key=lambda line: -(_mean(line, sections, lambda row: row.HOTA) or 0))
        line_of = {id(_first(line)): line for line in lines}
        rows = self._shown(map(_first, lines))
        usual = _USUAL_SIDE_BY_SIDE if len(sections) <= _MOST_WIDE_SETS else ("HOTA", BASELINE)

        def under(section: Section, column: Column[Row]) -> Column[Row]:
            def value(row: Row) -> Any:
                return column.value(own) if (own := line_of[id(row)].get(section)) else None

            def text(row: Row) -> str:
                return column.text(own) if (own := line_of[id(row)].get(section)) else tables.MISSING

            classes = sum(one.setting == section.setting for one in sections)
            words = [section.setting_words["data"], section.class_name if classes > 1 else ""]
            return replace(column, value=value, text=text, group=printable(" ".join(words).strip()))

        def mean(column: Column[Row]) -> Column[Row]:
            def value(row: Row) -> float | None:
                return _mean(line_of[id(row)], sections, column.value)

            def text(row: Row) -> str:
                if column.title != BASELINE:
                    return tables.number(value(row))
                return column.text(row) if is_baseline(row) else tables.difference_text(value(row), None)

            return replace(column, value=value, text=text, group=MEAN)

        def note(row: Row) -> str:
            return ", ".join(dict.fromkeys(mark for own in line_of[id(row)].values() for mark in marks(own)))

        columns = [text_column("Method", self.name)]
        columns += [under(section, column) for section in sections for column in self._columns(section, usual)]
        columns += [mean(column) for column in self._columns(sections[0], usual) if column.title in (*SCORES, BASELINE)]
        columns.append(text_column("Note", note))
        blocks = _ranked_together([line_of[id(row)] for row in rows])
        condition = [words for part, words in sections[0].setting_words.items() if part not in ("data", "stride")]
        stride = sections[0].setting.condition.stride
        title = _titled("Across data sets", *[f"stride {stride}"] * (stride > 1), *condition)
        return Table(title, filled(columns, rows), blocks)


def caption(table: Table[Row], is_synthetic: bool) -> str:
    """What a reader needs to know of a table that stands alone in a paper."""
    rows = [row for block in table.blocks for row in block]
    figures = [column.text(row) for column in table.columns if column.numeric for row in rows]
    subject = table.title
    if rows and table.title and not any(column.group for column in table.columns):
        for words in (rows[0].dataset, rows[0].split):
            subject = _titled(subject, printable(words) if words and words != "all" and words not in subject else "")
    sentences = {
        f"Tracking scores{subject and ': '}{subject.replace(' · ', ', ')}.": True,
        "The data is synthetic.": is_synthetic,
        "The best is in bold.": any(tables.best_rows(one, block) for one in table.columns for block in table.blocks),
        "Rules part the rows that differ in detections, protocol or offline steps.": len(table.blocks) > 1,
        "Each data set counts alike in the mean.": any(column.group == MEAN for column in table.columns),
        "Margins (±) are those of 95% intervals.": any("±" in text for text in figures),
        "Tied rows share a rank (=).": any(text.endswith("=") for text in figures),
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def _titled(*parts: str) -> str:
    return " · ".join(filter(None, parts))


def _first(line: Line) -> Row:
    return next(iter(line.values()))


def _mean(line: Line, sections: list[Section], value: Callable[[Row], Any]) -> float | None:
    """Each data set counts alike, whatever its size or its number of classes. A method that lacks one has no mean."""
    by_data = defaultdict(list)
    for section in sections:
        if section not in line or value(line[section]) is None:
            return None
        by_data[section.setting].append(value(line[section]))
    return fmean(map(fmean, by_data.values()))


def _ranked_together(lines: list[Line]) -> list[list[Row]]:
    """Blocks of first rows. No data set ranks the lines of one block apart."""
    blocks: list[list[Line]] = []
    for line in lines:
        for block in blocks:
            rankings = {section: row.ranking for other in block for section, row in other.items()}
            if all(rankings.get(section, row.ranking) == row.ranking for section, row in line.items()):
                block.append(line)
                break
        else:
            blocks.append([line])
    return [list(map(_first, block)) for block in blocks]


def _metric_column(key: str, section: Section) -> Column[Row]:
    """One of the metrics that the leaderboard leaves to the files."""
    is_count = all(isinstance(row.get(key, 0), int) for row in section.scored)
    return tables.key_column(key, ".0f" if is_count else "z.1f")


def _with_margin(column: Column[Row]) -> Column[Row]:
    def text(row: Row) -> str:
        interval, value = row.get(f"{column.title}_interval"), column.value(row)
        # An end that was cut off at 0 or 100 is the nearer one.
        return column.text(row) + (f" ±{max(interval[1] - value, value - interval[0]):.1f}" if interval else "")

    return replace(column, text=text) if column.title in SCORES + ERRORS else column
