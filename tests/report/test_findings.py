import pytest

from mottrack.report.charts import Charts


@pytest.fixture
def with_controls(make_row):
    def rows(none, identity):
        levels = {"none": none, "random": none, "identity": identity}
        return [make_row("t", f"control:{name}", broken, control=name) for name, broken in levels.items()]

    return rows


def test_a_clear_lead(make_board, make_row):
    board = make_board(make_row("worse", broken=7), make_row("better"))
    assert board.findings()[0].startswith("better leads with 100.0 HOTA, 25.0 ahead of worse (95% interval ")


def test_one_switch_is_no_lead(make_board, make_row):
    board = make_board(make_row("worse", broken=1), make_row("better"))
    assert board.findings() == ["better scores highest, 100.0 HOTA, but this data cannot tell it from worse."]
    assert "| 1= | worse |" in board.to_markdown()


def test_a_lead_without_an_interval_may_be_chance(make_board, make_row):
    rows = make_row("worse", broken=7), make_row("better")
    for row in rows:
        del row["sequences"]["walk"]["evidence"]
    board = make_board(*rows)
    assert "may be chance" in board.findings()[0] and board[0]["HOTA_interval"] is None


def test_share_of_the_headroom(make_board, make_row, with_controls):
    board = make_board(make_row("t", "good", 2), make_row("t", "bad", 8), *with_controls(none=8, identity=0))
    share = 100 * ((7 / 8) ** 0.5 - 0.5**0.5) / (1 - 0.5**0.5)
    assert [row.get("headroom_share") for row in board] == [pytest.approx(share), 0, None, None, None]
    assert [row["rank"] for row in board] == [1, 2, None, None, None]
    sentence = board.findings()[1]
    assert f"good wins {share:.0f}%" in sentence
    assert "Better than random vectors: good. Not told apart from random vectors: bad." in sentence


def test_no_headroom_is_said_plainly(make_board, make_row, with_controls):
    board = make_board(make_row("t", "e"), *with_controls(none=1, identity=0))
    assert board[0]["headroom_share"] is None
    assert "no measurable headroom" in board.findings()[1]


def test_unlike_protocols_share_a_table_but_not_a_ranking(make_board, make_row):
    board = make_board(make_row("t", protocol="private"), make_row("t", broken=8, protocol="public"))
    assert [row["rank"] for row in board] == [1, 1] and len(board.sections) == 1
    assert "t (private)" in str(board) and "t (public)" in str(board) and "ranked apart" in str(board)


def test_caveats_reach_every_format(make_board, make_row):
    failed = {"tracker": "broken", "class": "person", "stride": 1, "error": "it raised", "HOTA": None, "sequences": {}}
    twins = [make_row("t", name, tracks_digest="x", synthetic=True, adapted=name == "b") for name in "ab"]
    board = make_board(failed, *twins)
    assert len(board.sections) == 1 and board[2]["rank"] is None
    for text in (str(board), board.to_markdown(), board.to_html(), board._repr_html_()):
        for words in ("synthetic", "broken failed: it raised", "Identical tracks: t + a and t + b", "here: b."):
            assert words in text


def test_without_ground_truth_nothing_is_ranked(make_board, tmp_path):
    board = make_board(*({"tracker": name, "HOTA": None, "tracks": f"tracks/{name}"} for name in "ab"))
    board.save(tmp_path)
    assert "no ground truth" in str(board) and "tracks/b" in str(board) and not board.findings()


def test_each_curve_holds_the_other_conditions_fixed(make_board, make_row):
    conditions = [(1, None, 0), (5, None, 2), (1, "dropout=0.2", 4), (5, "dropout=0.2", 8)]
    rows = [
        make_row("t", None, n, stride=stride, fps=30 / stride, degradation=damage) for stride, damage, n in conditions
    ]
    board = make_board(*rows)
    by_rate, by_dropout = Charts(board.sections, board.names, {}).curves(board.sections[0])["IDSW"]
    assert (by_rate["series"][0]["x"], by_rate["series"][0]["y"]) == ([30, 6], [0, 2])
    assert (by_dropout["series"][0]["x"], by_dropout["series"][0]["y"]) == ([0, 0.2], [0, 4])


def test_a_class_without_labels_has_no_leader(make_board, make_row):
    board = make_board(make_row("one"), make_row("other"))
    for row in board:
        row.update(TP=0, FN=0)
    assert board.findings() == ["No labelled box counts here, so these scores say nothing."]
