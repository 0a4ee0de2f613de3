"""What the candidate made of each verification sample."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, TypedDict

import numpy as np

from safety_case.assessment.checks.observations import all_scores, checkpoint_scores, sample_set
from safety_case.assessment.checks.selections import class_names
from safety_case.assessment.records import Candidate
from safety_case.errors import MeasurementError
from safety_case.names import INLIERS
from safety_case.scoring.records import Evidence

Outcome = Literal["miss", "caught", "false_rejection", "correct", "misclassified", "accepted"]


class SampleRow(TypedDict):
    """What is not known is None. An accepted inlier without a label has the outcome `accepted`."""

    dataset: str
    sample: str
    label: str | None
    prediction: str | None
    score: float
    accepted: bool | None
    outcome: Outcome | None


def candidate_samples(evidence: Evidence, candidate: Candidate | None) -> Iterator[SampleRow]:
    """The inliers first. A set without scores has no rows, and its checks say why."""
    for dataset in (INLIERS, *evidence.outline[candidate.model].datasets) if candidate else ():
        assert candidate is not None
        with suppress(MeasurementError):
            yield from _rows(evidence, candidate, dataset)


def _rows(evidence: Evidence, candidate: Candidate, dataset: str) -> Iterator[SampleRow]:
    samples, inliers = (sample_set(evidence, candidate.model, name) for name in (dataset, INLIERS))
    rows = np.flatnonzero(samples.verify)
    scores = all_scores(evidence, *candidate.pair, dataset)[rows].tolist()
    predicted = checkpoint_scores(evidence, *candidate.pair[:2]).predictions.get(dataset)
    labels, predictions = (
        [None] * len(rows) if classes is None else class_names(named, classes[rows]).tolist()
        for named, classes in ((samples, samples.labels), (inliers, predicted))
    )
    right = [None] * len(rows)
    if samples.labels is not None and predicted is not None:
        right = (samples.labels == predicted)[rows].tolist()
    for name, label, prediction, score, correct in zip(
        samples.names[rows].tolist(), labels, predictions, scores, right, strict=True
    ):
        accepted = None if candidate.threshold is None else score < candidate.threshold
        yield SampleRow(
            dataset=dataset,
            sample=name,
            label=label,
            prediction=prediction,
            score=score,
            accepted=accepted,
            outcome=None if accepted is None else _outcome(dataset, accepted, correct),
        )


def _outcome(dataset: str, accepted: bool, correct: bool | None) -> Outcome:
    if dataset != INLIERS:
        return "miss" if accepted else "caught"
    if not accepted:
        return "false_rejection"
    return "accepted" if correct is None else "correct" if correct else "misclassified"
