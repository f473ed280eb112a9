"""Rules about the shape of the project."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MAY_IMPORT = {
    "cli": {"pipeline", "plugin", "report", "data"},
    "pipeline": {"plugin", "scoring", "engine", "report", "data"},
    "report": {"data"},
    "plugin": {"engine", "data"},
    "scoring": {"data"},
    "engine": {"data"},
    "data": set(),
}


def imports_in(folder):
    for file in sorted((ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((file.relative_to(ROOT), (prefix + alias.name).split(".")) for alias in node.names)


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_imports_run_one_way(layer):
    forbidden = set(MAY_IMPORT) - MAY_IMPORT[layer] - {layer}
    found = [(file, name) for file, name in imports_in(f"mottrack/{layer}") if name[0] == "mottrack"]
    assert [(file, name) for file, name in found if name[1] in forbidden] == []


@pytest.mark.parametrize(
    ("library", "homes"), [("mottrack_plugins", set()), ("trackeval", {"scoring"}), ("pluggy", {"plugin"})]
)
def test_libraries_stay_in_their_layer(library, homes):
    assert {file.parts[1] for file, name in imports_in("mottrack") if name[0] == library} <= homes


@pytest.mark.parametrize("arguments", [["--help"], ["list"]])
def test_help_and_list_import_nothing_heavy(arguments):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "mottrack", *arguments], capture_output=True, text=True
    )
    assert run.returncode == 0
    assert not {"numpy", "numba", "torch", "rich"} & set(re.findall(r"\| +(\w+)", run.stderr))


def test_the_tutorial_shows_the_example_as_it_is():
    tutorial = (ROOT / "docs/plugins.md").read_text(encoding="utf-8")
    for file in (ROOT / "examples/mottrack-extras/mottrack_extras").glob("*.py"):
        assert file.read_text() in tutorial, file


def test_links_between_the_docs_resolve():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("benchmarks/**/*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
