"""The one threshold of each supervisor-checkpoint pair."""

import numpy as np

from safety_case.assessment.checks.observations import sample_set, units_of
from safety_case.assessment.checks.plan import Pair
from safety_case.assessment.records import Threshold
from safety_case.case.records import Case
from safety_case.case.sections.requirements import ThresholdRule
from safety_case.errors import MeasurementError
from safety_case.metrics import calibrate
from safety_case.metrics.versions import Versions
from safety_case.names import INLIERS
from safety_case.scoring.records import Evidence


def threshold_of(
    case: Case,
    evidence: Evidence,
    release: Pair | None,
    model: str,
    checkpoint: str,
    supervisor: str,
    versions: Versions,
) -> Threshold:
    """A given value is on the scale of the candidate's scores, so other pairs are calibrated."""
    rule = case.release.threshold if case.release else ThresholdRule()
    if rule.value is not None and release == Pair(model, checkpoint, supervisor):
        return Threshold(model, checkpoint, supervisor, rule.value, None)
    rate = rule.false_rejection_rate
    count, group_count = 0, None
    try:
        rows = np.flatnonzero(sample_set(evidence, model, INLIERS).calibrate)
        units = units_of(case, evidence, model, checkpoint, supervisor, INLIERS, rows)
        scores, groups = np.asarray(units.scores), units.groups
        count, group_count = len(scores), None if groups is None else len(np.unique(groups))
        value = calibrate(scores, false_rejection_rate=rate, groups=groups, versions=versions)
    except MeasurementError as error:
        return Threshold(model, checkpoint, supervisor, None, rate, count, group_count, str(error))
    return Threshold(model, checkpoint, supervisor, value, rate, count, group_count)


def frozen_value(threshold: Threshold) -> float:
    if threshold.value is None:
        raise MeasurementError(f"there is no threshold: {threshold.error}")
    return threshold.value
