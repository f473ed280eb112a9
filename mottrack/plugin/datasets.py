"""From DATA to sequences: finds the layout, then selects, splits and says what it found."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mottrack.data.boxes import BoxTable, ids_across_classes
from mottrack.data.files import list_folder, unpacked
from mottrack.data.rules import CLASSLESS
from mottrack.data.sequence import ANY_OBJECT, Sequence
from mottrack.errors import InputError, MottrackError, suggest
from mottrack.plugin.component import Component
from mottrack.plugin.registry import Registry, load_registry
from mottrack.plugin.spec import parse_spec
from mottrack.wording import listed

log = logging.getLogger(__name__)

# Tried in this order, from the most particular. Others come after them, so installing one changes no result.
FIRST_LAYOUTS = ("mots", "mot", "visdrone", "kitti", "coco-video", "bdd100k", "files", "footage")

# For each thing that a component may need of the data: its name in a message, and the attribute that holds it.
_INPUTS = {
    **dict.fromkeys(("pictures", "image", "warp"), ("pictures", "pictures")),
    "public": ("public detections (det/det.txt)", "has_public"),
    "truth": ("ground truth", "has_truth"),
}

Data = str | Path | Sequence | Iterable[Sequence]


def open_data(
    data: Data,
    *,
    sequences: str | Iterable[str] = (),
    split: str = "all",
    registry: Registry | None = None,
    fps: float | None = None,
    protocol: str | None = None,
    length: int | None = None,
    labelled_frames: str | None = None,
    match_distance: float | None = None,
    shift_public: int = 0,
    needs_pictures: bool = True,
) -> list[Sequence]:
    """Open a path, a dataset's SPEC such as ``demo`` or ``mot:path=DIR,first_frame=0``, or ready-made sequences.

    Args:
        sequences: Glob patterns for the names to keep.
        split: ``all``, ``train-half`` or ``val-half``.
        registry: From `load_registry`, to use plugin files.
        fps: Replaces the data's frame rate.
        protocol: Replaces the layout's choice. ``classless`` works with every layout.
        length: The number of frames, for labels that do not state it.
        labelled_frames: Which frames were labelled, if not all: ``all``, ``present`` or ``FIRST-LAST``.
        match_distance: For labels that are points, the distance in pixels within which two match.
        shift_public: Added to the frame numbers of the data's own detections.
        needs_pictures: False for scoring, which is indifferent to missing pictures.
    """
    layout, found = find_data(
        data,
        sequences=sequences,
        registry=registry,
        fps=fps,
        protocol=protocol,
        length=length,
        labelled_frames=labelled_frames,
    )
    if match_distance:
        found = [replace(one, rules=replace(one.rules, match_distance=match_distance)) for one in found]
    if shift_public:
        found = [replace(one, public_source=_shifted_public(one, shift_public)) for one in found]
    for one in found if needs_pictures else ():
        if one.pictures:
            one.pictures.verify(one.length)
    found = [one.part(split) for one in found]
    for sentence in describe_data(found, layout, mention_fps=needs_pictures):
        log.info("%s", sentence)
    return found


def find_data(
    data: Data,
    *,
    sequences: str | Iterable[str] = (),
    registry: Registry | None = None,
    fps: float | None = None,
    protocol: str | None = None,
    length: int | None = None,
    labelled_frames: str | None = None,
) -> tuple[str, list[Sequence]]:
    """The layout's name and the whole sequences, without the checks of pictures and the notices of `open_data`."""
    if isinstance(data, str | Path):
        layout, found = _load(data, registry or load_registry(), {"protocol": protocol, "length": length})
    else:
        layout, found = "given", [data] if isinstance(data, Sequence) else list(data)
    chosen = _select(found, [sequences] if isinstance(sequences, str) else list(sequences))
    if protocol == "classless":
        chosen = [_without_classes(one) for one in chosen]
    _check(chosen, layout, protocol)
    changes: dict[str, Any] = {"has_siblings": len(chosen) > 1}
    if fps is not None:
        changes |= {"fps": fps, "fps_assumed": False}
    return layout, [replace(one, **changes).with_labelled_frames(labelled_frames) for one in chosen]


def _load(data: str | Path, registry: Registry, hints: dict[str, Any]) -> tuple[str, list[Sequence]]:
    layouts = {component.entry.name: component for component in registry.components("dataset")}
    name = str(data).partition(":")[0]
    # A folder may be called like a layout; only the demo is meant by its bare name even then.
    if isinstance(data, str) and name in layouts and (data == "demo" or not os.path.lexists(data)):
        options: dict[str, Any] = parse_spec(data)[1]
        path = _resolve(options.pop("path")) if "path" in options else None
        if path is None and name in FIRST_LAYOUTS:
            raise InputError(f"{data} does not exist. To name the layout of a path, write {name}:path=PATH.")
        if not (found := _read(registry.find("dataset", name), path, hints, options)):
            raise InputError(f"{path} is not in the layout {name!r}: {layouts[name].entry.summary}")
        return name, found
    path = _resolve(data)
    order = [
        *(name for name in FIRST_LAYOUTS if name in layouts),
        *(name for name in layouts if name not in FIRST_LAYOUTS),
    ]
    for place in _with_only_children(path):
        for name in order:
            if found := _read(registry.find("dataset", name), place, hints, {}):
                return name, found
    inner = [folder.name for folder in list_folder(place) if folder.is_dir()]
    advice = f" Is the data in one of its folders ({', '.join(inner[:8])})?" if inner else ""
    raise InputError(f"{data} is in no known layout.{advice} `mottrack list` shows the layouts, as datasets.")


def _resolve(text: str | Path) -> Path:
    path = Path(os.path.abspath(Path(text).expanduser()))  # noqa: PTH100 - links keep their names, which name sequences
    if not path.exists():
        raise InputError(f"{text} does not exist.")
    return unpacked(path)


def _with_only_children(path: Path) -> Iterator[Path]:
    """Archives and downloads often wrap the data in a folder or two."""
    for _ in range(4):
        yield path
        entries = list_folder(path)
        if len(entries) != 1 or not entries[0].is_dir():
            return
        path = entries[0]


def _read(layout: Component, path: Path | None, hints: dict[str, Any], options: dict[str, Any]) -> list[Sequence]:
    taken = {name: value for name, value in hints.items() if value is not None and name in layout.options}
    choices = layout.options["protocol"].choices if "protocol" in taken else ()
    if choices and taken["protocol"] not in choices:
        del taken["protocol"]  # it may be another layout's
    read = layout.choose(taken | options).bind()
    try:
        found = list(read(path) or ())
        if not all(isinstance(one, Sequence) for one in found):
            raise TypeError("it must return a list of mottrack.data.sequence.Sequence")
    except (MottrackError, OSError):
        raise
    except Exception as error:
        raise layout.failure(error) from error
    return found


def _select(found: list[Sequence], patterns: list[str]) -> list[Sequence]:
    def matches(name: str, pattern: str) -> bool:
        return name == pattern or fnmatchcase(name, pattern)

    for pattern in patterns:
        if not any(matches(one.name, pattern) for one in found):
            raise InputError(f"No sequence matches {pattern!r}. {suggest(pattern, [one.name for one in found[:50]])}")
    return [one for one in found if not patterns or any(matches(one.name, pattern) for pattern in patterns)]


def _check(sequences: list[Sequence], layout: str, protocol: str | None) -> None:
    if not sequences:
        raise InputError("There are no sequences.")
    if twice := [name for name, count in Counter(one.name.casefold() for one in sequences).items() if count > 1]:
        raise InputError(f"Two sequences are named {twice[0]!r}.")
    labelled = {one.protocol: one.name for one in sequences if one.has_truth}
    if len(labelled) > 1:
        examples = ", ".join(f"{name} ({rules})" for rules, name in labelled.items())
        raise InputError(
            f"The sequences follow different protocols: {examples}. Choose with --sequences or --protocol."
        )
    if protocol not in (None, "auto") and labelled and protocol not in labelled:
        raise InputError(
            f"Data in the layout {layout!r} cannot be scored under the protocol {protocol!r}. See `mottrack describe "
            f"{layout}`."
        )


def _without_classes(sequence: Sequence) -> Sequence:
    if sequence.protocol == "classless":
        return sequence
    truth = partial(_merged_truth, sequence) if sequence.has_truth else None
    rules = replace(CLASSLESS, **{name: getattr(sequence.rules, name) for name in ("masks", "regions_first")})
    public = sequence.public_source and partial(_merged_public, sequence)
    file_format: Literal["mots", "mot"] = "mots" if rules.masks else "mot"
    return replace(
        sequence, class_names=ANY_OBJECT, scored_classes=(), rules=rules, truth_source=truth, public_source=public,
        file_format=file_format, first_frame=sequence.first_frame if sequence.file_format == file_format else 1,
    )  # fmt: skip


def _merged_truth(original: Sequence, merged: Sequence) -> BoxTable:
    truth = original.truth()
    truth = truth.select(np.isin(truth.labels, original.scored_classes) | truth.extra["region"])
    ids = ids_across_classes(truth.frames, truth.labels, truth.ids)
    return replace(truth, labels=np.ones_like(ids), ids=ids)


def _merged_public(original: Sequence, merged: Sequence) -> BoxTable:
    source = original.public_source
    table = source(merged) if callable(source) else source
    assert table is not None
    return replace(table, labels=np.ones_like(table.labels))


def _shifted_public(sequence: Sequence, shift: int) -> BoxTable | None:
    """Boxes that the shift moves past either end have no frame to be in, and are left out."""
    if (table := sequence.public()) is None:
        return None
    table = table.select((table.frames + shift >= 0) & (table.frames + shift < table.length))
    return replace(table, offsets=np.searchsorted(table.frames + shift, np.arange(table.length + 1)))


def require_inputs(who: str, needs: Iterable[str], sequences: list[Sequence]) -> None:
    """Stop if a sequence lacks one of the things that `who` needs."""
    for need in sorted(_INPUTS.keys() & set(needs)):
        words, attribute = _INPUTS[need]
        if lacking := [one.name for one in sequences if not getattr(one, attribute)]:
            hint = " Choose the others with --sequences." if len(lacking) < len(sequences) else ""
            raise InputError(f"{who} needs {words}, and there are none for {listed(lacking)}.{hint}")


def describe_data(sequences: list[Sequence], layout: str, mention_fps: bool = True) -> list[str]:
    """Sentences on what was found, and on what had to be inferred."""
    frames, labelled = sum(one.length for one in sequences), [one for one in sequences if one.has_truth]
    kind = " synthetic" * any(one.synthetic for one in sequences)
    sentences = [
        f"Data: {len(sequences)}{kind} sequence{'s' * (len(sequences) > 1)}, {frames:,} frames, layout {layout}."
    ]
    if labelled:
        sentences[0] += f" Protocol {labelled[0].protocol}: {labelled[0].rules.summary}."
    if unlabelled := [one.name for one in sequences if not one.has_truth]:
        sentences.append(f"No ground truth for {listed(unlabelled)}.")
    if inferred := [f"{one.name} ({one.whole.length:,} frames)" for one in sequences if one.length_inferred]:
        sentences.append(f"The length is inferred from the last box: {listed(inferred)}.")
    if mention_fps and (assumed := [one for one in sequences if one.fps_assumed]):
        sentences.append(f"No frame rate is stated, so {assumed[0].fps:g} fps is assumed. Set it with --fps.")
    return [*sentences, *dict.fromkeys(note for one in sequences for note in one.notes)]
