"""The stretches of unlabelled footage where the leading rows disagree most, which are the ones worth labelling."""

import glob
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import TypedDict

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.data.reading import read_tracks
from mottrack.data.sequence import Sequence
from mottrack.pipeline.estimate import overlaps_of
from mottrack.pipeline.plan import Plan
from mottrack.pipeline.run_folder import RunFolder
from mottrack.records import Condition, Row
from mottrack.scoring.counts import IDENTITY_MATCHES, TRACKED_BOXES, TRUE_BOXES
from mottrack.wording import listed

LEADERS, STRETCHES = 3, 5
_SECONDS, _LEAST_FRAMES = 5, 20


class Stretch(TypedDict):
    sequence: str
    first_frame: int  # as the data's files number them
    last_frame: int
    disagreement: float  # the percentage of boxes that two of the rows do not share, or give to different objects
    rows: list[str]  # their ids, the leader's first


@dataclass(frozen=True)
class WorthLabelling:
    stretches: list[Stretch]
    command: str | None

    def notes(self) -> list[str]:
        """The command stands alone, so that it can be copied."""
        places = (
            f"{one['sequence']} frames {one['first_frame']}-{one['last_frame']} ({one['disagreement']:.0f}% of boxes)"
            for one in self.stretches
        )
        advice = " To correct the leader's tracks of the first in CVAT:" if self.command else ""
        rows = listed(self.stretches[0]["rows"], LEADERS)
        sentence = f"Worth labelling, since {rows} disagree most there: {'; '.join(places)}.{advice}"
        return [sentence, self.command] if self.command else [sentence]


def worth_labelling(rows: list[Row], plan: Plan, folder: RunFolder) -> WorthLabelling | None:
    """`rows` are ranked, and their result files are in `folder`, staged or not."""
    ranking = next((row.ranking for row in rows if _competes(row) and row.id in {one.id for one in plan.rows}), None)
    contenders = sorted(
        (row for row in rows if _competes(row) and row.ranking == ranking), key=lambda row: -row["estimate"]
    )
    leaders = [row for row in contenders if not row.same_tracks_as][:LEADERS]
    if len(leaders) < 2:
        return None
    places = [
        next(root / row["tracks"] for root in (folder.staging, folder.path) if (root / row["tracks"]).exists())
        for row in leaders
    ]
    tracks = {one: [read_tracks(place, one) for place in places] for one in plan.sequences}
    if not (stretches := find_stretches(tracks, [row.id for row in leaders])):
        return None
    return WorthLabelling(stretches, _command(plan, folder.path / leaders[0]["tracks"], stretches[0]))


def _competes(row: Row) -> bool:
    return row.is_estimated and not row.control and row.condition == Condition()


def find_stretches(tracks: dict[Sequence, list[BoxTable]], names: list[str]) -> list[Stretch]:
    """The most disputed first. `tracks` holds, for each sequence, those of the rows that `names` lists."""
    windows = [window for sequence, own in tracks.items() for window in _windows(sequence, own)]
    # A nearly empty stretch may be all in dispute and still settle nothing.
    usual = np.mean([window.boxes for window in windows])
    disputed = sorted((one for one in windows if one.disputed), key=lambda one: -one.disputed / (one.boxes + usual))
    return [
        Stretch(
            sequence=one.sequence.name,
            first_frame=one.sequence.source_frames[one.frames[0]] + one.sequence.first_frame,
            last_frame=one.sequence.source_frames[one.frames[-1]] + one.sequence.first_frame,
            disagreement=100 * one.disputed / one.boxes,
            rows=names,
        )
        for one in disputed[:STRETCHES]
    ]


@dataclass(frozen=True)
class _Window:
    """Boxes are counted over each pair of rows. A disputed one is an error in the sense of IDF1."""

    sequence: Sequence
    frames: range
    boxes: float
    disputed: float


def _windows(sequence: Sequence, tracks: list[BoxTable]) -> Iterator[_Window]:
    from mottrack.scoring.matcher import Matching  # loads numba

    pairs = [overlaps_of(*pair) for pair in combinations(tracks, 2)]
    size = max(round(_SECONDS * sequence.fps), _LEAST_FRAMES)
    for start in range(0, sequence.length, size):
        frames = range(start, min(start + size, sequence.length))
        counts = np.sum([Matching(pair.during(start, frames.stop)).total().values for pair in pairs], axis=0)
        boxes = float(counts[TRUE_BOXES] + counts[TRACKED_BOXES])
        yield _Window(sequence, frames, boxes, boxes - 2 * float(counts[IDENTITY_MATCHES]))


def _command(plan: Plan, tracks: Path, stretch: Stretch) -> str | None:
    experiment = plan.experiment
    if not isinstance(experiment.data, str):
        return None
    words = ["mottrack", "export", experiment.data, str(tracks), "--format", "cvat"]
    words += (
        ["--sequences", glob.escape(stretch["sequence"])] if len(plan.sequences) > 1 or experiment.sequences else []
    )
    words += ["--split", experiment.split] if experiment.split != "all" else []
    words += [word for plugin in experiment.plugins for word in ("--plugin", str(plugin))]
    return shlex.join([*words, "--frames", f"{stretch['first_frame']}-{stretch['last_frame']}"])
