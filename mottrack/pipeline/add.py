"""Puts new rows on a leaderboard that is already there."""

import json
import logging
import shlex
from itertools import count
from pathlib import Path
from typing import Any

from mottrack.data.files import safe_name
from mottrack.errors import InputError, MottrackError
from mottrack.pipeline.experiment import DATA_OPTIONS
from mottrack.pipeline.plan import Plan
from mottrack.pipeline.record import describe_components, describe_sequence, join_records
from mottrack.plugin.posts import split_chain
from mottrack.records import Row
from mottrack.report.leaderboard import Leaderboard
from mottrack.wording import plural

log = logging.getLogger(__name__)

# Beside a row's own method and condition, these options decide its tracks and scores.
_SETUP = (*DATA_OPTIONS, "detections", "detector", "shift_frames", "class_map", "camera", "tune", "seed")


class EarlierBoard:
    """The leaderboard in `folder`. No file of its rows is ever written over.

    Attributes:
        repeat_file: The name for the experiment file of this addition.
    """

    def __init__(self, folder: Path) -> None:
        if not (folder / "leaderboard.json").is_file():
            raise InputError(f"{folder} holds no leaderboard to add to. Leave out --add to start one.")
        self.board, self._folder = Leaderboard.load(folder), folder
        run = self.board.run
        self._records = {record["name"]: record for record in run.get("runs") or [run | {"name": "first"}]}
        for row in self.board:
            row.source = row.source or "first"
        self._replaced: set[str] = set()  # the ids of rows that run again
        self._names: list[str] = []  # of the new records
        self.repeat_file = next(
            name for number in count(2) if not (folder / (name := f"repeat-{number}.toml")).exists()
        )

    def admit(self, plan: Plan) -> None:
        """Leave the plan only the rows that are new or would now differ, and give them ids that are free."""
        setup = _setup(plan.experiment.settings())
        sources = {name for name, record in self._records.items() if _setup(record.get("experiment", {})) == setup}
        known = {(row.method, row.condition): row for row in self.board if row.source in sources}
        name = next(name for number in count(1) if (name := f"added-{number}") not in (*self._records, *self._names))
        self._names.append(name)
        changes = {source: _changes(plan, self._records[source]) for source in sources}
        example = next(iter(known.values()), None)
        # On the same setup the rows join the others. On another they get a folder of their own.
        prefix = (
            example.id.rpartition("/")[0] if example else safe_name(f"{name}-{plan.part.name or plan.part.dataset}")
        )
        first_order, planned, plan.rows = len(self.board), plan.rows, []
        for row in planned:
            if old := known.get((row.method, row.condition)):
                if not old.error and not _is_touched(row, changes[str(old.source)]):
                    continue
                self._replaced.add(old.id)
            row.id, row.source = "/".join(filter(None, (prefix, row.id.rpartition("/")[2]))), name
            while (self._folder / "tracks" / row.id).exists():
                row.id += "+"
            if example:
                row.update({key: example[key] for key in ("dataset", "detector") if example[key]})
            if row.order is not None:
                row.order += first_order
            plan.rows.append(row)
        log.info(
            "Adding %s; %d are on the leaderboard already.",
            plural(len(plan.rows), "row"),
            len(planned) - len(plan.rows),
        )

    def joined(self, rows: list[Row], records: list[dict[str, Any]]) -> tuple[list[Row], dict[str, Any]]:
        """The rows and the run record of the larger board."""
        if failed := next((row for row in rows if row.error), None):
            raise MottrackError(f"The row {failed.id} failed, so the leaderboard stays as it was. {failed.error}")
        run = join_records([*self._records, *self._names], [*self._records.values(), *records])
        run["seconds"] = self.board.run.get("seconds", {}) | run["seconds"]
        return [*(row for row in self.board if row.id not in self._replaced), *rows], run

    def repeat_with(self, command: str) -> str | None:
        """What repeats the whole board, given the command that repeats this addition."""
        if not (before := self.board.run.get("repeat")):
            return None
        out = shlex.join(["--out", f"{self._folder}-repeat"])
        return f"{before}{'' if '--out' in before else f' {out}'} && {command} --add {out}"


def _setup(settings: dict[str, Any]) -> list[Any]:
    return [settings.get(key) or None for key in _SETUP]


def _changes(plan: Plan, record: dict[str, Any]) -> set[tuple[str, str]] | None:
    """The components that are not what they were in `record`. None if the data itself has changed."""
    before = {one["name"]: one for one in record.get("sequences", ())}
    for inputs in plan.inputs:
        old = before.get(inputs.sequence.name, {})
        now = describe_sequence(inputs, bool(old.get("pictures")))
        keys = ("labels", "pictures", "detections") if now["detections"] else ("labels", "pictures")
        if any(now[key] != old.get(key) for key in keys):
            return None
    old_components = {(one["kind"], one["spec"]): one for one in record.get("components", ())}
    changed = set()
    for now in json.loads(json.dumps(describe_components(plan))):
        old = old_components.get((now["kind"], now["spec"]), now)
        if any(old.get(key, value) != value for key, value in now.items() if key != "commit"):
            changed.add((now["kind"], now["spec"]))
    return changed


def _is_touched(row: Row, changes: set[tuple[str, str]] | None) -> bool:
    if changes is None:
        return True
    own = {("tracker", row.tracker), ("embedder", row.embedder), ("filter", row.public_filter)}
    own |= {("post", spec) for spec in split_chain(row.post)}
    return any(change in own or change[0] == "detector" or (change[0] == "cost" and row.cost) for change in changes)
