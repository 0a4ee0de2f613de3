"""What the candidate made of each verification sample."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, TypedDict, get_args

import numpy as np
from numpy.typing import NDArray

from safety_case.assessment.checks.observations import all_scores, checkpoint_scores, sample_set
from safety_case.assessment.checks.selections import class_name
from safety_case.assessment.records import Candidate
from safety_case.data.records import SampleSet
from safety_case.errors import MeasurementError
from safety_case.names import INLIERS
from safety_case.scoring.records import Evidence
from safety_case.tasks.scenes import UNSEEN

Outcome = Literal[
    "miss", "caught", "false_rejection", "correct", "misclassified", "accepted", "unseen"
]


class SampleRow(TypedDict):
    """What is not known is None. An accepted inlier without a label has the outcome `accepted`."""

    dataset: str
    sample: str
    label: str | None
    prediction: str | None
    score: float | None
    """None for an object that got no box. Its outcome is `unseen`."""
    accepted: bool | None
    outcome: Outcome | None


Columns = dict[str, list[Any]]
"""Some rows of one set, under the keys of `SampleRow`."""

_ROWS_AT_ONCE = 1 << 14


def candidate_samples(evidence: Evidence, candidate: Candidate | None) -> Iterator[Columns]:
    """The inliers first. A set without scores has no rows, and its checks say why."""
    if candidate is not None:
        for dataset in (INLIERS, *evidence.outline[candidate.model].datasets):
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
            columns["label"] = _names(samples, samples.labels[rows])
        if predicted is not None:
            columns["prediction"] = _names(inliers, predicted[rows])
        if samples.labels is not None and predicted is not None:
            kept = np.where(samples.labels[rows] == predicted[rows], correct, misclassified)
        if candidate.threshold is not None:
            below = scores[rows] < candidate.threshold
            either = (kept, false_rejection) if dataset == INLIERS else (miss, caught)
            columns["accepted"] = below.tolist()
            columns["outcome"] = outcomes[np.where(below, *either)].tolist()
        if samples.scenes:
            for key, value in (("score", None), ("accepted", None), ("outcome", "unseen")):
                own = np.array(columns[key], object)
                own[scores[rows] <= UNSEEN] = value
                columns[key] = own.tolist()
        yield columns


def _names(samples: SampleSet, labels: NDArray[np.int64]) -> list[str]:
    used = np.unique(labels)
    names = np.array([class_name(samples, label) for label in used.tolist()], object)
    return list(names[np.searchsorted(used, labels)].tolist())
