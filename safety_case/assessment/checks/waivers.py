"""Which unmet checks a waiver covers."""

import datetime
from collections.abc import Sequence

from safety_case.assessment.checks.plan import PlannedCheck
from safety_case.assessment.records import CheckResult, Verdict, WaiverStatus
from safety_case.case.sections.requirements import SCOPES, Waiver

WAIVER_SCOPES = (*SCOPES, "slices", "verdicts")

Shortfalls = dict[str | None, Verdict]
"""The unmet slices of a check by name or, under None, the whole of one that has no slices."""


def in_scope(waiver: Waiver, check: CheckResult | PlannedCheck) -> bool:
    scopes = (
        (waiver.models, [check.model]),
        (waiver.checkpoints, check.span or [check.checkpoint]),
        (waiver.supervisors, [check.supervisor]),
        (waiver.datasets, [check.dataset]),
    )
    name = check.requirement if isinstance(check, CheckResult) else check.requirement_id
    within = (scope is None or set(names) <= set(scope) for scope, names in scopes)
    return name == waiver.requirement and all(within)


def waived_parts(waiver: Waiver, check: CheckResult) -> Shortfalls:
    """A waiver accepts a known shortfall, so it never covers a check that was not measured."""
    if not in_scope(waiver, check):
        return {}
    return {
        name: verdict
        for name, verdict in _shortfalls(check).items()
        if verdict in (waiver.verdicts or ("fail", "inconclusive"))
        and (waiver.slices is None or name in waiver.slices)
    }


def waived_until(waivers: Sequence[Waiver], check: CheckResult) -> datetime.date | None:
    """The last day on which each of the check's shortfalls is covered by some waiver."""
    ends: dict[str | None, datetime.date] = {}
    for waiver in sorted(waivers, key=lambda waiver: waiver.expires):
        ends |= dict.fromkeys(waived_parts(waiver, check), waiver.expires)
    return min(ends.values()) if ends and len(ends) == len(_shortfalls(check)) else None


def _shortfalls(check: CheckResult) -> Shortfalls:
    verdicts: Shortfalls = {part.name: part.verdict for part in check.slices}
    verdicts = verdicts or {None: check.verdict}
    return {name: verdict for name, verdict in verdicts.items() if verdict != "pass"}


def scope_of(waiver: Waiver) -> str:
    scopes = {key.replace("datasets", "data sets"): getattr(waiver, key) for key in WAIVER_SCOPES}
    scope = "; ".join(f"{noun}: {', '.join(names)}" for noun, names in scopes.items() if names)
    return scope or "every check"


def waiver_status(
    waiver: Waiver, checks: Sequence[CheckResult], today: datetime.date
) -> WaiverStatus:
    covered = tuple(check.id for check in checks if waived_parts(waiver, check))
    return WaiverStatus(
        requirement=waiver.requirement,
        scope=scope_of(waiver),
        reason=waiver.reason,
        approved_by=waiver.approved_by,
        expires=waiver.expires,
        state="expired" if today > waiver.expires else "used" if covered else "unused",
        checks=covered,
    )
