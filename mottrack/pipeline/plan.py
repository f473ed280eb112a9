"""Everything that is settled before any work: the data, the rows of the grid, and that each row can run."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from itertools import product
from statistics import fmean

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.data.files import safe_name
from mottrack.data.masks import require_masks
from mottrack.data.reading import read_detections
from mottrack.data.sequence import Sequence
from mottrack.devices import check_device, numerics
from mottrack.digests import digest
from mottrack.errors import InputError, suggest
from mottrack.pipeline.controls import CONTROLS
from mottrack.pipeline.execute import Executor
from mottrack.pipeline.experiment import AXES, DATA_OPTIONS, Experiment
from mottrack.pipeline.extract import Inputs, Stage
from mottrack.pipeline.job import find_needs
from mottrack.pipeline.run import Needs
from mottrack.pipeline.study import Part
from mottrack.pipeline.worker import Call, Failure
from mottrack.plugin.component import Choice
from mottrack.plugin.datasets import open_data, require_inputs
from mottrack.plugin.detectors import detector_inputs
from mottrack.plugin.entry import Weights
from mottrack.plugin.footage import has_seen
from mottrack.plugin.loader import Loader
from mottrack.plugin.posts import split_chain
from mottrack.plugin.stored import StoredEmbeddings, is_stored
from mottrack.plugin.trackers import resolve_cost
from mottrack.records import CONTROL_PREFIX, Component, Condition, Method, Row
from mottrack.scoring.alignment import require_aligned
from mottrack.scoring.metrics import trackeval_metrics

# With pictures, embedders are compared under a tracker that has only appearance to go by, and under the best one.
DEFAULT_TRACKERS = {
    "pictures": ("odesa", "bytetrack", "auto"),
    "boxes": ("auto", "bytetrack", "ocsort", "sort"),
}
DEFAULT_EMBEDDERS = ("odesa:weights=plus", "odesa", "hardnet:weights=bundled", "sosnet:weights=bundled", "histogram")
MAX_ROWS = 10_000


@dataclass
class Plan:
    """A checked experiment.

    Attributes:
        inputs: Each sequence with the detections from its file, if that is where they come from.
        answers: For each method, less its embedder: what it reads, or why its tracker could not be created.
        choices: Every component, by its kind and its SPEC as given.
        rows: One for each method and condition, still without a class or scores.
    """

    part: Part
    loader: Loader
    inputs: list[Inputs]
    answers: dict[Method, Needs | Failure]
    choices: dict[tuple[str, str], Choice]
    rows: list[Row]

    @property
    def experiment(self) -> Experiment:
        return self.part.experiment

    @property
    def sequences(self) -> list[Sequence]:
        return [one.sequence for one in self.inputs]

    @cached_property
    def weights(self) -> dict[tuple[str, str], Weights]:
        """Keyed like `choices`. Finding them may download them, but loads nothing."""
        weights = {key: choice.weights() for key, choice in self.choices.items()}
        for spec in self.stored:
            stored = (one.embeddings[spec] for one in self.inputs if spec in one.embeddings)
            files = tuple(file for one in stored if isinstance(one, StoredEmbeddings) for file in one.files())
            weights["embedder", spec] = replace(weights["embedder", spec], files=files)
        return weights

    @property
    def stored(self) -> list[str]:
        """The embedders whose vectors come from files."""
        return [spec for (kind, spec), choice in self.choices.items() if kind == "embedder" and is_stored(choice)]

    @cached_property
    def adapted(self) -> set[tuple[str, str]]:
        """The components whose weights learned from footage that is scored."""
        return {key for key, weights in self.weights.items() if any(has_seen(weights, one) for one in self.sequences)}

    @cached_property
    def has_public_detections(self) -> bool:
        """Whether the detections are the data's own, wherever their files lie."""
        if self.experiment.detector or not self.experiment.detections:
            return not self.experiment.detector
        return all(digest(one.sequence.public()) == one.detections_digest for one in self.inputs)

    @cached_property
    def has_camera(self) -> bool:
        """Camera motion is compensated on every sequence or on none, so that a row is one method throughout."""
        return self.experiment.camera != "none" and all(sequence.pictures for sequence in self.sequences)

    def needs(self, method: Method) -> Needs:
        answer = self.answers[replace(method, embedder=None)]
        return answer if isinstance(answer, Needs) else Needs()

    def failure(self, method: Method) -> str | None:
        answer = self.answers[replace(method, embedder=None)]
        return answer.message if isinstance(answer, Failure) else None

    def stages(self, method: Method) -> list[Stage]:
        """Those whose results the method reads."""
        needs = self.needs(method)
        specs = {
            "detector": self.experiment.detector.only if needs.reads_detections else None,
            "embedder": None if method.control or method.embedder in self.stored else method.embedder,
            "camera": self.experiment.camera if needs.watches_camera and self.has_camera else None,
        }
        return [Stage(kind, spec) for kind, spec in specs.items() if spec]


def make_plan(part: Part, loader: Loader, executor: Executor) -> Plan:
    experiment = part.experiment
    numerics(experiment.device)  # refuses a mistyped device
    choices = dict(_choose_given(experiment, loader))
    for choice in choices.values():
        _require_weights(choice)
    sequences = _open(experiment, loader)
    methods = _list_methods(experiment, all(sequence.pictures for sequence in sequences))
    choices |= {("tracker", method.tracker): loader.choose("tracker", method.tracker) for method in methods}
    executor.require(list(choices.values()))
    calls = [Call(f"the tracker {one.tracker}", partial(find_needs, loader, one, sequences[0])) for one in methods]
    pending = executor.run(calls, network=True)  # a worker answers while the labels are read
    if experiment.tune and any(sequence.has_truth for sequence in sequences):  # with none, it goes by the estimate
        require_inputs("Tuning", ["truth"], sequences)
    for sequence in sequences:
        if sequence.has_truth:
            sequence.truth()  # a fault in a file is found now
            trackeval_metrics()  # and this is imported while there is time to spare
    given = [_read(experiment, sequence) for sequence in sequences if experiment.detections]
    answers = {methods[index]: answer for index, answer in sorted(pending)}
    if refusal := next((one for one in answers.values() if isinstance(one, Failure) and one.bad_input), None):
        raise refusal.as_error()

    plan = Plan(part, loader, [Inputs.without_boxes(sequence) for sequence in sequences], answers, choices, [])
    grid = list(_expand(plan, methods))
    for spec in dict.fromkeys(method.embedder for method, _ in grid if method.embedder and not method.control):
        choices["embedder", spec] = loader.choose("embedder", spec)
        _require_weights(choices["embedder", spec])
    executor.require(list(choices.values()))
    _check(plan, list(dict.fromkeys(method for method, _ in grid)))
    if not experiment.detector and any(plan.needs(method).reads_detections for method in methods):
        tables = given or [_read(experiment, sequence) for sequence in sequences]
        plan.inputs = [_inputs(plan, sequence, table) for sequence, table in zip(sequences, tables, strict=True)]
    else:
        for sequence in sequences:
            require_aligned(sequence, None, "The labels")
    plan.rows = [_row(plan, method, condition) for method, condition in grid]
    if experiment.names or any(row.sweep for row in plan.rows):
        for order, row in enumerate(plan.rows):
            row.order = order
    return plan


def _open(experiment: Experiment, loader: Loader) -> list[Sequence]:
    options = {name: getattr(experiment, name) for name in DATA_OPTIONS}
    shift = 0 if experiment.detections else experiment.shift_frames or 0
    return open_data(**options, registry=loader.registry, shift_public=shift)


def _choose_given(experiment: Experiment, loader: Loader) -> Iterator[tuple[tuple[str, str], Choice]]:
    """A mistyped name or option, or a missing extra, is refused before the data is even opened."""
    for spec in experiment.embedders:
        if spec.startswith(CONTROL_PREFIX) and (name := spec.removeprefix(CONTROL_PREFIX)) not in CONTROLS:
            raise InputError(f"There is no control named {name!r}. {suggest(name, CONTROLS)}")
    given: dict[str, Iterable[str | None]] = {
        "tracker": experiment.trackers,
        "embedder": [spec for spec in experiment.embedders if not spec.startswith(CONTROL_PREFIX)],
        "detector": experiment.detector,
        "filter": _axis(experiment.public_filters),
        "post": [spec for chain in _axis(experiment.posts) for spec in split_chain(chain)],
    }
    for kind, specs in given.items():
        for spec in filter(None, specs):
            yield (kind, spec), loader.choose(kind, spec)
    for spec in filter(None, _axis(experiment.costs)):
        for _, choice in resolve_cost(spec, loader.registry):
            yield ("cost", choice.spec), choice


def _require_weights(choice: Choice) -> None:
    for file in choice.weights().files:
        if not file.is_file():
            raise InputError(f"The {choice.component.kind} {choice.spec} needs the file {file}, which does not exist.")


def _axis(specs: Iterable[str]) -> list[str | None]:
    """An axis on which ``none`` stands for going without, as does an empty one."""
    return list(dict.fromkeys(None if spec.strip().lower() == "none" else spec for spec in specs)) or [None]


def _list_methods(experiment: Experiment, has_pictures: bool) -> list[Method]:
    """Still without embedders. A post is compared with the online tracks that it starts from, so those run too."""
    trackers = (
        list(experiment.trackers) or DEFAULT_TRACKERS["pictures" if has_pictures or experiment.embedders else "boxes"]
    )
    axes = trackers, _axis(experiment.costs), _axis(experiment.public_filters), _axis(("none", *experiment.posts))
    if np.prod([float(len(axis)) for axis in (*axes, experiment.conditions)]) > MAX_ROWS:
        raise InputError(f"The grid has more than {MAX_ROWS:,} rows. Compare fewer things at a time.")
    return [Method(*specs) for specs in product(*axes)]


def _expand(plan: Plan, methods: list[Method]) -> Iterator[tuple[Method, Condition]]:
    """Every combination that can differ from the others."""
    experiment, undamaged = plan.experiment, set()
    for condition in experiment.conditions:
        strided = [sequence.strided(condition.stride) for sequence in plan.sequences]
        for sequence in strided if condition.stride > 1 else ():
            if not sequence.labelled.any():
                raise InputError(f"--stride {condition.stride} leaves none of the labelled frames of {sequence.name}.")
        controls = [name for name in CONTROLS if name != "identity" or all(map(_has_identities, strided))]
        for method in methods:
            needs = plan.needs(method)
            if not needs.reads_detections:  # so damage to them changes nothing
                if (cell := (method, Condition(condition.stride))) not in undamaged:
                    undamaged.add(cell)
                    yield cell
                continue
            specs = _embedders(plan, needs)
            if specs and experiment.controls:
                specs = (*specs, *(CONTROL_PREFIX + name for name in controls))
            if CONTROL_PREFIX + "identity" in specs and "identity" not in controls:
                raise InputError("The control of true identities needs ground truth for every frame.")
            for embedder in dict.fromkeys(specs if specs and "embeddings" in needs.used else [None]):
                yield replace(method, embedder=embedder), condition


def _embedders(plan: Plan, needs: Needs) -> tuple[str | None, ...]:
    """A tracker that the user names gets the default ones only if it must, so that a box-only run loads no network."""
    if plan.experiment.embedders or "embeddings" in needs.required:
        return tuple(plan.experiment.embedders) or DEFAULT_EMBEDDERS
    is_default_grid = not plan.experiment.trackers and all(sequence.pictures for sequence in plan.sequences)
    return (None, *DEFAULT_EMBEDDERS) if is_default_grid else ()


def _has_identities(sequence: Sequence) -> bool:
    """Whether there are labels for every frame from the first that is scored to the last."""
    return sequence.has_truth and bool((np.diff(np.flatnonzero(sequence.labelled)) == 1).all())


def _check(plan: Plan, methods: list[Method]) -> None:
    """Refuse a row that lacks an input, and a device that cannot be used."""
    sequences, detector = plan.sequences, plan.experiment.detector.only
    for method in methods:
        if method.public_filter:
            require_inputs(f"The public filter {method.public_filter}", ["public"], sequences)
        plan.needs(method).check(method.tracker, sequences, plan.experiment.camera)
        if method.embedder in plan.stored and (detector or any(plan.experiment.jitters)):
            raise InputError(
                f"The embedder {method.embedder} holds vectors for the boxes of a file, so it cannot follow "
                f"{'a --detector. Save its boxes with mottrack detect' if detector else '--jitter, which moves them'}."
            )
        if "embedder" in dict(plan.stages(method)):
            who = f"The tracker {method.tracker} uses embeddings. The embedder {method.embedder}"
            require_inputs(who, ["pictures"], sequences)
    if detector:
        require_inputs(f"The detector {detector}", detector_inputs(plan.choices["detector", detector]), sequences)
    if any(choice.takes("device") for choice in plan.choices.values()):
        check_device(plan.experiment.device)


def _read(experiment: Experiment, sequence: Sequence) -> BoxTable:
    """The detections of the whole sequence."""
    file, shift, class_map = experiment.detections, experiment.shift_frames, experiment.class_map
    whole = read_detections(file, sequence, shift=shift or 0, class_map=class_map) if file else sequence.whole.public()
    if whole is None:
        raise InputError(f"{sequence.name} has no det/det.txt. Give --detections FOLDER, or --detector SPEC.")
    require_masks(sequence, whole)
    require_aligned(sequence, whole, file or f"The detections of {sequence.name}", shift, class_map)
    return whole


def _inputs(plan: Plan, sequence: Sequence, whole: BoxTable) -> Inputs:
    detections, rows = sequence.view(whole)
    stored = {spec: StoredEmbeddings(plan.loader, spec, sequence.whole, whole, rows) for spec in plan.stored}
    for vectors in stored.values():
        vectors.load()  # a file that does not fit is refused now
    return Inputs(sequence, detections, stored)


def _row(plan: Plan, method: Method, condition: Condition) -> Row:
    """All that is known of a row before it runs, in the order of ``leaderboard.json``."""
    sequences, stages = [sequence.strided(condition.stride) for sequence in plan.sequences], dict(plan.stages(method))
    row = Row({"tracker": method.tracker, "embedder": method.embedder, "class": None})
    row.update(asdict(method), **asdict(condition), id=row_id(method, condition), tracks=None)
    row.control, row.offline, row.degradation = method.control, bool(method.post), condition.degradation
    row.protocol = _protocol(plan, method, condition)
    row.rules = next((sequence.protocol for sequence in sequences if sequence.has_truth), None)
    row.split, row.camera = plan.experiment.split, stages.get("camera")
    names = ((kind, getattr(method, kind)) for kind in ("tracker", "embedder", "cost"))
    meanings = ((kind, name, plan.loader.registry.stands_for(kind, name)) for kind, name in names if name)
    if renamed := {kind: spec for kind, name, spec in meanings if spec != name}:
        row.stands_for = renamed
    row.synthetic = any(sequence.synthetic for sequence in sequences)
    parts = [("tracker", method.tracker), *stages.items(), *(("post", spec) for spec in split_chain(method.post))]
    adapted = [Component(kind=kind, spec=spec) for kind, spec in parts if (kind, spec) in plan.adapted]
    row.adapted, row.tuned = bool(adapted), None
    row.frames, row.fps = sum(one.length for one in sequences), fmean(one.fps for one in sequences)
    if adapted:
        row.adapted_components = adapted
    given = {"embeddings": method.embedder, "warp": row.camera, "image": all(one.pictures for one in sequences)}
    usable = plan.needs(replace(method, post=None)).used
    if without := [name for name, spec in given.items() if name in usable and not spec]:
        row.ran_without = without
    return _placed(row, plan.part)


def _placed(row: Row, part: Part) -> Row:
    """With the keys that place it among data sets, detectors and sweeps, where it has such a place."""
    experiment = part.experiment
    sweeps = (getattr(experiment, axis).sweep(row.get(axis.removesuffix("s"))) for axis in AXES if axis != "detector")
    sweep = next(filter(None, (*sweeps, experiment.detector.sweep(experiment.detector.only))), None)
    place = {"dataset": part.dataset, "detector": part.detector, "source": part.name, "sweep": sweep}
    row.update({key: value for key, value in place.items() if value})
    row.id = f"{part.name}/{row.id}" if part.name else row.id
    return row


def row_id(method: Method, condition: Condition) -> str:
    """Unique in a grid, and usable as a folder's name."""
    axes = {
        "cost": method.cost, "filter": method.public_filter, "post": method.post, "dropout": condition.dropout,
        "jitter": condition.jitter, "stride": condition.stride > 1 and condition.stride, "control": method.control,
    }  # fmt: skip
    name = f"{method.tracker}+{method.embedder}" if method.embedder and not method.control else method.tracker
    return safe_name("@".join([name, *(f"{axis}={value}" for axis, value in axes.items() if value)]))


def _protocol(plan: Plan, method: Method, condition: Condition) -> str:
    """Which of the things that are all called "public detections" the method does, or ``private``."""
    if not plan.needs(method).reads_detections:
        source = "private"
    elif detector := plan.experiment.detector.only:
        source = "refined" if "public" in detector_inputs(plan.choices["detector", detector]) else "private"
    else:
        source = "public" if plan.has_public_detections else "private"
    can_refuse = source != "public" or condition.jitter  # boxes that were moved are no longer the public ones
    return f"gated:{method.public_filter}" if method.public_filter and can_refuse else source
