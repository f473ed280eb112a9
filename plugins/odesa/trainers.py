"""The functions behind ``mottrack train odesa``, ``hardnet`` and ``sosnet``. Their keywords are the flags."""

import inspect
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from mottrack import Limits, Method, make_tracks, open_data
from mottrack.api import InputError, format_spec
from mottrack_plugins.odesa.model_file import Architecture, find_model, read_description
from mottrack_plugins.odesa.scenes import read_scenes

Out = Annotated[Path, "The model file to write."]
Keypoints = Annotated[Literal["sift", "keynet"], "The keypoint detector; kornia downloads Key.Net's weights."]
Jitter = Annotated[Literal["none", "easy", "hard", "tough"], "How far patches are disturbed, in HPatches' levels."]
Schedule = Annotated[Literal["full", "quick"], "quick suits a CPU; full needs a GPU, or hours."]
Steps = Annotated[int | None, Limits(1, 10_000_000), "Updates, in place of the schedule's."]
Batch = Annotated[int | None, Limits(2, 4096), "Pairs per update, in place of the schedule's."]
LearningRate = Annotated[float | None, Limits(1e-9, 100), "The first learning rate. It falls linearly to 0."]
MaxScenes = Annotated[
    int, Limits(1), "Use a random choice of this many scenes and photographs. Each takes about 15 MB."
]
Seed = Annotated[int, Limits(0, 2**32 - 1), "Seeds every random choice."]

# The options of `odesa` that only some of its methods use.
_METHOD_OPTIONS = {
    "paper": {"data", "colour", "size", "outputs", "standardise", "keypoints", "jitter", "mining", "exponent",
              "neighbours", "max_scenes"},
    "plus": {"data", "model", "max_scenes"},
    "adapt": {"start", "sequences", "split", "detections", "detector", "tracker"},
    "labels": {"start", "sequences", "split", "labels"},
}  # fmt: skip


def odesa(
    data: Path | None = None,
    out: Out = Path("odesa.safetensors"),
    model: Annotated[Literal["paper", "plus"], "The paper's method, or the better one on synthetic objects."] = "paper",
    colour: Annotated[Literal["gray", "rgb", "hsv"], "The network's input."] = "hsv",
    size: Annotated[Literal[32, 64], "The side of a patch in pixels."] = 64,
    outputs: Annotated[Literal[128, 512], "The length of a vector."] = 128,
    standardise: Annotated[Literal["patch", "channel", "none"], "What is scaled to mean 0 and deviation 1."] = "patch",
    keypoints: Keypoints = "sift",
    jitter: Jitter = "hard",
    mining: Annotated[Literal["anchors", "across", "all"], "Where the hardest negative is sought."] = "anchors",
    exponent: Annotated[Literal[1, 2], "Of the triplet hinge."] = 1,
    neighbours: Annotated[int, Limits(0), "For the second-order term; 0 leaves it out."] = 8,
    max_scenes: MaxScenes = 300,
    adapt: Annotated[str | None, "Fine-tune on this video or data folder."] = None,
    labels: Annotated[bool, "With --adapt: learn from the labelled objects, in place of tracked ones."] = False,
    start: Annotated[str, "With --adapt: the model to start from, bundled or a file."] = "plus",
    sequences: Annotated[str, "With --adapt: use only sequences whose names match this glob."] = "*",
    split: Annotated[Literal["all", "train-half", "val-half"], "With --adapt: which frames to use."] = "all",
    detections: Annotated[Path | None, "With --adapt: detection files, in place of the data's own."] = None,
    detector: Annotated[str | None, "With --adapt: the SPEC of a detector to run instead."] = None,
    tracker: Annotated[str, "With --adapt: the SPEC of the tracker that links the detections."] = "auto",
    schedule: Schedule = "full",
    steps: Steps = None,
    batch: Batch = None,
    learning_rate: LearningRate = None,
    seed: Seed = 0,
    device: str = "auto",
    registry: Any = None,
) -> Path:
    """Train ODESA on DATA, or adapt it to video with --adapt, which reads labels only with --labels.

    DATA is a folder of photographs, of scenes in HPatches layout, or of both. If a run stops, the same command
    resumes it.
    """
    method = model if adapt is None else "adapt"
    _refuse_unused("labels" if labels and method == "adapt" else method, locals())

    from mottrack_plugins.odesa.fitting import fit_descriptor, fit_plus, fit_tracklets, plan_run
    from mottrack_plugins.odesa.losses import TripletLoss
    from mottrack_plugins.odesa.networks import load_model
    from mottrack_plugins.odesa.tracklets import MAX_GAP_SECONDS, collect_tracklets

    run = plan_run(method, out, schedule, steps, batch, learning_rate, seed, device)
    if adapt is not None:
        weights = find_model(start)
        description = read_description(weights)
        # Filled gaps are where a detector missed the object: the hardest views of it.
        fill = format_spec("interpolate", {"max_gap_seconds": MAX_GAP_SECONDS})
        tracking = Method(tracker, post=fill, embedder=format_spec("odesa", {"weights": weights.absolute()}))
        plugins = registry.files if registry else ()
        track = partial(
            make_tracks, method=tracking, detections=detections, detector=detector, device=device, plugins=plugins
        )
        footage = open_data(adapt, sequences=[sequences], split=split, registry=registry)
        tracklets = collect_tracklets(footage, None if labels else track, description.architecture.size)
        fit_tracklets(run, load_model(weights), description, tracklets)
        return out
    if data is None:
        raise InputError("Give a folder of photographs to train on, or --adapt DATA to learn from a video.")
    if model == "plus":
        fit_plus(run, read_scenes(data, max_scenes, seed))
    else:
        architecture = Architecture("l2net", colour, size, outputs, standardise)
        loss = TripletLoss(mining, exponent, neighbours)
        fit_descriptor(run, read_scenes(data, max_scenes, seed), architecture, loss, keypoints, jitter)
    return out


def _refuse_unused(method: str, given: dict[str, Any]) -> None:
    parameters = inspect.signature(odesa).parameters
    for name in sorted(set().union(*_METHOD_OPTIONS.values()) - _METHOD_OPTIONS[method]):
        if given[name] != parameters[name].default:
            flag = "DATA" if name == "data" else f"--{name.replace('_', '-')}"
            if method in ("paper", "plus") and name in _METHOD_OPTIONS["adapt"] | {"labels"}:
                raise InputError(f"{flag} needs --adapt.")
            raise InputError(f"{flag} does not go with {'--model plus' if method == 'plus' else f'--{method}'}.")


def _baseline(name: str, dropout: float, **loss: Any) -> Any:
    """A trainer of the grey 32x32 L2-Net. It has ODESA's data and optimiser, so that the two compare fairly."""
    default_out = Path(f"{name.lower()}.safetensors")

    def trainer(
        data: Path,
        out: Out = default_out,
        keypoints: Keypoints = "sift",
        jitter: Jitter = "hard",
        max_scenes: MaxScenes = 300,
        schedule: Schedule = "full",
        steps: Steps = None,
        batch: Batch = None,
        learning_rate: LearningRate = None,
        seed: Seed = 0,
        device: str = "auto",
    ) -> Path:
        from mottrack_plugins.odesa.fitting import fit_descriptor, plan_run
        from mottrack_plugins.odesa.losses import TripletLoss

        run = plan_run("paper", out, schedule, steps, batch, learning_rate, seed, device)
        architecture = Architecture("l2net", "gray", 32, standardise="patch", dropout=dropout)
        fit_descriptor(run, read_scenes(data, max_scenes, seed), architecture, TripletLoss(**loss), keypoints, jitter)
        return out

    trainer.__doc__ = f"Train {name} on DATA: a folder of photographs, of scenes in HPatches layout, or of both."
    return trainer


hardnet = _baseline("HardNet", dropout=0.3, mining="across", neighbours=0)
sosnet = _baseline("SOSNet", dropout=0.1, mining="all", exponent=2)
