"""Ranks, intervals and comparisons with the controls, added to leaderboard rows."""

import json
from collections import defaultdict
from typing import Any

from mottrack.scoring.resampling import Jackknife, jackknife

Row = dict[str, Any]
Difference = tuple[float, list[float] | None]  # in HOTA, with its interval

# Rows are comparable when they agree in all of these, and in their sequences.
CONDITIONS = ("group", "class", "stride", "protocol", "rules", "offline", "degradation")
CLASS_AVERAGED, DETECTION_AVERAGED = "class-averaged", "detection-averaged"
MIN_HEADROOM = 0.1  # HOTA points; a share of less would be rounding

_LOWEST = {"HOTA": 0.0, "MOTA": -float("inf"), "IDF1": 0.0}
_CLEARED = ("rank", "interval_method", "interval_units", "HOTA_difference", "HOTA_difference_interval")
_AGAINST_CONTROLS = ("over_none", "over_random", "headroom")


def rank_rows(rows: list[Row]) -> list[Row]:
    """Add ranks and intervals to `rows`, and sort them by ranking and HOTA. Works in place, and returns them.

    Rows that are ranked together get the same number in ``ranking``.
    """
    ordered, classes = [], defaultdict(list)
    for row in sorted(filter(_is_scored, rows), key=lambda row: str(row.get("class"))):
        if row.get("class") not in (CLASS_AVERAGED, DETECTION_AVERAGED) and (row.get("TP") != 0 or row["FN"]):
            classes[row.get("tracks")].append(row.get("sequences") or {})
    for number, members in enumerate(_rankings(rows)):
        for row in members:
            row.update(dict.fromkeys([*_CLEARED, *(f"{metric}_interval" for metric in _LOWEST)]), ranking=number)
            for key in _AGAINST_CONTROLS:
                for suffix in ("", "_interval", "_share"):
                    row.pop(key + suffix, None)
        scored = sorted(filter(_is_scored, members), key=lambda row: (bool(row.get("control")), -row["HOTA"]))
        if scored:
            averaged = scored[0].get("class") == CLASS_AVERAGED
            results = [classes[row.get("tracks")] if averaged else [row.get("sequences") or {}] for row in scored]
            _Ranking(scored, jackknife(results)).annotate()
        ordered += _mark_copies(scored + [row for row in members if not _is_scored(row)])
    rows[:] = ordered
    return rows


def _is_scored(row: Row) -> bool:
    return row.get("HOTA") is not None and not row.get("error")


def _is_tie(difference: Difference) -> bool:
    value, interval = difference
    return not (interval[1] if interval else value) < -1e-9


def _mark_copies(rows: list[Row]) -> list[Row]:
    """Point each row at the first one above it with identical tracks."""
    first_with: dict[str, Row] = {}
    for row in rows:
        first = first_with.setdefault(row["tracks_digest"], row) if row.get("tracks_digest") else row
        row["same_tracks_as"] = None if first is row else first.get("tracks")
    return rows


def _rankings(rows: list[Row]) -> list[list[Row]]:
    found: dict[str, dict[frozenset[str], list[Row]]] = {}
    conditions = [json.dumps([row.get(key) or None for key in CONDITIONS], sort_keys=True) for row in rows]
    for condition, row in zip(conditions, rows, strict=True):
        by_sequences = found.setdefault(condition, defaultdict(list))
        if _is_scored(row):
            by_sequences[frozenset(row.get("sequences") or ())].append(row)
    for condition, row in zip(conditions, rows, strict=True):
        if not _is_scored(row):  # it may have no sequences to be placed by
            found[condition][next(iter(found[condition]), frozenset())].append(row)
    return [members for by_sequences in found.values() for members in by_sequences.values()]


class _Ranking:
    """Comparable rows, best first, with the controls last. Methods take indices into them."""

    def __init__(self, rows: list[Row], spread: Jackknife | None) -> None:
        self.rows, self.spread = rows, spread

    def annotate(self) -> None:
        contenders = [index for index, row in enumerate(self.rows) if not row.get("control")]
        behind = self._against_best(contenders)
        for index, row in enumerate(self.rows):
            if self.spread:
                row.update(interval_method=self.spread.method, interval_units=self.spread.size)
                for metric, lowest in _LOWEST.items():
                    margin = self.spread.margin(metric, index)
                    row[f"{metric}_interval"] = [max(lowest, row[metric] - margin), min(100.0, row[metric] + margin)]
            if contenders:
                difference = behind.get(index) or self._difference(index, 0)
                row["HOTA_difference"], row["HOTA_difference_interval"] = difference
        self._share_ranks(contenders)
        self._compare_with_controls()

    def _against_best(self, indices: list[int]) -> dict[int, Difference]:
        """Each row's difference from the first, with an interval that allows for the rows that were still in doubt.

        As in Holm's method, a row that is clearly behind no longer widens the intervals of the others.
        """
        found: dict[int, Difference] = {}
        while True:
            rivals = self.spread.count_distinct(indices) if self.spread else 2
            found |= {index: self._difference(index, indices[0], rivals) for index in indices}
            if all(_is_tie(found[index]) for index in indices):
                return found
            indices = [index for index in indices if _is_tie(found[index])]

    def _difference(self, index: int, other: int, rivals: int = 2) -> Difference:
        difference = self.rows[index]["HOTA"] - self.rows[other]["HOTA"]
        if not self.spread:
            return difference, None
        margin = self.spread.margin("HOTA", index, other, rivals)
        return difference, [difference - margin, difference + margin]

    def _share_ranks(self, waiting: list[int]) -> None:
        """The best row and all that cannot be told from it share a rank; then likewise for the rest."""
        rank = 1
        while waiting:
            tied = [index for index, difference in self._against_best(waiting).items() if _is_tie(difference)]
            for index in tied:
                self.rows[index]["rank"] = rank
            rank += len(tied)
            waiting = [index for index in waiting if self.rows[index]["rank"] is None]

    def _compare_with_controls(self) -> None:
        def family(row: Row) -> str:
            return json.dumps([row.get("tracker"), row.get("cost"), row.get("post") or None, bool(row.get("tuned"))])

        controls = {(family(row), row["control"]): index for index, row in enumerate(self.rows) if row.get("control")}
        for index, row in enumerate(self.rows):
            if row.get("control") or not row.get("embedder"):
                continue
            none, random, identity = (controls.get((family(row), name)) for name in ("none", "random", "identity"))
            for key, upper, lower in zip(
                _AGAINST_CONTROLS, (index, index, identity), (none, random, none), strict=True
            ):
                if upper is not None and lower is not None:
                    row[key], row[f"{key}_interval"] = self._difference(upper, lower)
            if "headroom" in row:
                # A share of a headroom that may be zero could be any number.
                real = row["headroom"] >= MIN_HEADROOM and (row["headroom_interval"] or [1])[0] > 0
                row["headroom_share"] = 100 * row["over_none"] / row["headroom"] if real else None
