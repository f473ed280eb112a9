import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

from mottrack import compare
from mottrack.cli.report import command
from mottrack.errors import InputError
from mottrack.pipeline.merge import merge_runs
from mottrack.report.charts import Charts
from mottrack.report.leaderboard import Leaderboard


def tables_in(markdown):
    """Each table's lines of cells, by its title."""
    parts = (part.splitlines() for part in markdown.split("\n## ")[1:])
    found = {title: [line[2:-2].split(" | ") for line in lines if line.startswith("|")] for title, *lines in parts}
    return {title: [lines[0], *lines[2:]] for title, lines in found.items() if lines}


def in_every_format(board):
    return str(board), board.to_markdown(), board.to_latex(), board.to_html(), board._repr_html_()


@pytest.fixture(scope="module")
def two_sets(make_row, make_board):
    """`steady` wins the street and the mean, `swift` the hall, and `lone` ran only in the street."""
    broken = {"street": {"swift": 8, "steady": 0, "lone": 4}, "hall": {"swift": 1, "steady": 2}}
    return make_board(
        *(
            make_row(name, None, count, [data], data + "walker", dataset=data, data=data, source=data)
            for data, counts in broken.items()
            for name, count in counts.items()
        )
    )


def test_the_default_is_a_papers_table(make_row, make_board):
    board = make_board(make_row("worse", broken=4), make_row("better"))
    headings, first, second = tables_in(board.to_markdown())["person"]
    assert headings == ["Method", "HOTA ↑", "DetA ↑", "AssA ↑", "MOTA ↑", "IDF1 ↑", "IDSW ↓"]
    assert first == ["better", *["**100.0**"] * 5, "**0**"]
    assert second == ["worse", "86.6", "**100.0**", "75.0", "91.7", "75.0", "4"]
    assert r"\pm" not in board.to_latex()
    low, high = board[1].HOTA_interval
    assert rf"worse & 86.6 $\pm${max(high - board[1].HOTA, board[1].HOTA - low):.1f} &" in board.to_latex(
        intervals=True
    )


def test_columns_rows_and_names_can_be_chosen(make_row, make_board):
    board = make_board(make_row("best"), make_row("a:x=1", "e", 2), make_row("b", None, 4), make_row("a:x=1", "f", 6))
    options = {"columns": "idsw, FP,LocA", "rows": ["b", "a:x=1"], "names": {"a:x=1": "A", "a:x=1 + f": "Ours"}}
    table = tables_in(board.to_markdown(**options))["person"]
    assert table[0] == ["Method", "IDSW ↓", "FP ↓", "LocA ↑"]
    assert [line[:2] for line in table[1:]] == [["b", "4"], ["A + e", "**2**"], ["Ours", "6"]]
    assert r"A + e & \textbf{2} &" in board.to_latex(**options)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"columns": ["HOTTA"]}, "HOTA"), ({"rows": ["stedy"]}, "steady"), ({"names": {"stedy": "S"}}, "steady")],
)
def test_an_unknown_name_is_refused(two_sets, options, message):
    with pytest.raises(InputError, match=message):
        two_sets.to_latex(**options)


def test_data_sets_stand_side_by_side_with_a_mean(two_sets):
    score = {(row.dataset, row.tracker): row.HOTA for row in two_sets}
    found = tables_in(two_sets.to_markdown(columns=["HOTA"]))
    assert list(found) == ["Across data sets", "streetwalker · street", "hallwalker · hall"]
    mean = {name: f"{(score['street', name] + score['hall', name]) / 2:.1f}" for name in ("steady", "swift")}
    assert found["Across data sets"] == [
        ["Method", "street HOTA ↑", "hall HOTA ↑", "Mean HOTA ↑"],
        ["steady", "**100.0**", f"{score['hall', 'steady']:.1f}", f"**{mean['steady']}**"],
        ["swift", "70.7", f"**{score['hall', 'swift']:.1f}**", mean["swift"]],
        ["lone", "86.6", "-", "-"],
    ]
    for text in in_every_format(two_sets):
        assert "Across data sets" in text and mean["swift"] in text


def test_a_data_set_counts_once_however_many_classes_it_has(make_row, make_board):
    road = [make_row("t", None, 8, class_name=name, dataset="road", data="road") for name in ("car", "van")]
    board = make_board(*road, make_row("t", dataset="hall", data="hall"))
    assert tables_in(board.to_markdown(columns="HOTA"))["Across data sets"] == [
        ["Method", "road car HOTA ↑", "road van HOTA ↑", "hall HOTA ↑", "Mean HOTA ↑"],
        ["t", "70.7", "70.7", "100.0", "85.4"],
    ]


def test_the_terminal_cuts_no_number_of_many_data_sets(make_row, make_board):
    sets = [f"a-long-name-{number}" for number in range(9)]
    board = make_board(*(make_row("t", None, broken, dataset=name, data=name) for broken, name in enumerate(sets)))
    across = str(board).partition("Across data sets")[2]
    assert all(f"{row.HOTA:.1f}" in across for row in board) and "…" not in across


def test_detectors_are_ranked_apart_and_compared_in_pairs(make_row, make_board):
    def row(name, broken, detector):
        return make_row(name, None, broken, detector=detector, detections=detector, source=detector)

    board = make_board(row("a", 6, "weak"), row("b", 8, "weak"), row("a", 0, "strong"), row("b", 2, "strong"))
    margins = [
        row.detector_differences["weak"]["interval"][1] - row.detector_differences["weak"]["difference"]
        for row in board.rows[2:]
    ]
    scores, pairs = tables_in(board.to_markdown(columns="HOTA")).values()
    assert scores[1:] == [
        ["a (weak)", "**79.1**"], ["b (weak)", "70.7"], ["", ""], ["a (strong)", "**100.0**"], ["b (strong)", "93.5"]
    ]  # fmt: skip
    assert pairs == [["Method", "strong vs weak"], ["a", f"+20.9 ±{margins[0]:.1f}"], ["b", f"+22.8 ±{margins[1]:.1f}"]]
    assert board.findings()[0].startswith("Use a (strong)")
    assert all("Detectors in pairs" in text for text in in_every_format(board))


@pytest.mark.parametrize(
    ("values", "places"), [(["0.1", "0.5", "2"], [0.1, 0.5, 2]), (["on", "off", "<b>"], [0, 1, 2])]
)
def test_a_sweep_keeps_its_order_and_has_a_curve(make_row, make_board, values, places, tmp_path):
    sweep = {"kind": "tracker", "spec": f"t:x={'|'.join(values)}", "option": "x"}
    rows = [
        make_row(f"t:x={value}", None, broken, order=order, sweep=sweep | {"value": value})
        for order, (value, broken) in enumerate(zip(values, (8, 0, 4), strict=True))
    ]
    board = Leaderboard(sorted(make_board(*rows), key=lambda row: row.order))
    table = tables_in(board.to_markdown(columns=["HOTA", "vs leader"]))["person"]
    assert [line[1] for line in table[1:]] == ["70.7", "**100.0**", "86.6"]
    assert [line[2][:5] for line in table[1:]] == ["-29.3", "-", "-13.4"]
    assert re.findall(r" t:x=\S+ +(\d+\.\d)", str(board)) == ["70.7", "100.0", "86.6"]
    assert board.findings()[0].startswith(f"Use t:x={values[1]}:")
    assert f"HOTA against x: 70.7 at {values[0]}, 100.0 at {values[1]}" in str(board)
    (plot,) = Charts(board._contents()).sweep_plots(board.sections[0])
    assert (plot.series[0].x, plot.series[0].y) == (places, [row.HOTA for row in board])
    assert "HOTA against x</h3>" in board.to_html()


def test_the_difference_from_the_baseline_is_shown(make_row, make_board, tmp_path):
    base, ours = make_row("base", broken=4, id="base"), make_row("ours", id="ours")
    base |= {"baseline": "base", "baseline_difference": 0.0, "baseline_difference_interval": [0.0, 0.0]}
    ours |= {"baseline": "base", "baseline_difference": 13.4, "baseline_difference_interval": [10.9, 15.9]}
    board = make_board(base, ours)
    assert [line[-1] for line in tables_in(board.to_markdown())["person"]] == ["vs baseline", "+13.4", "baseline"]
    assert "+13.4 ±2.5" in str(board) and "+13.4 ±2.5" in board.to_html()
    assert r"+13.4 $\pm$2.5" in board.to_latex(intervals=True)
    assert "The baseline is base. Ahead by more than chance: ours." in board.findings()
    board.save(tmp_path)
    assert merge_runs(tmp_path, gallery=False).to_latex() == board.to_latex()


def test_the_command_for_a_named_row_holds_its_spec_and_camera(make_row, make_board):
    components = [{"kind": "tracker", "spec": "Ours", "stands_for": "botsort:limit=0.7"}]
    board = make_board(make_row("Ours", ran_without=["warp"]), make_row("b", broken=8), components=components)
    assert "--tracker botsort:limit=0.7 --camera none" in str(board)


def test_the_example_experiment_runs_its_own_tracker():
    folder = Path(__file__).parents[2] / "examples/paper"
    settings = tomllib.loads((folder / "experiment.toml").read_text())
    ours = {name: spec for name, spec in settings["trackers"].items() if name.startswith("Ours")}
    board = compare("demo:sequences=1,frames=20", trackers=ours, plugins=[folder / "tracker.py"], camera="none", jobs=1)
    assert len(tables_in(board.to_markdown())[board.sections[0].title]) == 5 and all(row.HOTA > 30 for row in board)


def test_a_mark_becomes_a_footnote_in_latex(make_row, make_board):
    latex = make_board(make_row("plain", broken=1), make_row("ours", adapted=True)).to_latex()
    assert r"ours\textsuperscript{a} &" in latex and "plain &" in latex
    assert r"\textsuperscript{a}Adapted: some of its weights learned from this footage." in latex


def test_the_command_writes_the_tables(two_sets, tmp_path):
    Leaderboard(two_sets.rows).save(tmp_path / "run")
    options = ["--columns", "IDF1", "--row", "swift", "--name", "swift", "Ours", "--no-gallery"]
    for out, file in ((["--out", tmp_path / "t.tex"], "t.tex"), ([], "run/leaderboard.tex")):
        result = CliRunner().invoke(command, list(map(str, [tmp_path / "run", *options, *out])))
        assert result.exit_code == 0, result.exception
        assert (tmp_path / file).read_text() == two_sets.to_latex(["IDF1"], ["swift"], {"swift": "Ours"})


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_tables_across_data_sets_compile(make_row, make_board, hostile_names, tmp_path):
    rows = [make_row(one, adapted=True, dataset=data, data=data) for data in hostile_names for one in hostile_names]
    latex = make_board(*rows).to_latex(intervals=True)
    assert len(re.findall(r"\\cmidrule", latex)) == len(hostile_names) + 1
    document = (
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}" + f"\n{latex}" + r"\end{document}"
    )
    (tmp_path / "paper.tex").write_text(document)
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)
