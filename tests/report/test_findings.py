import shlex
from types import SimpleNamespace

import pytest

from mottrack.report import facts, findings
from mottrack.report.charts import Charts
from mottrack.report.sections import Contents


def found(board):
    contents = Contents(board.rows, board.run)
    return findings.find(contents.sections[0], contents)


def said(board, kind):
    """The sentences of one kind of fact."""
    every = [*found(board).summary, *found(board).details, *findings.caveats(Contents(board.rows, board.run))]
    return facts.worded([fact for fact in every if isinstance(fact, kind)], board.names)


def timed(rows, *milliseconds):
    return {row["id"]: {"track": time, "frames": 1000} for row, time in zip(rows, milliseconds, strict=True)}


def test_a_clear_lead(make_board, make_row):
    advice, chance = make_board(make_row("worse", broken=7), make_row("better")).findings()
    assert advice == "Use better: it scores highest, 100.0 HOTA."
    assert chance.startswith("Its lead of 25.0 over worse is more than chance (95% interval ")


def test_one_switch_is_no_lead(make_board, make_row):
    board = make_board(make_row("worse", broken=1), make_row("better"))
    assert board.findings()[1:] == ["Its lead may be chance: this data cannot tell it from worse."]
    assert "| worse | 1= |" in board.to_markdown(columns=["Rank"])


def test_a_lead_without_an_interval_may_be_chance(make_board, make_row):
    rows = make_row("worse", broken=7), make_row("better")
    for row in rows:
        del row["sequences"]["walk"]["evidence"]
    board = make_board(*rows)
    assert "may be chance" in board.findings()[1] and board[0]["HOTA_interval"] is None
    assert said(board, facts.Resampled)[0].startswith("Rows without an interval")


def test_a_lone_row_is_not_advised(make_board, make_row):
    board = make_board(make_row("only"))
    assert board.findings() == ["only scores 100.0 HOTA (95% interval 100.0 to 100.0)."]


def test_the_data_is_named(make_board, make_row):
    row = make_row("t", sequences=("a", "b"), frames=1200, split="val-half")
    board = make_board(row, experiment={"data": "/home/me/MOT17/train"})
    assert found(board).scope.words(board.names) == "MOT17/train, val-half, 2 sequences, 1,200 frames"


def test_the_cheapest_is_sought_only_among_those_that_tie(make_board, make_row):
    rows = [make_row("best"), make_row("close", broken=1), make_row("poor", broken=8)]
    board = make_board(*rows, seconds=timed(rows, 40, 2, 0.1), components=[])
    assert said(board, facts.Cheapest) == [
        "If time matters, close is the cheapest of those that tie: 2.0 ms a frame against 40, for 3.2 HOTA less."
    ]
    assert [usage.row.tracker for usage in found(board).usages] == ["best", "close"]
    board.run["seconds"] = timed(rows, 1, 2, 0.1)
    assert said(board, facts.Cheapest) == ["best is also the cheapest of those that tie, at 1.0 ms a frame."]


def test_the_command_and_the_python_hold_the_leaders_specs(make_board, make_row):
    embedder = 'osnet:weights=/my "files"/$(x)\'s/' + "w" * 30 + ".pth"
    tuned = {"spec": "t:limit=0.4", "untuned_HOTA": {"person": 90.0}, "folds": []}
    rows = make_row("t", embedder, cost="iou+cosine", tuned=tuned, fps=25.0, detections="d"), make_row("u", broken=7)
    board = make_board(*rows, components=[], experiment={"detector": "hf:classes=person"})
    (usage,) = found(board).usages
    assert shlex.split(usage.command.replace("\\\n", "")) == [
        *("mottrack", "track", "VIDEO", "--detector", "hf:classes=person", "--tracker", "t:limit=0.4"),
        *("--embedder", embedder, "--cost", "iou+cosine"),
    ]
    assert max(map(len, usage.command.splitlines())) <= 98
    library = SimpleNamespace(create_pipeline=lambda **options: SimpleNamespace(step=lambda *_: options))
    variables = {"mottrack": library, "rgb_image": None, "boxes": None, "scores": None}
    exec(usage.python, variables)
    assert variables["tracked"] == {"tracker": "t:limit=0.4", "embedder": embedder, "cost": "iou+cosine", "fps": 25}
    assert said(board, facts.Tuned)[0].endswith("100.0 HOTA on held-out data, against 90.0 with its defaults.")


def test_what_has_no_spec_gets_no_command(make_board, make_row):
    rows = make_row("best"), make_row("other", broken=7)
    assert found(make_board(*rows)).usages == []
    for name, commands in (("best", 0), ("other", 1)):
        board = make_board(*rows, components=[{"kind": "tracker", "spec": name, "runnable": False}])
        assert len(found(board).usages) == commands


def test_embedders_are_judged_against_no_appearance(make_board, make_row, with_controls):
    embedders = {"good": 0, "idle": 4, "bad": 8}
    rows = [make_row("t", name, broken, sequences="ab") for name, broken in embedders.items()]
    board = make_board(*rows, *with_controls(none=4, identity=0, sequences="ab"))
    assert said(board, facts.Appearance) == [
        "Against the tracker t with no appearance, good helps (+13.4 HOTA); bad harms (-15.9 HOTA); "
        "idle makes no clear difference (+0.0 HOTA)."
    ]
    assert said(board, facts.LikeRandom) == ["Under the tracker t, this data does not show bad to beat random vectors."]


def test_harm_to_one_class_is_not_hidden_by_the_others(make_board, make_row, with_controls):
    rows = []
    for name, (none, broken) in {"detection-averaged": (8, 0), "person": (8, 0), "car": (0, 7)}.items():
        members = [make_row("t", "mixed", broken), make_row("t", "sound"), *with_controls(none, 0)]
        rows += [row | {"class": name} for row in members]
    assert said(make_board(*rows), facts.ClassHarm) == [
        "Class by class, mixed harms on car: there the tracker t does better with no appearance."
    ]


def test_share_of_the_headroom(make_board, make_row, with_controls):
    board = make_board(make_row("t", "good", 2), make_row("t", "bad", 8), *with_controls(none=8, identity=0))
    share = 100 * ((7 / 8) ** 0.5 - 0.5**0.5) / (1 - 0.5**0.5)
    assert said(board, facts.Headroom)[0].endswith(f"good wins {share:.0f}% of that headroom.")


def test_no_headroom_is_said_plainly(make_board, make_row, with_controls):
    board = make_board(make_row("t", "e"), *with_controls(none=1, identity=0))
    assert "no measurable headroom" in said(board, facts.Headroom)[0]


def test_findings_about_controls_keep_public_filters_apart(make_board, make_row, with_controls):
    rows = [make_row("t", "e", public_filter=name) for name in ("iou", "center")]
    board = make_board(*rows, *with_controls(8, 0, public_filter="iou"), *with_controls(0, 0, public_filter="center"))
    for row in board.rows[:2]:
        gain = 29.3 if row.public_filter == "iou" else 0.0
        row.update(over_none=gain, over_none_interval=[gain - 1, gain + 1])
    assert sorted(said(board, facts.Appearance)) == [
        "Against the tracker t (center) with no appearance, e makes no clear difference (+0.0 HOTA).",
        "Against the tracker t (iou) with no appearance, e helps (+29.3 HOTA).",
    ]


@pytest.mark.parametrize(
    ("broken", "fps", "frames", "also_run", "stride"),
    [(1, 30, 900, 1, 6), (1, 30, 60, 1, 3), (1, 5, 900, 1, None), (7, 30, 900, 1, None), (1, 30, 900, 10, None)],
)
def test_a_stride_is_offered_when_embedders_tie(make_board, make_row, broken, fps, frames, also_run, stride):
    rows = [make_row("t", name, count, fps=fps, frames=frames) for name, count in (("one", 0), ("two", broken))]
    sentences = said(make_board(*rows, make_row("u", broken=8, stride=also_run)), facts.TryStride)
    expected = f"At the full frame rate one and two tie under t. Try --stride {stride}"
    assert [sentence.partition(":")[0] for sentence in sentences] == [expected] * bool(stride)


def test_only_the_component_that_learned_is_named(make_board, make_row, with_controls):
    learned = {"adapted": True, "adapted_components": [{"kind": "tracker", "spec": "auto"}]}
    rows = [make_row("auto", "histogram", **learned), *with_controls(8, 0, "auto", **learned)]
    board = make_board(*rows, make_row("sort", broken=7))
    assert said(board, facts.Adapted) == ["Trained or adapted on the footage that is scored here: the tracker auto."]
    assert said(board, facts.TrainedLeader) == [
        "Expect less on other footage: the tracker auto learned from the footage that is scored here. "
        "The best method that did not is sort, at 75.0 HOTA."
    ]


def test_rows_that_do_not_say_which_component_learned_name_the_method(make_board, make_row, with_controls):
    board = make_board(make_row("auto", "histogram", adapted=True), *with_controls(8, 0, "auto", adapted=True))
    assert said(board, facts.Adapted)[0].endswith("here: a part of auto + histogram.")


def test_parts_that_did_not_run_and_other_counters_are_named(make_board, make_row, with_controls):
    board = make_board(
        make_row("botsort", ran_without=["embeddings", "warp"]),
        make_row("deepocsort", "e", ran_without=["warp"], counted_by="compiled matcher"),
        *with_controls(8, 0, "deepocsort", ran_without=["embeddings"]),
    )
    assert said(board, facts.RanWithout) == [
        "Ran without the re-id that the tracker can use: botsort.",
        "Ran without the camera motion that the tracker can use: botsort and deepocsort + e.",
    ]
    assert said(board, facts.CountedBy)[0].endswith("(compiled matcher): deepocsort + e.")
    lines = [line for line in board.to_markdown().splitlines() if line.startswith("|")][2:]
    marks = [line.split("|")[-2].strip() for line in lines]
    assert marks == ["no re-id, no camera motion", "no camera motion, not TrackEval", *["control"] * 3]


def test_unlike_protocols_share_a_table_but_not_a_ranking(make_board, make_row):
    board = make_board(make_row("t", protocol="private"), make_row("t", broken=8, protocol="public"))
    assert [row["rank"] for row in board] == [1, 1] and len(board.sections) == 1
    assert "t (private)" in str(board) and "t (public)" in str(board) and "ranked apart" in str(board)


def test_caveats_reach_every_format(make_board, make_row):
    failed = {"tracker": "broken", "class": "person", "stride": 1, "error": "it raised", "HOTA": None, "sequences": {}}
    unscored = failed | {"tracker": "kept", "tracks": "tracks/kept"}
    twins = [make_row("t", name, tracks_digest="x", synthetic=True) for name in "ab"]
    board = make_board(failed, unscored, *twins)
    assert len(board.sections) == 1 and board[2]["rank"] is None
    for text in (str(board), board.to_markdown(), board.to_html(), board._repr_html_()):
        for words in ("synthetic", "broken failed: it raised", "Identical tracks: t + a and t + b"):
            assert words in text
        assert "kept was not scored, and its tracks are in tracks/kept: it raised" in text


def test_without_ground_truth_nothing_is_ranked(make_board, tmp_path):
    board = make_board(*({"tracker": name, "HOTA": None, "tracks": f"tracks/{name}"} for name in "ab"))
    board.save(tmp_path)
    assert "no ground truth" in str(board) and "tracks/b" in str(board) and not board.findings()


def test_an_estimate_is_never_called_hota(make_board, tmp_path):
    board = make_board(*({"tracker": name, "HOTA": None, "estimate": value} for name, value in (("a", 60), ("b", 80))))
    board.save(tmp_path)
    assert board.findings()[0] == "Use b: it scores highest, 80.0 of 100 in an estimate made without labels."
    assert "| Method | Estimate |" in board.to_markdown() and "agreement with reference" in board.notes()[0]


def test_a_class_without_labels_has_no_leader(make_board, make_row):
    board = make_board(make_row("one"), make_row("other"))
    for row in board:
        row.update(TP=0, FN=0)
    assert board.findings() == ["No labelled box counts here, so these scores say nothing."]


def test_each_curve_holds_the_other_conditions_fixed(make_board, make_row):
    conditions = [(1, 0.0, 0), (5, 0.0, 2), (1, 0.2, 4), (5, 0.2, 8)]
    rows = [
        make_row("t", None, n, stride=stride, fps=30 / stride, dropout=dropout, degradation=dropout and "dropout=0.2")
        for stride, dropout, n in conditions
    ]
    contents = Contents(make_board(*rows).rows, {})
    by_rate, by_dropout = Charts(contents).curves(contents.sections[0])["IDSW"]
    assert (by_rate.series[0].x, by_rate.series[0].y) == ([30, 6], [0, 2])
    assert (by_dropout.series[0].x, by_dropout.series[0].y) == ([0, 0.2], [0, 4])
    assert contents.sections[3].title_without("stride") == "person · dropout=0.2"


@pytest.mark.parametrize("trackers", [2, 6])
def test_a_method_has_one_style_of_its_own_in_every_chart(make_board, make_row, trackers):
    methods = [(f"t:option={index}", embedder) for index in range(trackers) for embedder in "abcd"]
    rows = [
        make_row(*method, broken=(index * stride) % 8, stride=stride)
        for stride in (1, 3)
        for index, method in enumerate(methods)
    ]
    board = make_board(*rows, seconds=timed(rows, *range(1, len(rows) + 1)))
    contents = Contents(board.rows, board.run)
    charts, styles = Charts(contents), {}
    for section in contents.sections:
        for plot in [*charts.scatter_plots(section), *charts.curves(section)["HOTA"]]:
            for series in plot.series:
                for label in series.labels:
                    styles.setdefault(label.partition(",")[0], set()).add((series.color, series.shape))
    assert len(styles) == len(methods) and all(len(used) == 1 for used in styles.values())
    assert len(set().union(*(styles[f"t:option=0 + {embedder}"] for embedder in "abcd"))) == 4
