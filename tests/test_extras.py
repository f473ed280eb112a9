import json
import shlex
import sys
import tomllib
from importlib.metadata import PathDistribution
from pathlib import Path

import pytest

from mottrack import extras
from mottrack.errors import PluginError

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
GIT = {"url": "https://example.org/mottrack.git", "vcs_info": {"vcs": "git", "commit_id": "abc123"}}


def installed_by(installer, origin, folder, monkeypatch):
    (folder / "INSTALLER").write_text(f"{installer}\n")
    (folder / "direct_url.json").write_text(json.dumps(origin))
    found = [PathDistribution(folder / "mottrack.egg-info"), PathDistribution(folder)]  # as in a checkout
    monkeypatch.setattr(extras, "distributions", lambda name: found)


@pytest.mark.parametrize(
    ("origin", "arguments"),
    [
        ({"url": "file:///my%20work/mot", "dir_info": {"editable": True}}, ["-e", "/my work/mot[hf]"]),
        ({"url": "file:///my%20work/mot", "dir_info": {}}, ["mottrack[hf] @ file:///my%20work/mot"]),
        ({"url": "file:///dist/mottrack.whl", "archive_info": {}}, ["mottrack[hf] @ file:///dist/mottrack.whl"]),
        (GIT, ["mottrack[hf] @ git+https://example.org/mottrack.git@abc123"]),
    ],
)
def test_the_command_installs_from_where_mottrack_came(origin, arguments, tmp_path, monkeypatch):
    installed_by("pip", origin, tmp_path, monkeypatch)
    assert shlex.split(extras.install_command("hf")) == [sys.executable, "-m", "pip", "install", *arguments]


def test_an_environment_of_uv_gets_a_command_of_uv(tmp_path, monkeypatch):
    installed_by("uv", GIT, tmp_path, monkeypatch)
    assert shlex.split(extras.install_command("hf"))[:5] == ["uv", "pip", "install", "--python", sys.executable]


def test_a_missing_library_is_named_with_the_command(monkeypatch):
    extras.require("timm", "Nobody")
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(PluginError, match=r"(?s)The embedder needs timm.*pip install .*\[timm\]"):
        extras.require("timm", "The embedder")


def test_every_extra_is_known_and_none_is_in_the_plain_install():
    assert set(extras.MODULES) == set(PROJECT["optional-dependencies"]) - {"dev"}
    assert not [line for line in PROJECT["dependencies"] if line.startswith(("torch", "kornia", "timm"))]
