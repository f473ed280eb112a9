import numpy as np
import pytest

from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence
from mottrack.records import Row
from mottrack.report.leaderboard import Leaderboard
from mottrack.scoring.evidence import gather_evidence
from mottrack.scoring.metrics import class_rows, score_sequence
from mottrack.scoring.protocols import prepare
from mottrack.scoring.statistics import rank_rows

FRAMES, OBJECTS = 6, 8


def scored(tracker, embedder=None, broken=0, sequences=("walk",), class_name="person", **fields):
    """A row whose tracks are perfect, but that `broken` of the objects change their id halfway."""
    frames, ids = (axis.ravel() for axis in np.indices((FRAMES, OBJECTS)))
    counts, evidence = {}, {}
    for index, name in enumerate(sequences):
        boxes = np.outer(ids * 20 + index, [1, 0, 1, 0]) + np.array([0, 0, 10, 10])
        truth = BoxTable.from_rows(FRAMES, frames, boxes, ids=ids)
        sequence = Sequence(name, FRAMES, class_names={1: class_name}, truth_source=truth)
        tracks = BoxTable.from_rows(FRAMES, frames, boxes, ids=ids + 100 * ((ids < broken) & (frames >= FRAMES // 2)))
        counts[name], evidence[name] = score_sequence(sequence, tracks), gather_evidence(prepare(sequence, tracks))
    name = f"{tracker}+{embedder}@{fields}"
    common = {"tracker": tracker, "embedder": embedder, "stride": 1, "id": name, "tracks": f"tracks/{name}"}
    return common | class_rows(sequence.rules, counts, evidence)[0] | fields


@pytest.fixture(scope="session")
def make_row():
    return scored


@pytest.fixture(scope="session")
def make_board():
    return lambda *rows, **run: Leaderboard(rank_rows(list(map(Row, rows))), run)


@pytest.fixture(scope="session")
def with_controls():
    def rows(none, identity, tracker="t", **fields):
        levels = {"none": none, "random": 8, "identity": identity}
        return [scored(tracker, f"control:{name}", broken, control=name, **fields) for name, broken in levels.items()]

    return rows


@pytest.fixture(scope="session")
def hostile_names():
    return ["<script>window.ran=1</script>", "=cmd", "a_b&c|d", "<b>%{x}$y$\\input{z}", "[red]\x1b[2J*`"]


@pytest.fixture(scope="session")
def hostile_board(make_board, hostile_names):
    """Each name is a tracker, an embedder, a sequence, and part of the provenance and the gallery."""
    rows = [
        scored(name, name, broken, hostile_names, hostile_names[0], stride=stride, fps=30 / stride)
        for stride in (1, 5)
        for broken, name in enumerate(hostile_names)
    ]
    components = [
        {"kind": "embedder", "spec": name, "options": {name: name}, "trained_on": name, "weights": [{"file": name}]}
        for name in hostile_names
    ]
    seconds = {row["id"]: {"track": 1 + row["IDSW"], "frames": 30} for row in rows}
    board = make_board(*rows, components=components, seconds=seconds, command=hostile_names[0], notes=hostile_names)
    # The card is as the first release wrote them.
    moments = [{"frame": 3, "id": 1}, {"frame": 4, "id": 101}]
    card = {"sequence": hostile_names[0], "class": hostile_names[0], "object": 0, "moments": moments}
    board.gallery = [card | {"made_by": rows[1]["tracks"], "avoided_by": [rows[0]["tracks"]]}]
    return board
