"""One search for a tracker's options: Optuna proposes, the compiled matcher scores, and the cache remembers."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.data.files import digest_files
from mottrack.data.sequence import take_frames
from mottrack.digests import digest
from mottrack.errors import MottrackError
from mottrack.pipeline import cache
from mottrack.pipeline.estimate import match
from mottrack.pipeline.job import Job
from mottrack.pipeline.score import labels_digest
from mottrack.plugin.component import Choice
from mottrack.plugin.options import Option
from mottrack.plugin.posts import split_chain
from mottrack.plugin.sources import installation_digest, outside_digest
from mottrack.plugin.spec import parse_spec
from mottrack.plugin.trackers import resolve_cost
from mottrack.progress import advance
from mottrack.scoring.agreement import RESOLUTION, estimate_of
from mottrack.scoring.counts import WIDTH, Counts
from mottrack.scoring.matcher import Scorer

Options = dict[str, Any]
Part = tuple[Job, list[range]]  # a job, and the frames of it whose labels the search may read

_SAVE_SECONDS = 1.0


@dataclass(frozen=True)
class Search:
    parts: list[Part]
    trials: int
    title: str = ""


def search_space(tracker: Choice) -> dict[str, Option]:
    """The options that declare a range, less those that the SPEC pins."""
    pinned = parse_spec(tracker.spec)[1]
    return {name: option for name, option in tracker.component.options.items() if option.range and name not in pinned}


class Objective:
    """Options -> HOTA over the parts, or without labels the estimate, with all classes pooled."""

    def __init__(self, parts: list[Part]) -> None:
        self.parts = [(job, {frames: _counter(job, frames) for frames in own}) for job, own in parts]
        self.is_estimate = bool(parts[0][0].references)

    def __call__(self, options: Options) -> float:
        total: Any = 0
        for job, counters in self.parts:
            tracks, _ = job.track(**options)
            total += sum(count(take_frames(tracks, frames)[0]) for frames, count in counters.items())
        return estimate_of(total) if self.is_estimate else float(Counts(total).hota)


def _counter(job: Job, frames: range) -> Callable[[BoxTable], Any]:
    """The tracks of these frames -> their counts: one vector, or one for each reference. Labels are prepared once."""
    if job.references:
        references = [take_frames(reference, frames)[0] for reference in job.references]
        return lambda tracks: np.array([match(one, tracks).total(only_hota=True).values for one in references])
    scorer = Scorer(job.sequence.window(frames))
    return lambda tracks: sum((counts.values for counts in scorer.hota_counts(tracks).values()), np.zeros(WIDTH))


def run_search(search: Search) -> Options:
    """The best options found. The first trial is the defaults, and wins ties, which are wide for an estimate."""
    job = search.parts[0][0]
    tracker, objective = job.loader.choose("tracker", job.method.tracker), Objective(search.parts)
    first: dict[str, Any] = {"options": {}, "HOTA": objective({})}
    key = _key(search, tracker, first["HOTA"])
    history = (cache.load("tuning", key) or {"trials": [first]})["trials"]
    if len(history) < search.trials:
        propose, saved = proposer(tracker, job.seed), time.monotonic()
        while len(history) < search.trials:
            options = propose(history)
            try:
                history.append({"options": options, "HOTA": objective(options)})
            except MottrackError:  # the tracker refuses this combination
                history.append({"options": options, "HOTA": None})
            advance(search.title, len(history), search.trials)
            if len(history) == search.trials or time.monotonic() > saved + _SAVE_SECONDS:
                cache.store("tuning", key, {"trials": history})
                saved = time.monotonic()
    # A longer search may be in the cache, but no row gets more than its budget.
    best = max(history[: search.trials], key=lambda trial: trial["HOTA"] or 0)
    return {} if objective.is_estimate and best["HOTA"] < first["HOTA"] + RESOLUTION else best["options"]


def proposer(tracker: Choice, seed: int) -> Callable[[list[dict[str, Any]]], Options]:
    """The next options depend only on the seed and the trials so far, so a resumed search goes the same way."""
    import optuna
    from optuna.distributions import FloatDistribution, IntDistribution

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    space: dict[str, Any] = {
        name: (IntDistribution if option.type is int else FloatDistribution)(span.low, span.high, log=span.log)  # type: ignore[arg-type]
        for name, option in search_space(tracker).items()
        if (span := option.range)
    }
    study, told = optuna.create_study(direction="maximize"), 0

    def propose(history: list[dict[str, Any]]) -> Options:
        nonlocal told
        worst = min(trial["HOTA"] for trial in history if trial["HOTA"] is not None)
        for trial in history[told:]:
            values = {name: trial["options"].get(name, tracker.options[name]) for name in space}
            if all(
                value is not None and space[name].low <= value <= space[name].high for name, value in values.items()
            ):
                value = worst if trial["HOTA"] is None else trial["HOTA"]
                study.add_trial(optuna.trial.create_trial(params=values, distributions=space, value=value))
        told = len(history)
        study.sampler = optuna.samplers.TPESampler(seed=int(digest(seed, told)[:8], 16))
        asked = study.ask(space)
        study.tell(asked, state=optuna.trial.TrialState.FAIL)  # it returns with rounded values, as when resuming
        return {name: _rounded(value, space[name]) for name, value in asked.params.items()}

    return propose


def _rounded(value: float, distribution: Any) -> float:
    """Three digits make a SPEC readable, and rounding before the trial makes it the SPEC that was scored."""
    return value if isinstance(value, int) else min(max(float(f"{value:.3g}"), distribution.low), distribution.high)


def _key(search: Search, tracker: Choice, default_score: float) -> str:
    """Everything that decides a trial's score. The defaults are always rerun, in case something else has changed."""
    job = search.parts[0][0]
    loader, method = job.loader, job.method
    choices = [tracker, *(loader.choose("post", spec) for spec in split_chain(method.post))]
    choices += [loader.choose("filter", method.public_filter)] if method.public_filter else []
    choices += [choice for _, choice in resolve_cost(method.cost, loader.registry)] if method.cost else []
    code = [
        (
            one.component.entry.name,
            one.component.entry.version,
            outside_digest(one.component.factory),
            dict(one.options),
        )
        for one in choices
    ]
    weights = [digest_files(one.weights().files) for one in choices]
    data = [
        digest(labels_digest(job.sequence), job.sequence.fps, job.sequence.protocol, windows, *job.references or ())
        + digest(job.inputs.detections, job.embeddings, job.inputs.warps, job.inputs.cuts, job.sequence.public())
        for job, windows in search.parts
    ]
    return digest(
        installation_digest(), code, weights, method.cost, search_space(tracker), data, job.seed, default_score
    )
