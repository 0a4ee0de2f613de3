"""Findings about the way that a case is set up: its requirements, threshold and waivers."""

import datetime
from collections.abc import Iterator, Sequence

from safety_case.assessment.checks.grounds import Grounds
from safety_case.assessment.checks.plan import blocking_rule, is_on
from safety_case.assessment.checks.waivers import waived_parts
from safety_case.assessment.records import CheckResult, Finding, WaiverStatus
from safety_case.case.records import Case
from safety_case.phrases import listed, quoted


def requirement_findings(case: Case) -> Iterator[Finding]:
    """Requirements that something worthless could meet."""
    checks = [(r, r.check) for r in case.requirements if r.check is not None]
    limited = {
        check.metric
        for requirement, check in checks
        if check.form == "value" and blocking_rule(case, requirement) != "none"
    }
    if limited & {"recall", "pixel_rejection_rate"}:
        limited.add("false_rejection_rate")
    counterweights = (
        (
            ("miss_rate", "harm_rate", "mistaken_rate", "ghost_rate"),
            "false_rejection_rate",
            "a supervisor that rejects everything",
        ),
        (("cbpl", "selective_cbpl"), "accuracy", "a worse classifier, which scores higher,"),
    )
    for names, counterweight, cheat in counterweights:
        alone = [(r.id, check.metric) for r, check in checks if check.metric in names]
        if alone and counterweight not in limited:
            yield Finding(
                "one_sided_requirement",
                "medium",
                f"`{alone[0][1]}` is limited, but no blocking requirement limits "
                f"`{counterweight}`, so {cheat} would pass.",
                requirements=tuple(requirement for requirement, _ in alone),
            )
    if unbounded := [
        r.id for r, _ in checks if r.confidence is None and blocking_rule(case, r) != "none"
    ]:
        yield Finding(
            "point_estimate",
            "low",
            f"With `confidence: none`, the gate judges {listed(unbounded)} on point estimates. "
            "A true value at the limit then passes about half the time.",
            requirements=tuple(unbounded),
        )


def unlimited_misses(grounds: Grounds, checks: Sequence[CheckResult]) -> Iterator[Finding]:
    """AUROC and FPR95 say nothing of the deployed threshold, which could accept every outlier."""
    candidate, evidence = grounds.candidate, grounds.evidence
    if candidate is None:
        return
    limited = {
        dataset
        for check in checks
        for dataset in check.datasets
        if (check.is_harm or (check.metric, check.kind) == ("miss_rate", "value"))
        and check.blocking
        and is_on(check, candidate)
        and not (check.waived and check.verdict == "fail")
    }
    free = [name for name in evidence.outline[candidate.model].datasets if name not in limited]
    if free or not limited:
        yield Finding(
            "unlimited_misses",
            "high",
            f"Nothing limits how many outliers{f' of {quoted(free)}' if free else ''} the deployed "
            "threshold accepts, so one that accepts them all would be released. Add a blocking "
            "requirement on `miss_rate`.",
            numbers={"sets": len(free)},
        )


def broad_waivers(
    case: Case, checks: Sequence[CheckResult], today: datetime.date
) -> Iterator[Finding]:
    for waiver in case.waivers:
        failing = {
            name: None
            for check in checks
            for name, verdict in waived_parts(waiver, check).items()
            if name is not None and verdict == "fail" and check.blocking
        }
        if failing and waiver.slices is waiver.verdicts is None and today <= waiver.expires:
            yield Finding(
                "broad_waiver",
                "high",
                f"The waiver of `{waiver.requirement}` names no slices, and so also covers the "
                f"outright failure of {quoted(failing)}. Narrow it with `slices` or `verdicts`.",
                requirements=(waiver.requirement,),
                numbers={"slices": len(failing)},
            )


def threshold_findings(grounds: Grounds) -> Iterator[Finding]:
    candidate = grounds.candidate
    if candidate is None or candidate.threshold is not None:
        return
    model = grounds.evidence.models.get(candidate.model)
    if model is not None and model.error is None:
        cause = grounds.threshold(*candidate.pair).error
        text = f"The candidate has no threshold, so it cannot be deployed. {cause}"
        yield Finding("no_threshold", "high", text)


def waiver_findings(waivers: Sequence[WaiverStatus]) -> Iterator[Finding]:
    for waiver in waivers:
        subject = f"The waiver of `{waiver.requirement}` ({waiver.scope})"
        about = (waiver.requirement,)
        if waiver.state == "expired":
            text = f"{subject} expired on {waiver.expires.isoformat()} and waives nothing."
            yield Finding("expired_waiver", "medium", text, requirements=about)
        elif waiver.state == "unused":
            text = f"{subject} covers no unmet check. Remove it, or it may hide a later failure."
            yield Finding("unused_waiver", "low", text, requirements=about)
