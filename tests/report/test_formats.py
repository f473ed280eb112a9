import csv
import io
import json
import re
import shutil
import subprocess
from copy import deepcopy
from html import unescape
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from mottrack.errors import InputError
from mottrack.report.leaderboard import Leaderboard
from mottrack.report.rows import printable
from mottrack.report.tables import duration, interval_text


def cells(html):
    return [unescape(cell) for cell in re.findall(r"<td[^>]*>([^<]*)</td>", html)]


def test_names_stay_text_in_markdown(hostile_board, hostile_names):
    html = MarkdownIt("commonmark").enable("table").render(hostile_board.to_markdown())
    assert {printable(f"{name} + {name}") for name in hostile_names} <= set(cells(html))
    assert not re.search("<(script|b|em|code|a)[ >]", html)


def test_names_stay_text_in_a_notebook(hostile_board, hostile_names):
    html = hostile_board._repr_html_()
    assert set(map(printable, hostile_names)) <= set(cells(html))
    assert "<script" not in html


def test_csv_holds_no_formula_and_keeps_negative_numbers(hostile_board):
    rows = list(csv.DictReader(io.StringIO(hostile_board.to_csv())))
    assert [row["tracker"] for row in rows[1:3]] == ["'=cmd", "a_b&c|d"]
    assert float(rows[1]["HOTA_difference"]) == hostile_board[1]["HOTA_difference"] < 0
    assert [float(rows[1]["HOTA_low"]), float(rows[1]["HOTA_high"])] == hostile_board[1]["HOTA_interval"]


def test_names_stay_text_in_latex(hostile_board):
    latex = hostile_board.to_latex()
    assert r"a\_b\&c\textbar{}d" in latex and r"\input" not in latex
    assert len({len(re.findall(r"(?<!\\)&", line)) for line in latex.splitlines() if line.endswith(r"\\")}) == 1
    assert r"\textbf{100.0}" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_latex_compiles(hostile_board, tmp_path):
    document = r"\documentclass{article}\usepackage{booktabs}\begin{document}" + f"\n{hostile_board.to_latex()}"
    (tmp_path / "paper.tex").write_text(document + r"\end{document}")
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)


def test_names_stay_text_in_the_terminal(hostile_board, hostile_names):
    text = str(hostile_board)
    assert all(printable(name) in text for name in hostile_names)
    assert "\x1b" not in text


def test_names_stay_text_in_figures(hostile_board, hostile_names, tmp_path):
    paths = hostile_board.save_figures(tmp_path, "svg")
    assert len(set(paths)) == len(list(tmp_path.iterdir())) == 2 * 3 + 6
    for path in paths:
        text = "".join(ElementTree.parse(path).getroot().itertext())
        assert all(printable(name) in text for name in hostile_names)


def test_figures_as_pdf(make_board, make_row, tmp_path):
    board = make_board(make_row("a"), make_row("b", broken=3))
    (path,) = board.save_figures(tmp_path, "pdf")
    assert path.read_bytes().startswith(b"%PDF")
    with pytest.raises(InputError, match="svg"):
        board.save_figures(tmp_path, "svgz")


@pytest.mark.parametrize("width", [50, 80, 120])
def test_a_narrow_terminal_cuts_no_number(make_board, make_row, width):
    board = make_board(make_row("tracker", "osnet:variant=x0_25,weights=/far/away/model.pth"), make_row("b", broken=3))
    console = Console(file=io.StringIO(), force_terminal=True, color_system=None, width=width)
    board.print(console)
    text = console.file.getvalue()
    assert "…" not in text and "far" not in text and "Use tracker" in text
    assert f"{board[1]['HOTA']:.1f}" in text and max(map(len, text.splitlines())) <= width


def test_saving_and_loading_loses_nothing(hostile_board, tmp_path):
    hostile_board.save(tmp_path)
    loaded = Leaderboard.load(tmp_path)
    assert (loaded.rows, loaded.gallery) == (hostile_board.rows, hostile_board.gallery)
    assert loaded.to_html() == (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "cohorts" not in (tmp_path / "leaderboard.json").read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": 1,\n"rows": [', "line 2"),
        ('{"format": 2, "rows": []}', "format 2"),
        ("[]", "format None"),
        (json.dumps({"format": 1, "rows": [3]}), "rows of a leaderboard"),
        (json.dumps({"format": 1, "rows": [{"tracker": "a", "HOTA": "high"}]}), "rows of a leaderboard"),
        (json.dumps({"format": 1, "rows": [{"tracker": "a", "dropout": "N/A"}]}), "rows of a leaderboard"),
    ],
)
def test_a_damaged_record_is_named(tmp_path, text, message):
    (tmp_path / "leaderboard.json").write_text(text)
    with pytest.raises(InputError, match=f"leaderboard.json.*{message}"):
        Leaderboard.load(tmp_path)


def test_dataframe(hostile_board):
    pytest.importorskip("pandas")
    frame = hostile_board.to_dataframe()
    assert frame["HOTA"].tolist() == [row["HOTA"] for row in hostile_board]
    assert frame["tracker"][1] == "=cmd"


def test_a_pipe_gets_100_columns_that_open_with_the_advice(make_board, make_row, with_controls):
    long = "osnet:variant=x0_25,weights=" + "w" * 40 + ".pth"
    rows = [make_row("t", long, detections="d"), make_row("t", "e", 7, detections="d")]
    seconds = {row["id"]: {"track": 1, "frames": 10} for row in rows}
    board = make_board(*rows, *with_controls(8, 0, detections="d"), seconds=seconds, components=[])
    lines = str(board).splitlines()
    assert max(map(len, lines)) <= 100 and lines[1].startswith("Use t + osnet")
    (heading,) = (line for line in lines if line.startswith("Rank "))
    for term in ("HOTA", "vs leader", "ms/frame"):
        assert term in heading and any(line.startswith(f"{term}: ") for line in lines)


def test_times_and_paths_stay_out_of_the_files_that_must_repeat(make_board, make_row):
    def board(seconds, data):
        rows = [make_row("slow"), make_row("quick", broken=1)]
        times = {row["id"]: {"track": seconds / (1 + index), "frames": 6} for index, row in enumerate(rows)}
        return make_board(*rows, seconds=times, experiment={"data": data}, components=[])

    one, other = board(1, "here"), board(2, "/moved/there")
    for render in (Leaderboard.to_json, Leaderboard.to_csv, Leaderboard.to_markdown, Leaderboard.to_latex):
        assert render(one) == render(other)
    assert "ms/frame" in str(one) and "ms/frame" in one.to_html() and "moved/there" in str(other)


def test_an_interval_shows_on_which_side_of_zero_it_ends():
    assert interval_text([-0.001, 6.9], "+") == "[-0.001, +6.9]"
    assert interval_text([0.04, 0.06]) == "[0.04, 0.1]" and interval_text([-1e-15, 0.0]) == "[0.0, 0.0]"
    assert [duration(time) for time in (0.0123, 6.54, 130.2, None)] == ["0.012", "6.5", "130", "-"]


def test_csv_says_what_did_not_run_and_what_learned(make_board, make_row):
    learner = [{"kind": "tracker", "spec": "t"}]
    board = make_board(make_row("t", ran_without=["embeddings", "warp"], adapted_components=learner))
    (row,) = csv.DictReader(io.StringIO(board.to_csv()))
    assert (row["ran_without"], row["adapted_components"]) == ("embeddings warp", "tracker=t")


def test_the_outputs_grow_no_faster_than_the_classes(make_row):
    def sizes(count):
        models = [make_row(name, broken=broken, data="d") for name, broken in (("a", 0), ("b", 7))]
        rows = [
            deepcopy(row) | {"class": name, "ranking": ranking, "rank": rank, "HOTA_difference": 1.0 - rank}
            for ranking, name in enumerate(["detection-averaged", *(f"class{index}" for index in range(count))])
            for rank, row in enumerate(models, 1)
        ]
        board = Leaderboard(rows)
        assert f"class{count - 1}" in board.to_html() and f"class{count - 1}" in board.to_markdown()
        return [len(text) for text in (str(board), board.to_markdown(), board.to_latex(), board.to_html())]

    for few, more, most in zip(sizes(40), sizes(80), sizes(120), strict=True):
        assert most - more <= 1.05 * (more - few) + 10
