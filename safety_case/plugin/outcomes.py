"""Which checks really ran, told from pytest's own reports, which also come from workers."""

from collections import defaultdict
from dataclasses import asdict, dataclass

import pytest

from safety_case.api.assertions import with_digest
from safety_case.api.gate import Gate
from safety_case.assessment.assess import Assessor
from safety_case.assessment.records import AssertionOutcome, Verdict
from safety_case.plugin.nodes import CaseCollector, CheckItem, OwnTest, excuse_for

ATTRIBUTE = "safety_case"
LONGEST_MESSAGE = 2000


@dataclass(frozen=True)
class PhaseReport:
    """Travels on the report of one phase of one item."""

    case: str
    check: str
    items: int
    """How many items make up the check."""
    verdict: Verdict | None
    message: str
    skipped: bool = False

    def attach(self, report: pytest.TestReport) -> None:
        setattr(report, ATTRIBUTE, asdict(self))


def annotate(item: pytest.Item, call: pytest.CallInfo[None], report: pytest.TestReport) -> None:
    """Put the outcome of one phase of an item on its report."""
    file, own = item.getparent(CaseCollector), item.getparent(OwnTest)
    if file is None or (gate := file.run.gate) is None:
        return
    check, items = (own.name, len(own.items)) if own else (item.name, 1)
    error = None if call.excinfo is None else call.excinfo.value
    message = "" if call.excinfo is None else call.excinfo.exconly()[:LONGEST_MESSAGE]
    verdict: Verdict | None = None
    if isinstance(item, CheckItem) and call.when == "call" and item.result is not None:
        verdict, message = item.result.verdict, item.result.message
    elif isinstance(error, pytest.skip.Exception | pytest.xfail.Exception):
        PhaseReport(gate.case.name, check, items, None, str(error), skipped=True).attach(report)
        return
    elif error is not None:
        failed = isinstance(error, AssertionError | pytest.fail.Exception) and call.when == "call"
        verdict = "fail" if failed and own else "error"
    elif report.failed:
        verdict, message = "error", report.longreprtext[:LONGEST_MESSAGE]
    elif call.when == "call" and own:
        verdict = "pass"
    PhaseReport(gate.case.name, check, items, verdict, message).attach(report)
    if own and verdict is not None and report.failed:
        result = file.run.assessor(gate).asserted(check, AssertionOutcome(verdict, message))
        if excuse := excuse_for(result):
            report.outcome, report.wasxfail = "skipped", excuse


class PhaseReports:
    def __init__(self) -> None:
        self._entries: dict[tuple[str, str], list[PhaseReport]] = defaultdict(list)
        self._called: set[str] = set()
        self._finished: dict[tuple[str, str], set[str]] = defaultdict(set)

    def record(self, report: pytest.TestReport) -> None:
        if (fields := getattr(report, ATTRIBUTE, None)) is None:
            return
        entry = PhaseReport(**fields)
        self._entries[entry.case, entry.check].append(entry)
        if entry.verdict is not None:
            self._called.add(report.nodeid)
        if report.when == "teardown" and report.nodeid in self._called:
            self._finished[entry.case, entry.check].add(report.nodeid)

    def settle(
        self, gate: Gate, assessor: Assessor
    ) -> tuple[dict[str, str], dict[str, AssertionOutcome]]:
        """Why each unrun check did not run, and how each of the user's own tests ended."""
        not_run, assertions = {}, {}
        for check in gate.plan.checks:
            key = gate.case.name, check.id
            entries = self._entries[key]
            judged = [entry for entry in entries if entry.verdict is not None]
            reference = check.requirement.test if check.requirement else None
            if skipped := [entry for entry in entries if entry.skipped]:
                not_run[check.id] = f"it was skipped ({skipped[0].message or 'no reason given'})"
            elif not judged or len(self._finished[key]) < judged[0].items:
                not_run[check.id] = "it was deselected, or the run or its worker stopped first"
            elif reference is not None:
                assertions[check.id] = with_digest(gate.case, reference, _worst(reference, judged))
            elif other := [e for e in judged if e.verdict != assessor.measured(check.id).verdict]:
                not_run[check.id] = f"pytest could not complete it ({other[0].message})"
        return not_run, assertions


def _worst(reference: str, entries: list[PhaseReport]) -> AssertionOutcome:
    verdicts: tuple[Verdict, ...] = ("error", "fail")
    for verdict in verdicts:
        if messages := sorted(entry.message for entry in entries if entry.verdict == verdict):
            return AssertionOutcome(verdict, f"{reference}: {messages[0]}")
    return AssertionOutcome("pass", f"{reference} passed.")
