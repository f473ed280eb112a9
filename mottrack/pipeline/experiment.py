"""The options of one comparison on one data set, checked and with their paths made whole."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import wraps
from itertools import product
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

from mottrack.data.limits import MAX_FRAMES
from mottrack.errors import InputError, suggest
from mottrack.pipeline.axis import NO_AXIS, Axis, read_axis
from mottrack.pipeline.worker import TIMEOUT_SECONDS
from mottrack.plugin.named import Names
from mottrack.plugin.options import Limits, read_option
from mottrack.plugin.spec import locate
from mottrack.records import Condition

P = ParamSpec("P")
T = TypeVar("T")

DEFAULT_TRIALS = 50
DATA_OPTIONS = ("data", "sequences", "split", "fps", "protocol", "length", "labelled_frames", "match_distance")
# Where and how it runs, which changes no result.
_PRACTICAL = ("jobs", "timeout", "scheduler", "out", "add", "fail_below", "file")
AXES = {
    "trackers": "tracker",
    "embedders": "embedder",
    "costs": "cost",
    "posts": "post",
    "public_filters": "filter",
    "detector": "detector",
}


@dataclass(frozen=True)
class Experiment:
    """Every option of a comparison, as `compare` describes them, for one data set and one source of detections.

    `file` is the one that it was read from.
    """

    data: Any
    folder: Path = field(default_factory=Path.cwd)
    sequences: tuple[str, ...] = ()
    split: str = "all"
    fps: Annotated[float, Limits(1e-6, 10**6)] | None = None
    length: Annotated[int, Limits(1, MAX_FRAMES)] | None = None
    protocol: str | None = None
    match_distance: Annotated[float, Limits(1e-9, 10**9)] | None = None
    labelled_frames: str | None = None
    detections: Path | None = None
    shift_frames: int | None = None
    class_map: str | None = None
    detector: Axis = NO_AXIS  # of one at most
    trackers: Axis = NO_AXIS
    embedders: Axis = NO_AXIS
    costs: Axis = NO_AXIS
    posts: Axis = NO_AXIS
    public_filters: Axis = NO_AXIS
    strides: tuple[Annotated[int, Limits(1, 10**6)], ...] = (1,)
    dropouts: tuple[Annotated[float, Limits(0, 0.99)], ...] = (0.0,)
    jitters: tuple[Annotated[float, Limits(0, 1)], ...] = (0.0,)
    camera: Literal["flow", "ecc", "none"] = "flow"
    controls: bool = True
    tune: Annotated[int, Limits(0, 10**6)] = 0
    seed: Annotated[int, Limits(0, 2**63 - 1)] = 0
    baseline: str | None = None
    fail_below: Annotated[float, Limits(0)] | None = None
    plugins: tuple[Path, ...] = ()
    device: str = "auto"
    jobs: Annotated[int, Limits(0, 1024)] | None = None
    timeout: Annotated[float, Limits(1)] = TIMEOUT_SECONDS
    scheduler: str | None = None
    out: Path | None = None
    add: bool = False
    file: Path | None = None

    def __post_init__(self) -> None:
        if self.fail_below is not None and not (self.baseline or self.add):
            raise InputError("--fail-below measures from a row. Name that with --baseline.")
        if self.shift_frames and self.detector:
            raise InputError("--shift-frames applies to files of detections, not to a detector.")
        if self.class_map and not self.detections:
            raise InputError(
                "--class-map applies to the files of --detections. Name them, even if they are det/det.txt."
            )

    @property
    def conditions(self) -> list[Condition]:
        return [Condition(*values) for values in product(self.strides, self.dropouts, self.jitters)]

    @classmethod
    def option_names(cls) -> set[str]:
        return {item.name for item in fields(cls)} - {"data", "file"}

    @property
    def names(self) -> Names:
        """The SPEC or the Python object that each of the user's own names stands for."""
        return {(kind, name): one for axis, kind in AXES.items() for name, one in getattr(self, axis).meanings.items()}

    @property
    def is_plain_text(self) -> bool:
        """Whether a file can hold it."""
        return all(isinstance(value, str) for value in (self.data, *self.names.values()))

    def settings(self) -> dict[str, Any]:
        """The options that decide the results, as plain values."""
        values = {item.name: _plain(getattr(self, item.name)) for item in fields(self) if item.name not in _PRACTICAL}
        values["data"] = self.data if isinstance(self.data, str) else None
        if isinstance(values["detector"], list):
            values["detector"] = self.detector.only
        return values


_TYPES = {item.name: item.type for item in fields(Experiment)}
_WRAPPERS = (tuple, Union, UnionType)  # around the type of one value


def flags_as_keywords(function: Callable[P, T]) -> Callable[P, T]:
    """Lets a keyword be spelt in the singular, as its flag is, and offers the nearest one for a mistyped one."""
    known = inspect.signature(function).parameters

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        return function(*arguments, **by_name(options, known))

    return call


def locate_data(data: Any, folder: Path) -> Any:
    if not isinstance(data, str | os.PathLike):
        return data
    path = _full_path(data, folder)
    if data != "demo" and os.path.exists(path):  # noqa: PTH110
        return str(path)
    return locate(data, folder) if isinstance(data, str) and "=" in data else str(data)


def by_name(options: Mapping[str, Any], known: Iterable[str]) -> dict[str, Any]:
    """The options that are not None, under their own names. A key may be spelt as its flag is, or in the plural."""
    named: dict[str, Any] = {}
    for key, value in options.items():
        word = str(key).replace("-", "_")
        if (name := next((name for name in (word, f"{word}s", word.removesuffix("s")) if name in known), None)) is None:
            raise InputError(f"There is no option {key!r}. {suggest(word, known)}")
        if value is not None and name in named:
            raise InputError(f"The option {name!r} is set twice.")
        named |= {} if value is None else {name: value}
    return named


def convert(options: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Check values as those of a SPEC are checked. One value may stand for a list."""
    converted: dict[str, Any] = {}
    for name, value in options.items():
        declared, is_list = _TYPES[name], isinstance(value, Iterable) and not isinstance(value, str | Mapping)
        if name in AXES:
            converted |= {name: axis} if (axis := read_axis(AXES[name], value, folder)) else {}
            continue
        is_axis = get_origin(declared) is tuple
        option = read_option(name, get_args(declared)[0] if get_origin(declared) in _WRAPPERS else declared)
        if is_list and not is_axis:
            raise InputError(f"The option {name!r} takes one value, not {value!r}.")
        values = [option.checked(one, "A comparison") for one in (value if is_list else [value])]
        values = [_full_path(one, folder) if option.type is Path else one for one in values]
        if values:
            converted[name] = tuple(dict.fromkeys(values)) if is_axis else values[0]
    return converted


def _full_path(path: str | os.PathLike[str], folder: Path) -> Path:
    """pathlib would raise for an unknown ``~user``, and could remove ``..`` only by following links."""
    return Path(os.path.abspath(folder / os.path.expanduser(path)))  # noqa: PTH100, PTH111


def _plain(value: Any) -> Any:
    if isinstance(value, Axis):
        return value.as_given()
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value
