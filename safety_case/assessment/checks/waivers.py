"""Which unmet checks a waiver covers."""

import datetime
from collections.abc import Sequence
from typing import NamedTuple

from safety_case.assessment.records import CheckResult, Verdict, WaiverStatus
from safety_case.case.sections.requirements import Waiver


class Shortfall(NamedTuple):
    """An unmet slice of a check or, without a name, the whole of one that has no slices."""

    name: str | None
    verdict: Verdict


def waived_parts(waiver: Waiver, check: CheckResult) -> list[Shortfall]:
    """A waiver accepts a known shortfall, so it never covers a check that was not measured."""
    scopes = (
        (waiver.models, [check.model]),
        (waiver.checkpoints, check.span or [check.checkpoint]),
        (waiver.supervisors, [check.supervisor]),
        (waiver.datasets, [check.dataset]),
    )
    in_scope = all(scope is None or set(names) <= set(scope) for scope, names in scopes)
    if check.requirement != waiver.requirement or not in_scope:
        return []
    return [
        part
        for part in _shortfalls(check)
        if part.verdict in (waiver.verdicts or ("fail", "inconclusive"))
        and (waiver.slices is None or part.name in waiver.slices)
    ]


def waived_until(waivers: Sequence[Waiver], check: CheckResult) -> datetime.date | None:
    """The last day on which each of the check's shortfalls is covered by some waiver."""
    ends: dict[Shortfall, datetime.date] = {}
    for waiver in sorted(waivers, key=lambda waiver: waiver.expires):
        ends |= dict.fromkeys(waived_parts(waiver, check), waiver.expires)
    return min(ends.values()) if ends and len(ends) == len(_shortfalls(check)) else None


def _shortfalls(check: CheckResult) -> list[Shortfall]:
    parts = [Shortfall(part.name, part.verdict) for part in check.slices]
    return [part for part in parts or [Shortfall(None, check.verdict)] if part.verdict != "pass"]


def waiver_status(
    waiver: Waiver, checks: Sequence[CheckResult], today: datetime.date
) -> WaiverStatus:
    covered = tuple(check.id for check in checks if waived_parts(waiver, check))
    scopes = {
        "models": waiver.models,
        "checkpoints": waiver.checkpoints,
        "supervisors": waiver.supervisors,
        "data sets": waiver.datasets,
        "slices": waiver.slices,
        "verdicts": waiver.verdicts,
    }
    scope = "; ".join(f"{noun}: {', '.join(names)}" for noun, names in scopes.items() if names)
    return WaiverStatus(
        requirement=waiver.requirement,
        scope=scope or "every check",
        reason=waiver.reason,
        approved_by=waiver.approved_by,
        expires=waiver.expires,
        state="expired" if today > waiver.expires else "used" if covered else "unused",
        checks=covered,
    )
