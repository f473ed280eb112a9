import csv
import io
import json
import re
import shutil
import subprocess
from html import unescape
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from mottrack.errors import InputError
from mottrack.report.leaderboard import Leaderboard
from mottrack.report.rows import printable


def cells(html):
    return [unescape(cell) for cell in re.findall(r"<td[^>]*>([^<]*)</td>", html)]


def test_names_stay_text_in_markdown(hostile_board, hostile_names):
    html = MarkdownIt("commonmark").enable("table").render(hostile_board.to_markdown())
    assert set(map(printable, hostile_names)) <= set(cells(html))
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
    assert all(printable(name) in str(hostile_board) for name in hostile_names)
    assert "\x1b" not in str(hostile_board)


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
    assert "…" not in text and "far" not in text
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
