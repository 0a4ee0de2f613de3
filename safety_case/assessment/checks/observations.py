"""Picks the verification samples of one check out of the evidence."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safety_case.case.records import Case
from safety_case.data.records import SampleSet
from safety_case.errors import MeasurementError
from safety_case.metrics import Observations
from safety_case.names import INLIERS
from safety_case.scoring.records import CheckpointScores, Evidence, ModelScores
from safety_case.tasks import task_of
from safety_case.tasks.protocol import Units

Rows = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Selection:
    """Rows of the inlier set and of one outlier set; None for a side that is not needed."""

    inliers: Rows | None
    outliers: Rows | None

    @property
    def counts(self) -> tuple[int | None, ...]:
        return tuple(None if rows is None else len(rows) for rows in (self.inliers, self.outliers))


def model_scores(evidence: Evidence, model: str) -> ModelScores:
    scores = evidence.models.get(model)
    if scores is None:
        raise MeasurementError(f"model `{model}` was not scored")
    if scores.error:
        raise MeasurementError(scores.error)
    return scores


def checkpoint_scores(evidence: Evidence, model: str, checkpoint: str) -> CheckpointScores:
    scores = model_scores(evidence, model).checkpoints.get(checkpoint)
    if scores is None:
        raise MeasurementError(f"checkpoint `{checkpoint}` of `{model}` was not scored")
    return scores


def sample_set(evidence: Evidence, model: str, dataset: str) -> SampleSet:
    scores = model_scores(evidence, model)
    if dataset in scores.sets:
        return scores.sets[dataset]
    causes = (
        pair.errors[dataset]
        for checkpoint in scores.checkpoints.values()
        for pair in checkpoint.pairs.values()
        if dataset in pair.errors
    )
    raise MeasurementError(next(causes, f"model `{model}` has no data set `{dataset}`"))


def all_scores(
    evidence: Evidence, model: str, checkpoint: str, supervisor: str, dataset: str
) -> NDArray[np.float64]:
    """The scores of a whole set, whatever their part."""
    at = checkpoint_scores(evidence, model, checkpoint)
    pair = at.pairs.get(supervisor)
    if pair is not None and dataset in pair.errors:
        raise MeasurementError(pair.errors[dataset])
    if pair is None or dataset not in pair.scores:
        raise MeasurementError(
            at.error or f"`{supervisor}` has no scores on `{dataset}` at `{checkpoint}`"
        )
    scores, samples = pair.scores[dataset], sample_set(evidence, model, dataset)
    if len(scores) != len(samples):
        raise MeasurementError(f"`{dataset}` has {len(samples)} samples but {len(scores)} scores")
    if not (finite := np.isfinite(scores)).all():
        sample = samples.names[np.argmin(finite)]
        raise MeasurementError(f"sample `{sample}` of `{dataset}` has no finite score")
    return scores


def verifying(
    evidence: Evidence, model: str, dataset: str | None, *, inliers: bool = True
) -> Selection:
    def rows(name: str) -> Rows:
        found = np.flatnonzero(sample_set(evidence, model, name).verify)
        if not len(found):
            raise MeasurementError(f"data set `{name}` has no verification samples")
        return found

    return Selection(rows(INLIERS) if inliers else None, None if dataset is None else rows(dataset))


def observe(
    case: Case,
    evidence: Evidence,
    model: str,
    checkpoint: str,
    supervisor: str | None,
    dataset: str | None,
    threshold: float | None = None,
    *,
    selection: Selection | None = None,
) -> Observations:
    """What a metric is computed from: by default, the whole verification part."""
    selection = selection or verifying(evidence, model, dataset)
    # A baseline's model may have had another name, but never another task.
    task = task_of(case.models.get(model) or next(iter(case.models.values())))

    def units_of(name: str, rows: Rows) -> Units:
        at = checkpoint_scores(evidence, model, checkpoint)
        samples, scores = sample_set(evidence, model, name), None
        if supervisor is not None:
            scores = all_scores(evidence, model, checkpoint, supervisor, name)
        elif at.error:
            raise MeasurementError(at.error)
        return task.units(samples, rows, at.predictions.get(name), scores)

    found: dict[str, Any] = {}
    if selection.inliers is not None:
        units = units_of(INLIERS, selection.inliers)
        found |= {"inliers": units.scores, "correct": units.correct, "inlier_groups": units.groups}
    if selection.outliers is not None and dataset is not None and supervisor is not None:
        units = units_of(dataset, selection.outliers)
        found |= {"outliers": units.scores, "outlier_groups": units.groups}
    return Observations(**found, threshold=threshold, outlier_share=case.data.outlier_share)
