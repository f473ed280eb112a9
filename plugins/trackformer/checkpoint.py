"""Networks from a pretrained detector, and to and from a weights file that holds everything."""

import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForObjectDetection
from transformers.utils import logging as transformers_logging

from mottrack.data.files import write_atomically
from mottrack.errors import InputError
from mottrack_plugins.embedders.checkpoints import load_strictly
from mottrack_plugins.trackformer.classes import find_class
from mottrack_plugins.trackformer.header import FORMAT, KEY, read_header
from mottrack_plugins.trackformer.network import Architecture, TrackingNetwork

log = logging.getLogger(__name__)


def build_network(architecture: Architecture) -> TrackingNetwork:
    """With random weights."""
    if architecture.config["model_type"] == "detr":
        from mottrack_plugins.trackformer.plain import PlainNetwork

        return PlainNetwork(architecture)
    from mottrack_plugins.trackformer.deformable import DeformableNetwork

    return DeformableNetwork(architecture)


def start_network(source: str, classes: tuple[str, ...], short_side: int, long_side: int) -> TrackingNetwork:
    """A network for `classes` from a DETR or Deformable DETR (a hub name or a folder), or from our own weights file."""
    if Path(source).is_file():
        earlier = load_network(Path(source))
        known = earlier.architecture.classes
        if [find_class(name, dict(enumerate(known))) for name in classes] != list(range(len(known))):
            raise InputError(f"{source} knows {', '.join(known)}, but the data's classes are {', '.join(classes)}.")
        earlier.architecture = Architecture(earlier.architecture.config, classes, short_side, long_side)
        return earlier
    detector = _load_detector(source)
    network = build_network(Architecture(detector.config.to_dict(), classes, short_side, long_side))
    rows = {row: find_class(name, detector.config.id2label) for row, name in enumerate(classes)}
    if unknown := [classes[row] for row, source_row in rows.items() if source_row is None]:
        log.info("%s has no class named like %s, so these start untrained.", source, ", ".join(unknown))
    network.adopt(detector, {row: source_row for row, source_row in rows.items() if source_row is not None})
    return network


def save_network(path: Path, network: TrackingNetwork, **record: Any) -> None:
    architecture = asdict(network.architecture)
    architecture["config"].pop("_name_or_path", None)  # may be a private path
    header = {"format": FORMAT, "architecture": architecture, **record}
    state = {name: values.cpu().contiguous() for name, values in network.state_dict().items()}
    with write_atomically(path) as temporary:
        save_file(state, temporary, metadata={KEY: json.dumps(header)})


def load_network(path: Path) -> TrackingNetwork:
    fields = read_header(path)["architecture"]
    network = build_network(Architecture(**{**fields, "classes": tuple(fields["classes"])}))
    load_strictly(network, load_file(path), path)
    return network


def _load_detector(source: str) -> Any:
    transformers_logging.set_verbosity_error()  # it would call the batch counters in DETR's own file unexpected
    transformers_logging.disable_progress_bar()
    try:
        config = AutoConfig.from_pretrained(source, trust_remote_code=False)
        if config.model_type not in ("detr", "deformable_detr") or getattr(config, "two_stage", False):
            raise InputError(f"{source} is neither a DETR nor a one-stage Deformable DETR.")
        detector, report = AutoModelForObjectDetection.from_pretrained(
            source, config=config, dtype="float32", output_loading_info=True
        )
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load {source}. --start takes a hub name, a folder or a file.\n{error}") from error
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{source} lacks {len(missing)} weights of a detector, such as {missing[0]}.")
    return detector
