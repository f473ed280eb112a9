"""Finds, from a leaderboard's rows, which of the facts in `facts.py` hold."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import PurePath

from mottrack.records import Identity, Method, Row
from mottrack.report.facts import (
    Adapted,
    AgainstBaseline,
    Appearance,
    Caveat,
    Cheapest,
    ClassHarm,
    CountedBy,
    Effect,
    Fact,
    Failure,
    Headroom,
    IdenticalTracks,
    Lead,
    LikeRandom,
    Margin,
    RanWithout,
    Resampled,
    Scope,
    Score,
    Swept,
    Tie,
    TrainedLeader,
    TryStride,
    Tuned,
    Usage,
    worded,
)
from mottrack.report.rows import TRACKEVAL, is_baseline, missing_parts, printable
from mottrack.report.sections import Contents, Section

HARD_FPS = 5  # at about this rate, overlap alone no longer links most objects from frame to frame
_LEAST_FRAMES = 20  # that a stride should leave of a sequence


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
