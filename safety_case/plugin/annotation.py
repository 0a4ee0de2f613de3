"""Turns the outcome of each phase of an item into a record on its report."""

import pytest

from safety_case.assessment.records import AssertionOutcome, Verdict
from safety_case.plugin.nodes import CaseCollector, CheckItem, OwnTest, excuse_for
from safety_case.plugin.outcomes import PhaseReport

LONGEST_MESSAGE = 2000


def annotate(item: pytest.Item, call: pytest.CallInfo[None], report: pytest.TestReport) -> None:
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
