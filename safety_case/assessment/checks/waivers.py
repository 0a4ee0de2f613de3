"""Which unmet checks a waiver covers."""

import datetime
from collections.abc import Sequence

from safety_case.assessment.records import CheckResult, WaiverStatus
from safety_case.case.sections.requirements import Waiver


def covers(waiver: Waiver, check: CheckResult) -> bool:
    """A waiver accepts a known shortfall, so it never covers a check that was not measured."""
    if check.requirement != waiver.requirement or check.verdict not in ("fail", "inconclusive"):
        return False
    scopes = (
        (waiver.models, [check.model]),
        (waiver.checkpoints, check.span or [check.checkpoint]),
        (waiver.supervisors, [check.supervisor]),
        (waiver.datasets, [check.dataset]),
    )
    return all(scope is None or set(names) <= set(scope) for scope, names in scopes)


def is_waived(waivers: Sequence[Waiver], check: CheckResult, today: datetime.date) -> bool:
    return any(today <= waiver.expires and covers(waiver, check) for waiver in waivers)


def waiver_status(
    waiver: Waiver, checks: Sequence[CheckResult], today: datetime.date
) -> WaiverStatus:
    covered = tuple(check.id for check in checks if covers(waiver, check))
    scopes = {
        "models": waiver.models,
        "checkpoints": waiver.checkpoints,
        "supervisors": waiver.supervisors,
        "data sets": waiver.datasets,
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
