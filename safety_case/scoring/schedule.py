"""The order of the work: find `best`, tune at the release checkpoint, then score the rest."""

from __future__ import annotations

import uuid
from collections.abc import Collection, Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from safety_case.case import Case
from safety_case.data import describe_steps, writing_cache
from safety_case.models import CheckpointFile
from safety_case.names import INLIERS, TRAIN
from safety_case.progress import stage
from safety_case.scoring.blocks import Feed
from safety_case.scoring.cache import StaleCache
from safety_case.scoring.checkpoint import score, survey, tune
from safety_case.scoring.checkpoint_choice import chosen_checkpoint, most_accurate
from safety_case.scoring.faults import Failure, attempt
from safety_case.scoring.images import CaseImages
from safety_case.scoring.options import Options
from safety_case.scoring.plan import Choice, Job, JobResult, ModelPlan, Pinned, pinned_checkpoints
from safety_case.scoring.records import (
    CheckpointScores,
    Evidence,
    ModelOutline,
    ModelScores,
    Outline,
)
from safety_case.scoring.runners import Runner, Work, runner_for
from safety_case.supervisors import NETWORK_NEEDS, TRAINING_NEEDS
from safety_case.tasks import TASKS

if TYPE_CHECKING:
    from safety_case.scoring.tables import LogitTable

_Steps = Generator[list[Work], list[JobResult], None]
"""Yields the work that may run side by side, and is sent its outcomes."""
_OWN_PASSES = 2
"""About how many passes an image costs for a supervisor that runs the network, as ODIN does."""


class ModelSchedule:
    """The work on one model, and what has come of it."""

    def __init__(self, plan: ModelPlan, checkpoints: Sequence[Pinned]) -> None:
        self.plan, self._checkpoints = plan, checkpoints
        self.outcomes: dict[str, JobResult] = {}
        self.stale: str | None = None
        """Why the cache was dropped and the model begun again, if it was."""
        self.spent: list[JobResult] = []
        """Every outcome, also of surveys and of work that was done again."""

    @property
    def scores(self) -> dict[str, CheckpointScores]:
        return {name: self.outcomes[name].scores for name in self.plan.outline.names}

    @property
    def fitted_state(self) -> bytes | None:
        return next((one.fitted_state for one in self.outcomes.values() if one.fitted_state), None)

    @property
    def cost(self) -> int:
        """About how many passes one checkpoint takes when nothing is cached or searched."""
        live = sum(bool(one.needs & NETWORK_NEEDS) for one in self.plan.usable.values())
        blocks = (block for feed in self.plan.feeds.values() for block in feed.blocks)
        return sum(len(x.rows) * (1 + _OWN_PASSES * live * (x.dataset != TRAIN)) for x in blocks)

    def steps(self) -> _Steps:
        """Yields the model's work in rounds, and is sent the outcomes of each.

        If the cache turns out to be stale, all is done once more without it.
        """
        try:
            yield from self._rounds()
        except StaleCache as stale:
            self.stale = str(stale)
            self.plan = replace(self.plan, options=replace(self.plan.options, fresh=True))
            yield from self._rounds()

    def _rounds(self) -> _Steps:
        """Finds the release checkpoint (the `lead`), tunes there, and scores the others.

        The others wait for the lead only if they take a supervisor's setting from its search.
        """
        plan, self.outcomes = self.plan, {}
        jobs = {one.file.name: Job(plan, one) for one in self._checkpoints}
        selector = plan.release.checkpoint if plan.release else "last"
        lead = chosen_checkpoint(selector, plan.outline, None)
        unknown = "name one in `release`, or give the files their epochs."
        if lead is None and selector == "best":
            yield from self._round([Work(survey, job, 0) for job in jobs.values()])
            surveyed, self.outcomes = self.scores, {}
            lead = most_accurate(plan.outline, surveyed, plan.feeds[INLIERS].samples)
            errors = (scores.error for scores in surveyed.values() if scores.error)
            unknown = next(errors, f"`{INLIERS}` needs labels and a tuning part.")
        first = [Work(tune, jobs.pop(lead), self.cost)] if lead else []
        settled: dict[str, Choice | Failure] = {}
        for name in self._tuned_at_the_release():
            if first:
                yield from self._round(first)
                first = []
            choice = self.outcomes[lead].choices[name] if lead else None
            if isinstance(choice, Failure):
                choice = Failure(
                    f"`{name}` is tuned at `{lead}`, where it failed: {choice.message}"
                )
            settled[name] = choice or Failure(
                f"`{name}` is tuned at the checkpoint `{selector}`, and which one that is cannot "
                f"be told: {unknown}"
            )
        rest = [Work(partial(score, settled), job, self.cost) for job in jobs.values()]
        yield from self._round(first + rest)

    def _round(self, works: list[Work]) -> _Steps:
        outcomes = yield works
        self.spent += outcomes
        for outcome in outcomes:
            if outcome.stale is not None:
                raise StaleCache(outcome.stale)
            self.outcomes[outcome.scores.name] = outcome

    def _tuned_at_the_release(self) -> Iterator[str]:
        """The supervisors whose one search serves all checkpoints.

        Any checkpoint that is explored may become the candidate. So where that needs no gradient
        or further pass, each gets the search that it would get then.
        """
        for name, planned in self.plan.usable.items():
            spec = self.plan.case.supervisors[name]
            is_free = self.plan.options.exploring and not planned.needs & NETWORK_NEEDS
            if spec.searches and spec.tune_at != "each" and not is_free:
                yield name


def run_schedules(schedules: Collection[ModelSchedule], runner: Runner) -> None:
    """Runs the next round of every model together, until all are done."""
    total = sum(one.cost * len(one.plan.outline.names) for one in schedules)
    rounds = {steps: next(steps) for steps in map(ModelSchedule.steps, schedules)}
    with stage("Scoring checkpoints", total) as advance:
        while rounds:
            works = [work for some in rounds.values() for work in some]
            outcomes = iter(runner(works, advance))
            for steps, some in list(rounds.items()):
                try:
                    rounds[steps] = steps.send([next(outcomes) for _ in some])
                except StopIteration:
                    del rounds[steps]


def score_networks(
    images: CaseImages, options: Options, outline: Outline, names: Sequence[str]
) -> Evidence:
    """Scores the named models, which are all networks, and gives their evidence."""
    # Workers have a working folder of their own.
    case = replace(images.case, file=images.case.file.absolute(), root=images.case.root.absolute())
    options, run = replace(options, cache=options.cache.resolve()), uuid.uuid4().hex
    models: dict[str, ModelScores] = {}
    schedules: dict[str, ModelSchedule] = {}
    # Opened first, so that a missing device or scheduler is told before any data is decoded.
    with runner_for(options.device, options.scheduler) as runner:
        for name in names:
            models[name] = images.unscored(name)
            with attempt(f"Model `{name}`") as tried:
                plan = replace(ModelPlan.of(case, name, outline[name], options), run=run)
                fits = bool(plan.needs & TRAINING_NEEDS) and plan.frozen is None
                feeds, unread = images.feeds(name, training=fits)
                if options.scheduler:
                    folder = options.cache / "originals"
                    with writing_cache(options.cache):
                        feeds = {key: feed.copied_to(folder) for key, feed in feeds.items()}
                if plan.frozen is None:
                    checkpoints = pinned_checkpoints(case, name, outline[name])
                else:
                    checkpoints = [plan.frozen.checkpoint]
                plan = replace(plan.feeding(feeds), unread=unread)
                schedules[name] = ModelSchedule(plan, checkpoints)
                models[name] = replace(
                    models[name],
                    preprocessing=describe_steps(plan.spec.input),
                    source_digest=checkpoints[0].code or None,
                    input_shape=feeds[INLIERS].shape,
                    dependencies=dict(checkpoints[0].dependencies),
                )
            models[name] = replace(models[name], error=tried.error)
        run_schedules(schedules.values(), runner)
    for name, one in schedules.items():
        models[name] = replace(models[name], checkpoints=one.scores, stale_cache=one.stale)
    spent = [outcome for one in schedules.values() for outcome in one.spent]
    devices = sorted({device for outcome in spent for device in outcome.devices})
    return Evidence(
        outline,
        models,
        device=", ".join(devices) or None,
        tf32=options.tf32,
        unrepeatable=tuple(sorted({name for one in spent for name in one.unrepeatable})),
        fitted_state=next((x.fitted_state for x in schedules.values() if x.fitted_state), None),
        network_passes=sum(outcome.passes for outcome in spent),
        check_passes=sum(outcome.check_passes for outcome in spent),
        fresh=options.fresh,
    )


def score_logits(
    case: Case, outline: ModelOutline, name: str, table: LogitTable, options: Options
) -> tuple[ModelScores, bytes | None]:
    """The scores of a table of logits and, if it is the model to release, the fitted state."""
    task, no_sizes = TASKS[case.models[name].task], np.zeros((0, 2))
    truths = {key: task.truth(case, name, x, no_sizes) for key, x in table.sets.items()}
    feeds = {key: Feed.of(truth, width=table.width) for key, truth in truths.items()}
    options = replace(options, tf32=False, batch_size=None)
    plan = replace(ModelPlan.of(case, name, outline, options).feeding(feeds), table=table)
    files = (CheckpointFile(one.name, one.epoch, None) for one in outline.checkpoints)
    schedule = ModelSchedule(plan, [Pinned(case, name, file) for file in files])
    with runner_for("cpu", None) as runner:
        run_schedules([schedule], runner)
    source = str(case.models[name].scores)
    scores = ModelScores(source, True, table.sets, schedule.scores, source_digest=table.digest)
    return replace(scores, overlaps=table.overlaps), schedule.fitted_state
