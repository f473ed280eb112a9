"""The facts that a leaderboard can state, each a record that puts itself into words. `findings.py` finds them."""

import json
import shlex
from collections import defaultdict
from dataclasses import dataclass
from enum import Enum
from typing import Protocol

from mottrack.records import Component, Interval, Row
from mottrack.report.rows import Names, is_baseline, printable
from mottrack.report.sections import Section
from mottrack.report.tables import bound, duration
from mottrack.wording import listed, plural

_COMMAND_WIDTH = 96


class Fact(Protocol):
    def words(self, names: Names) -> str: ...


def worded(facts: list[Fact], names: Names) -> list[str]:
    return [printable(fact.words(names)) for fact in facts]


def _span(interval: Interval | None) -> str:
    return f" (95% interval {bound(interval[0])} to {bound(interval[1])})" if interval else ""


def _verb(count: int, singular: str) -> str:
    return singular if count == 1 else singular.removesuffix("s")


# What to use


@dataclass(frozen=True)
class Scope:
    """The data of a section."""

    name: str | None
    split: str | None
    sequences: int
    frames: int
    synthetic: bool

    def words(self, names: Names) -> str:
        parts = [
            self.name,
            self.split if self.split != "all" and str(self.split) not in (self.name or "") else None,
            self.sequences and plural(self.sequences, "synthetic sequence" if self.synthetic else "sequence"),
            self.frames and f"{self.frames:,} frames",
        ]
        return ", ".join(str(part) for part in parts if part)


@dataclass(frozen=True)
class Score:
    """A row that is ranked alone."""

    row: Row

    def words(self, names: Names) -> str:
        return f"{names.method(self.row)} scores {_score(self.row)}{_span(self.row.HOTA_interval)}."


@dataclass(frozen=True)
class Lead:
    """The best row of a ranking. Only that of a section's first ranking is advised."""

    leader: Row
    is_advised: bool

    def words(self, names: Names) -> str:
        name, score = names.method(self.leader), _score(self.leader)
        return f"Use {name}: it scores highest, {score}." if self.is_advised else f"{name} leads its ranking, {score}."


def _score(row: Row) -> str:
    if row.is_scored:
        return f"{row.HOTA:z.1f} HOTA"
    return f"{row['estimate']:.1f} of 100 in an estimate made without labels"


@dataclass(frozen=True)
class Tie:
    """The rows that share the leader's rank."""

    rows: list[Row]

    def words(self, names: Names) -> str:
        judge = "this data" if self.rows[0].is_scored else "without labels, this footage"
        return f"Its lead may be chance: {judge} cannot tell it from {listed(map(names.method, self.rows), 3)}."


@dataclass(frozen=True)
class Margin:
    """How far a leader with a rank of its own is ahead of the second row."""

    second: Row

    def words(self, names: Names) -> str:
        if (gap := self.second.estimate_difference) is not None:
            return f"Its lead of {bound(-gap)} over {names.method(self.second)} is beyond the estimate's margin."
        lead = f"Its lead of {bound(-self.second['HOTA_difference'])} over {names.method(self.second)}"
        if behind := self.second.HOTA_difference_interval:
            return f"{lead} is more than chance{_span([-behind[1], -behind[0]])}."
        return f"{lead} may be chance: there is too little data to tell."


@dataclass(frozen=True)
class Cheapest:
    """The quickest of the rows that share the first rank."""

    row: Row
    milliseconds: float
    leader: Row
    leader_milliseconds: float

    def words(self, names: Names) -> str:
        name, time = names.method(self.row), f"{duration(self.milliseconds)} ms a frame"
        if self.row is self.leader:
            return f"{name} is also the cheapest of those that tie, at {time}."
        gap = self.row.HOTA_difference
        price = f", for {bound(abs(gap))} HOTA less" if gap else ""
        return (
            f"If time matters, {name} is the cheapest of those that tie: "
            f"{time} against {duration(self.leader_milliseconds)}{price}."
        )


@dataclass(frozen=True)
class TrainedLeader:
    """A leader that learned from the footage, and the best row that did not."""

    leader: Row
    untrained: Row | None

    def words(self, names: Names) -> str:
        learners = listed(_learners(self.leader, names))
        warning = f"Expect less on other footage: {learners} learned from the footage that is scored here."
        if not self.untrained:
            return warning
        return f"{warning} The best method that did not is {names.method(self.untrained)}, at {_score(self.untrained)}."


def _learners(row: Row, names: Names) -> list[str]:
    """Rows of the first release say only that one of their components learned from the footage."""
    components: list[Component] = row.adapted_components or []
    named = [f"the {component['kind']} {names.spec(component['spec'])}" for component in components]
    return named or [f"a part of {names.method(row)}"]


@dataclass(frozen=True)
class Tuned:
    row: Row
    untuned: float

    def words(self, names: Names) -> str:
        name, score = names.method(self.row), _score(self.row)
        return f"{name} scores {score} on held-out data, against {self.untuned:.1f} with its defaults."


@dataclass(frozen=True)
class Usage:
    """How to run a row's method on other footage."""

    row: Row
    detector: str | None
    camera: str | None  # where it is not the default
    plugins: list[str]
    stands_for: dict[tuple[str, str], str]  # the SPEC behind each kind and name that the user gave

    @property
    def _specs(self) -> dict[str, str]:
        tracker = self.row.tuned["spec"] if self.row.tuned else self.row.tracker
        specs = {"tracker": tracker, "embedder": self.row.embedder, "cost": self.row.cost}
        return {kind: self.stands_for.get((kind, spec), spec) for kind, spec in specs.items() if spec}

    @property
    def command(self) -> str:
        boxes = ("detector", self.detector) if self.detector else ("detections", self.row.detections and "FILE")
        flags = [boxes, *self._specs.items(), ("camera", self.camera), *(("plugin", file) for file in self.plugins)]
        lines = ["mottrack track VIDEO"]
        for flag in (printable(f"--{name} {shlex.quote(value)}") for name, value in flags if value):
            if len(lines[-1]) + len(flag) + len("  \\") > _COMMAND_WIDTH:
                lines.append("   ")
            lines[-1] += f" {flag}"
        return " \\\n".join(lines)

    @property
    def python(self) -> str:
        options = {**self._specs, "camera": self.camera, "fps": round(self.row.fps or 0, 2), "plugins": self.plugins}
        literals = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in options.items() if value)
        return (
            f"pipeline = mottrack.create_pipeline({printable(', '.join(literals))})\n"
            "tracked = pipeline.step(rgb_image, boxes, scores)  # for each frame"
        )


# What appearance is worth


class Effect(Enum):
    HELPS = "helps"
    HARMS = "harms"
    UNCLEAR = "unclear"

    @classmethod
    def of(cls, interval: Interval | None) -> "Effect":
        low, high = interval or (0, 0)
        return cls.HELPS if low > 0 else cls.HARMS if high < 0 else cls.UNCLEAR


@dataclass(frozen=True)
class AgainstBaseline:
    rows: list[Row]

    def words(self, names: Names) -> str:
        verdicts = {Effect.HELPS: "Ahead by more than chance", Effect.HARMS: "Behind by more than chance"}
        found = defaultdict(list)
        for row in self.rows:
            if not is_baseline(row):
                verdict = verdicts.get(Effect.of(row.baseline_difference_interval), "No clear difference")
                found[verdict].append(names.method(row))
        baselines = listed(names.method(row, with_detector=False) for row in self.rows if is_baseline(row))
        parts = (f"{verdict}: {listed(methods, 5)}." for verdict, methods in found.items())
        return " ".join([f"The baseline is {baselines}." if baselines else "Against the baseline:", *parts])


@dataclass(frozen=True)
class Swept:
    """The rows of one curve, in order."""

    rows: list[Row]

    def words(self, names: Names) -> str:
        best = max(self.rows, key=lambda row: row["HOTA"])
        curve = ", ".join(f"{row.HOTA:z.1f} at {row['sweep']['value']}" for row in self.rows)
        return f"HOTA against {best['sweep']['option']}: {curve}. The highest is {names.method(best)}."


@dataclass(frozen=True)
class Appearance:
    """The embedders under one tracker, best first, against the same tracker with no appearance."""

    rows: list[Row]

    def having(self, effect: Effect) -> list[Row]:
        return [row for row in self.rows if Effect.of(row.over_none_interval) is effect]

    def words(self, names: Names) -> str:
        verdicts = []
        for effect in Effect:
            if rows := self.having(effect):
                verb = _verb(len(rows), "makes" if effect is Effect.UNCLEAR else effect.value)
                verb += " no clear difference" if effect is Effect.UNCLEAR else ""
                change = " to ".join(dict.fromkeys(f"{row.over_none:+z.1f}" for row in (rows[-1], rows[0])))
                verdicts.append(f"{listed(map(names.embedder, rows))} {verb} ({change} HOTA)")
        return f"Against the tracker {names.tracker(self.rows[0])} with no appearance, {'; '.join(verdicts)}."


@dataclass(frozen=True)
class ClassHarm:
    """Rows of single classes whose embedder harms, which the score of all classes hides."""

    rows: list[Row]

    def words(self, names: Names) -> str:
        classes = defaultdict(list)
        for row in self.rows:
            classes[names.embedder(row)].append(f"{row.class_name}")
        embedders = defaultdict(list)
        for embedder, harmed in classes.items():
            embedders[listed(harmed)].append(embedder)
        cases = [f"{listed(some)} {_verb(len(some), 'harms')} on {harmed}" for harmed, some in embedders.items()]
        tracker = names.tracker(self.rows[0])
        return f"Class by class, {'; '.join(cases)}: there the tracker {tracker} does better with no appearance."


@dataclass(frozen=True)
class LikeRandom:
    """Embedders under one tracker that are not shown to beat random vectors."""

    rows: list[Row]

    def words(self, names: Names) -> str:
        embedders = listed(map(names.embedder, self.rows))
        tracker = names.tracker(self.rows[0])
        return f"Under the tracker {tracker}, this data does not show {embedders} to beat random vectors."


@dataclass(frozen=True)
class Headroom:
    """What true identities add to a tracker, and the share of it that its best embedder wins."""

    best: Row

    def words(self, names: Names) -> str:
        row, share = self.best, self.best.headroom_share
        change = f"would change HOTA by {row.headroom:+z.1f}{_span(row.headroom_interval)}"
        perfect = f"Under the tracker {names.tracker(row)}, an embedder that knew the true identities {change}"
        if share is None:
            return f"{perfect}, so there is no measurable headroom to win."
        return f"{perfect}; {names.embedder(row)} wins {f'{share:.0f}%' if share > 0 else 'none'} of that headroom."


@dataclass(frozen=True)
class TryStride:
    """Embedders that tie at the full frame rate, and a stride that may part them."""

    rows: list[Row]
    stride: int

    def words(self, names: Names) -> str:
        rate = f"{(self.rows[0].fps or 0) / self.stride:.2g} frames a second"
        return (
            f"At the full frame rate {listed(map(names.embedder, self.rows))} tie under {names.tracker(self.rows[0])}. "
            f"Try --stride {self.stride}: at {rate}, appearance counts for more."
        )


# Notes


class Caveat(Enum):
    """Facts that name nothing."""

    NO_TRUE_BOXES = "No labelled box counts here, so these scores say nothing."
    RANKED_APART = "Rows with other detections, another protocol or offline steps are ranked apart."
    SYNTHETIC = "The data is synthetic: these scores say nothing about real footage."
    NO_LABELS = "There is no ground truth, and no detections to make an estimate from, so some tracks are not ranked."
    ESTIMATED = "There is no ground truth. The estimate is the agreement with reference tracks that were made offline."
    ESTIMATED_APART = "Each detector has its own reference tracks, so the estimate cannot say which detector is better."
    CROSS_VALIDATED = "Tuned rows are cross-validated: each part is scored with options found on the other parts."
    UNEVEN_RANKS = "A lower score shares a better rank where its gap to the leader varies too much to be sure of."

    def words(self, names: Names) -> str:
        return self.value


@dataclass(frozen=True)
class Failure:
    row: Row

    def words(self, names: Names) -> str:
        if self.row.tracks:
            return f"{names.method(self.row)} was not scored, and its tracks are in {self.row.tracks}: {self.row.error}"
        return f"{names.method(self.row)} failed: {self.row.error}"


@dataclass(frozen=True)
class Adapted:
    rows: list[Row]

    def words(self, names: Names) -> str:
        learners = (learner for row in self.rows for learner in _learners(row, names))
        return f"Trained or adapted on the footage that is scored here: {listed(learners, 10)}."


@dataclass(frozen=True)
class RanWithout:
    part: str
    rows: list[Row]

    def words(self, names: Names) -> str:
        return f"Ran without the {self.part} that the tracker can use: {listed(map(names.method, self.rows), 10)}."


@dataclass(frozen=True)
class CountedBy:
    counter: str
    rows: list[Row]

    def words(self, names: Names) -> str:
        return f"Counted not by TrackEval but by mottrack ({self.counter}): {listed(map(names.method, self.rows))}."


@dataclass(frozen=True)
class IdenticalTracks:
    rows: list[Row]
    sections: list[Section]

    def words(self, names: Names) -> str:
        settings = listed(", ".join(section.setting_words.values()) for section in self.sections)
        return f"Identical tracks{f' at {settings}' if settings else ''}: {listed(map(names.method, self.rows), 5)}."


@dataclass(frozen=True)
class Resampled:
    """What the intervals of some rows resample, and how many of that."""

    unit: str | None
    counts: set[int]

    def words(self, names: Names) -> str:
        if self.unit == "sequences":
            fewest = f"{min(self.counts)} to " if len(self.counts) > 1 else ""
            return f"Intervals are 95%, from resampling {fewest}{plural(max(self.counts), 'sequence')}."
        if self.unit == "objects":
            return (
                "Intervals are 95%. With too few sequences to resample, they resample objects: "
                "they hold for these scenes, and say nothing about others."
            )
        return "Rows without an interval have too few sequences and objects for one: their order may be chance."
