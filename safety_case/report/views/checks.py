"""A check as a row of a table, and the order that puts the worst first."""

from collections.abc import Iterable

from safety_case.assessment.checks.plan import is_on
from safety_case.assessment.records import WORST_FIRST, CheckResult, SliceResult
from safety_case.bundle.records import Bundle
from safety_case.report.wording import MISSING, exact_percent, joined, percent

_SIGNS = {"<=": "≤", ">=": "≥"}


def worst_first(checks: Iterable[CheckResult]) -> list[CheckResult]:
    def badness(check: CheckResult) -> tuple[bool, bool, int, float]:
        passed = check.verdict == "pass"
        return passed, check.waived, WORST_FIRST.index(check.verdict), _margin(check)

    return sorted(checks, key=badness)


def _margin(check: CheckResult) -> float:
    """How far the bound that a pass needs lies on the right side of the limit."""
    if check.limit is None or check.value is None or check.comparator is None:
        return 1.0
    if check.comparator.startswith("<"):
        return check.limit - (check.value if check.upper is None else check.upper)
    return (check.value if check.lower is None else check.lower) - check.limit


def anchor(bundle: Bundle, requirement: str) -> str:
    """By position, since an id may hold any character."""
    ids = [each.id for each in bundle.case.requirements]
    return f"requirement-{ids.index(requirement) + 1 if requirement in ids else 0}"


def unit(kind: str) -> str:
    return "\u00a0pp" if kind in ("spread", "drop") else "%"


def condition(metric: str, form: str, comparator: str, limit: float) -> str:
    quantity = metric if form == "value" else f"{form}({metric})"
    sign = _SIGNS.get(comparator, comparator)
    return f"{quantity} {sign}\u00a0{exact_percent(limit, unit=unit(form))}"


def criterion(check: CheckResult) -> str:
    if check.metric and check.comparator and check.limit is not None:
        against = f" against {check.against}" if check.against else ""
        return condition(check.metric, check.kind, check.comparator, check.limit) + against
    return "the project's own test" if check.kind == "test" else "data roles kept apart"


def value_of(check: CheckResult) -> str:
    return percent(check.value, limit=check.limit, unit=unit(check.kind))


def bounds(check: CheckResult, figures: CheckResult | SliceResult) -> str:
    if figures.value is None:
        return MISSING
    if check.confidence is None:
        return "point estimate"
    low = percent(figures.lower, limit=check.limit, unit="")
    high = percent(figures.upper, limit=check.limit, unit=unit(check.kind))
    return f"{low} to {high}" + ("\u00a0≈" if check.rigour == "approximate" else "")


def samples(number: int | None, groups: int | None = None) -> str:
    if number is None:
        return MISSING
    return f"{number:,}" + (f" [{groups:,}]" if groups else "")


class CheckRow:
    def __init__(self, bundle: Bundle, check: CheckResult) -> None:
        self.id, self.requirement = check.id, check.requirement
        self.anchor = anchor(bundle, check.requirement)
        """Of the requirement's entry in the list of all checks."""
        self.subject = _subject(bundle, check)
        self.verdict, self.waived, self.blocking = check.verdict, check.waived, check.blocking
        self.criterion = criterion(check)
        self.value, self.bounds = value_of(check), bounds(check, check)
        usual = check.value is None or check.confidence in (None, 0.95)
        self.confidence = "" if usual else f"at {exact_percent(check.confidence or 0)} confidence"
        self.inliers = samples(check.inliers, check.inlier_groups)
        self.outliers = samples(check.outliers, check.outlier_groups)
        self.note = _note(check)


class SliceRow:
    def __init__(self, check: CheckResult, part: SliceResult) -> None:
        self.name, self.verdict = part.name, part.verdict
        self.value = percent(part.value, limit=check.limit, unit=unit(check.kind))
        self.bounds = bounds(check, part)
        self.inliers, self.outliers = samples(part.inliers), samples(part.outliers)


def _subject(bundle: Bundle, check: CheckResult) -> str:
    """Its coordinates, without those that it shares with the candidate."""
    candidate = bundle.assessment.candidate
    pair = (check.model, check.checkpoint, check.supervisor)
    if candidate and is_on(check, candidate):
        pair = (None, None, None)
    inliers = "inliers" if check.metric and not check.dataset else None
    return joined(*pair, check.dataset or inliers, span_of(check), worst_slice(check))


def span_of(check: CheckResult) -> str:
    return f"{check.span[0]} to {check.span[-1]}" if check.span else ""


def worst_slice(check: CheckResult) -> str:
    return f"worst slice: {check.slices[0].name}" if check.slices else ""


def _note(check: CheckResult) -> str:
    if check.verdict == "error" or check.kind in ("test", "independence"):
        return check.message
    if check.verdict == "inconclusive" and check.samples_needed:
        units = "groups" if check.inlier_groups or check.outlier_groups else "samples"
        return f"About {check.samples_needed:,} fresh, independent {units} would decide it."
    return ""
