"""Everything that is settled before any work: the data, the rows, and that each row can run."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from mottrack.data.boxes import BoxTable
from mottrack.data.masks import require_masks
from mottrack.data.reading import read_detections
from mottrack.data.sequence import Sequence
from mottrack.devices import numerics
from mottrack.digests import digest
from mottrack.errors import InputError, suggest
from mottrack.pipeline.comparison.grid import CONTROL_PREFIX, Appetite, Method, Row, list_methods, list_rows
from mottrack.pipeline.comparison.jobs import find_appetite
from mottrack.pipeline.controls import CONTROLS
from mottrack.pipeline.experiment import Experiment
from mottrack.pipeline.workers.executors import Executor
from mottrack.pipeline.workers.toolbox import Toolbox
from mottrack.pipeline.workers.worker import Failure
from mottrack.plugin.component import Choice
from mottrack.plugin.datasets import open_data
from mottrack.plugin.detectors import detector_inputs
from mottrack.plugin.entry import Weights
from mottrack.plugin.posts import split_chain
from mottrack.plugin.trackers import resolve_cost
from mottrack.scoring.diagnosis import diagnose
from mottrack.scoring.metrics import trackeval_metrics
from mottrack.wording import listed

log = logging.getLogger(__name__)

MAX_ROWS = 10_000

Choices = dict[tuple[str, str], Choice]  # by kind and SPEC as given


@dataclass(frozen=True)
class Plan:
    """A checked experiment.

    Attributes:
        detections: For each sequence, the boxes from its file; None if they come from a detector or are not read.
        broken: The message of each method whose tracker could not be created.
    """

    experiment: Experiment
    sequences: list[Sequence]
    detections: list[BoxTable | None]
    rows: list[Row]
    appetites: dict[Method, Appetite]
    broken: dict[Method, str]
    choices: Choices

    @cached_property
    def weights(self) -> dict[tuple[str, str], Weights]:
        """By the kind and `Choice.spec` of each component. Finding them may download them, but loads nothing."""
        return {(choice.component.kind, choice.spec): choice.weights() for choice in self.choices.values()}

    @cached_property
    def has_public_detections(self) -> bool:
        """Whether the detections are the data's own, wherever their files lie."""
        if self.experiment.detector or not self.experiment.detections:
            return not self.experiment.detector
        pairs = zip(self.sequences, self.detections, strict=True)
        return all(sequence.has_public and digest(sequence.public()) == digest(boxes) for sequence, boxes in pairs)

    def reads_detections(self, row: Row) -> bool:
        return "own_boxes" not in self.appetites[row.method].needs

    def reads_warps(self, row: Row) -> bool:
        wanted = "warp" in self.appetites[row.method].inputs and self.experiment.camera != "none"
        return wanted and any(sequence.pictures for sequence in self.sequences)

    def choices_of(self, row: Row) -> list[Choice]:
        detector = self.experiment.detector if self.reads_detections(row) else None
        specs = [("tracker", row.tracker), ("embedder", row.embedder), ("detector", detector)]
        return [self.choices[kind, spec] for kind, spec in specs if spec and (kind, spec) in self.choices]


def make_plan(experiment: Experiment, executor: Executor) -> Plan:
    toolbox = executor.toolbox
    numerics(experiment.device)  # refuses a mistyped device
    choices = dict(_choose_given(experiment, toolbox))
    sequences = open_data(
        experiment.data,
        sequences=experiment.sequences,
        split=experiment.split,
        registry=toolbox.registry,
        fps=experiment.fps,
        protocol=experiment.protocol,
        length=experiment.length,
    )
    methods = list_methods(experiment, all(sequence.pictures for sequence in sequences))
    choices |= {("tracker", method.tracker): toolbox.choose("tracker", method.tracker) for method in methods}
    if len(methods) * len(experiment.strides) * len(experiment.dropouts) * len(experiment.jitters) > MAX_ROWS:
        raise InputError(f"The grid has more than {MAX_ROWS:,} rows. Compare fewer things at a time.")
    executor.require(list(choices.values()))
    questions = [(toolbox, method, sequences[0]) for method in methods]
    answers = executor.map(find_appetite, questions, network=True)  # a worker answers while the labels are read
    has_truth = _check_truth(experiment, sequences)
    appetites, broken = _sort_answers(methods, answers)
    if light := [method for method in methods if method not in broken and not appetites[method].network]:
        executor.rehearse(find_appetite, (toolbox, light[0], sequences[0]))
    rows = list(list_rows(experiment, appetites, has_truth))
    for spec in dict.fromkeys(row.embedder for row in rows if row.embedder and not row.control):
        choices["embedder", spec] = toolbox.choose("embedder", spec)
    executor.require(list(choices.values()))
    plan = Plan(experiment, sequences, [None] * len(sequences), rows, appetites, broken, choices)
    _check_inputs(plan)
    if not experiment.detector and any(map(plan.reads_detections, rows)):
        plan.detections[:] = [_read(experiment, sequence) for sequence in sequences]
    return plan


def _choose_given(experiment: Experiment, toolbox: Toolbox) -> Iterator[tuple[tuple[str, str], Choice]]:
    """A mistyped name or option is refused before the data is even opened."""
    for spec in experiment.embedders:
        if spec.startswith(CONTROL_PREFIX) and (name := spec.removeprefix(CONTROL_PREFIX)) not in CONTROLS:
            raise InputError(f"There is no control named {name!r}. {suggest(name, CONTROLS)}")
    given = {
        "tracker": experiment.trackers,
        "embedder": [spec for spec in experiment.embedders if not spec.startswith(CONTROL_PREFIX)],
        "detector": [experiment.detector] if experiment.detector else [],
        "filter": _without_none(experiment.public_filters),
        "post": [spec for chain in _without_none(experiment.posts) for spec in split_chain(chain)],
    }
    for kind, specs in given.items():
        for spec in specs:
            yield (kind, spec), toolbox.choose(kind, spec)
    for spec in _without_none(experiment.costs):
        for _, choice in resolve_cost(spec, toolbox.registry):
            yield ("cost", choice.spec), choice


def _without_none(specs: tuple[str, ...]) -> list[str]:
    return [spec for spec in specs if spec.strip().lower() != "none"]


def _check_truth(experiment: Experiment, sequences: list[Sequence]) -> bool:
    """Whether every sequence has ground truth. Reads it, so that a fault in a file is found now."""
    unlabelled = [sequence.name for sequence in sequences if not sequence.has_truth]
    if unlabelled and experiment.tune:
        raise InputError(f"Tuning needs ground truth, and there is none for {listed(unlabelled)}.")
    for sequence in sequences:
        if sequence.has_truth:
            sequence.truth()
            trackeval_metrics()  # imported now, while there is time to spare
    return not unlabelled


def _sort_answers(
    methods: list[Method], answers: Iterator[tuple[int, Appetite | Failure]]
) -> tuple[dict[Method, Appetite], dict[Method, str]]:
    appetites, broken = dict.fromkeys(methods, Appetite()), {}
    for index, answer in answers:
        if not isinstance(answer, Failure):
            appetites[methods[index]] = answer
        elif answer.bad_input:
            raise InputError(answer.message)
        else:
            broken[methods[index]] = answer.message
    return appetites, broken


def _check_inputs(plan: Plan) -> None:
    """Refuse a row that lacks an input, and weights that cannot be found."""
    lacking = {
        "pictures": [sequence.name for sequence in plan.sequences if not sequence.pictures],
        "public": [sequence.name for sequence in plan.sequences if not sequence.has_public],
        "truth": [sequence.name for sequence in plan.sequences if not sequence.has_truth],
    }
    words = {"pictures": "pictures", "public": "public detections (det/det.txt)", "truth": "ground truth"}

    def require(who: str, what: str) -> None:
        if names := lacking.get(what):
            hint = " Choose the others with --sequences." if len(names) < len(plan.sequences) else ""
            raise InputError(f"{who} needs {words[what]}, and there are none for {listed(names)}.{hint}")

    for row in plan.rows:
        needs, tracker = plan.appetites[row.method].needs, f"The tracker {row.tracker}"
        if "warp" in needs and plan.experiment.camera == "none":
            raise InputError(f"{tracker} needs the camera's motion, which --camera none turns off.")
        if needs & {"image", "warp"}:
            require(tracker, "pictures")
        if "public" in needs or row.public_filter:
            require(f"The public filter {row.public_filter}" if row.public_filter else tracker, "public")
        if row.embedder and not row.control:
            require(f"{tracker} uses embeddings. The embedder {row.embedder}", "pictures")
        if row.control == "identity":
            require("The control of true identities", "truth")
    if plan.experiment.detector:
        for what in sorted(detector_inputs(plan.choices["detector", plan.experiment.detector])):
            require(f"The detector {plan.experiment.detector}", what)
    for (kind, spec), weights in plan.weights.items():
        for file in weights.files:
            if not file.is_file():
                raise InputError(f"The {kind} {spec} needs the file {file}, which does not exist.")


def _read(experiment: Experiment, sequence: Sequence) -> BoxTable:
    if experiment.detections:
        whole = read_detections(
            experiment.detections, sequence, shift=experiment.shift_frames, class_map=experiment.class_map
        )
        detections = sequence.view(whole)[0]
    elif (public := sequence.public()) is not None:
        detections = public
    else:
        raise InputError(f"{sequence.name} has no det/det.txt. Give --detections FOLDER, or --detector SPEC.")
    require_masks(sequence, detections)
    if suspicion := diagnose(sequence, detections):
        log.warning("Detections of %s", suspicion)
    return detections
