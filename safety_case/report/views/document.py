"""The whole report as one record, which templates know as `report`."""

from dataclasses import dataclass

from safety_case.bundle.records import Bundle
from safety_case.report.embedding import image_address
from safety_case.report.views.appendix import RequirementChecks, appendix_view
from safety_case.report.views.argument import Diagram, argument_view, notation
from safety_case.report.views.comparison import Grid, PublishedView, pairs_grid, published_view
from safety_case.report.views.data import DataView, data_view
from safety_case.report.views.figures import Key
from safety_case.report.views.findings import Findings, findings_view
from safety_case.report.views.front import Front, front_view
from safety_case.report.views.method import Method, method_view
from safety_case.report.views.record import Record, record_view
from safety_case.report.views.results import Results, results_view
from safety_case.report.views.scope import Scope, scope_view
from safety_case.report.views.standard import Clause, clauses
from safety_case.report.views.traceability import Traceability, traceability_view
from safety_case.report.views.training import TrainingFigures, training_figures
from safety_case.report.views.verdict_map import VerdictMap, verdict_map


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
    method: Method
    results: Results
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
