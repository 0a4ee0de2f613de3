"""What the candidate made of each verification sample."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, TypedDict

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


Columns = dict[str, list[Any]]
"""The rows of one set, under the keys of `SampleRow`."""


def candidate_samples(evidence: Evidence, candidate: Candidate | None) -> Iterator[Columns]:
    """The inliers first. A set without scores has no rows, and its checks say why."""
    if candidate is not None:
        for dataset in (INLIERS, *evidence.outline[candidate.model].datasets):
            with suppress(MeasurementError):
                yield _columns(evidence, candidate, dataset)


def _columns(evidence: Evidence, candidate: Candidate, dataset: str) -> Columns:
    samples, inliers = (sample_set(evidence, candidate.model, name) for name in (dataset, INLIERS))
    rows = np.flatnonzero(samples.verify)
    scores = all_scores(evidence, *candidate.pair, dataset)[rows]
    predicted = checkpoint_scores(evidence, *candidate.pair[:2]).predictions.get(dataset)
    columns: Columns = dict.fromkeys(SampleRow.__annotations__, [None] * len(rows))
    columns |= {"dataset": [dataset] * len(rows), "sample": samples.names[rows].tolist()}
    columns["score"], kept = scores.tolist(), np.array("accepted")
    if samples.labels is not None:
        columns["label"] = class_names(samples, samples.labels[rows]).tolist()
    if predicted is not None:
        columns["prediction"] = class_names(inliers, predicted[rows]).tolist()
    if samples.labels is not None and predicted is not None:
        kept = np.where((samples.labels == predicted)[rows], "correct", "misclassified")
    if candidate.threshold is not None:
        accepted = scores < candidate.threshold
        outcomes = (kept, "false_rejection") if dataset == INLIERS else ("miss", "caught")
        columns |= {
            "accepted": accepted.tolist(),
            "outcome": np.where(accepted, *outcomes).tolist(),
        }
    return columns
