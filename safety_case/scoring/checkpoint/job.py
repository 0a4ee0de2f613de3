"""Does one job: from a checkpoint to its predictions and scores."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from safety_case.errors import InputError
from safety_case.models.precision import exact_arithmetic
from safety_case.names import INLIERS, TRAIN
from safety_case.scoring.checkpoint.blocks import Feed
from safety_case.scoring.checkpoint.feeding import Feeder
from safety_case.scoring.checkpoint.network_outputs import NetworkOutputs, StaleSummary
from safety_case.scoring.checkpoint.outputs import Outputs, TableOutputs
from safety_case.scoring.checkpoint.pairs import Pairs
from safety_case.scoring.checkpoint_choice import tuning_accuracy
from safety_case.scoring.faults import attempt
from safety_case.scoring.labels import check_class_order, check_labels
from safety_case.scoring.records import CheckpointScores, PairScores
from safety_case.scoring.schedule.jobs import Job, Outcome
from safety_case.supervisors.state import dump_state


def run_job(
    job: Job,
    feeder: Feeder,
    cache: Path,
    report: Callable[[int], None] = lambda passes: None,
    *,
    look_only: bool = False,
) -> Outcome:
    """A failure of the checkpoint is in the outcome. `report` hears of passes as they are made.

    With `look_only` nothing is computed or written: `NotCached` says that there is work to do.
    """
    passes = 0

    def count(images: int) -> None:
        nonlocal passes
        passes += images
        report(images)

    def from_network(*, afresh: bool) -> Outcome:
        with ExitStack() as locks:
            outputs = NetworkOutputs(
                job, feeder, cache, locks, count, look_only=look_only, afresh=afresh
            )
            outcome = _score(job, outputs)
        scores = replace(
            outcome.scores,
            weights_digest=outputs.facts["weights"],
            witness=tuple(outputs.facts["witness"]),
            rewrites=tuple(outputs.facts["rewrites"]),
            rewrite_note=outputs.facts["note"],
        )
        return replace(outcome, scores=scores, devices=frozenset(outputs.devices), passes=passes)

    with attempt(f"Model `{job.model}` at `{job.checkpoint.name}`") as tried:
        if job.error is not None:
            raise InputError(job.error)
        # A caller's inference mode would leave ODIN without a graph.
        with exact_arithmetic(tf32=job.tf32), torch.inference_mode(False):
            if job.logits is not None:
                return _score(job, TableOutputs(job.feeds, job.logits))
            if not look_only:
                feeder.keep_only({b.key for feed in job.feeds.values() for b in feed.blocks})
            try:
                return from_network(afresh=False)
            except StaleSummary:
                return from_network(afresh=True)
    return replace(failed(job, str(tried.error)), passes=passes)


def failed(job: Job, error: str) -> Outcome:
    """The outcome of a checkpoint of which nothing could be scored."""
    errors = {name: error for name in (*job.feeds, *job.unread) if name != TRAIN}
    pairs = {name: PairScores(errors=dict(errors)) for name in job.methods}
    return Outcome(replace(_blank(job), pairs=pairs, error=error), dict.fromkeys(pairs, error))


def _score(job: Job, outputs: Outputs) -> Outcome:
    inliers = job.feeds[INLIERS]
    scores = replace(_blank(job), classes=outputs.classes)
    check_class_order(job.case.data, inliers.samples, outputs.classes)
    check_labels(inliers.samples, outputs.classes)
    if job.survey:
        return Outcome(replace(scores, tuning_accuracy=_tuning_accuracy(outputs, inliers)))
    pairs = Pairs(job, outputs)
    scores = replace(scores, pairs=pairs.score())
    for name, feed in job.feeds.items():
        if name != TRAIN:
            with attempt(f"Scoring `{name}`") as tried:
                scores.predictions[name] = _predictions(outputs, feed)
            if name == INLIERS:
                scores = replace(scores, error=tried.error)
    if scores.error is not None:
        with attempt(f"Scoring `{INLIERS}`"):
            scores = replace(scores, tuning_accuracy=_tuning_accuracy(outputs, inliers))
    candidate = pairs.candidate()
    return Outcome(scores, pairs.choices(), dump_state(candidate) if candidate else None)


def _predictions(outputs: Outputs, feed: Feed) -> NDArray[np.int64]:
    predictions = np.empty(len(feed.samples), dtype=np.int64)
    for block in feed.blocks:
        predictions[block.rows] = outputs.finite_logits(block).argmax(dim=1).numpy()
    return predictions


def _tuning_accuracy(outputs: Outputs, inliers: Feed) -> float | None:
    """NaN counts as a wrong answer here, so a checkpoint that diverged is simply not the best."""
    predictions = np.full(len(inliers.samples), -1, dtype=np.int64)
    for block in inliers.tuning:
        logits = outputs.logits(block)
        finite = logits.isfinite().all(dim=1)
        predictions[block.rows] = torch.where(finite, logits.argmax(dim=1), -1).numpy()
    return tuning_accuracy(inliers.samples, predictions[inliers.samples.tune])


def _blank(job: Job) -> CheckpointScores:
    file = job.checkpoint
    name = None if file.path is None else file.path.name
    return CheckpointScores(file.name, file.epoch, name, job.file_digest)
