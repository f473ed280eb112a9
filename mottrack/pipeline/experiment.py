"""What to compare: the options of `compare`, from flags, keywords or a TOML file."""

import math
import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from pathlib import Path
from types import NoneType
from typing import Any, get_args, get_origin

import tomli_w

from mottrack.data.files import read_text, safe_name
from mottrack.data.limits import MAX_FRAMES
from mottrack.errors import InputError, suggest
from mottrack.plugin.spec import locate

FORMAT = 1
REPEAT_FILE = "repeat.toml"
_PRACTICAL = ("jobs", "scheduler", "out", "file")  # where and how it runs, which changes no result
CAMERAS = ("flow", "ecc", "none")

# The lowest and highest value of each numeric option.
_LIMITS = {
    "strides": (1, 10**6), "dropouts": (0, 0.99), "jitters": (0, 1), "seed": (0, 2**63 - 1), "tune": (0, 10**6),
    "jobs": (0, 1024), "length": (1, MAX_FRAMES), "fps": (1e-6, 1e6),
}  # fmt: skip
_KINDS: dict[type, tuple[Any, str]] = {
    str: (str, "text"),
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    bool: (bool, "true or false"),
    Path: (str | os.PathLike, "a path"),
}


@dataclass(frozen=True)
class Experiment:
    """Every option of a comparison. The tuples from `trackers` on are the axes of its grid.

    Attributes:
        data: A path, ``"demo"``, a dataset SPEC, or a list of `Sequence` objects.
        folder: What relative paths, those inside SPECs too, start from.
        dropouts: Shares of the detections to remove at random.
        jitters: Noise to add to each side of a detection, as a share of its size.
        controls: Whether embedders are joined by the three reference rows.
        tune: Trials of a cross-validated search for each row.
        jobs: Worker processes: by default one for each core, up to 8. 0 runs everything in this process.
        scheduler: The address of a Dask scheduler.
        file: The experiment file that it was read from.
    """

    data: Any
    folder: Path = field(default_factory=Path.cwd)
    sequences: tuple[str, ...] = ()
    split: str = "all"
    fps: float | None = None
    length: int | None = None
    protocol: str | None = None
    detections: Path | None = None
    shift_frames: int = 0
    class_map: str | None = None
    detector: str | None = None
    trackers: tuple[str, ...] = ()
    embedders: tuple[str, ...] = ()
    costs: tuple[str, ...] = ()
    posts: tuple[str, ...] = ()
    public_filters: tuple[str, ...] = ()
    strides: tuple[int, ...] = (1,)
    dropouts: tuple[float, ...] = (0.0,)
    jitters: tuple[float, ...] = (0.0,)
    camera: str = "flow"
    controls: bool = True
    tune: int = 0
    seed: int = 0
    plugins: tuple[Path, ...] = ()
    device: str = "auto"
    jobs: int | None = None
    scheduler: str | None = None
    out: Path | None = None
    file: Path | None = None

    def __post_init__(self) -> None:
        if self.detections and self.detector:
            raise InputError("Give either --detections or --detector, not both.")
        if (self.shift_frames or self.class_map) and not self.detections:
            raise InputError("--shift-frames and --class-map apply to the files of --detections, and none are given.")
        if self.camera not in CAMERAS:
            raise InputError(f"There is no camera method {self.camera!r}. {suggest(self.camera, CAMERAS)}")

    def settings(self) -> dict[str, Any]:
        """The options that decide the results, as plain values."""
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        values["data"] = self.data if isinstance(self.data, str) else None
        return {name: _plain(value) for name, value in values.items() if name not in _PRACTICAL}

    def to_toml(self) -> str:
        return tomli_w.dumps({"format": FORMAT} | {k: v for k, v in self.settings().items() if v is not None})


_TYPES = {item.name: item.type for item in fields(Experiment)}


def make_experiment(data: Any, options: Mapping[str, Any]) -> Experiment:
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


def _convert(options: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Check names and types. A name may be spelt as its flag is, and one value may stand for a list."""
    converted: dict[str, Any] = {}
    for key, value in options.items():
        name = key.replace("-", "_")
        name = f"{name}s" if f"{name}s" in _TYPES else name
        if name not in _TYPES or name in ("data", "file"):
            raise InputError(f"There is no option {key!r}. {suggest(name, _TYPES)}")
        if value is None:
            continue
        if name in converted:
            raise InputError(f"The option {name!r} is set twice.")
        declared = _TYPES[name]
        kind = next((part for part in get_args(declared) if part is not NoneType), declared)
        if get_origin(declared) is not tuple:
            converted[name] = _convert_value(name, value, kind, folder)
            continue
        values = list(value) if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else [value]
        if values:
            converted[name] = tuple(dict.fromkeys(_convert_value(name, item, kind, folder) for item in values))
    return converted


def _convert_value(name: str, value: Any, kind: Any, folder: Path) -> Any:
    accepted, description = _KINDS[kind]
    if not isinstance(value, accepted) or (isinstance(value, bool) and kind is not bool):
        raise InputError(f"The option {name!r} takes {description}, not {value!r}.")
    if "\0" in str(value):
        raise InputError(f"The option {name!r} holds a zero byte.")
    low, high = _LIMITS.get(name, (-math.inf, math.inf))
    if kind in (int, float) and not low <= value <= high:
        raise InputError(f"The option {name!r} takes values from {low:,} to {high:,}, not {value}.")
    return _full_path(value, folder) if kind is Path else kind(value)


def _full_path(path: str | os.PathLike[str], folder: Path) -> Path:
    """pathlib would raise for an unknown ``~user``, and could remove ``..`` only by following links."""
    return Path(os.path.abspath(folder / os.path.expanduser(path)))  # noqa: PTH100, PTH111


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value
