"""All that one call of `compare` asks for: an experiment for each data set and each source of detections."""

import os
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import tomli_w

from mottrack.data.files import read_text, safe_name
from mottrack.data.locating import MissingFileError, find_file
from mottrack.data.sequence import Sequence
from mottrack.errors import InputError
from mottrack.pipeline.axis import read_axis
from mottrack.pipeline.experiment import DATA_OPTIONS, Experiment, by_name, convert, locate_data
from mottrack.plugin.datasets import find_data
from mottrack.plugin.registry import load_registry

FORMAT = 1
REPEAT_FILE = "repeat.toml"
_SOURCES = ("detections", "detector")
_SPLIT_FOLDERS = ("train", "val", "test", "training", "testing")
_OWN_OPTIONS = ("name", "path", *DATA_OPTIONS[1:], *_SOURCES, "shift_frames", "class_map")  # of one data set


@dataclass(frozen=True)
class Part:
    """One experiment of a study.

    Attributes:
        name: The folder of its tracks inside ``tracks``. Empty if it is the only part.
        dataset: The name of its data.
        detector: That of its detections, if its data has several.
    """

    experiment: Experiment
    name: str = ""
    dataset: str | None = None
    detector: str | None = None


def make_study(data: Any, **options: Any) -> list[Part]:
    """`data` may be an experiment file. `options` then replace what it says; None stands for not given.

    The parts differ only in their data and detections.
    """
    given = by_name(options, Experiment.option_names())
    given = {key: list(value) if isinstance(value, Iterator) else value for key, value in given.items()}
    if not is_experiment_file(data):
        return _parts(data, Path.cwd(), given, {})
    path = Path(data).expanduser()
    if not path.is_file():
        raise InputError(f"The experiment file {path} does not exist.")
    text = read_text(path)
    convert(_without_sources(given), Path.cwd())  # so that the file is not blamed for a flag
    try:
        stored = tomllib.loads(text)
        if (version := stored.pop("format", FORMAT)) != FORMAT:
            raise InputError(f"its format is {version!r}, and this version of mottrack reads format {FORMAT}.")
        if not isinstance(data := stored.pop("data", None), str | list | dict) or not data:
            raise InputError('it must name its data, as in: data = "path/to/sequences"')
        folder = convert({"folder": stored.pop("folder", ".")}, path.absolute().parent)["folder"]
        parts = _parts(data, folder, by_name(stored, Experiment.option_names()), given)
    except (tomllib.TOMLDecodeError, InputError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None
    return [replace(part, experiment=replace(part.experiment, file=path.absolute())) for part in parts]


def is_experiment_file(data: Any) -> bool:
    return isinstance(data, str | os.PathLike) and Path(data).suffix.lower() == ".toml"


def default_folder(data: Iterable[str]) -> Path:
    """Where the command line writes without ``--out``."""
    paths = [Path(one).resolve() for one in data]
    names = [path.stem if path.is_file() else path.name for path in paths]
    names = [
        f"{path.parent.name}-{name}" if path.name == REPEAT_FILE else name
        for path, name in zip(paths, names, strict=True)
    ]
    return Path("runs", safe_name("+".join(names))).absolute()


def to_toml(parts: list[Part]) -> str | None:
    """The experiment file that repeats the study. None if it has objects that only Python can give."""
    if not all(part.experiment.is_plain_text for part in parts):
        return None
    settings = [
        {key: value for key, value in part.experiment.settings().items() if value is not None} for part in parts
    ]
    first = parts[0].experiment
    if len(parts) > 1 or [parts[0].dataset] != _titles([{"path": first.data}], [first.split]):
        entries = [
            {"name": part.dataset or "", "path": own["data"], **{key: own[key] for key in _OWN_OPTIONS if key in own}}
            for part, own in zip(parts, settings, strict=True)
        ]
        settings[0] = {key: value for key, value in settings[0].items() if key not in _OWN_OPTIONS} | {"data": entries}
    return tomli_w.dumps({"format": FORMAT, **settings[0]})


def _parts(data: Any, folder: Path, common: Mapping[str, Any], flags: Mapping[str, Any]) -> list[Part]:
    """A data set's own options replace the `common` ones, and `flags` replace both."""
    entries = [entry | {"path": locate_data(entry["path"], folder)} for entry in _entries(data)]
    experiments = [_experiments(entry, folder, common, flags) for entry in entries]
    by_dataset: dict[str | None, list[Experiment]] = defaultdict(list)
    for title, own in zip(_titles(entries, [own[0].split for own in experiments]), experiments, strict=True):
        by_dataset[title] += _with_files(own) if len(entries) > 1 else own
    parts = []
    for dataset, own in by_dataset.items():
        sources = [(one.detector.only,) if one.detector else Path(one.detections or "public").parts for one in own]
        for experiment, detector in zip(own, _last_parts(sources) if len(own) > 1 else [None], strict=True):
            words = (dataset if len(by_dataset) > 1 else None), detector
            parts.append(Part(experiment, "@".join(map(safe_name, filter(None, words))), dataset, detector))
    if len({part.name for part in parts}) < len(parts):
        raise InputError("The same data and detections are given twice. To compare two views of them, name each.")
    meanings: dict[tuple[str, str], Any] = {}
    for (kind, name), meaning in (item for part in parts for item in part.experiment.names.items()):
        if meanings.setdefault((kind, name), meaning) != meaning:
            raise InputError(f"Two {kind}s are called {name}. Give each a name of its own.")
    return parts


def _experiments(
    entry: Mapping[str, Any], folder: Path, common: Mapping[str, Any], flags: Mapping[str, Any]
) -> list[Experiment]:
    """One for each source of detections. The most particular options that name any source name them all."""
    own = {key: value for key, value in entry.items() if key not in ("name", "path")}
    layers = [(common, folder), (own, folder), (flags, Path.cwd())]
    values: dict[str, Any] = {"folder": folder}
    sources: list[dict[str, Any]] = [{}]
    for options, start in layers:
        values |= convert(_without_sources(options), start)
        sources = list(_sources(options, start)) or sources
    return [Experiment(entry["path"], **values, **source) for source in sources]


def _entries(data: Any) -> Iterator[dict[str, Any]]:
    """Each data set's ``path``, its ``name`` if it is given one, and its own options."""
    if isinstance(data, Mapping):
        items = [{**(one if isinstance(one, Mapping) else {"path": one}), "name": name} for name, one in data.items()]
    else:
        given = list(data) if isinstance(data, Iterable) and not isinstance(data, str) else [data]
        sets = [given] if all(isinstance(one, Sequence) for one in given) else given
        items = [dict(one) if isinstance(one, Mapping) else {"path": one} for one in sets]
    for item in items:
        entry = by_name(item, _OWN_OPTIONS)
        path = entry.get("path")
        if not isinstance(path, str | os.PathLike | Sequence | list) or not str(path).strip():
            raise InputError(f'A data set needs a path, as in: path = "path/to/sequences". This one is {item!r}.')
        if is_experiment_file(path):
            raise InputError(f"{path} is an experiment file, and cannot be one data set among others.")
        yield entry


def _without_sources(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key not in _SOURCES}


def _sources(options: Mapping[str, Any], folder: Path) -> Iterator[dict[str, Any]]:
    """The converted options of each folder of detections and each detector."""
    files = options.get("detections") or []
    for one in files if isinstance(files, list | tuple) else [files]:
        yield convert({"detections": one}, folder)
    if options.get("detector") is not None:
        yield from ({"detector": one} for one in read_axis("detector", options["detector"], folder).split())


def _with_files(experiments: list[Experiment]) -> list[Experiment]:
    """Among several data sets, a folder of detections goes to those that it has files for."""
    if sum(bool(one.detections) for one in experiments) < 2:
        return experiments
    first = experiments[0]
    sequences = find_data(first.data, sequences=first.sequences, registry=load_registry(first.plugins))[1]

    def has_file(folder: Path, sequence: Sequence) -> bool:
        try:
            return bool(find_file(folder, sequence))
        except MissingFileError:
            return False

    fitting = [one for one in experiments if not one.detections or any(has_file(one.detections, s) for s in sequences)]
    return fitting or experiments


def _titles(entries: list[dict[str, Any]], splits: list[str]) -> list[str | None]:
    """The name that each data set was given, or else the end of its path, with its split."""
    paths = [
        Path(entry["path"]).parts if isinstance(entry["path"], str | os.PathLike) else (f"data {number}",)
        for number, entry in enumerate(entries, 1)
    ]
    titles: list[str | None] = []
    for entry, end, split in zip(entries, _last_parts(paths), splits, strict=True):
        is_nameless = len(entries) == 1 and not isinstance(entry["path"], str | os.PathLike)
        default = None if is_nameless else end if split == "all" else f"{end} {split}"
        titles.append(str(entry.get("name") or "") or default)
    return titles


def _last_parts(paths: list[tuple[Any, ...]]) -> list[Any]:
    """As few of each path's last parts as tell them apart. A folder called "train" says little without its parent."""
    for depth in count(1):
        ends = ["/".join(parts[-depth - (parts[-1] in _SPLIT_FOLDERS) :]) for parts in paths]
        if len(set(ends)) == len(set(paths)):
            break
    return ends
