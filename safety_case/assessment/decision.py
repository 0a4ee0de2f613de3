"""The release decision."""

from collections.abc import Sequence

from safety_case.assessment.checks.judging import Grounds
from safety_case.assessment.checks.messages import tally
from safety_case.assessment.checks.observations import all_scores
from safety_case.assessment.checks.plan import Pair, blocking_rule, is_on
from safety_case.assessment.records import CheckResult, Decision
from safety_case.errors import MeasurementError
from safety_case.metrics.versions import version_of
from safety_case.names import INLIERS
from safety_case.phrases import counted, listed


def decide(grounds: Grounds, checks: Sequence[CheckResult]) -> tuple[Decision, str]:
    """The decision, and one sentence on why."""
    case, release = grounds.case, grounds.release
    blocking = [check for check in checks if check.blocking]
    among = counted(len(blocking), "blocking check")
    if unrun := [check for check in blocking if not check.ran]:
        return "incomplete", f"{len(unrun):,} of {among} did not run."
    if release is not None and release.checkpoint is None:
        return "incomplete", "The most accurate checkpoint could not be chosen."
    if errors := [check for check in blocking if check.verdict == "error"]:
        return "incomplete", f"{len(errors):,} of {among} could not be measured."
    enforced = {check.requirement for check in blocking if check.kind != "independence"}
    if idle := [
        f"`{requirement.id}`"
        for requirement in case.requirements
        if blocking_rule(case, requirement) != "none" and requirement.id not in enforced
    ]:
        return "incomplete", f"No check of {listed(idle)} falls on the release candidate."
    if not enforced:
        return "incomplete", "No requirement blocks, so there is nothing to release on."
    if release is not None and release.checkpoint is not None:
        if not any(is_on(check, release) for check in blocking if check.kind != "independence"):
            return "incomplete", "No blocking requirement is checked on the release candidate."
        try:
            all_scores(
                grounds.evidence, release.model, release.checkpoint, release.supervisor, INLIERS
            )
        except MeasurementError as error:
            return "incomplete", f"The candidate's supervisor does not work: {error}"
        cause = _undeployable(grounds, release, release.checkpoint)
        if cause and version_of("decision", grounds.methods.versions) >= 2:
            return "incomplete", cause
    unmet = [check for check in blocking if check.verdict != "pass"]
    if standing := [check for check in unmet if not check.waived]:
        verb = "is" if len(standing) == 1 else "are"
        return "blocked", f"{len(standing):,} of {among} {verb} not met: {tally(standing)}."
    if unmet:
        verb = "is" if len(unmet) == 1 else "are"
        return "conditional", f"{len(unmet):,} of {among} {verb} not met, but waived."
    return "release", f"All {among} pass."


def _undeployable(grounds: Grounds, release: Pair, checkpoint: str) -> str | None:
    threshold = grounds.threshold(release.model, checkpoint, release.supervisor)
    if threshold.value is None:
        return f"The candidate has no threshold. {threshold.error}"
    if grounds.evidence.models[release.model].from_table:
        return None
    if (trial := grounds.evidence.guard) is None:
        return "The candidate's guard was not tried."
    return trial.error and f"The guard does not repeat the evidence: {trial.error}"
