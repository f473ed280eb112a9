import base64
import io
import shutil

import numpy as np
import pytest
from PIL import Image

import mottrack
from mottrack.data.boxes import iou_matrix
from mottrack.data.reading import read_tracks
from mottrack.report.events import Events, timeline


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("gallery") / "run"
    trackers = ["sort", "bytetrack", "bytetrack:high_score=0.15,birth_margin=0"]
    mottrack.compare("demo", sequences=["demo-1"], trackers=trackers, strides=[1, 2], jitters=[0.08], jobs=0, out=out)
    return out


def test_the_cards_agree_with_the_result_files(run):
    board, (whole,) = mottrack.Leaderboard.load(run), mottrack.open_data("demo", sequences="demo-1")
    strides = {row.tracks: row.stride for row in board}

    def ids_on(card, moment, folder, when=np.equal):
        sequence = whole.strided(strides[folder])
        truth, tracks, found = sequence.truth(), read_tracks(run / folder, sequence), set()
        for row in np.flatnonzero((truth.ids == card["object"]) & when(truth.frames, moment["step"])):
            here = tracks.rows(truth.frames[row])
            found.update(tracks.ids[here][iou_matrix(truth.boxes[[row]], tracks.boxes[here])[0] >= 0.5].tolist())
        return found

    assert {strides[card["made_by"]] for card in board.gallery} == {1, 2}
    assert {card["kind"] for card in board.gallery} == {"switch", "miss", "false"}
    assert max(len(card["moments"]) for card in board.gallery) == 4
    for card in board.gallery:
        maker, moments = card["made_by"], card["moments"]
        assert [moment["frame"] for moment in moments] == sorted({one["step"] * strides[maker] + 1 for one in moments})
        assert all(np.ptp(Image.open(io.BytesIO(base64.b64decode(moment["crop"])))) > 100 for moment in moments)
        if card["kind"] == "false":
            tracks = read_tracks(run / maker, whole.strided(strides[maker]))
            assert all(moment["id"] in tracks.ids[tracks.rows(moment["step"])] for moment in moments)
            continue
        assert all(moment["id"] in {None, *ids_on(card, moment, maker)} for moment in moments)
        if card["kind"] == "miss":
            assert None in [moment["id"] for moment in moments]
            continue
        at = [moment["step"] for moment in moments].index(card["step"])
        before, after = moments[at - 1 : at + 1]
        assert len({before["id"], after["id"], None}) == 3
        for other in card["avoided_by"]:
            assert ids_on(card, before, other, np.less_equal) & ids_on(card, after, other, np.greater_equal)
    assert any(card["avoided_by"] for card in board.gallery)


@pytest.mark.parametrize("bins", [1, 7, 30])
def test_a_timeline_adds_up_to_trackevals_counts(run, bins):
    for row in mottrack.Leaderboard.load(run):
        if row.class_name in ("person", "car"):
            events = Events(row, "demo-1")
            counts = timeline([events], events.length, min(bins, events.length))
            assert {kind: sum(parts) for kind, parts in counts.items()} == {
                "switch": row.IDSW,
                "miss": row.FN,
                "false": row.FP,
            }


def test_a_timeline_puts_each_error_at_its_time(make_board, make_row):
    (row,) = make_board(make_row("t", broken=2))
    row.sequences["walk"]["evidence"] |= {"misses": [[5, 0, 2, 3]], "strays": [[9, 5, 5, 1]]}
    expected = {"switch": [0, 2, 0], "miss": [2, 1, 0], "false": [0, 0, 1]}
    assert timeline([Events(row, "walk")], 6, 3) == expected


def test_removing_the_pictures_leaves_no_crop_in_any_file(run, tmp_path):
    def files():
        return {path.name: path.read_bytes() for path in (tmp_path / "run").iterdir() if path.is_file()}

    board = mottrack.Leaderboard.load(shutil.copytree(run, tmp_path / "run"))
    jpeg, before = board.gallery[0]["moments"][0]["crop"][:16].encode(), files()
    board.remove_pictures()
    after = files()
    assert {name for name in before if jpeg in before[name]} == {"evidence.json", "report.html"}
    assert {name for name in after if after[name] != before[name]} == {"evidence.json", "report.html"}
    assert not any(jpeg in content for content in after.values())
    assert mottrack.Leaderboard.load(tmp_path / "run").rows == mottrack.Leaderboard.load(run).rows
