"""The whole report as one record, which templates know as `report`."""

from dataclasses import dataclass

from safety_case.assessment.records import Decision
from safety_case.bundle.records import Bundle
from safety_case.report.embedding import image_address
from safety_case.report.views.appendix import RequirementChecks, appendix_view


@dataclass(frozen=True)
class Report:
    title: str
    run: str
    decision: Decision
    reason: str
    logo: str | None
    checks: tuple[RequirementChecks, ...]


def report_view(bundle: Bundle) -> Report:
    return Report(
        title=bundle.case.title,
        run=bundle.run,
        decision=bundle.assessment.decision,
        reason=bundle.assessment.reason,
        logo=image_address(bundle.logo[1]) if bundle.logo else None,
        checks=appendix_view(bundle),
    )
