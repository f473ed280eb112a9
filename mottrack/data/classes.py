"""From the classes of a file or a detector to the labels of a sequence."""

import logging
import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mottrack.data.limits import MAX_CLASSES, MAX_LABEL
from mottrack.data.rows import Rows
from mottrack.data.sequence import ANY_OBJECT, Sequence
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


def distinct_classes(rows: Rows) -> tuple[list[Any], NDArray[np.int64]]:
    """The file's classes in order, as ints or names, and (N,) each row's index among them."""
    assert rows.classes is not None
    if rows.classes.dtype != object:
        values, indices = np.unique(rows.whole_numbers(rows.classes, "class", MAX_LABEL), return_inverse=True)
        return values.tolist(), indices
    names = sorted(set(rows.classes.tolist()))
    positions = {name: index for index, name in enumerate(names)}
    return names, np.fromiter(map(positions.__getitem__, rows.classes), np.int64, len(rows))


def name_classes(files: Iterable[Rows]) -> dict[int, str]:
    """Labels and names for the classes in a user's own ground truth. Numbers stay; names are numbered from 1."""
    found: set[Any] = set()
    for rows in files:
        if rows.classes is not None:
            if rows.classes.dtype != object:
                rows.refuse(rows.classes < 0, "the class is negative, where other rows have one.")
            found.update(distinct_classes(rows)[0])
            if len(found) > MAX_CLASSES:
                raise InputError(
                    f"{rows.path} has more than {MAX_CLASSES:,} classes. If that column holds no classes, use "
                    "--protocol classless."
                )
    if all(isinstance(value, int) for value in found):
        if found in (set(), {0}, {1}):
            return {next(iter(found), 1): ANY_OBJECT[1]}
        return {value: str(value) for value in sorted(found)}
    spellings = {_plain(value): str(value) for value in sorted(found, key=str)}
    return dict(enumerate((spellings[key] for key in sorted(spellings)), 1))


def truth_labels(rows: Rows, sequence: Sequence) -> NDArray[np.int64]:
    """(N,) The labels of ground truth, all of whose classes must be known."""
    class_names = sequence.class_names
    if rows.classes is None or sequence.protocol == "classless":
        if len(sequence.scored_classes) > 1 and len(rows):
            raise InputError(f"{rows.path} has no classes, and the rest of the data has. Use --protocol classless.")
        return np.full(len(rows), sequence.scored_classes[0])
    values, indices = distinct_classes(rows)
    labels = _find_labels(values, class_names)[indices]
    rows.refuse(
        labels == UNKNOWN, lambda row: f"the class {values[indices[row]]!r} is not one of {_listed(class_names)}."
    )
    return labels


def predicted_labels(rows: Rows, sequence: Sequence, class_map: str | None = None) -> NDArray[np.int64]:
    """(N,) The labels of detections or results, `UNKNOWN` for classes that the sequence lacks."""
    names, scored = sequence.class_names, sequence.scored_classes
    if rows.classes is None or not len(rows):
        if len(scored) > 1 and len(rows):
            raise NoClassesError(
                f"{rows.path} has no classes, and {sequence.name} has {_listed({k: names[k] for k in scored})}. "
                "Put the class in column 8, or use --protocol classless."
            )
        return np.full(len(rows), scored[0] if scored else 1)
    numbered = rows.classes.dtype != object
    if (
        class_map is None
        and len(scored) == 1
        and (sequence.protocol == "classless" or _names_no_class(rows.classes, sequence))
    ):
        return np.full(len(rows), scored[0])
    values, indices = distinct_classes(rows)
    if class_map is not None:
        mapping = _parse_class_map(class_map, names)
        labels = np.array([mapping.get(_plain(value), UNKNOWN) for value in values])
        if (labels == UNKNOWN).all():
            problem = f"{rows.path} has the classes {', '.join(map(str, values[:20]))}, and --class-map lists none"
            # One video may well lack the listed classes, but numbers can never stand for names.
            if all(source.removeprefix("-").isdecimal() != numbered for source in mapping):
                raise InputError(f"{problem}. Write it as FILE_CLASS=DATA_CLASS, with the file's own on the left.")
            log.warning("%s, so all its boxes are left out.", problem)
        return labels[indices]
    if numbered:
        rows.refuse(rows.classes < 0, "the class is negative, where other rows have one.")
    if not names:
        return np.array(values)[indices] if numbered else indices + 1
    is_any_object = list(names.values()) == [ANY_OBJECT[1]]
    if is_any_object and len(values) == 1:
        return np.full(len(rows), scored[0])
    labels = _find_labels(values, names)
    if "truncation" not in rows.extra and (walker := match_class("person", {k: names[k] for k in scored})) is not None:
        labels[[_plain(value) == "person" for value in values]] = walker  # only in KITTI's own files is a person seated
    counts_from_zero = values[0] == 0 and 0 not in scored and sequence.file_format != "visdrone"
    none_fits = not np.isin(labels, scored if len(scored) == 1 else list(names)).any()
    if none_fits or counts_from_zero or is_any_object:
        raise InputError(
            f"{rows.path} has the classes {', '.join(map(str, values[:20]))}, and {sequence.name} has "
            f"{_listed({k: names[k] for k in scored})}. Say which is which, as in --class-map "
            f"{values[0]}={scored[0]}, or use --protocol classless."
        )
    if unknown := [str(value) for value, label in zip(values, labels, strict=True) if label == UNKNOWN]:
        count = int((labels[indices] == UNKNOWN).sum())
        log.warning(
            "%s: %d boxes are left out, since the data has no class %s.", rows.path, count, ", ".join(unknown[:20])
        )
    return labels[indices]


def _names_no_class(classes: NDArray[Any], sequence: Sequence) -> bool:
    """Programs call their only class 0 or 1 as they please, leave it -1 in some rows, or use the column otherwise."""
    if classes.dtype == object:
        return False
    free = [[value] for value in (0, 1) if value not in sequence.class_names or value in sequence.scored_classes]
    return bool((classes != np.floor(classes)).any()) or np.unique(classes[classes >= 0]).tolist() in free


def _parse_class_map(text: str, names: Mapping[int, str]) -> dict[str, int]:
    """``0=car,2=bus``: the file's classes on the left, the data's on the right."""
    mapping = {}
    for item in text.split(","):
        source, equals, target = (part.strip() for part in item.partition("="))
        if not equals:
            raise InputError(f"Write the class map as FILE_CLASS=DATA_CLASS,...; {item!r} has no '='.")
        label = int(_find_labels([target], names)[0]) if names or not target.isdecimal() else int(target)
        if label == UNKNOWN:
            raise InputError(f"The data has no class {target!r}. {suggest(target, names.values())}")
        mapping[_plain(source)] = label
    return mapping


def _find_labels(values: list[Any], names: Mapping[int, str]) -> NDArray[np.int64]:
    """The labels of a file's classes. A number is first taken for a label, and text for a name."""
    numbers = {str(label): label for label in names}
    labels = []
    for value, named in zip(values, match_classes(map(str, values), names), strict=True):
        by_number = named is None or (isinstance(value, int) and value in names)
        labels.append(numbers.get(str(value), UNKNOWN) if by_number else named)
    return np.array(labels, np.int64)


def _plain(name: object) -> str:
    text = unicodedata.normalize("NFKC", str(name)).casefold()
    return " ".join(re.sub(r"_|(?<=\w)-(?=\w)", " ", text).split())


def _listed(names: Mapping[int, str]) -> str:
    return ", ".join(name if name == str(label) else f"{label} ({name})" for label, name in list(names.items())[:20])
