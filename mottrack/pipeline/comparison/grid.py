"""The rows of a comparison: every combination of its axes that can differ from the others."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from mottrack.data.files import safe_name
from mottrack.pipeline.controls import CONTROLS
from mottrack.pipeline.experiment import Experiment

# With pictures, a tracker that leans on appearance shows how embedders differ, beside two that need none.
DEFAULT_TRACKERS = {
    "pictures": ("odesa", "bytetrack", "auto"),
    "boxes": ("auto", "bytetrack", "ocsort", "sort"),
}
DEFAULT_EMBEDDERS = ("odesa", "hardnet:weights=bundled", "sosnet:weights=bundled", "histogram")

CONTROL_PREFIX = "control:"


class Method(NamedTuple):
    """The SPECs that decide which inputs a row reads."""

    tracker: str
    cost: str | None = None
    public_filter: str | None = None
    post: str | None = None


class Appetite(NamedTuple):
    """What a `Method` cannot run without, and all that it uses when at hand. See `engine.protocol.Tracker`."""

    needs: frozenset[str] = frozenset()
    inputs: frozenset[str] = frozenset()
    network: bool = False


@dataclass(frozen=True)
class Row:
    """One cell of the grid. `embedder` is a SPEC, ``"control:NAME"`` or None."""

    tracker: str
    cost: str | None = None
    public_filter: str | None = None
    post: str | None = None
    embedder: str | None = None
    stride: int = 1
    dropout: float = 0.0
    jitter: float = 0.0

    @property
    def method(self) -> Method:
        return Method(self.tracker, self.cost, self.public_filter, self.post)

    @property
    def control(self) -> str | None:
        is_control = self.embedder and self.embedder.startswith(CONTROL_PREFIX)
        return str(self.embedder).removeprefix(CONTROL_PREFIX) if is_control else None

    @property
    def id(self) -> str:
        """Unique in a grid, and usable as a folder's name."""
        axes = {
            "cost": self.cost, "filter": self.public_filter, "post": self.post, "dropout": self.dropout,
            "jitter": self.jitter, "stride": self.stride if self.stride > 1 else None, "control": self.control,
        }  # fmt: skip
        name = f"{self.tracker}+{self.embedder}" if self.embedder and not self.control else self.tracker
        return safe_name("@".join([name, *(f"{axis}={value}" for axis, value in axes.items() if value)]))


def list_methods(experiment: Experiment, has_pictures: bool) -> list[Method]:
    """A post is compared with the online tracks that it starts from, so those are always among the methods."""
    trackers = experiment.trackers or DEFAULT_TRACKERS["pictures" if has_pictures or experiment.embedders else "boxes"]
    axes = (_optional(experiment.costs), _optional(experiment.public_filters), _optional(("none", *experiment.posts)))
    return [Method(*specs) for specs in product(trackers, *axes)]


def list_rows(experiment: Experiment, appetites: Mapping[Method, Appetite], has_truth: bool) -> Iterator[Row]:
    for stride, dropout, jitter in product(experiment.strides, experiment.dropouts, experiment.jitters):
        for method, appetite in appetites.items():
            if "own_boxes" not in appetite.needs:
                damage = dropout, jitter
            elif (dropout, jitter) == (experiment.dropouts[0], experiment.jitters[0]):
                damage = 0.0, 0.0  # it reads no detections, so it runs once
            else:
                continue
            for embedder in _embedders(experiment, appetite, has_truth):
                yield Row(*method, embedder, stride, *damage)


def _embedders(experiment: Experiment, appetite: Appetite, has_truth: bool) -> list[str | None]:
    """The default embedders go only to a method that cannot do without, so that a box-only run loads no network."""
    specs = experiment.embedders or (DEFAULT_EMBEDDERS if "embeddings" in appetite.needs else ())
    if "embeddings" not in appetite.inputs or not specs:
        return [None]
    controls = [name for name in CONTROLS if experiment.controls and (has_truth or name != "identity")]
    return list(dict.fromkeys([*specs, *(CONTROL_PREFIX + name for name in controls)]))


def _optional(specs: tuple[str, ...]) -> list[str | None]:
    """An axis on which ``none`` stands for going without, as does an empty one."""
    return list(dict.fromkeys(None if spec.strip().lower() == "none" else spec for spec in specs)) or [None]
