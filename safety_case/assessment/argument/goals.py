"""The safety argument in Goal Structuring Notation. A goal's state follows from its evidence."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from safety_case.assessment.argument import traceability
from safety_case.assessment.checks.messages import beside, tally
from safety_case.assessment.checks.plan import is_on
from safety_case.assessment.records import Argument, Assessment, CheckResult, Node, NodeKind, Trace
from safety_case.case.records import Case
from safety_case.case.sections.checks import Expression
from safety_case.case.sections.requirements import Requirement
from safety_case.names import INDEPENDENCE, grouped
from safety_case.phrases import counted, listed, quoted
from safety_case.scoring.records import Evidence

PREFIXES: dict[NodeKind, str] = {
    "goal": "G",
    "strategy": "S",
    "solution": "Sn",
    "context": "C",
    "assumption": "A",
    "justification": "J",
    "challenge": "CG",
}
# More data sets than this share one solution, so that a goal still fits on a page.
MOST_SOLUTIONS = 4


def build_argument(case: Case, evidence: Evidence, assessment: Assessment) -> Argument:
    all_traces = tuple(traceability.traces(case, assessment))
    builder = _Builder(case, assessment, all_traces)
    builder.build()
    return Argument(
        nodes=tuple(builder.nodes.values()),
        traces=all_traces,
        areas=traceability.areas(case, assessment, all_traces),
        open_items=_open_items(case, evidence, assessment, all_traces),
    )


class _Builder:
    def __init__(self, case: Case, assessment: Assessment, all_traces: Sequence[Trace]) -> None:
        self.case, self.assessment, self.traces = case, assessment, all_traces
        self.nodes: dict[str, Node] = {}
        self.numbers: Counter[NodeKind] = Counter()
        self.goals: dict[str, str] = {}

    def build(self) -> None:
        case, candidate = self.case, self.assessment.candidate
        subject = "Every assessed classifier and supervisor"
        if candidate is not None:
            subject = "{} at {}, supervised by {},".format(*candidate.pair)
        top = self.add("goal", f"{subject} meets its requirements on out-of-distribution inputs.")
        described = {
            "Function": case.context.function,
            "Operating domain": case.context.operating_domain,
            "On reject": case.context.on_reject,
        }
        context = [
            self.add("context", f"{name}: {text}") for name, text in described.items() if text
        ]
        context += [self.add("assumption", text) for text in case.context.assumptions]
        by_hazard, validity = self.by_hazard(), self.validity()
        self.support(top, [by_hazard, validity], context)
        if self.assessment.decision == "incomplete":
            state = traceability.weakest([self.nodes[top].state or "undeveloped", "inconclusive"])
            self.nodes[top] = replace(self.nodes[top], state=state)
        self.challenge(by_hazard, validity)

    def by_hazard(self) -> str:
        case = self.case
        over = "each identified hazard" if case.hazards else "each requirement"
        strategy = self.add("strategy", f"Argue over {over}.")
        goals = []
        for name, hazard in case.hazards.items():
            goal = self.add("goal", _claim(f"{name} is mitigated", hazard.text))
            children = [self.requirement(r) for r in case.requirements if name in r.mitigates]
            for condition, described in hazard.conditions.items():
                paths = [t for t in self.traces if (t.hazard, t.condition) == (name, condition)]
                for path in (path for path in paths if path.requirement is None):
                    how = f"checked on {path.dataset}" if path.dataset else "covered by test data"
                    claim = _claim(f"{condition} is {how}", described.text)
                    children.append(self.add("goal", claim, state="undeveloped"))
            goals.append(self.support(goal, children))
        goals += [self.requirement(r) for r in case.requirements if not r.mitigates]
        if not case.hazards:
            claim = "The hazards are identified, and the requirements follow from them."
            goals.append(self.add("goal", claim, state="undeveloped"))
        return self.support(strategy, goals)

    def requirement(self, requirement: Requirement) -> str:
        if requirement.id in self.goals:
            return self.goals[requirement.id]
        checks = traceability.deciding_checks(self.assessment, requirement.id)
        rule = _rule(requirement.check) if requirement.check else f"{requirement.test} passes"
        rule += f" against {requirement.against}" if requirement.against else ""
        claim = f"{requirement.text} ({rule})" if requirement.text else rule
        if not any(check.blocking for check in checks):
            claim += " Advisory: it does not block."
        goal = self.add("goal", f"{requirement.id}: {claim}", requirement=requirement.id)
        self.goals[requirement.id] = goal
        by_set = grouped(checks, lambda check: check.dataset)
        bundles = list(by_set.values()) if len(by_set) <= MOST_SOLUTIONS else [checks]
        solutions = [self.solution(requirement.id, group) for group in bundles]
        candidate = self.assessment.candidate
        if checks and candidate and not any(is_on(check, candidate) for check in checks):
            claim = f"The release candidate itself meets {requirement.id}."
            solutions.append(self.add("goal", claim, state="undeveloped"))
        rationale = requirement.rationale
        context = [self.add("justification", rationale)] if rationale else []
        return self.support(goal, solutions, context)

    def solution(self, requirement: str, checks: Sequence[CheckResult]) -> str:
        first = checks[0]
        datasets = {check.dataset for check in checks}
        subjects = {"test": "Assertion", "independence": "Overlap and reuse"}
        subject = first.dataset or subjects.get(first.kind, "Inliers")
        if len(datasets) > 1:
            subject = counted(len(datasets), "data set")
        if len(checks) > 1:
            result = tally(checks)
        elif first.value is not None and first.limit is not None:
            result = f"{_percent(beside(first.value, first.limit), first.kind)}, {first.verdict}"
        else:
            result = first.verdict if first.ran else "not run"
        text, state = f"{subject}: {result}", traceability.state_of(checks)
        ids = tuple(check.id for check in checks)
        return self.add("solution", text, state=state, requirement=requirement, checks=ids)

    def validity(self) -> str:
        strategy = self.add("strategy", "Argue that the test results carry over to operation.")
        claim = "The verification data is independent of training, tuning and calibration."
        independent = self.add("goal", claim, requirement=INDEPENDENCE)
        self.goals[INDEPENDENCE] = independent
        solution = self.solution(
            INDEPENDENCE, traceability.deciding_checks(self.assessment, INDEPENDENCE)
        )
        assumptions = [self.add("assumption", text) for text in self.assessment.open_assumptions]
        self.support(independent, [solution], assumptions)
        goals = [independent]
        for claim, citations in _untestable(self.case):
            goal = self.add("goal", f"{claim[0].upper()}{claim[1:]}.")
            texts = [f"Cited, not checked: {citation}" for citation in citations]
            cited = [self.add("solution", text, state="supported") for text in texts]
            goals.append(self.support(goal, cited))
        return self.support(strategy, goals)

    def challenge(self, by_hazard: str, validity: str) -> None:
        for waiver in self.assessment.waivers:
            if waiver.state == "used":
                text = (
                    f"Waived until {waiver.expires.isoformat()} by {waiver.approved_by} "
                    f"({waiver.scope}): {waiver.reason}"
                )
                self.add("challenge", text, challenges=self.goals[waiver.requirement])
        kinds, candidate = defaultdict(list), self.assessment.candidate
        for finding in self.assessment.findings:
            concerns = candidate is None or candidate.is_at(finding.model, None, finding.supervisor)
            if concerns and finding.severity in ("high", "medium"):
                target = by_hazard if finding.topic == "stability" else validity
                if len(finding.requirements) == 1:
                    target = self.goals.get(finding.requirements[0], target)
                kinds[target, finding.kind].append(finding)
        for (target, _), found in kinds.items():
            worst = found[0]
            text = f"Finding ({worst.severity}): {worst.text}"
            if len(found) > 1:
                text += f" Also {counted(len(found) - 1, 'more finding')} of this kind."
            self.add("challenge", text, challenges=target)

    def add(self, kind: NodeKind, text: str, **fields: Any) -> str:
        """The id of a new node, with any further `fields` of `Node`."""
        self.numbers[kind] += 1
        node = Node(f"{PREFIXES[kind]}{self.numbers[kind]}", kind, text, **fields)
        self.nodes[node.id] = node
        return node.id

    def support(self, node: str, children: Sequence[str], context: Sequence[str] = ()) -> str:
        self.nodes[node] = replace(
            self.nodes[node],
            supported_by=tuple(children),
            in_context_of=tuple(context),
            state=traceability.weakest(self.nodes[one].state or "undeveloped" for one in children),
        )
        return node


def _rule(check: Expression) -> str:
    sign = {"<=": "≤", ">=": "≥"}.get(check.comparator, check.comparator)
    return f"{check.quantity} {sign} {_percent(repr(check.limit), check.form)}"


def _percent(fraction: str, form: str) -> str:
    """As the report's tables show it: a difference is in percentage points."""
    return f"{Decimal(fraction).scaleb(2):f}{'%' if form == 'value' else ' pp'}"


def _claim(claim: str, subject: str | None) -> str:
    return f"{claim}: “{subject}”" if subject else f"{claim}."


def _untestable(case: Case) -> tuple[tuple[str, tuple[str, ...]], ...]:
    return (
        ("the test data represents operation", case.evidence.data_represents_operation),
        ("the test platform represents the target", case.evidence.platform_represents_target),
    )


def _open_items(
    case: Case, evidence: Evidence, assessment: Assessment, all_traces: Sequence[Trace]
) -> tuple[str, ...]:
    items = []
    if case.release is None:
        items.append("The case declares no release candidate, so nothing can be deployed from it.")
    if case.hazards:
        items += [trace.gap for trace in all_traces if trace.gap]
    else:
        items.append("The case declares no hazards, so its requirements trace to none.")
    if unstated := [name for name, text in case.context.statements.items() if not text]:
        items.append(f"The case does not state the {listed(unstated)}.")
    judged = {dataset for check in assessment.checks for dataset in check.datasets}
    datasets = dict.fromkeys(d for model in evidence.outline.values() for d in model.datasets)
    if unjudged := [dataset for dataset in datasets if dataset not in judged]:
        items.append(f"No requirement is checked on {quoted(unjudged)}.")
    for requirement in case.requirements:
        checked = {c.model for c in assessment.checks if c.requirement == requirement.id}
        left_out = [name for name in case.models if name not in (*checked, requirement.against)]
        if requirement.check and requirement.models is None and left_out:
            items.append(f"The selectors of {requirement.id} match nothing of {quoted(left_out)}.")
    items += [
        f"No evidence is cited that {claim}."
        for claim, citations in _untestable(case)
        if not citations
    ]
    return tuple(dict.fromkeys([*items, *assessment.open_assumptions]))
