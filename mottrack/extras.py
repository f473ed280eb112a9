"""mottrack's optional libraries: whether they are installed, and the command that installs them."""

import json
import shlex
import subprocess
import sys
from importlib.metadata import distributions
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlparse

from mottrack.errors import PluginError

# The modules by which each extra of pyproject.toml is recognised.
MODULES = {
    "torch": ("torch", "torchvision"),
    "mmdet": ("torch", "torchvision", "mmdet", "mmcv", "mmengine"),
    "timm": ("torch", "torchvision", "timm"),
    "hf": ("torch", "torchvision", "timm", "transformers"),
    "trackformer": ("torch", "torchvision", "timm", "transformers"),
    "roboflow": ("trackers", "supervision"),
    "boxmot": ("boxmot",),
    "ultralytics": ("ultralytics", "lap"),
    "supervision": ("supervision",),
    "dask": ("distributed",),
    "pandas": ("pandas",),
}


def require(extra: str, user: str) -> None:
    """Stop unless `extra` is installed. Imports nothing. `user` starts the message: "The embedder 'osnet'"."""
    if missing := [name for name in MODULES.get(extra, ()) if find_spec(name) is None]:
        raise PluginError(f"{user} needs {missing[0]}, which is not installed. Run:\n  {install_command(extra)}")


def install_command(extra: str) -> str:
    """The command that adds `extra` to this environment, from the folder, wheel or repository that mottrack came from.

    mottrack is not on PyPI, so its bare name would find nothing there, or somebody else's package.
    """
    # A checkout on the path has an egg-info of its own, which comes first and does not say how it was installed.
    installed = max(distributions(name="mottrack"), key=lambda found: bool(found.read_text("INSTALLER")))
    if (installed.read_text("INSTALLER") or "").strip() == "uv":  # its environments have no pip
        command = ["uv", "pip", "install", "--python", sys.executable]
    else:
        command = [sys.executable, "-m", "pip", "install"]
    command += _requirement(extra, json.loads(installed.read_text("direct_url.json") or "{}"))
    return subprocess.list2cmdline(command) if sys.platform == "win32" else shlex.join(command)


def _requirement(extra: str, origin: dict[str, Any]) -> list[str]:
    """`origin` is what installers record, as the packaging specification "Direct URL Data Structure" defines it."""
    if not origin:  # from an index of the user's own, where the name is right
        return [f"mottrack[{extra}]"]
    url = origin["url"]
    if origin.get("dir_info", {}).get("editable"):
        from urllib.request import url2pathname  # slow to import

        return ["-e", f"{url2pathname(urlparse(url).path)}[{extra}]"]
    if repository := origin.get("vcs_info"):
        url = f"{repository['vcs']}+{url}@{repository['commit_id']}"
    if "subdirectory" in origin:
        url += f"#subdirectory={origin['subdirectory']}"
    return [f"mottrack[{extra}] @ {url}"]
