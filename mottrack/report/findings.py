"""What a leaderboard shows. Each fact is first found from the rows, as a record, and then put into words."""

import json
import shlex
from collections import defaultdict
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import PurePath
from typing import Protocol

from mottrack.records import Component, Identity, Interval, Method, Row
from mottrack.report.rows import TRACKEVAL, Names, is_baseline, missing_parts, printable
from mottrack.report.sections import Contents, Section
from mottrack.report.tables import bound, duration
from mottrack.wording import listed, plural

HARD_FPS = 5  # at about this rate, overlap alone no longer links most objects from frame to frame
_LEAST_FRAMES = 20  # that a stride should leave of a sequence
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


# Finding the facts


@dataclass(frozen=True)
class Findings:
    """The facts of one section.

    Attributes:
        summary: The few that a decision needs.
        details: The rest.
        usages: For the leader, and then for the cheapest row that ties with it.
    """

    scope: Scope
    summary: list[Fact]
    details: list[Fact]
    usages: list[Usage]


def find(section: Section, contents: Contents) -> Findings:
    scope = _scope(section, contents)
    if section.scored and all(row.TP == 0 and row.FN == 0 for row in section.scored):
        return Findings(scope, [Caveat.NO_TRUE_BOXES], [], [])
    contests = [rows for ranking in section.rankings if (rows := _contenders(ranking))]
    if not contests:
        return Findings(scope, [], [], [])
    if all(rows[0].detector for rows in contests):  # the detector is then part of the choice
        contests.sort(key=lambda rows: (rows[0].offline, -(rows[0].HOTA or 0)))
    leader, *rivals = contests[0]
    summary = _lead(contests[0], is_advised=True)
    details: list[Fact] = [Caveat.RANKED_APART] if contests[1:] else []
    details += [fact for rows in contests[1:] for fact in _lead(rows, is_advised=False)]
    if compared := [row for row in section.scored if row.baseline_difference is not None and not row.control]:
        details += [AgainstBaseline(compared)] if not all(map(is_baseline, compared)) else []
    details += map(Swept, section.sweeps)
    if leader.adapted:
        summary.append(TrainedLeader(leader, next((row for row in rivals if not row.adapted), None)))
    chosen = [leader]
    if cheapest := _cheapest(contests[0], section, contents):
        summary.append(cheapest)
        chosen += [cheapest.row] if cheapest.row is not leader else []
    harmed = _families([row for one in contents.classes_in(section) for row in one.scored if _is_harmed(row)])
    for index, (family, rows) in enumerate(_families(section.scored).items()):
        verdicts: list[Fact] = [Appearance(rows)] if rows[0].over_none is not None else []
        if hidden := _hidden_harm(rows, harmed.get(family, [])):
            verdicts.append(ClassHarm(hidden))
        if index == 0:
            summary += verdicts + _stride_to_try(rows, contents)
        else:
            details += verdicts
        details += _against_other_controls(rows)
    for row in section.rows:
        if row.tuned and not (row.control or row.error):
            untuned = row.tuned["untuned_HOTA"].get(row["class"], row.tuned.get("untuned_estimate"))
            details += [] if untuned is None else [Tuned(row, untuned)]
    return Findings(scope, summary, details, [usage for row in chosen if (usage := _usage(row, contents))])


def _scope(section: Section, contents: Contents) -> Scope:
    row = section.rows[0]
    run = contents.run_of(row)
    data = run.get("experiment", {}).get("data")
    name = row.get("dataset") or (
        "/".join(PurePath(data).parts[-2:]).removeprefix("/") if isinstance(data, str) else None
    )
    sequences = len(run.get("sequences", ())) or len({name for row in section.rows for name in row.sequences})
    return Scope(name, row.split, sequences, row.frames, row.synthetic)


def _contenders(ranking: list[Row]) -> list[Row]:
    """Best first."""
    if scored := [row for row in ranking if row.is_scored and row.rank]:
        return scored
    estimated = [row for row in ranking if row.is_estimated and not row.control]
    return sorted(estimated, key=lambda row: -row["estimate"])


def _lead(contenders: list[Row], is_advised: bool) -> list[Fact]:
    leader, *rivals = contenders
    if not rivals:
        return [Score(leader)]
    if tied := [row for row in rivals if row.rank == 1]:
        return [Lead(leader, is_advised), Tie(tied)]
    return [Lead(leader, is_advised), *([Margin(rivals[0])] if leader.rank else [])]


def _cheapest(contenders: list[Row], section: Section, contents: Contents) -> Cheapest | None:
    tied = [row for row in contenders if row.rank == 1]
    times = [time for row in tied if (time := contents.milliseconds(row, section))]
    if len(tied) < 2 or len(times) < len(tied):
        return None
    return Cheapest(tied[times.index(min(times))], min(times), tied[0], times[0])


def _usage(row: Row, contents: Contents) -> Usage | None:
    """None for results from elsewhere, for objects passed from Python, and for offline steps, which `track` lacks."""
    run = contents.run_of(row)
    if "components" not in run or row.offline:
        return None
    if any(not one.get("runnable", True) and one["spec"] == row.get(one["kind"]) for one in run["components"]):
        return None
    experiment = run.get("experiment", {})
    stands_for = {(one["kind"], one["spec"]): one["stands_for"] for one in run["components"] if one.get("stands_for")}
    camera = "none" if "warp" in (row.ran_without or ()) else row.camera or experiment.get("camera")
    plugins = list(map(str, experiment.get("plugins", ())))
    return Usage(row, experiment.get("detector"), None if camera == "flow" else camera, plugins, stands_for)


def _families(rows: list[Row]) -> dict[Identity, list[Row]]:
    """The rows with embedders, gathered by all that identifies them but their embedder and class."""
    families = defaultdict(list)
    for row in rows:
        if row.embedder and not row.control:
            method, tuned, group = row.identity
            families[Identity(replace(method, embedder=None), tuned, group._replace(class_name=None))].append(row)
    return families


def _is_harmed(row: Row) -> bool:
    return Effect.of(row.over_none_interval) is Effect.HARMS


def _hidden_harm(combined: list[Row], harmed_classes: list[Row]) -> list[Row]:
    said = {row.embedder for row in combined if _is_harmed(row)}
    return [row for row in harmed_classes if row.embedder not in said]


def _against_other_controls(rows: list[Row]) -> list[Fact]:
    facts: list[Fact] = [Headroom(rows[0])] if rows[0].headroom is not None else []
    tested = [row for row in rows if row.over_random_interval]
    if doubtful := [row for row in tested if Effect.of(row.over_random_interval) is not Effect.HELPS]:
        facts.append(LikeRandom(doubtful))
    return facts


def _stride_to_try(rows: list[Row], contents: Contents) -> list[Fact]:
    best = rows[0]
    tied = [row for row in rows if row.rank == best.rank]
    if len(tied) < 2 or best.stride > 1 or not best.fps:
        return []
    length = best.frames // max(len(contents.run_of(best).get("sequences", ())), len(best.sequences), 1)
    stride = min(round(best.fps / HARD_FPS), length // _LEAST_FRAMES)
    return [TryStride(tied, stride)] if stride > max(row.stride for row in contents.rows) else []


def notes(contents: Contents) -> list[str]:
    """What holds for the whole leaderboard, each said once, and then the run's own notes."""
    own = [*contents.run.get("notes", ()), *contents.run.get("advice", ())]  # the latter names paths
    return list(dict.fromkeys([*worded(caveats(contents), contents.names), *map(printable, own)]))


def caveats(contents: Contents) -> list[Fact]:
    rows = [row for section in contents.headlines for row in section.rows]
    methods = [row for row in rows if not row.control]
    ranks = [[row.rank for row in ranking if row.rank] for section in contents.charted for ranking in section.rankings]
    general = {
        Caveat.SYNTHETIC: any(row.synthetic for row in rows),
        Caveat.NO_LABELS: any(not row.is_scored and not row.error and row.get("estimate") is None for row in methods),
        Caveat.ESTIMATED: any(row.is_estimated for row in rows),
        Caveat.ESTIMATED_APART: any(row.is_estimated and row.detector for row in rows),
        Caveat.CROSS_VALIDATED: any(row.tuned for row in rows),
        Caveat.UNEVEN_RANKS: any(order != sorted(order) for order in ranks),
    }
    facts: list[Fact] = [caveat for caveat, applies in general.items() if applies]
    facts += [Failure(row) for row in contents.rows if row.error]
    if adapted := [row for row in methods if row.adapted]:
        facts.append(Adapted(adapted))
    lacking, counted = defaultdict(list), defaultdict(list)
    for row in methods:
        for part in missing_parts(row):
            lacking[part].append(row)
        if row.is_scored and row.counted_by != TRACKEVAL:
            counted[row.counted_by].append(row)
    facts += [RanWithout(part, members) for part, members in lacking.items()]
    facts += [CountedBy(counter, members) for counter, members in counted.items()]
    return facts + _identical_tracks(contents) + _resampled(contents)


def _identical_tracks(contents: Contents) -> list[Fact]:
    facts: dict[tuple[Method, ...], IdenticalTracks] = {}
    for section in contents.charted:
        by_digest = defaultdict(list)
        for row in section.rows:
            if row.tracks_digest:
                by_digest[row.tracks_digest].append(row)
        for rows in by_digest.values():
            if len(rows) > 1 and not all(row.control for row in rows):
                facts.setdefault(tuple(row.method for row in rows), IdenticalTracks(rows, [])).sections.append(section)
    return list(facts.values())


def _resampled(contents: Contents) -> list[Fact]:
    """A lone row needs no warning that its order may be chance."""
    counts = defaultdict(set)
    for section in contents.sections:
        for row in section.scored:
            if row.interval_method or len(section.scored) > 1:
                counts[row.interval_method].add(row.interval_units or 0)
    return [Resampled(unit, found) for unit, found in counts.items()]
