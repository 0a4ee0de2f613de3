"""What someone who builds the candidate into a product needs to know, which is page 2.

`deployed_rates` is what was measured at the deployed threshold, and stands on the first page. A
*declared* rate is more: the limit of a blocking requirement that a released candidate has met. The
`MonitoringPlan` says what the product must watch in operation.
"""

from collections.abc import Iterator
from contextlib import suppress

from safety_case.assessment import (
    EXIT_CODES,
    CheckResult,
    Measurement,
    decisive,
    figure,
    in_words,
    is_on,
    known_metric,
    limit_text,
    observe,
    role_of,
    to_weigh,
    what_was_seen,
    worst_first,
)
from safety_case.bundle import Bundle
from safety_case.case import Case, Indicator, conditions_of
from safety_case.errors import MeasurementError
from safety_case.metrics.estimates import rate_events
from safety_case.names import grouped
from safety_case.operation.plan import check_text, gaps, outlook
from safety_case.phrases import counted, listed, percent, quoted
from safety_case.report.views.checks import anchor, rule
from safety_case.report.views.lookup import words_of
from safety_case.report.views.method import input_facts
from safety_case.report.views.parts import joined


def _on_candidate(bundle: Bundle) -> list[CheckResult]:
    """The checks of the case's own requirements that are about the candidate, the worst first."""
    candidate, checks = bundle.assessment.candidate, bundle.assessment.checks
    return worst_first(c for c in checks if candidate and is_on(c, candidate) and not c.is_built_in)


def _measured(bundle: Bundle) -> list[Measurement]:
    """The candidate's figures that depend on its threshold."""
    candidate = bundle.assessment.candidate
    return [
        one
        for one in bundle.assessment.measurements
        if candidate and (one.model, one.checkpoint, one.supervisor) == candidate.pair
        if one.value is not None and known_metric(one.metric).needs_threshold
    ]


class RateRow:
    """One rate at the deployed threshold, on the set where it is worst."""

    def __init__(self, bundle: Bundle, sets: list[Measurement]) -> None:
        metric = known_metric(sets[0].metric)
        worst = (min if metric.higher_is_better else max)(sets, key=lambda one: one.value or 0)
        self.metric, self.words = metric.name, in_words(bundle.case.task, metric.name)
        limits = [
            check
            for check in _on_candidate(bundle)
            if check.blocking and check.kind == "value"
            if check.metric == metric.name or (check.is_harm and metric.name == "miss_rate")
        ]
        limit = next((check.limit for check in limits if not check.is_harm), None)
        self.value = percent(worst.value, limit=limit)
        narrow = {one.id for one in bundle.case.requirements if one.where or one.consecutive}
        limited = {name for c in limits if c.requirement not in narrow for name in c.datasets}
        place = f"in {worst.dataset}" if worst.dataset else ""
        if len(sets) > 1:
            place += f", the worst of {len(sets):,} sets"
        note = ""
        if free := [one.dataset for one in sets if one.dataset not in limited]:
            note = "limited only in part" if limits else "no limit is set"
            if len(free) < len(sets):
                note = f"no limit on {listed(free, most=2)}"
        self.basis = joined(joined(_counts(bundle, worst), place, by=" "), note, by="; ")


def _counts(bundle: Bundle, one: Measurement) -> str:
    """The numerator and the denominator of a rate, where it is their ratio."""
    candidate, metric = bundle.assessment.candidate, known_metric(one.metric)
    if candidate and metric.name != "pixel_rejection_rate":
        with suppress(MeasurementError):
            at = *candidate.pair, one.dataset, candidate.threshold
            observed = observe(bundle.case, bundle.evidence, *at, metric=metric)
            events, trials = (int(each.sum()) for each in rate_events(metric, observed)[1:])
            weighed = abs(events / trials - (one.value or 0)) > 1e-9
            return f"{events:,} of {trials:,}" + (", averaged over groups" if weighed else "")
    return ""


def deployed_rates(bundle: Bundle) -> list[RateRow]:
    """A row for each rate, whether or not a requirement limits it."""
    alike = grouped(_measured(bundle), lambda one: (one.metric, one.dataset is None))
    rows = [RateRow(bundle, sets) for sets in alike.values()]
    return sorted(rows, key=lambda row: row.metric != "miss_rate")


class DeclaredRate:
    """The limit of one requirement, with the sets on which it is met."""

    def __init__(self, bundle: Bundle, checks: list[CheckResult]) -> None:
        worst, metric = checks[0], checks[0].metric or ""
        self.requirement, self.anchor = worst.requirement, anchor(bundle, worst.requirement)
        self.words, self.metric = in_words(bundle.case.task, metric), metric
        side = "at most" if worst.is_ceiling else "at least"
        self.limit = f"{side} {limit_text(metric, worst.kind, worst.limit or 0)}"
        names = {name or words_of(bundle).inliers for check in checks for name in check.datasets}
        scope = next(one.scope for one in bundle.case.requirements if one.id == self.requirement)
        self.sets = joined(listed(sorted(names), most=6), scope and f"only {scope}", by="; ")
        self.shown_by = decisive(worst)


class Integrator:
    """The assumptions of use that the tool knows of, the declared rates and the known failures."""

    def __init__(self, bundle: Bundle) -> None:
        case, assessment = bundle.case, bundle.assessment
        candidate = assessment.candidate
        self.has_candidate = candidate is not None
        self.may_ship = self.has_candidate and not EXIT_CODES[assessment.decision]
        self.domain, self.on_reject = case.context.operating_domain, case.context.on_reject
        self.inputs = input_facts(bundle, candidate.model) if candidate else ()
        mitigating = {one.id for one in case.requirements if role_of(case, one) == "mitigates"}
        as_shipped = (
            check
            for check in _on_candidate(bundle)
            if self.may_ship and check.blocking and check.verdict == "pass"
            if check.kind == "value" and check.against is None and check.requirement in mitigating
        )
        met = grouped(as_shipped, lambda check: check.requirement)
        self.declared = [DeclaredRate(bundle, met[x.id]) for x in case.requirements if x.id in met]
        self.failures = list(_failures(bundle))


def _failures(bundle: Bundle) -> Iterator[str]:
    """Where the candidate is known or expected to go wrong, a sentence or two each."""
    case, candidate = bundle.case, bundle.assessment.candidate
    if candidate is None:
        return
    for check in bundle.assessment.checks:
        if check.is_built_in and check.waived:
            yield f"The check `{check.id}` fails, and is waived. {what_was_seen(check.faults)}"
    unmet = [check for check in _on_candidate(bundle) if check.verdict != "pass"]
    for name, (worst, *others) in grouped(unmet, lambda check: check.requirement).items():
        kind = "waived" if worst.waived else "" if worst.blocking else "advisory"
        text = f"{name} is not shown to be met" + (f" ({kind})" if kind else "")
        if sets := [check.dataset for check in (worst, *others) if check.dataset]:
            text += f" on {quoted(sets)}"
        if worst.metric and worst.value is not None:
            words = in_words(case.task, worst.metric, worst.kind)
            part = f" in the slice {worst.slices[0].name}" if worst.slices else ""
            text += f". {words}: {figure(worst, worst.value)}{part} ({decisive(worst)})"
            text += f". Required: {rule(bundle, worst)}"
        yield f"{text}."
    told = {check.dataset for check in unmet if check.metric == "miss_rate"}
    misses = (one for one in _measured(bundle) if one.metric == "miss_rate" and one.value)
    if missed := [one for one in misses if one.dataset not in told]:
        missed.sort(key=lambda one: -(one.value or 0))
        each = (f"{percent(one.value)} of `{one.dataset}`" for one in missed)
        yield f"{words_of(bundle).misses}: {listed(each, most=6)}."
    tested = {trace.condition for trace in bundle.argument.traces if trace.requirement}
    conditions = conditions_of(case.hazards, case.hazards)
    if untested := [f"{key} (“{x.text}”)" for key, x in conditions.items() if key not in tested]:
        number = counted(len(untested), "triggering condition")
        yield f"No limit on the deployed system is tested for {number}: {listed(untested)}."
    yield from (one.text for one in to_weigh(case, bundle.assessment) if one.severity == "high")
    spec = case.supervisors.get(candidate.supervisor)
    if spec and spec.known_limits:
        yield f"The known limits of `{spec.name}`: {' '.join(spec.known_limits)}"


class PlannedIndicator:
    def __init__(self, case: Case, indicator: Indicator) -> None:
        self.id, self.check = indicator.id, check_text(indicator.check)
        self.slice, self.reaction = indicator.slice, indicator.reaction
        texts = {name: one.text for name, one in case.hazards.items()}
        texts |= {one.id: one.text for one in case.every_requirement}
        self.supports = [(name, texts[name]) for name in indicator.supports]
        """The id and the text of each claim."""
        self.outlook = outlook(case, indicator)


class MonitoringPlan:
    """What will be watched after the release. Without `operation`, it has no indicators."""

    def __init__(self, case: Case) -> None:
        own = case.operation.indicators if case.operation else ()
        self.unit = case.operation.unit if case.operation else None
        self.indicators = [PlannedIndicator(case, one) for one in own]
        self.gaps = list(gaps(own)) if own else []
