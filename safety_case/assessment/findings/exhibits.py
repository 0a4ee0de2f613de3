"""The samples worth looking at: the candidate's worst mistakes, and what everything misses."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

import numpy as np

from safety_case.assessment.checks.grounds import Grounds, frozen_value
from safety_case.assessment.checks.observations import Rows, all_scores, sample_set
from safety_case.assessment.checks.plan import leading_checkpoint
from safety_case.assessment.checks.selections import class_name
from safety_case.assessment.records import Candidate, CommonMisses, Exhibit
from safety_case.errors import MeasurementError
from safety_case.names import INLIERS

PER_SET = 8
Kind = Literal["accepted_outlier", "rejected_inlier", "missed_by_all"]


def common_misses(grounds: Grounds) -> Iterator[CommonMisses]:
    """At the release checkpoint of each model, or at its last."""
    for model, outline in grounds.evidence.outline.items():
        checkpoint = leading_checkpoint(grounds.evidence.outline, grounds.release, model)
        if checkpoint is None:
            continue
        for dataset in outline.datasets:
            supervisors, rows = _missed_by_all(grounds, model, checkpoint, dataset)
            if supervisors:
                samples = sample_set(grounds.evidence, model, dataset)
                names = tuple(sorted(map(str, samples.names[rows]))[:PER_SET])
                total = int(samples.verify.sum())
                yield CommonMisses(model, checkpoint, dataset, supervisors, len(rows), total, names)


def exhibits(grounds: Grounds) -> Iterator[Exhibit]:
    """None for scenes: the report picks whole images, since their objects make no picture."""
    candidate, scenes = grounds.candidate, any(one.scenes for one in grounds.evidence.sets)
    if candidate is None or candidate.threshold is None or scenes:
        return
    for dataset in (*grounds.evidence.outline[candidate.model].datasets, INLIERS):
        with suppress(MeasurementError):
            yield from _worst(grounds, candidate, candidate.threshold, dataset)


def _missed_by_all(
    grounds: Grounds, model: str, checkpoint: str, dataset: str
) -> tuple[tuple[str, ...], Rows]:
    """The supervisors that were compared, none unless there are two, and what they all accept."""
    accepted = {}
    for supervisor in grounds.evidence.outline[model].supervisors:
        with suppress(MeasurementError):
            scores = all_scores(grounds.evidence, model, checkpoint, supervisor, dataset)
            threshold = frozen_value(grounds.threshold(model, checkpoint, supervisor))
            accepted[supervisor] = scores < threshold
    if len(accepted) < 2:
        return (), np.empty(0, np.intp)
    verify = sample_set(grounds.evidence, model, dataset).verify
    return tuple(accepted), np.flatnonzero(verify & np.all(list(accepted.values()), axis=0))


def _worst(
    grounds: Grounds, candidate: Candidate, threshold: float, dataset: str
) -> Iterator[Exhibit]:
    evidence, model, checkpoint = grounds.evidence, candidate.model, candidate.checkpoint
    scores = all_scores(evidence, model, checkpoint, candidate.supervisor, dataset)
    samples, inliers = sample_set(evidence, model, dataset), sample_set(evidence, model, INLIERS)
    predictions = evidence.models[model].checkpoints[checkpoint].predictions.get(dataset)
    labels = samples.labels if dataset == INLIERS or samples.derived_from is not None else None
    accepted = scores < threshold
    mistakes: dict[Kind, Rows] = {}
    if dataset == INLIERS:
        mistakes["rejected_inlier"] = np.flatnonzero(samples.verify & ~accepted)
    else:
        mistakes["accepted_outlier"] = np.flatnonzero(samples.verify & accepted)
        _, mistakes["missed_by_all"] = _missed_by_all(grounds, model, checkpoint, dataset)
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
