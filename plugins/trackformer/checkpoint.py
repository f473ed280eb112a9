"""Networks from a pretrained detector, and to and from a weights file. Reading its header needs no torch."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mottrack import Weights
from mottrack.api import InputError, match_class
from mottrack.data.sequence import ANY_OBJECT
from mottrack_plugins.embedders.checkpoints import (
    disable_hub_telemetry,
    load_strictly,
    load_transformers_detector,
    read_record,
    read_state,
    save_weights,
)

if TYPE_CHECKING:
    from mottrack_plugins.trackformer.network import TrackingNetwork

log = logging.getLogger(__name__)

FORMAT = 1
KEY = "mottrack.trackformer"

_HOW_TO_TRAIN = (
    "Train some with:\n"
    "  mottrack train trackformer DATA --split train-half --out trackformer.safetensors\n"
    "and then use trackformer:weights=trackformer.safetensors"
)


def read_header(path: Path | None) -> dict[str, Any]:
    """The keys are ``format``, ``architecture``, ``settings``, ``trained_on`` and ``footage``."""
    if path is None:
        raise InputError(f"TrackFormer needs trained weights, and none are bundled. {_HOW_TO_TRAIN}")
    if (header := read_record(path, KEY, FORMAT)) is None:
        problem = "holds no TrackFormer weights, or is damaged" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. {_HOW_TO_TRAIN}")
    return header


def chosen_weights(options: dict[str, Any]) -> Weights:
    header = read_header(options["weights"])
    return Weights((options["weights"],), header["trained_on"], tuple(header["footage"]))


def find_class(name: str, names: Mapping[int, str]) -> int | None:
    """The label of that name or of a synonym. The one class of classless data stands for the only one, or people."""
    classless = set(ANY_OBJECT.values())
    if len(names) == 1 and classless & {name, *names.values()}:
        return next(iter(names))
    label = match_class(name, names)
    return match_class("person", names) if label is None and name in classless else label


def _build_network(
    config: dict[str, Any], classes: tuple[str, ...], short_side: int, long_side: int
) -> "TrackingNetwork":
    """With random weights."""
    disable_hub_telemetry()
    from mottrack_plugins.trackformer.network import Architecture

    architecture = Architecture(config, tuple(classes), short_side, long_side)
    if config["model_type"] == "detr":
        from mottrack_plugins.trackformer.plain import PlainNetwork

        return PlainNetwork(architecture)
    from mottrack_plugins.trackformer.deformable import DeformableNetwork

    return DeformableNetwork(architecture)


def start_network(source: str, classes: tuple[str, ...], short_side: int, long_side: int) -> "TrackingNetwork":
    """A network for `classes` from a DETR or Deformable DETR (a hub name or a folder), or from our own weights file."""
    if Path(source).is_file():
        earlier = load_network(Path(source))
        known = earlier.architecture.classes
        if [find_class(name, dict(enumerate(known))) for name in classes] != list(range(len(known))):
            raise InputError(f"{source} knows {', '.join(known)}, but the data's classes are {', '.join(classes)}.")
        earlier.architecture = replace(
            earlier.architecture, classes=classes, short_side=short_side, long_side=long_side
        )
        return earlier
    detector = _load_detector(source)
    network = _build_network(detector.config.to_dict(), classes, short_side, long_side)
    rows = {row: find_class(name, detector.config.id2label) for row, name in enumerate(classes)}
    if unknown := [classes[row] for row, source_row in rows.items() if source_row is None]:
        log.info("%s has no class named like %s, so these start untrained.", source, ", ".join(unknown))
    network.adopt(detector, {row: source_row for row, source_row in rows.items() if source_row is not None})
    return network


def save_network(path: Path, network: "TrackingNetwork", **record: Any) -> None:
    architecture = asdict(network.architecture)
    architecture["config"].pop("_name_or_path", None)  # may be a private path
    save_weights(path, network, KEY, {"format": FORMAT, "architecture": architecture, **record})


def load_network(path: Path) -> "TrackingNetwork":
    network = _build_network(**read_header(path)["architecture"])
    load_strictly(network, read_state(path), path)
    return network


def _load_detector(source: str) -> Any:
    disable_hub_telemetry()
    from transformers import AutoConfig

    try:
        config = AutoConfig.from_pretrained(source, trust_remote_code=False)
        if config.model_type not in ("detr", "deformable_detr") or getattr(config, "two_stage", False):
            raise InputError(f"{source} is neither a DETR nor a one-stage Deformable DETR.")
        return load_transformers_detector(source)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load {source}. --start takes a hub name, a folder or a file.\n{error}") from error
