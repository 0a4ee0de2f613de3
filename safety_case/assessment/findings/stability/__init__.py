"""Findings on how supervisors behave over training. They inform the reader and decide nothing."""

from collections.abc import Sequence

from safety_case.assessment.findings.stability.ensembles import ensemble_stability
from safety_case.assessment.findings.stability.flips import late_verdict_flips
from safety_case.assessment.findings.stability.grid_edges import grid_edges
from safety_case.assessment.findings.stability.instability import instabilities
from safety_case.assessment.findings.stability.overfitting import overfitting
from safety_case.assessment.findings.stability.series import Study
from safety_case.assessment.findings.stability.signals import condensed
from safety_case.assessment.findings.stability.staleness import stale_parameters
from safety_case.assessment.findings.stability.trend import accuracy_trends
from safety_case.assessment.findings.stability.weak_sets import (
    uneven_across_sets,
    worse_than_chance,
)
from safety_case.assessment.records import Candidate, CheckResult, Finding, Measurement
from safety_case.case.records import Case
from safety_case.scoring.records import Evidence


def stability_findings(
    case: Case,
    evidence: Evidence,
    measurements: Sequence[Measurement],
    checks: Sequence[CheckResult],
    candidate: Candidate | None,
) -> list[Finding]:
    """Whatever could not be scored is left out; the checks report it."""
    study = Study(case, evidence, measurements, candidate)
    kinds = (
        worse_than_chance(study),
        instabilities(study),
        late_verdict_flips(study, checks),
        uneven_across_sets(study),
        overfitting(study),
        stale_parameters(study),
        grid_edges(study),
        ensemble_stability(study),
        accuracy_trends(study),
    )
    return [finding for signals in kinds for finding in condensed(study, signals)]
