"""The whole report as one record, which templates know as `report`."""

from dataclasses import dataclass

from safety_case.bundle.records import Bundle
from safety_case.report.embedding import image_address
from safety_case.report.views.claims.argument import Diagram, argument_view, notation
from safety_case.report.views.claims.front import Front, front_view
from safety_case.report.views.claims.scope import Scope, scope_view
from safety_case.report.views.claims.standard import Clause, clauses
from safety_case.report.views.claims.traceability import Traceability, traceability_view
from safety_case.report.views.evidence.appendix import RequirementChecks, appendix_view
from safety_case.report.views.evidence.data import DataView, data_view
from safety_case.report.views.evidence.findings import Findings, findings_view
from safety_case.report.views.evidence.method import MethodView, method_view
from safety_case.report.views.evidence.record import Record, record_view
from safety_case.report.views.evidence.results import ResultsView, results_view
from safety_case.report.views.study.comparison import (
    Grid,
    PublishedView,
    pairs_grid,
    published_view,
)
from safety_case.report.views.study.figures import Key
from safety_case.report.views.study.training import TrainingFigures, training_figures
from safety_case.report.views.study.verdict_map import VerdictMap, verdict_map


@dataclass(frozen=True)
class Report:
    """Holds only text and numbers, so that a template can reach nothing else through it."""

    title: str
    case: str
    run: str
    date: str
    tool_version: str
    logo: str | None
    front: Front
    scope: Scope
    traceability: Traceability
    notation: tuple[Key, ...]
    diagrams: tuple[Diagram, ...]
    data: DataView
    method: MethodView
    results: ResultsView
    pairs: Grid | None
    published: PublishedView | None
    training: TrainingFigures
    verdict_map: VerdictMap | None
    findings: Findings
    record: Record
    clauses: tuple[Clause, ...]
    checks: tuple[RequirementChecks, ...]


def report_view(bundle: Bundle) -> Report:
    return Report(
        title=bundle.case.title,
        case=bundle.case.name,
        run=bundle.run,
        date=bundle.facts.date.isoformat(),
        tool_version=bundle.environment.tool_version,
        logo=image_address(bundle.logo[1]) if bundle.logo else None,
        front=front_view(bundle),
        scope=scope_view(bundle),
        traceability=traceability_view(bundle),
        notation=notation(),
        diagrams=argument_view(bundle),
        data=data_view(bundle),
        method=method_view(bundle),
        results=results_view(bundle),
        pairs=pairs_grid(bundle),
        published=published_view(bundle),
        training=training_figures(bundle),
        verdict_map=verdict_map(bundle),
        findings=findings_view(bundle),
        record=record_view(bundle),
        clauses=clauses(bundle),
        checks=appendix_view(bundle),
    )
