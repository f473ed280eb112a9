"""Finds mmdet's configs and checkpoints without importing it, since a cached run needs only their checksums."""

import ast
import logging
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mottrack import Weights
from mottrack.data.files import cache_folder
from mottrack.errors import InputError, PluginError
from mottrack_plugins.embedders.checkpoints import hub_file, local_file

log = logging.getLogger(__name__)

SHIPPED = Path(__file__).with_name("configs")
_DETR = SHIPPED / "detr-r50.py"


def mmdet_weights(options: Mapping[str, Any]) -> Weights:
    """The checkpoint, then the config and all that it inherits from."""
    config = find_config(options["config"])
    checkpoint = find_weights(config, options["weights"])
    trained_on = "" if options["weights"] else "COCO" if config == _DETR else _zoo_entry(config)[1]
    return Weights((checkpoint, *dict.fromkeys(_with_bases(config))), trained_on)


def find_config(config: str | Path) -> Path:
    path = Path(config).expanduser()
    if path.is_file():
        return path.resolve()
    known = {file.stem: file for file in (*_zoo().glob("[!_]*/**/*.py"), *SHIPPED.glob("[!_]*.py"))}
    name = str(config).removesuffix(".py")
    if name not in known:
        nearest = [stem for stem in sorted(known, key=len) if stem.startswith(name)] or get_close_matches(name, known)
        hint = f"Did you mean {' or '.join(nearest[:3])}?" if nearest else f"The zoo's configs are in {_zoo()}."
        raise InputError(f"{config} is neither a config file nor a name in mmdet's zoo. {hint}")
    return known[name]


def find_weights(config: Path, weights: str | Path | None) -> Path:
    """The given checkpoint, or else the one published for `config`, downloaded once."""
    if weights is not None:
        return local_file(weights)
    if config == _DETR:
        advice = "Fetch config.json and model.safetensors into one folder, and pass weights=FOLDER/model.safetensors."
        hub_file("facebook/detr-resnet-50", "config.json", advice)  # for the class names
        return hub_file("facebook/detr-resnet-50", "model.safetensors", advice)
    address, _ = _zoo_entry(config)
    path = cache_folder() / "weights" / address.rpartition("/")[2]
    if not path.is_file():
        from torch.hub import download_url_to_file

        log.info("Downloading %s", address)
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            download_url_to_file(address, str(path), progress=False)
        except OSError as error:
            raise InputError(f"Cannot download {address}: {error}\nFetch it yourself and pass weights=FILE.") from None
    return path


def package_folder(name: str) -> Path:
    package = find_spec(name)
    if package is None or package.origin is None:
        raise PluginError(f'{name} is not installed. In a checkout of mottrack, run: pip install ".[mmdet]"')
    return Path(package.origin).resolve().parent


def _zoo() -> Path:
    return package_folder("mmdet") / ".mim" / "configs"


def _zoo_entry(config: Path) -> tuple[str, str]:
    """The address of a zoo config's checkpoint, and what it was trained on."""
    import yaml

    if config.is_relative_to(_zoo()):
        inside = config.relative_to(_zoo())
        metafile = _zoo() / inside.parts[0] / "metafile.yml"
        for model in yaml.safe_load(metafile.read_bytes()).get("Models", ()) if metafile.is_file() else ():
            if model["Config"].endswith(f"/{config.name}") and model.get("Weights"):
                return model["Weights"], model["Results"][0]["Dataset"] if model.get("Results") else ""
    raise InputError(f"No trained weights are published for {config}. Pass weights=FILE; see mottrack train mmdet.")


def _with_bases(config: Path) -> Iterator[Path]:
    yield config
    try:
        statements = ast.parse(config.read_bytes()).body if config.suffix == ".py" else []
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{config} is not an mmdet config: {error}") from None
    for name in (name for statement in statements for name in _base_names(statement)):
        base = _zoo() / name.removeprefix("mmdet::") if name.startswith("mmdet::") else config.parent / name
        if base.is_file():  # mmengine reports a missing one
            yield from _with_bases(base.resolve())


def _base_names(statement: ast.stmt) -> Iterator[str]:
    """The files named by ``_base_ = ...``, or imported under ``with read_base():``."""
    if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == "_base_":
        yield from (str(node.value) for node in ast.walk(statement.value) if isinstance(node, ast.Constant))
    elif isinstance(statement, ast.With):
        for line in statement.body:
            if isinstance(line, ast.ImportFrom) and line.level and line.module:
                yield "../" * (line.level - 1) + line.module.replace(".", "/") + ".py"
