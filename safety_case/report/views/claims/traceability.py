"""Section 2: from each hazard to its evidence, and SOTIF's four areas."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from safety_case.assessment.checks.messages import tally
from safety_case.assessment.records import CheckResult, GoalState
from safety_case.bundle.records import Bundle
from safety_case.phrases import counted
from safety_case.report.drawing.typeface import TABLE_TYPE, column_width, wrap
from safety_case.report.views.checks import anchor, criterion, value_of
from safety_case.report.wording import MISSING, chunks

_MOST_SPANNED = 6
"""Lines beside one condition's cell, which stay on one page with it."""


@dataclass(frozen=True)
class TraceRow:
    condition: str
    condition_text: str
    span: int
    """The rows that the condition's cell spans; 0 in those under the first."""
    dataset: str
    requirement: str
    anchor: str
    evidence: str
    state: GoalState
    gap: str


@dataclass(frozen=True)
class HazardTraces:
    id: str | None
    text: str
    rows: tuple[TraceRow, ...]


@dataclass(frozen=True)
class AreaView:
    number: int
    name: str
    entries: tuple[str, ...]


@dataclass(frozen=True)
class Traceability:
    hazards: tuple[HazardTraces, ...]
    areas: tuple[AreaView, ...]
    dataset_width: float
    requirement_width: float


# Known, hazardous: ISO 21448 numbers the areas in this order.
_AREAS = ((True, False), (True, True), (False, True), (False, False))


def traceability_view(bundle: Bundle) -> Traceability:
    checks = {check.id: check for check in bundle.assessment.checks}
    every = bundle.argument.traces
    dataset_width = column_width((each.dataset or "" for each in every), least=26, most=42)
    requirement_width = column_width((each.requirement or "" for each in every), least=22, most=34)
    tallest = max(
        (len(wrap(t.dataset or "", dataset_width - 2, TABLE_TYPE)) for t in every), default=1
    )
    hazards = []
    for name, traces in groupby(every, key=lambda trace: trace.hazard):
        hazard = bundle.case.hazards.get(name or "")
        conditions = hazard.triggering_conditions if hazard else {}
        rows = [
            TraceRow(
                condition=condition or "",
                condition_text=conditions.get(condition or "", ""),
                span=0 if position else len(together),
                dataset=trace.dataset or _sets([checks[id_] for id_ in trace.checks]),
                requirement=trace.requirement or "",
                anchor=anchor(bundle, trace.requirement or ""),
                evidence=_evidence([checks[id_] for id_ in trace.checks]),
                state=trace.state,
                gap=trace.gap or "",
            )
            for condition, paths in groupby(traces, key=lambda trace: trace.condition)
            for together in chunks(list(paths), max(_MOST_SPANNED // tallest, 1))
            for position, trace in enumerate(together)
        ]
        hazards.append(HazardTraces(name, (hazard.text if hazard else None) or "", tuple(rows)))
    entries = {(area.known, area.hazardous): area.entries for area in bundle.argument.areas}
    areas = (
        AreaView(
            number,
            f"{'Known' if known else 'Unknown'}, {'hazardous' if hazardous else 'not hazardous'}",
            entries.get((known, hazardous), ()),
        )
        for number, (known, hazardous) in enumerate(_AREAS, start=1)
    )
    return Traceability(tuple(hazards), tuple(areas), dataset_width, requirement_width)


def _evidence(checks: Sequence[CheckResult]) -> str:
    if len(checks) != 1 or checks[0].value is None:
        return tally(checks)
    return f"{value_of(checks[0])} for {criterion(checks[0])}"


def _sets(checks: Sequence[CheckResult]) -> str:
    names = {check.dataset or "inliers" for check in checks if check.metric}
    return counted(len(names), "outlier set") if len(names) > 1 else next(iter(names), MISSING)
