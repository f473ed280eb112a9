"""Reads mmdet's checkpoints without running their code, and DETR's as transformers saves them."""

import json
import re
from pathlib import Path
from typing import Any

import torch

from mottrack.errors import InputError
from mottrack_plugins.embedders.checkpoints import read_checkpoint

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


class _Ignored:
    """Takes the place of a pickled class or function, and does nothing."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def read_mmdet_checkpoint(path: Path) -> tuple[dict[str, torch.Tensor], list[str] | None]:
    """The weights under mmdet's names, and the class names if they were saved."""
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


def _convert_detr(state: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    renamed = {}
    for name, tensor in state.items():
        for pattern, replacement in _DETR_NAMES:
            name = re.sub(pattern, replacement, name)
        renamed[name] = tensor
    for name in [name for name in renamed if ".q_proj." in name]:
        projections = [renamed.pop(name.replace(".q_proj.", f".{part}_proj.")) for part in "qkv"]
        renamed[name.replace(".q_proj.", ".in_proj_")] = torch.cat(projections)
    return renamed
