"""What a `drop` check is compared with."""

from collections.abc import Iterator

from safety_case.assessment.checks.plan import Pair, PlannedCheck, is_on
from safety_case.assessment.checks.thresholds import frozen_value
from safety_case.assessment.records import Baseline, Candidate, Finding
from safety_case.case.records import Case
from safety_case.errors import MeasurementError
from safety_case.scoring.checkpoint_choice import chosen_checkpoint


def counterpart(baseline: Baseline, release: Pair | None, check: PlannedCheck) -> Pair:
    """The candidate answers to the baseline's candidate; any other pair, to its namesake."""
    model, supervisor = check.model or "", check.supervisor or ""
    if (old := baseline.candidate) is not None and release is not None and is_on(check, release):
        return Pair(old.model, old.checkpoint, supervisor and old.supervisor)
    outline = baseline.evidence.outline.get(model)
    if outline is None:
        raise MeasurementError(f"the baseline {baseline.run} has no model `{model}`")
    if any(checkpoint.name == check.checkpoint for checkpoint in outline.checkpoints):
        return Pair(model, check.checkpoint, supervisor)
    return Pair(model, chosen_checkpoint("last", outline, None), supervisor)


def old_threshold(baseline: Baseline, pair: Pair) -> float:
    for threshold in baseline.thresholds:
        if Pair(threshold.model, threshold.checkpoint, threshold.supervisor) == pair:
            return frozen_value(threshold)
    raise MeasurementError(f"`{pair.supervisor}` has no threshold at `{pair.checkpoint}`")


def baseline_findings(
    case: Case, baseline: Baseline | None, candidate: Candidate | None
) -> Iterator[Finding]:
    drops = tuple(r.id for r in case.requirements if r.check and r.check.form == "drop")
    if baseline is None or not drops:
        return
    if baseline.decision not in ("release", "conditional"):
        yield Finding(
            "weak_baseline",
            "high" if baseline.decision == "blocked" else "medium",
            f"`drop` is measured against run {baseline.run}, which was {baseline.decision}. "
            "Being no worse than a run that was not released shows little.",
            topic="method",
            requirements=drops,
        )
    elif candidate is not None and candidate.weights_digest and baseline.candidate == candidate:
        yield Finding(
            "weak_baseline",
            "low",
            f"`drop` is measured against run {baseline.run}, which has this very candidate.",
            topic="method",
            requirements=drops,
        )
