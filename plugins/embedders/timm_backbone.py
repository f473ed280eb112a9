"""Any backbone of timm, DINOv2 included, with its pooled features as the vector."""

import json
import sys
from contextlib import suppress
from difflib import get_close_matches
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from mottrack import Limits, Weights
from mottrack.api import InputError, cache_folder, digest, resolve_device, write_atomically
from mottrack_plugins.embedders.checkpoints import (
    disable_hub_telemetry,
    file_weights,
    hub_file,
    load_strictly,
    read_state,
)
from mottrack_plugins.embedders.network import Encoder, Half
from mottrack_plugins.embedders.pixel_scale import PixelScale

Side = Annotated[int | None, Limits(1), "of the crop; by default the model's own, but 224 for DINOv2 (not 518)"]


def timm(
    model: Annotated[str, "a name from timm.list_pretrained()"] = "vit_small_patch14_dinov2.lvd142m",
    weights: Annotated[Path | None, "a checkpoint of that model; by default its weights from the hub"] = None,
    height: Side = None,
    width: Side = None,
    half: Half = True,
    device: str = "auto",
) -> Encoder:
    """Runs in torch on the CPU too, since not every backbone can be exported with a free batch size."""
    config = _config(model)
    (file,) = timm_weights({"model": model, "weights": weights}).files
    own_height, own_width = (224, 224) if "dinov2" in model else config["input_size"][1:]
    size = (height or own_height, width or own_width)

    from timm import create_model

    from mottrack_plugins.embedders.torch_encoder import TorchEncoder

    sized: dict[str, Any] = {"img_size": size} if config["fixed_input_size"] else {}
    backbone = create_model(_name(model), pretrained=False, num_classes=0, **sized)
    state = read_state(file)
    # timm's own step between file and model: it renames older weights and resamples position embeddings.
    if adapt := getattr(sys.modules[type(backbone).__module__], "checkpoint_filter_fn", None):
        state = adapt(state, backbone)
    heads = [config["classifier"]] if isinstance(config["classifier"], str) else config["classifier"] or []
    # A head may keep layers without its classifier, such as a norm; those must load.
    parts, wanted = {head.partition(".")[0] for head in heads}, backbone.state_dict()
    load_strictly(backbone, {k: v for k, v in state.items() if k in wanted or k.partition(".")[0] not in parts}, file)
    return TorchEncoder(backbone, size, resolve_device(device), half, PixelScale(config["mean"], config["std"]))


def timm_weights(options: dict[str, Any]) -> Weights:
    if options["weights"] is not None:
        return file_weights(options)
    model = options["model"]
    config = _config(model)
    advice = f"Pass a checkpoint as timm:model={model},weights=PATH."
    if not config["hf_hub_id"]:
        raise InputError(f"timm has no weights for {model} on the hub. {advice}")
    file = hub_file(config["hf_hub_id"], config["hf_hub_filename"] or "model.safetensors", advice)
    return Weights((file,), f"see the model card of {config['hf_hub_id']}")


def _name(model: str) -> str:
    return model.removeprefix("hf_hub:").removeprefix("hf-hub:").removeprefix("timm/")


def _config(model: str) -> dict[str, Any]:
    """timm's description of the model, kept in the cache because timm imports torch."""
    name = _name(model)
    key = digest("timm", version("timm"), name)
    kept = cache_folder() / "networks" / f"{key}.json"
    with suppress(OSError, ValueError):  # missing or damaged
        return dict(json.loads(kept.read_text()))
    disable_hub_telemetry()
    from timm import get_pretrained_cfg, list_models, list_pretrained

    known = {*list_models(), *list_pretrained()}
    if name not in known or (config := get_pretrained_cfg(name)) is None:
        nearest = ", ".join(get_close_matches(name, known, cutoff=0))
        raise InputError(f"timm has no model {name!r}. The nearest names are {nearest}.")
    with write_atomically(kept) as temporary:
        temporary.write_text(json.dumps(config.to_dict(remove_null=False)))
    return dict(json.loads(kept.read_text()))
