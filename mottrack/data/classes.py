"""From the classes of a file or a detector to the labels of a sequence."""

import logging
import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mottrack.data.limits import MAX_CLASSES, MAX_LABEL
from mottrack.data.locating import is_from_run
from mottrack.data.parsed import ParsedFile
from mottrack.data.sequence import ANY_OBJECT, Sequence
from mottrack.data.text_table import is_number
from mottrack.errors import InputError, suggest

log = logging.getLogger(__name__)

UNKNOWN = -1
# Names that detection and tracking data sets give to one kind of object.
_SYNONYM_GROUPS = (
    ("person", "pedestrian", "people", "human", "dancer"),
    ("motorcycle", "motorbike", "motor"),
    ("airplane", "aeroplane"),
)
_SYNONYMS = {name: group for group in _SYNONYM_GROUPS for name in group} | {"person sitting": ("person",)}


class NamedClasses(dict[int, str]):
    """The classes of labels that give only names. The numbers are made up here, so a file cannot mean them."""


class NoClassesError(InputError):
    """A file without classes, for data that has several."""


def match_classes(wanted: Iterable[str], names: Mapping[int, str]) -> list[int | None]:
    """For each name, the label that has it: as written, in another case or spacing, or else as a synonym."""
    in_order = list(reversed(list(names.items())))  # so that the first of two equal names wins
    exact = {name: label for label, name in in_order}
    plain = {_plain(name): label for label, name in in_order}

    def match(name: str) -> int | None:
        words = (_plain(name), *_SYNONYMS.get(_plain(name), ()))
        return exact.get(name, next((plain[word] for word in words if word in plain), None))

    return [match(name) for name in wanted]


def match_class(name: str, names: Mapping[int, str]) -> int | None:
    """The label with this name, or failing that with a synonym."""
    return match_classes([name], names)[0]


def distinct_classes(parsed: ParsedFile) -> tuple[list[Any], NDArray[np.int64]]:
    """The file's classes in order, as ints or names, and (N,) each row's index among them."""
    assert parsed.classes is not None
    if parsed.classes.dtype != object:
        values, indices = np.unique(parsed.whole_numbers(parsed.classes, "class", MAX_LABEL), return_inverse=True)
        return values.tolist(), indices
    names = sorted(set(parsed.classes.tolist()))
    positions = {name: index for index, name in enumerate(names)}
    return names, np.fromiter(map(positions.__getitem__, parsed.classes), np.int64, len(parsed))


def name_classes(files: Iterable[ParsedFile]) -> dict[int, str]:
    """Labels and names for the classes in a user's own ground truth. Numbers stay; names are numbered from 1."""
    found: set[Any] = set()
    for parsed in files:
        if parsed.classes is not None:
            if parsed.classes.dtype != object:
                parsed.refuse(parsed.classes < 0, "the class is negative, where other rows have one.")
            found.update(distinct_classes(parsed)[0])
            if len(found) > MAX_CLASSES:
                raise InputError(
                    f"{parsed.path} has more than {MAX_CLASSES:,} classes. If that column holds no classes, use "
                    "--protocol classless."
                )
    if all(isinstance(value, int) for value in found):
        if found in (set(), {0}, {1}):
            return {next(iter(found), 1): ANY_OBJECT[1]}
        return {value: str(value) for value in sorted(found)}
    spellings = {_plain(value): str(value) for value in sorted(found, key=str)}
    names = dict(enumerate((spellings[key] for key in sorted(spellings)), 1))
    return names if any(map(is_number, names.values())) else NamedClasses(names)


def truth_labels(parsed: ParsedFile, sequence: Sequence) -> NDArray[np.int64]:
    """(N,) The labels of ground truth, all of whose classes must be known."""
    class_names = sequence.class_names
    if parsed.classes is None or sequence.protocol == "classless":
        if len(sequence.scored_classes) > 1 and len(parsed):
            raise InputError(f"{parsed.path} has no classes, and the rest of the data has. Use --protocol classless.")
        return np.full(len(parsed), sequence.scored_classes[0])
    values, indices = distinct_classes(parsed)
    labels = _find_labels(values, class_names)[indices]
    parsed.refuse(
        labels == UNKNOWN, lambda row: f"the class {values[indices[row]]!r} is not one of {_listed(class_names)}."
    )
    return labels


def predicted_labels(parsed: ParsedFile, sequence: Sequence, class_map: str | None = None) -> NDArray[np.int64]:
    """(N,) The labels of detections or results, `UNKNOWN` for classes that the sequence lacks."""
    names, scored = sequence.class_names, sequence.scored_classes
    if parsed.classes is None or not len(parsed):
        if len(scored) > 1 and len(parsed):
            raise NoClassesError(
                f"{parsed.path} has no classes, and {sequence.name} has {_listed({k: names[k] for k in scored})}. "
                "Put the class in column 8, or use --protocol classless."
            )
        return np.full(len(parsed), scored[0] if scored else 1)
    numbered = parsed.classes.dtype != object
    if (
        class_map is None
        and len(scored) == 1
        and (sequence.protocol == "classless" or _names_no_class(parsed.classes, sequence))
    ):
        return np.full(len(parsed), scored[0])
    values, indices = distinct_classes(parsed)
    if class_map is not None:
        mapping = _parse_class_map(class_map, names)
        labels = np.array([mapping.get(_plain(value), UNKNOWN) for value in values])
        if (labels == UNKNOWN).all():
            problem = f"{parsed.path} has the classes {', '.join(map(str, values[:20]))}, and --class-map lists none"
            # One video may well lack the listed classes, but numbers can never stand for names.
            if all(source.removeprefix("-").isdecimal() != numbered for source in mapping):
                raise InputError(f"{problem}. Write it as FILE_CLASS=DATA_CLASS, with the file's own on the left.")
            log.warning("%s, so all its boxes are left out.", problem)
        return labels[indices]
    if numbered:
        parsed.refuse(parsed.classes < 0, "the class is negative, where other rows have one.")
    if not names:
        return np.array(values)[indices] if numbered else indices + 1
    is_any_object = list(names.values()) == [ANY_OBJECT[1]]
    if is_any_object and len(values) == 1:
        return np.full(len(parsed), scored[0])
    if not numbered and parsed.format != "kitti":  # only in KITTI's own files is a person seated, and no pedestrian
        names = {label: name for label, name in names.items() if name != "person" or label in scored}
    labels = _find_labels(values, names)
    counts_from_zero = values[0] == 0 and 0 not in scored and sequence.file_format != "visdrone"
    none_fits = not np.isin(labels, scored if len(scored) == 1 else list(names)).any()
    means_others = numbered and isinstance(names, NamedClasses) and not _knows_numbering(parsed.path, values, sequence)
    if none_fits or counts_from_zero or is_any_object or means_others:
        example = "NUMBER=NAME,NUMBER=NAME" if means_others else f"{values[0]}={scored[0]}"
        raise InputError(
            f"{parsed.path} has the classes {', '.join(map(str, values[:20]))}, and {sequence.name} has "
            f"{_listed({k: names[k] for k in scored})}. Say which is which, as in --class-map "
            f"{example}, or use --protocol classless."
        )
    if unknown := [str(value) for value, label in zip(values, labels, strict=True) if label == UNKNOWN]:
        count = int((labels[indices] == UNKNOWN).sum())
        log.warning(
            "%s: %d boxes are left out, since the data has no class %s.", parsed.path, count, ", ".join(unknown[:20])
        )
    return labels[indices]


def _knows_numbering(path: Path, numbers: list[int], sequence: Sequence) -> bool:
    """A stored run's files do. So do those that use just the numbers that TrackEval gives to a benchmark's classes."""
    is_benchmarks = sequence.file_format in ("kitti", "bdd100k") and set(numbers) <= set(sequence.scored_classes)
    return is_benchmarks or is_from_run(path)


def _names_no_class(classes: NDArray[Any], sequence: Sequence) -> bool:
    """Programs call their only class 0 or 1 as they please, leave it -1 in some rows, or use the column otherwise."""
    if classes.dtype == object:
        return False
    free = [[value] for value in (0, 1) if value not in sequence.class_names or value in sequence.scored_classes]
    return bool((classes != np.floor(classes)).any()) or np.unique(classes[classes >= 0]).tolist() in free


def _parse_class_map(text: str, names: Mapping[int, str]) -> dict[str, int]:
    """``0=car,2=bus``: the file's classes on the left, the data's on the right."""
    mapping = {}
    items = [[part.strip() for part in item.partition("=")] for item in text.split(",")]
    for (source, equals, target), found in zip(items, _find_labels([item[2] for item in items], names), strict=True):
        if not equals:
            raise InputError(f"Write the class map as FILE_CLASS=DATA_CLASS,...; {source!r} has no '='.")
        label = int(found if names or not target.isdecimal() else target)
        if label == UNKNOWN:
            raise InputError(f"The data has no class {target!r}. {suggest(target, names.values())}")
        mapping[_plain(source)] = label
    return mapping


def _find_labels(values: list[Any], names: Mapping[int, str]) -> NDArray[np.int64]:
    """The labels of a file's classes. A number is first taken for a label, and text for a name."""
    labels = {value: value for value in values if isinstance(value, int) and value in names}
    if others := [value for value in values if value not in labels]:
        numbers = {str(label): label for label in names}
        for value, label in zip(others, match_classes(map(str, others), names), strict=True):
            labels[value] = numbers.get(str(value), UNKNOWN) if label is None else label
    return np.array([labels[value] for value in values], np.int64)


@lru_cache(maxsize=4 * MAX_CLASSES, typed=True)
def _plain(name: object) -> str:
    text = unicodedata.normalize("NFKC", str(name)).casefold()
    return " ".join(re.sub(r"_|(?<=\w)-(?=\w)", " ", text).split())


def _listed(names: Mapping[int, str]) -> str:
    return ", ".join(name if name == str(label) else f"{label} ({name})" for label, name in list(names.items())[:20])
