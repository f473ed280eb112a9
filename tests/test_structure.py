"""Rules about the shape of the project."""

import ast
import graphlib
import inspect
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

import mottrack
import mottrack.api
import mottrack.engine
from mottrack.pipeline.experiment import Experiment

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


def test_plugins_import_only_what_a_third_party_may():
    public = {
        "mottrack": mottrack.__all__,
        "mottrack.api": mottrack.api.__all__,
        "mottrack.engine": mottrack.engine.__all__,
    }
    whole = {"mottrack.testing", *(f"mottrack.data.{name}" for name in ("boxes", "pictures", "sequence", "rules"))}
    found = [
        (file, name) for folder in ("plugins", "examples") for file, name in imports_in(folder) if name[0] == "mottrack"
    ]
    assert len(found) > 100
    for file, (*module, name) in found:
        home = ".".join(module)
        assert not module or name in public.get(home, ()) or (home in whole and name[0] != "_"), (
            f"{file}: {home}.{name}"
        )


def test_no_modules_import_each_other_in_a_circle():
    graph = defaultdict(set)
    for folder, package in (("mottrack", "mottrack"), ("plugins", "mottrack_plugins")):
        for file, name in imports_in(folder):
            graph[".".join([package, *file.with_suffix("").parts[1:]])] |= {".".join(name), ".".join(name[:-1])}
    graphlib.TopologicalSorter(graph).prepare()  # raises with the circle


@pytest.mark.parametrize("module", [mottrack, mottrack.api])
def test_every_public_name_resolves(module):
    assert all(getattr(module, name) is not None for name in module.__all__)


@pytest.mark.parametrize("name", ["compare", "score", "track", "inspect", "merge_runs", "open_data", "make_tracks"])
def test_public_functions_name_and_document_each_keyword(name):
    function = getattr(mottrack, name)
    for parameter in inspect.signature(function).parameters.values():
        assert parameter.kind is not parameter.VAR_KEYWORD
        assert parameter.kind is not parameter.KEYWORD_ONLY or f"{parameter.name}:" in function.__doc__, parameter.name


def test_compare_and_tune_take_every_option_of_an_experiment():
    compare, tune = (set(inspect.signature(function).parameters) for function in (mottrack.compare, mottrack.tune))
    assert compare - {"data"} == Experiment.option_names() and compare ^ tune == {"tune", "tracker", "trials"}
