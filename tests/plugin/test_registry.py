import pytest
from click.testing import CliRunner

from mottrack.cli.list import KINDS
from mottrack.cli.main import main
from mottrack.errors import InputError, PluginError
from mottrack.plugin.hooks import HOOKS
from mottrack.plugin.registry import load_registry
from mottrack.plugin.spec import format_spec, parse_spec

HEADER = """
from pathlib import Path
from typing import Annotated, Literal
from mottrack import Entry, Range, hookimpl
"""
GADGET = """
def gadget(
    size: Annotated[int, Range(1, 9), "how large"] = 3,
    rate: Annotated[float, "how fast"] | None = None,
    mode: Literal["a", "none"] = "a",
    flip: bool = False,
    weights: Path | None = None,
    fps=None,
):
    return size, rate, mode, flip, weights, fps

@hookimpl
def mottrack_embedders():
    yield Entry("gadget", gadget, "A gadget", needs=("luck",))
"""


@pytest.fixture
def plugin(tmp_path):
    def write(source, name="plugin.py"):
        (tmp_path / name).write_text(HEADER + source)
        return tmp_path / name

    return write


def test_options_are_converted_and_supplied(plugin, tmp_path):
    (weights := tmp_path / "a,b.pth").write_bytes(b"")
    spec = f"gadget:size=5, rate=1e-2,mode=None,flip=YES,weights={weights}"
    choice = load_registry([plugin(GADGET)]).choose("embedder", spec)
    assert choice.create(fps=7, device="cpu") == (5, 0.01, "none", True, weights, 7)
    assert choice.weights().files == (weights,)
    assert parse_spec(format_spec("gadget", choice.options))[1]["flip"] == "true"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("gadgit", "Did you mean 'gadget'"),
        ("gadget:sise=2", "Did you mean 'size'"),
        ("gadget:size=2.5", "whole number"),
        ("gadget:size=none", "needs a value"),
        ("gadget:rate=nan", "expected a number"),
        ("gadget:mode=zzz", "Choose from: a, none"),
        ("gadget:flip=maybe", "true or false"),
        ("gadget:size", "has no '='"),
        ("gadget:size=1,size=2", "twice"),
    ],
)
def test_bad_specs_say_what_is_wrong(plugin, spec, message):
    with pytest.raises(InputError, match=message):
        load_registry([plugin(GADGET)]).choose("embedder", spec)


@pytest.mark.parametrize(
    "source",
    [
        "import a_module_that_is_missing",
        "def broken(:",
        "raise SystemExit(3)",
        "@hookimpl\ndef mottrack_costs():\n    raise KeyError('oops')",
        "@hookimpl\ndef mottrack_costs():\n    yield 'not an entry'",
        "@hookimpl\ndef mottrack_kosts():\n    return []",
    ],
)
def test_a_broken_plugin_is_reported_and_the_rest_work(plugin, source):
    registry = load_registry([plugin(source, "bad.py"), plugin(GADGET)])
    assert len(registry.broken) == 1
    assert "bad.py" in registry.broken[0]
    assert registry.choose("embedder", "gadget").create()[0] == 3
    assert registry.find("tracker", "sort")


def test_a_clash_names_both_providers_and_spares_other_names(plugin):
    registry = load_registry([plugin("@hookimpl\ndef mottrack_costs():\n    yield Entry('iou', abs)")])
    with pytest.raises(PluginError, match=r"mottrack \d.* and by .*plugin\.py"):
        registry.find("cost", "iou")
    assert registry.find("cost", "giou")


def test_a_missing_library_names_the_extra(plugin):
    file = plugin("@hookimpl\ndef mottrack_detectors():\n    yield Entry('far', 'not_installed:Far', extra='far')")
    with pytest.raises(PluginError, match=r"install .*\[far\]"):
        load_registry([file]).choose("detector", "far")


def test_an_edited_file_is_read_again(plugin):
    assert load_registry([plugin(GADGET)]).choose("embedder", "gadget").options["size"] == 3
    assert load_registry([plugin(GADGET.replace("= 3", "= 4"))]).choose("embedder", "gadget").options["size"] == 4


def test_list_and_describe(plugin):
    file = str(plugin(GADGET))
    listed = " ".join(CliRunner().invoke(main, ["list", "--plugin", file]).output.split())
    assert "gadget A gadget [needs luck;" in listed
    described = " ".join(CliRunner().invoke(main, ["describe", "gadget", "--plugin", file]).output.split())
    assert "size=3 how large [int; tuned from 1 to 9]" in described
    assert tuple(HOOKS) == KINDS


def test_every_built_in_loads():
    registry = load_registry()
    assert not registry.broken
    for name in {component.entry.name for component in registry.components()}:
        result = CliRunner().invoke(main, ["describe", name])
        assert result.exit_code == 0, result.output


def test_a_file_without_hooks_is_pointed_out(plugin, caplog):
    load_registry(plugin(GADGET))
    assert not caplog.text
    load_registry(plugin(GADGET.replace("@hookimpl", "")))
    assert "announces nothing" in caplog.text


def test_a_neighbouring_module_is_explained(plugin):
    plugin("", "my_neighbour.py")
    assert "PYTHONPATH" in load_registry([plugin("import my_neighbour")]).broken[0]
    assert "PYTHONPATH" not in load_registry([plugin("import my_stranger")]).broken[0]
