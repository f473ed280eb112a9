"""A trained model on disk: float16 safetensors, with a versioned description that is readable without torch."""

import json
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file

from mottrack import MottrackError
from mottrack.api import InputError, write_atomically

if TYPE_CHECKING:
    from torch import nn

FORMAT = 1
_KEY = "mottrack.descriptor"
_BUNDLE = Path(__file__).parent / "weights"
BUNDLED = ("paper", "plus", "hardnet", "sosnet")
GRAPHS = _BUNDLE / "graphs.zip"


@dataclass(frozen=True)
class Architecture:
    """What `networks.build_network` needs. The defaults are the paper's best model."""

    network: str = "l2net"
    colour: str = "hsv"
    size: int = 64
    outputs: int = 128
    standardise: str = "patch"
    dropout: float = 0.1

    @property
    def graph_name(self) -> str:
        return f"{self.network}-{self.colour}-{self.size}-{self.outputs}-{self.standardise}.onnx"


PLUS = Architecture("plus", "wheel", size=32, outputs=640)
PARTS = replace(PLUS, network="parts")  # what `plus` is in the files of release 0.1.0
_PAPER_OPTIONS = product(("gray", "rgb", "hsv"), (32, 64), (128, 512), ("patch", "channel", "none"))
ARCHITECTURES = (PLUS, PARTS, *(Architecture("l2net", *options) for options in _PAPER_OPTIONS))


@dataclass(frozen=True)
class Description:
    """What a model file says about itself.

    Attributes:
        trained_on: One line for reports.
        footage: Digests of the tracking sequences that it, or a model it started from, was adapted on.
        training: The trainer's settings, for the record.
    """

    architecture: Architecture
    trained_on: str
    footage: tuple[str, ...] = ()
    training: dict[str, Any] = field(default_factory=dict)


def find_model(weights: str | Path) -> Path:
    """The file of a bundled model's name, or of a path."""
    if str(weights).lower() in BUNDLED:
        return _BUNDLE / f"{str(weights).lower()}.safetensors"
    path = Path(weights).expanduser()
    if not path.is_file():
        raise InputError(
            f"The weights {weights} are neither a file nor a bundled model ({', '.join(BUNDLED)}). "
            "`mottrack train odesa` writes such files."
        )
    return path


def read_description(path: Path) -> Description:
    try:
        with safe_open(path, framework="numpy") as file:
            stored = json.loads((file.metadata() or {})[_KEY])
        version = stored["format"]
        if version == FORMAT:
            architecture = Architecture(**stored["architecture"])
            if architecture.graph_name not in (known.graph_name for known in ARCHITECTURES):
                raise ValueError("its network is unknown; a newer mottrack may know it")
            return Description(architecture, stored["trained_on"], tuple(stored["footage"]), stored["training"])
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not a model that `mottrack train` wrote ({error}).") from None
    raise InputError(f"{path} has format {version}, and this mottrack reads format {FORMAT}. Upgrade mottrack.")


def read_graph(path: Path) -> tuple[bytes, dict[str, NDArray[np.float32]]]:
    """The network's ONNX graph, and the weights that it lacks."""
    with ZipFile(GRAPHS) as archive:
        graph = archive.read(read_description(path).architecture.graph_name)
    stored = load_file(path)
    return graph, {name: stored[name].astype(np.float32) for name in stored if "num_batches_tracked" not in name}


def save_model(path: Path, network: "nn.Module", description: Description) -> None:
    from safetensors.torch import save

    state = {
        name: (tensor.half() if tensor.is_floating_point() else tensor).cpu().contiguous()
        for name, tensor in network.state_dict().items()
    }
    if not all(tensor.isfinite().all() for tensor in state.values()):
        raise MottrackError("The trained weights do not fit float16. Train again with a lower --learning-rate.")
    with write_atomically(path) as temporary:
        temporary.write_bytes(save(state, {_KEY: json.dumps({"format": FORMAT, **asdict(description)})}))
