"""Section 1: what the case is about, what it assumes and what it requires."""

from collections.abc import Sequence
from dataclasses import dataclass

from safety_case.assessment.checks.messages import tally
from safety_case.assessment.records import CheckResult, Verdict
from safety_case.bundle.records import Bundle
from safety_case.case.sections.requirements import Requirement
from safety_case.names import INDEPENDENCE
from safety_case.phrases import listed
from safety_case.report.drawing.typeface import column_width
from safety_case.report.views.checks import anchor, condition, value_of, worst_first
from safety_case.report.views.identity import Fact, abridged, identity
from safety_case.report.wording import exact_percent, joined


@dataclass(frozen=True)
class RequirementRow:
    id: str
    anchor: str
    text: str
    rationale: str
    criterion: str
    basis: str
    mitigates: str
    verdict: Verdict | None
    """The worst of its blocking checks. None where none blocks."""
    waived: bool
    blocking_tally: str
    worst: str
    """The value of its worst blocking check."""

    @property
    def tally(self) -> str:
        """As the first page gives it."""
        return joined(self.blocking_tally, self.worst, by="; ") if self.verdict else ""


@dataclass(frozen=True)
class Scope:
    context: tuple[Fact, ...]
    in_full: tuple[Fact, ...]
    """The facts about the candidate that are too long for the first page."""
    assumptions: tuple[str, ...]
    outlier_share: str
    open_items: tuple[str, ...]
    requirements: tuple[RequirementRow, ...]
    id_width: float


_BUILT_IN = Requirement.model_construct(
    id=INDEPENDENCE,
    text="No sample serves in two roles, and no verification sample informs a parameter, a "
    "threshold or the choice of a checkpoint.",
)


def scope_view(bundle: Bundle) -> Scope:
    context = bundle.case.context
    on_trust = bundle.assessment.open_assumptions
    stated = {
        "Title": bundle.case.title,
        "Function": context.function,
        "Operating domain": context.operating_domain,
        "On rejection": context.on_reject,
    }
    return Scope(
        context=tuple(
            Fact(label, text or "Not stated in the case.") for label, text in stated.items()
        ),
        in_full=tuple(fact for fact in identity(bundle) if abridged(fact) != fact),
        assumptions=(*context.assumptions, *on_trust),
        outlier_share=exact_percent(bundle.case.data.outlier_share),
        open_items=tuple(item for item in bundle.argument.open_items if item not in on_trust),
        requirements=requirement_rows(bundle),
        id_width=column_width((each.id for each in bundle.case.requirements), least=24, most=44),
    )


def requirement_rows(bundle: Bundle) -> tuple[RequirementRow, ...]:
    blocking = [check for check in bundle.assessment.checks if check.blocking]
    rows = []
    for requirement in (*bundle.case.requirements, _BUILT_IN):
        checks = worst_first(check for check in blocking if check.requirement == requirement.id)
        rows.append(
            RequirementRow(
                id=requirement.id,
                anchor=anchor(bundle, requirement.id),
                text=requirement.text or "",
                rationale=requirement.rationale or "",
                criterion=_criterion(requirement),
                basis=_basis(requirement),
                mitigates=listed(requirement.mitigates, most=None),
                verdict=checks[0].verdict if checks else None,
                waived=bool(checks) and checks[0].waived,
                blocking_tally=tally(checks) or "none",
                worst=_worst(checks),
            )
        )
    return tuple(rows)


def _worst(checks: Sequence[CheckResult]) -> str:
    if not checks or checks[0].value is None:
        return ""
    return f"{'worst' if len(checks) > 1 else 'value'}\u00a0{value_of(checks[0])}"


def _criterion(requirement: Requirement) -> str:
    if (check := requirement.check) is None:
        return requirement.test or "data roles kept apart"
    slices = f", for each {requirement.slice}" if requirement.slice else ""
    return condition(check.metric, check.form, check.comparator, check.limit) + slices


def _basis(requirement: Requirement) -> str:
    if requirement.check is None:
        return "the project's own test" if requirement.test else "built in"
    if requirement.confidence is None:
        return "point estimate, no bound"
    return f"at {exact_percent(requirement.confidence)} confidence"
