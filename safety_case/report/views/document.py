"""The whole report as one object, which templates know as `report`."""

from safety_case.bundle.records import Bundle
from safety_case.report.embedding import image_address
from safety_case.report.views.claims import (
    argument,
    budget,
    front,
    reasons,
    scope,
    standard,
    traceability,
)
from safety_case.report.views.evidence import appendix, data, findings, method, record, results
from safety_case.report.views.study import comparison, training, verdict_map


class Report:
    """Holds only text and numbers, so that a template can reach nothing else through it."""

    def __init__(self, bundle: Bundle) -> None:
        self.title = bundle.case.title
        self.case = bundle.case.name
        self.task = bundle.case.task
        self.texts = tuple(bundle.case.texts)
        """Every text that the case file holds."""
        self.run = bundle.run
        self.date = bundle.facts.date.isoformat()
        self.tool_version = bundle.environment.tool_version
        self.logo = image_address(bundle.logo[1]) if bundle.logo else None
        self.front = front.Front(bundle)
        self.reasons = reasons.reasons(bundle)
        self.scope = scope.Scope(bundle)
        self.traceability = traceability.Traceability(bundle)
        self.notation = argument.notation()
        self.diagrams = argument.diagrams(bundle)
        self.budgets = budget.budgets(bundle)
        self.data = data.DataView(bundle)
        self.method = method.MethodView(bundle)
        self.results = results.ResultsView(bundle)
        grids = comparison.pairs_grids(bundle)
        self.pairs, self.more_pairs = next(iter(grids), None), grids[1:]
        """`more_pairs` holds the metrics that do not fit the page's width."""
        self.published = comparison.published_view(bundle)
        self.training = training.TrainingFigures(bundle)
        self.verdict_map = verdict_map.verdict_map(bundle)
        self.findings = findings.Findings(bundle)
        self.record = record.Record(bundle)
        self.clauses = standard.clauses(bundle)
        self.checks = appendix.every_check(bundle)
        self.exact = appendix.every_digit(bundle)
