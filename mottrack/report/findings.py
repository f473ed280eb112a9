"""What the data can and cannot show, in sentences."""

from collections import defaultdict
from typing import Any

from mottrack.report.rows import Names, Row, is_scored, printable
from mottrack.report.sections import Section
from mottrack.wording import listed, plural


def span(interval: list[float] | None) -> str:
    return f" (95% interval {interval[0]:z.1f} to {interval[1]:z.1f})" if interval else ""


def findings(section: Section, names: Names) -> list[str]:
    """First who leads each ranking, then what appearance is worth under each tracker."""
    leads = [_lead(ranking, names) for ranking in section.rankings]
    if sum(is_scored(ranking[0]) for ranking in section.rankings) > 1:
        leads.append("Rows with other detections, another protocol or offline steps are ranked apart.")
    families = defaultdict(list)
    for row in section.scored:
        if "headroom" in row or "over_random" in row:
            families[row["ranking"], names.tracker(row)].append(row)
    tunings = [_tuning(row, names) for row in section.scored if row.get("tuned") and not row.get("control")]
    return [*filter(None, leads), *(_appearance(rows, names) for rows in families.values()), *tunings]


def _tuning(row: Row, names: Names) -> str:
    before = row["tuned"]["untuned_HOTA"][row["class"]]
    return (
        f"{names.method(row)} scores {row['HOTA']:z.1f} HOTA on held-out data, against {before:.1f} with its defaults."
    )


def _lead(ranking: list[Row], names: Names) -> str:
    ranked = [row for row in ranking if row.get("rank")]
    if not ranked:
        return ""
    leader, *others = ranked
    if leader.get("TP") == 0 and leader.get("FN") == 0:
        return "No labelled box counts here, so these scores say nothing."
    name, score = names.method(leader), f"{leader['HOTA']:z.1f} HOTA"
    if not others:
        return f"{name} scores {score}{span(leader['HOTA_interval'])}."
    if tied := [names.method(row) for row in others if row["rank"] == 1]:
        return f"{name} scores highest, {score}, but this data cannot tell it from {listed(tied, 3)}."
    gap, interval = -others[0]["HOTA_difference"], others[0]["HOTA_difference_interval"]
    lead = f"{name} leads with {score}, {gap:.1f} ahead of {names.method(others[0])}"
    return f"{lead}{span([-interval[1], -interval[0]])}." if interval else f"{lead}, which may be chance."


def _appearance(rows: list[Row], names: Names) -> str:
    """`rows` are the embedders under one tracker, best first."""
    best, sentences = rows[0], []
    tracker = names.tracker(best)
    if "headroom" in best:
        gain = f"true identities change HOTA by {best['headroom']:+z.1f}{span(best['headroom_interval'])}"
        if best["headroom_share"] is None:
            sentences.append(f"Under {tracker} there is no measurable headroom for an embedder to win: {gain}.")
        else:
            share = f"wins {best['headroom_share']:.0f}%" if best["headroom_share"] > 0 else "wins none"
            sentences.append(f"Under {tracker}, {gain}; {names.embedder(best)} {share} of that headroom.")
    verdicts: dict[str, list[str]] = {"Better than": [], "Not told apart from": [], "Worse than": []}
    better, same, worse = verdicts.values()
    for row in rows:
        if interval := row.get("over_random_interval"):
            (better if interval[0] > 0 else worse if interval[1] < 0 else same).append(names.embedder(row))
    where = "" if sentences else f" under {tracker}"
    sentences += [f"{verdict} random vectors{where}: {listed(found)}." for verdict, found in verdicts.items() if found]
    return " ".join(sentences)


def caveats(sections: list[Section], names: Names, run: dict[str, Any]) -> list[str]:
    """What holds for the whole leaderboard, each said once."""
    rows = [row for section in sections for row in section.rows]
    notes = []
    if any(row.get("synthetic") for row in rows):
        notes.append("The data is synthetic: these scores say nothing about real footage.")
    if any(not is_scored(row) and not row.get("error") for row in rows):
        notes.append("There is no ground truth, so the tracks cannot be scored or ranked.")
    notes += [f"{names.method(row)} failed: {row['error']}" for row in rows if row.get("error")]
    if adapted := [names.embedder(row) or names.tracker(row) for row in rows if row.get("adapted")]:
        notes.append(f"Trained or adapted on the footage that is scored here: {listed(adapted, 10)}.")
    if any(row.get("tuned") for row in rows):
        notes.append("Tuned rows are cross-validated: each part is scored with options found on the other parts.")
    ranks = (
        [row["rank"] for row in ranking if row.get("rank")] for section in sections for ranking in section.rankings
    )
    if any(order != sorted(order) for order in ranks):
        notes.append("A lower score shares a better rank where its gap to the leader varies too much to be sure of.")
    notes += _identical_tracks(sections, names)
    contested = [row for section in sections if len(section.scored) > 1 for row in section.scored]
    notes += map(_interval_note, contested or [row for row in rows if row["interval_method"]])
    return list(dict.fromkeys(map(printable, filter(None, [*notes, *run.get("notes", ())]))))


def _identical_tracks(sections: list[Section], names: Names) -> list[str]:
    settings = defaultdict(list)
    for section in sections:
        by_digest = defaultdict(list)
        for row in section.rows:
            if row.get("tracks_digest"):
                by_digest[row["tracks_digest"]].append(row)
        for rows in by_digest.values():
            if len(rows) > 1 and not all(row.get("control") for row in rows):
                settings[listed(map(names.method, rows), 5)].append(section.setting)
    return [
        f"Identical tracks{f' at {listed(where)}' if any(where) else ''}: {methods}."
        for methods, where in settings.items()
    ]


def _interval_note(row: Row) -> str:
    if row["interval_method"] == "sequences":
        return f"Intervals are 95%, from resampling {plural(row['interval_units'], 'sequence')}."
    if row["interval_method"] == "objects":
        return (
            "Intervals are 95%. With too few sequences to resample, they resample objects: "
            "they hold for these scenes, and say nothing about others."
        )
    return "Rows without an interval have too few sequences and objects for one: their order may be chance."
