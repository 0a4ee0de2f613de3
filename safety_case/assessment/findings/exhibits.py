"""The samples worth looking at: the candidate's worst mistakes, and what everything misses."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

import numpy as np

from safety_case.assessment.checks.judging import Grounds
from safety_case.assessment.checks.observations import (
    Rows,
    all_scores,
    checkpoint_scores,
    sample_set,
)
from safety_case.assessment.checks.selections import class_name
from safety_case.assessment.checks.thresholds import frozen_value
from safety_case.assessment.records import Candidate, CommonMisses, Exhibit
from safety_case.errors import MeasurementError
from safety_case.names import INLIERS
from safety_case.scoring.checkpoint_choice import chosen_checkpoint

PER_SET = 8
Kind = Literal["accepted_outlier", "rejected_inlier", "missed_by_all"]


def common_misses(grounds: Grounds) -> Iterator[CommonMisses]:
    """At the release checkpoint of each model, or at its last."""
    release = grounds.release
    for model, outline in grounds.evidence.outline.items():
        checkpoint = chosen_checkpoint("last", outline, None)
        if release is not None and release.model == model:
            checkpoint = release.checkpoint
        if checkpoint is None:
            continue
        for dataset in outline.datasets:
            supervisors, rows = _missed_by_all(grounds, model, checkpoint, dataset)
            if len(supervisors) > 1:
                samples = sample_set(grounds.evidence, model, dataset)
                names = tuple(sorted(map(str, samples.names[rows]))[:PER_SET])
                total = int(samples.verify.sum())
                yield CommonMisses(model, checkpoint, dataset, supervisors, len(rows), total, names)


def exhibits(grounds: Grounds, candidate: Candidate | None) -> Iterator[Exhibit]:
    if candidate is None or candidate.threshold is None:
        return
    evidence, model = grounds.evidence, candidate.model
    for dataset in (*evidence.outline[model].datasets, INLIERS):
        with suppress(MeasurementError):
            scores = all_scores(
                evidence, model, candidate.checkpoint, candidate.supervisor, dataset
            )
            verify = sample_set(evidence, model, dataset).verify
            accepted = scores < candidate.threshold
            if dataset == INLIERS:
                rows = np.flatnonzero(verify & ~accepted)
                yield from _worst(grounds, candidate, dataset, "rejected_inlier", rows)
                continue
            rows = np.flatnonzero(verify & accepted)
            yield from _worst(grounds, candidate, dataset, "accepted_outlier", rows)
            supervisors, rows = _missed_by_all(grounds, model, candidate.checkpoint, dataset)
            if len(supervisors) > 1:
                yield from _worst(grounds, candidate, dataset, "missed_by_all", rows)


def _missed_by_all(
    grounds: Grounds, model: str, checkpoint: str, dataset: str
) -> tuple[tuple[str, ...], Rows]:
    accepted = {}
    for supervisor in grounds.evidence.outline[model].supervisors:
        with suppress(MeasurementError):
            scores = all_scores(grounds.evidence, model, checkpoint, supervisor, dataset)
            threshold = frozen_value(grounds.threshold(model, checkpoint, supervisor))
            accepted[supervisor] = scores < threshold
    if not accepted:
        return (), np.empty(0, np.intp)
    verify = sample_set(grounds.evidence, model, dataset).verify
    return tuple(accepted), np.flatnonzero(verify & np.all(list(accepted.values()), axis=0))


def _worst(
    grounds: Grounds, candidate: Candidate, dataset: str, kind: Kind, rows: Rows
) -> Iterator[Exhibit]:
    evidence, model, checkpoint = grounds.evidence, candidate.model, candidate.checkpoint
    samples, inliers = sample_set(evidence, model, dataset), sample_set(evidence, model, INLIERS)
    scores = all_scores(evidence, model, checkpoint, candidate.supervisor, dataset)
    predictions = checkpoint_scores(evidence, model, checkpoint).predictions.get(dataset)
    worst_first = -scores[rows] if kind == "rejected_inlier" else scores[rows]
    for row in rows[np.lexsort((samples.names[rows], worst_first))][:PER_SET]:
        labelled = dataset == INLIERS or samples.derived_from is not None
        yield Exhibit(
            kind,
            dataset,
            int(row),
            str(samples.names[row]),
            float(scores[row]),
            None if predictions is None else class_name(inliers, int(predictions[row])),
            class_name(inliers, int(samples.labels[row]))
            if labelled and samples.labels is not None
            else None,
        )
