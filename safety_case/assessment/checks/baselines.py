"""What a `drop` check is compared with."""

from safety_case.assessment.checks.grounds import frozen_value
from safety_case.assessment.checks.plan import Pair, PlannedCheck, is_on
from safety_case.assessment.records import Baseline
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
