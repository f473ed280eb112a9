"""Finds and reads mmdet's configs and checkpoints without importing it: a cached run needs only their checksums."""

import ast
import json
import logging
import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mottrack import Weights
from mottrack.api import InputError, cache_folder, require
from mottrack_plugins.embedders.checkpoints import hub_file, local_file, read_checkpoint

log = logging.getLogger(__name__)

SHIPPED = Path(__file__).with_name("configs")
_DETR = SHIPPED / "detr-r50.py"

# What mmengine's training logs are made of. They are saved beside the weights.
_LOG_OBJECTS = (
    "mmengine.logging.history_buffer.HistoryBuffer",
    "builtins.getattr",
    "numpy.ndarray",
    "numpy.core.multiarray._reconstruct",
    "numpy._core.multiarray._reconstruct",
)
_SETTINGS = "mmengine.config.config.ConfigDict"

_DETR_NAMES = (
    (r"^model\.backbone\.conv_encoder\.model\.", "backbone."),
    (r"^model\.input_projection\.", "neck.convs.0.conv."),
    (r"^model\.query_position_embeddings\.", "query_embedding."),
    (r"^model\.decoder\.layernorm\.", "decoder.post_norm."),
    (r"^model\.", ""),
    (r"\.self_attn_layer_norm\.", ".norms.0."),
    (r"\.encoder_attn_layer_norm\.", ".norms.1."),
    (r"^(encoder.*)\.final_layer_norm\.", r"\1.norms.1."),
    (r"^(decoder.*)\.final_layer_norm\.", r"\1.norms.2."),
    (r"\.self_attn\.", ".self_attn.attn."),
    (r"\.encoder_attn\.", ".cross_attn.attn."),
    (r"\.fc1\.", ".ffn.layers.0.0."),
    (r"\.fc2\.", ".ffn.layers.1."),
    (r"^class_labels_classifier\.", "bbox_head.fc_cls."),
    (r"^bbox_predictor\.layers\.0\.", "bbox_head.reg_ffn.layers.0.0."),
    (r"^bbox_predictor\.layers\.1\.", "bbox_head.reg_ffn.layers.1."),
    (r"^bbox_predictor\.layers\.2\.", "bbox_head.fc_reg."),
)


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
    require("mmdet", "This detector")
    package: Any = find_spec(name)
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


class _Ignored:
    """Takes the place of a pickled class or function, and does nothing."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def read_mmdet_checkpoint(path: Path) -> tuple[dict[str, Any], list[str] | None]:
    """The weights under mmdet's names, and the class names if they were saved. DETR's may be those of transformers."""
    import torch

    stand_ins: list[Any] = [(dict, _SETTINGS), *((_Ignored, name) for name in _LOG_OBJECTS)]
    with torch.serialization.safe_globals(stand_ins):
        saved = read_checkpoint(path)
    state = saved.get("state_dict", saved) if isinstance(saved, dict) else None
    if not isinstance(state, dict) or not all(map(torch.is_tensor, state.values())):
        raise InputError(f"{path} holds no weights, neither directly nor under 'state_dict'.")
    if "class_labels_classifier.weight" in state:
        names = json.loads(path.with_name("config.json").read_bytes())["id2label"]
        return _convert_detr(state), [names[str(label)] for label in range(len(names))]
    # Renamed in place, since the dict carries the layer versions by which mmdet updates old checkpoints.
    for name in [name for name in state if name.startswith("module.")]:
        state[name.removeprefix("module.")] = state.pop(name)
    meta = saved.get("meta", {})
    described = {key.lower(): value for key, value in meta.get("dataset_meta", meta).items()}
    names = described.get("classes")
    return state, [names] if isinstance(names, str) else list(names) if isinstance(names, list | tuple) else None


def _convert_detr(state: dict[str, Any]) -> dict[str, Any]:
    import torch

    renamed = {}
    for name, tensor in state.items():
        for pattern, replacement in _DETR_NAMES:
            name = re.sub(pattern, replacement, name)
        renamed[name] = tensor
    for name in [name for name in renamed if ".q_proj." in name]:
        projections = [renamed.pop(name.replace(".q_proj.", f".{part}_proj.")) for part in "qkv"]
        renamed[name.replace(".q_proj.", ".in_proj_")] = torch.cat(projections)
    return renamed
