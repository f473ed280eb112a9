"""Ranks, intervals and comparisons with the controls, added to leaderboard rows."""

from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

from mottrack.records import CLASS_AVERAGED, COMBINED, CONTROL_PREFIX, Group, Interval, Method, Paired, Row
from mottrack.scoring.agreement import EstimateSpread
from mottrack.scoring.resampling import Jackknife, jackknife

MIN_HEADROOM = 0.1  # HOTA points; a share of less would be rounding

_LOWEST = {"HOTA": 0.0, "MOTA": -float("inf"), "IDF1": 0.0}
_CLEARED = ("rank", "interval_method", "interval_units", "HOTA_difference", "HOTA_difference_interval")
_AGAINST_CONTROLS = ("over_none", "over_random", "headroom")


class Difference(NamedTuple):
    """In HOTA, or in the estimate where there are no labels."""

    value: float
    interval: Interval | None

    @property
    def is_tie(self) -> bool:
        return not (self.interval[1] if self.interval else self.value) < -1e-9


def rank_rows(rows: list[Row], baseline: Method | None = None) -> list[Row]:
    """Add ranks and intervals to `rows`, and return them sorted by ranking and HOTA.

    Rows that are ranked together get the same number in ``ranking``. A row's own intervals, and its comparisons with
    its controls, depend on no other row. The rows of a sweep stay together, in its order.
    """
    ordered, classes = [], defaultdict(list)
    spread_of: dict[int, Jackknife | None] = {}
    for row in sorted(rows, key=lambda row: str(row.class_name)):
        if row.is_scored and row.class_name not in COMBINED and (row.TP != 0 or row.FN):
            classes[row.tracks].append(row)
    for number, members in enumerate(_rankings(rows)):
        for row in members:
            row.update(dict.fromkeys([*_CLEARED, *(f"{metric}_interval" for metric in _LOWEST)]), ranking=number)
            for key in _AGAINST_CONTROLS:
                for suffix in ("", "_interval", "_share"):
                    row.pop(key + suffix, None)
        scored = sorted((row for row in members if row.is_scored), key=lambda row: (bool(row.control), -row["HOTA"]))
        spreads = [jackknife(classes[row.tracks] if row.class_name == CLASS_AVERAGED else [row]) for row in scored]
        _Ranking(scored, spreads).annotate()
        spread_of.update(zip(map(id, scored), spreads, strict=True))
        estimated = _rank_estimates([row for row in members if row.is_estimated])
        others = [row for row in members if not (row.is_scored or row.is_estimated)]
        ordered += _sweeps_in_order(_mark_copies(scored + estimated + others))
    tables = defaultdict(list)
    for row in (row for row in ordered if row.is_scored):
        tables[row.data, row.condition, row.class_name, row.rules].append(_Scored(row, spread_of[id(row)]))
    for table in tables.values():
        _compare_detectors(table)
        if baseline:
            _compare_with_baseline(table, baseline)
    return ordered


def _rank_estimates(rows: list[Row]) -> list[Row]:
    rows = sorted(rows, key=lambda row: (bool(row.control), -row["estimate"]))
    ranking = _Ranking(rows, [EstimateSpread(row.estimate_deviations or []) for row in rows])
    for row, behind in zip(rows, ranking.rank(), strict=True):
        row.estimate_difference, row.estimate_difference_interval = behind or (None, None)
    return rows


class _Scored(NamedTuple):
    row: Row
    spread: Any  # a `Jackknife` or None; without labels, an `EstimateSpread`

    def minus(self, other: "_Scored", rivals: int = 2) -> Difference:
        key = "HOTA" if self.row.is_scored else "estimate"
        difference = self.row[key] - other.row[key]
        margin = self.spread.paired_margin(other.spread, rivals) if self.spread and other.spread else None
        return Difference(difference, None if margin is None else [difference - margin, difference + margin])


def _compare_with_baseline(table: list[_Scored], baseline: Method) -> None:
    """Each row is measured from the baseline on its own detections, where there is one."""
    candidates = [one for one in table if one.row.method == baseline]
    for one in table:
        if base := max(candidates, key=lambda base: base.row.detections == one.row.detections, default=None):
            one.row.baseline = base.row.id
            one.row.baseline_difference, one.row.baseline_difference_interval = one.minus(base)


def _compare_detectors(table: list[_Scored]) -> None:
    by_method = defaultdict(list)
    for one in (one for one in table if one.row.detector):
        by_method[one.row.method, bool(one.row.tuned)].append(one)
    for alike in (alike for alike in by_method.values() if len(alike) > 1):
        for one in alike:
            pairs = {str(other.row.detector): one.minus(other) for other in alike if other is not one}
            one.row.detector_differences = {
                name: Paired(difference=value, interval=interval) for name, (value, interval) in pairs.items()
            }


def _sweeps_in_order(rows: list[Row]) -> list[Row]:
    """Each curve stands where its best row would."""
    first: dict[object, int] = {}

    def place(index: int, row: Row) -> tuple[int, int]:
        if not row.sweep or row.sweep["kind"] == "detector":
            return index, 0
        swept = "public_filter" if row.sweep["kind"] == "filter" else row.sweep["kind"]
        return first.setdefault(replace(row.method, **{swept: row.sweep["spec"]}), index), row.order or 0

    return [row for _, row in sorted(enumerate(rows), key=lambda item: place(*item))]


def lacks_units(row: Row) -> bool:
    """Whether the row has true boxes but no interval, for lack of sequences or of evidence on its objects."""
    return bool(row.labelled_sequences) and jackknife([row]) is None


def _mark_copies(rows: list[Row]) -> list[Row]:
    """Point each row at the first one above it with identical tracks."""
    first_with: dict[str, Row] = {}
    for row in rows:
        first = first_with.setdefault(row.tracks_digest, row) if row.tracks_digest else row
        row.same_tracks_as = None if first is row else first.tracks
    return rows


def _rankings(rows: list[Row]) -> list[list[Row]]:
    """Intervals pair sequences by name, so rows of one group must agree in those too."""
    found: dict[Group, dict[frozenset[str], list[Row]]] = {row.identity.group: defaultdict(list) for row in rows}
    for row in sorted(rows, key=lambda row: not row.is_scored):
        by_names = found[row.identity.group]
        by_names[row.labelled_sequences if row.is_scored else next(iter(by_names), frozenset())].append(row)
    return [members for by_names in found.values() for members in by_names.values()]


class _Ranking:
    """Comparable rows, best first, with the controls last. Methods take indices into them."""

    def __init__(self, rows: list[Row], spreads: list[Any]) -> None:
        self.rows, self.spreads = rows, spreads

    def rank(self) -> list[Difference | None]:
        """Give the rows their ranks, and return each one's difference from the leader, if there is a leader."""
        contenders = [index for index, row in enumerate(self.rows) if not row.control]
        self._share_ranks(contenders)
        behind = self._against_best(contenders)
        return [behind.get(at) or self._difference(at, 0) if contenders else None for at in range(len(self.rows))]

    def annotate(self) -> None:
        for row, spread, behind in zip(self.rows, self.spreads, self.rank(), strict=True):
            if spread:
                row.interval_method, row.interval_units = spread.method, spread.size
                for metric, lowest in _LOWEST.items():
                    margin = spread.margin(metric)
                    row[f"{metric}_interval"] = [max(lowest, row[metric] - margin), min(100.0, row[metric] + margin)]
            row.HOTA_difference, row.HOTA_difference_interval = behind or (None, None)
        self._compare_with_controls()

    def _against_best(self, indices: list[int]) -> dict[int, Difference]:
        """Each row's difference from the first, with an interval that allows for the rows that were still in doubt.

        As in Holm's method, a row that is clearly behind no longer widens the intervals of the others.
        """
        found: dict[int, Difference] = {}
        while True:
            # Copies of a row are no further chances for a fluke.
            rivals = len({spread.digest for index in indices if (spread := self.spreads[index])})
            found |= {index: self._difference(index, indices[0], rivals) for index in indices}
            if all(found[index].is_tie for index in indices):
                return found
            indices = [index for index in indices if found[index].is_tie]

    def _difference(self, index: int, other: int, rivals: int = 2) -> Difference:
        return _Scored(self.rows[index], self.spreads[index]).minus(
            _Scored(self.rows[other], self.spreads[other]), rivals
        )

    def _share_ranks(self, waiting: list[int]) -> None:
        """The best row and all that cannot be told from it share a rank; then likewise for the rest."""
        rank = 1
        while waiting:
            tied = [index for index, difference in self._against_best(waiting).items() if difference.is_tie]
            for index in tied:
                self.rows[index].rank = rank
            rank += len(tied)
            waiting = [index for index in waiting if self.rows[index].rank is None]

    def _compare_with_controls(self) -> None:
        controls = {row.identity: index for index, row in enumerate(self.rows) if row.control}

        def control_of(row: Row, name: str) -> int | None:
            return controls.get(row.identity._replace(method=replace(row.method, embedder=CONTROL_PREFIX + name)))

        for index, row in enumerate(self.rows):
            if row.control or not row.embedder:
                continue
            none, random, identity = (control_of(row, name) for name in ("none", "random", "identity"))
            pairs = {"over_none": (index, none), "over_random": (index, random), "headroom": (identity, none)}
            for key, (upper, lower) in pairs.items():
                if upper is not None and lower is not None:
                    row[key], row[f"{key}_interval"] = self._difference(upper, lower)
            if row.headroom is not None:
                # A share of a headroom that may be zero could be any number.
                real = row.headroom >= MIN_HEADROOM and (row.headroom_interval or [1])[0] > 0
                row.headroom_share = 100 * row["over_none"] / row.headroom if real else None
