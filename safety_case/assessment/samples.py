"""What became of single verification samples.

`candidate_samples` gives a row for each, for `samples.csv` and `results.table()`. `exhibits` picks
the candidate's worst mistakes for the gallery, and `common_misses` finds the outliers that every
supervisor accepts.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, TypedDict, get_args

import numpy as np

from safety_case.assessment.context import RunContext
from safety_case.assessment.plan import leading_checkpoint
from safety_case.assessment.records import Candidate, CommonMisses, Exhibit
from safety_case.assessment.selections import (
    Rows,
    all_scores,
    checkpoint_scores,
    class_name,
    label_names,
    sample_set,
)
from safety_case.errors import MeasurementError
from safety_case.names import INLIERS
from safety_case.scoring import Evidence
from safety_case.tasks import UNSEEN

Outcome = Literal[
    "miss", "caught", "false_rejection", "correct", "misclassified", "accepted", "unseen"
]
Columns = dict[str, list[Any]]
"""Some rows of one set, under the keys of `SampleRow`."""
_ROWS_AT_ONCE = 1 << 14
PER_SET = 8
"""How many samples of each set and kind are named or pictured."""
_ExhibitKind = Literal["accepted_outlier", "rejected_inlier", "missed_by_all"]


class SampleRow(TypedDict):
    """What the candidate made of one sample. What is not known is None.

    An accepted inlier without a label has the outcome `accepted`.
    """

    dataset: str
    sample: str
    label: str | None
    prediction: str | None
    score: float | None
    """None for an object that got no box. Its outcome is `unseen`."""
    accepted: bool | None
    outcome: Outcome | None


def candidate_samples(evidence: Evidence, candidate: Candidate | None) -> Iterator[Columns]:
    """The rows of all verification samples, a block at a time and the inliers first.

    A set without scores has no rows, and its checks say why.
    """
    if candidate is not None:
        sets = evidence.models[candidate.model].sets if candidate.model in evidence.models else {}
        inliers = [name for name, samples in sets.items() if samples.kind == "inlier"]
        for dataset in (*inliers, *evidence.outline[candidate.model].datasets):
            with suppress(MeasurementError):
                yield from _blocks(evidence, candidate, dataset)


def _blocks(evidence: Evidence, candidate: Candidate, dataset: str) -> Iterator[Columns]:
    samples, inliers = (sample_set(evidence, candidate.model, name) for name in (dataset, INLIERS))
    every, scores = np.flatnonzero(samples.verify), all_scores(evidence, *candidate.pair, dataset)
    predicted = checkpoint_scores(evidence, *candidate.pair[:2]).predictions.get(dataset)
    outcomes = np.array(get_args(Outcome), object)
    miss, caught, false_rejection, correct, misclassified, accepted, _ = range(len(outcomes))
    for start in range(0, len(every), _ROWS_AT_ONCE):
        rows = every[start : start + _ROWS_AT_ONCE]
        columns: Columns = dict.fromkeys(SampleRow.__annotations__, [None] * len(rows))
        columns |= {"dataset": [dataset] * len(rows), "sample": samples.names[rows].tolist()}
        columns["score"], kept = scores[rows].tolist(), np.array(accepted)
        if samples.labels is not None:
            columns["label"] = label_names(samples, samples.labels[rows]).tolist()
        if predicted is not None:
            columns["prediction"] = label_names(inliers, predicted[rows]).tolist()
        if samples.labels is not None and predicted is not None:
            kept = np.where(samples.labels[rows] == predicted[rows], correct, misclassified)
        if candidate.threshold is not None:
            below = scores[rows] < candidate.threshold
            either = (kept, false_rejection) if samples.kind == "inlier" else (miss, caught)
            columns["accepted"] = below.tolist()
            columns["outcome"] = outcomes[np.where(below, *either)].tolist()
        if samples.scenes:
            for key, value in (("score", None), ("accepted", None), ("outcome", "unseen")):
                own = np.array(columns[key], object)
                own[scores[rows] <= UNSEEN] = value
                columns[key] = own.tolist()
        yield columns


def common_misses(context: RunContext) -> Iterator[CommonMisses]:
    """The outliers that every supervisor of a model accepts, at its leading checkpoint."""
    for model, outline in context.evidence.outline.items():
        checkpoint = leading_checkpoint(context.evidence.outline, context.release, model)
        if checkpoint is None:
            continue
        for dataset in outline.datasets:
            supervisors, rows = _missed_by_all(context, model, checkpoint, dataset)
            if supervisors:
                samples = sample_set(context.evidence, model, dataset)
                names = tuple(sorted(map(str, samples.names[rows]))[:PER_SET])
                total = int(samples.verify.sum())
                yield CommonMisses(model, checkpoint, dataset, supervisors, len(rows), total, names)


def exhibits(context: RunContext) -> Iterator[Exhibit]:
    """The candidate's worst mistakes on each set.

    Scenes have none, since their objects make no picture. The report picks whole images for those.
    """
    candidate, scenes = context.candidate, any(one.scenes for one in context.evidence.sets)
    if candidate is None or candidate.threshold is None or scenes:
        return
    for dataset in (*context.evidence.outline[candidate.model].datasets, INLIERS):
        with suppress(MeasurementError):
            yield from _worst(context, candidate, dataset)


def _missed_by_all(
    context: RunContext, model: str, checkpoint: str, dataset: str
) -> tuple[tuple[str, ...], Rows]:
    """The supervisors that could be compared, and the rows that they all accept.

    With fewer than two, there are neither.
    """
    accepted = {}
    for supervisor in context.evidence.outline[model].supervisors:
        with suppress(MeasurementError):
            accepted[supervisor] = context.accepted((model, checkpoint, supervisor), dataset)
    if len(accepted) < 2:
        return (), np.empty(0, np.intp)
    verify = sample_set(context.evidence, model, dataset).verify
    return tuple(accepted), np.flatnonzero(verify & np.all(list(accepted.values()), axis=0))


def _worst(context: RunContext, candidate: Candidate, dataset: str) -> Iterator[Exhibit]:
    evidence, model, checkpoint = context.evidence, candidate.model, candidate.checkpoint
    scores = all_scores(evidence, *candidate.pair, dataset)
    samples, inliers = sample_set(evidence, model, dataset), sample_set(evidence, model, INLIERS)
    predictions = evidence.models[model].checkpoints[checkpoint].predictions.get(dataset)
    labels = samples.labels if dataset == INLIERS or samples.derived_from is not None else None
    accepted = context.accepted(candidate.pair, dataset)
    mistakes: dict[_ExhibitKind, Rows] = {}
    if dataset == INLIERS:
        mistakes["rejected_inlier"] = np.flatnonzero(samples.verify & ~accepted)
    else:
        mistakes["accepted_outlier"] = np.flatnonzero(samples.verify & accepted)
        _, mistakes["missed_by_all"] = _missed_by_all(context, model, checkpoint, dataset)
    for kind, rows in mistakes.items():
        worst_first = -scores[rows] if kind == "rejected_inlier" else scores[rows]
        if len(rows) > PER_SET:
            leading = worst_first <= np.partition(worst_first, PER_SET)[PER_SET]
            rows, worst_first = rows[leading], worst_first[leading]
        for row in rows[np.lexsort((samples.names[rows], worst_first))][:PER_SET]:
            name, score = str(samples.names[row]), float(scores[row])
            prediction = None if predictions is None else class_name(inliers, int(predictions[row]))
            label = None if labels is None else class_name(inliers, int(labels[row]))
            yield Exhibit(kind, dataset, int(row), name, score, prediction, label)
