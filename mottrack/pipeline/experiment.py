"""What to compare: the options of `compare`, from flags, keywords or a TOML file."""

import inspect
import os
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import wraps
from itertools import product
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

import tomli_w

from mottrack.data.files import read_text, safe_name
from mottrack.data.limits import MAX_FRAMES
from mottrack.errors import InputError, suggest
from mottrack.pipeline.worker import TIMEOUT_SECONDS
from mottrack.plugin.options import Limits, read_option
from mottrack.plugin.spec import locate
from mottrack.records import Condition

P = ParamSpec("P")
T = TypeVar("T")

FORMAT = 1
REPEAT_FILE = "repeat.toml"
DEFAULT_TRIALS = 50
DATA_OPTIONS = ("data", "sequences", "split", "fps", "protocol", "length", "labelled_frames", "match_distance")
_PRACTICAL = ("jobs", "timeout", "scheduler", "out", "file")  # where and how it runs, which changes no result


@dataclass(frozen=True)
class Experiment:
    """Every option of a comparison, as `compare` describes them. `file` is the one that it was read from."""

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
    detector: str | None = None
    trackers: tuple[str, ...] = ()
    embedders: tuple[str, ...] = ()
    costs: tuple[str, ...] = ()
    posts: tuple[str, ...] = ()
    public_filters: tuple[str, ...] = ()
    strides: tuple[Annotated[int, Limits(1, 10**6)], ...] = (1,)
    dropouts: tuple[Annotated[float, Limits(0, 0.99)], ...] = (0.0,)
    jitters: tuple[Annotated[float, Limits(0, 1)], ...] = (0.0,)
    camera: Literal["flow", "ecc", "none"] = "flow"
    controls: bool = True
    tune: Annotated[int, Limits(0, 10**6)] = 0
    seed: Annotated[int, Limits(0, 2**63 - 1)] = 0
    plugins: tuple[Path, ...] = ()
    device: str = "auto"
    jobs: Annotated[int, Limits(0, 1024)] | None = None
    timeout: Annotated[float, Limits(1)] = TIMEOUT_SECONDS
    scheduler: str | None = None
    out: Path | None = None
    file: Path | None = None

    def __post_init__(self) -> None:
        if self.detections and self.detector:
            raise InputError("Give either --detections or --detector, not both.")
        if self.shift_frames and self.detector:
            raise InputError("--shift-frames applies to files of detections, not to a detector.")
        if self.class_map and not self.detections:
            raise InputError(
                "--class-map applies to the files of --detections. Name them, even if they are det/det.txt."
            )

    @property
    def conditions(self) -> list[Condition]:
        return [Condition(*values) for values in product(self.strides, self.dropouts, self.jitters)]

    def settings(self) -> dict[str, Any]:
        """The options that decide the results, as plain values."""
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        values["data"] = self.data if isinstance(self.data, str) else None
        return {name: _plain(value) for name, value in values.items() if name not in _PRACTICAL}

    def to_toml(self) -> str:
        return tomli_w.dumps({"format": FORMAT} | {k: v for k, v in self.settings().items() if v is not None})


_TYPES = {item.name: item.type for item in fields(Experiment)}
_WRAPPERS = (tuple, Union, UnionType)  # around the type of one value


def flags_as_keywords(function: Callable[P, T]) -> Callable[P, T]:
    """Lets a keyword be spelt in the singular, as its flag is, and offers the nearest one for a mistyped one."""
    known = inspect.signature(function).parameters

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        return function(*arguments, **_by_name(options, known))  # type: ignore[call-arg]

    return call


def make_experiment(data: Any, **options: Any) -> Experiment:
    """`data` may be an experiment file. `options` then replace what it says; None stands for not given."""
    given = _convert(options, Path.cwd())
    if not is_experiment_file(data):
        return Experiment(_locate_data(data, Path.cwd()), **given)
    stored = _read(Path(data).expanduser())
    if given.keys() & {"detections", "detector"}:
        stored |= {"detections": None, "detector": None}
    return Experiment(**stored | given)


def is_experiment_file(data: Any) -> bool:
    return isinstance(data, str | os.PathLike) and Path(data).suffix.lower() == ".toml"


def default_folder(data: str) -> Path:
    """Where the command line writes without ``--out``."""
    path = Path(data).resolve()
    name = path.stem if path.is_file() else path.name
    return Path("runs", safe_name(f"{path.parent.name}-{name}" if path.name == REPEAT_FILE else name)).absolute()


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"The experiment file {path} does not exist.")
    text = read_text(path)
    try:
        stored = tomllib.loads(text)
        if (version := stored.pop("format", FORMAT)) != FORMAT:
            raise InputError(f"its format is {version!r}, and this version of mottrack reads format {FORMAT}.")
        data = stored.pop("data", None)
        folder = _convert({"folder": stored.pop("folder", ".")}, path.absolute().parent)["folder"]
        options = _convert(stored, folder)
        if not isinstance(data, str) or not data.strip():
            raise InputError('it must name its data, as in: data = "path/to/sequences"')
        return {"data": _locate_data(data, folder), "folder": folder, "file": path.absolute(), **options}
    except (tomllib.TOMLDecodeError, InputError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None


def _locate_data(data: Any, folder: Path) -> Any:
    if not isinstance(data, str | os.PathLike):
        return data
    path = _full_path(data, folder)
    if data != "demo" and os.path.exists(path):  # noqa: PTH110
        return str(path)
    return locate(data, folder) if isinstance(data, str) and "=" in data else str(data)


def _by_name(options: Mapping[str, Any], known: Iterable[str]) -> dict[str, Any]:
    """The options that are not None, under their own names. A key may be spelt as its flag is."""
    named: dict[str, Any] = {}
    for key, value in options.items():
        spellings = key.replace("-", "_"), key.replace("-", "_") + "s"
        if (name := next((name for name in spellings if name in known), None)) is None:
            raise InputError(f"There is no option {key!r}. {suggest(spellings[0], known)}")
        if value is not None and name in named:
            raise InputError(f"The option {name!r} is set twice.")
        named |= {} if value is None else {name: value}
    return named


def _convert(options: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Check names and values as those of a SPEC are checked. One value may stand for a list."""
    converted: dict[str, Any] = {}
    for name, value in _by_name(options, _TYPES.keys() - {"data", "file"}).items():
        declared, is_list = _TYPES[name], isinstance(value, Iterable) and not isinstance(value, str | Mapping)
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
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value
