"""Reads a bundle into the text and numbers that the templates print.

`Report` is the root, with a view for each section of the report. `lookup` holds the
questions that several sections ask of a bundle, and `parts` the tables, figures and paragraphs that
they are made of. Running text is worded in the templates, but for the first page, whose text must
be measured here to fit.

The views' fields are an interface: a stored bundle may hold a project's copy of the templates of an
earlier release. So add fields freely, but remove or rename none.
"""

from dataclasses import replace

from safety_case.assessment import build_argument
from safety_case.bundle import Bundle, earlier_formats
from safety_case.report.drawing.svg import image_address
from safety_case.report.views.argument import Traceability, budgets, diagrams, notation
from safety_case.report.views.checks import every_check, every_digit
from safety_case.report.views.front import Front, reasons
from safety_case.report.views.integrator import Integrator, MonitoringPlan
from safety_case.report.views.method import DataView, MethodView
from safety_case.report.views.record import Findings, Record
from safety_case.report.views.results import ResultsView, severity_figure
from safety_case.report.views.scope import Scope, StandardEvidence
from safety_case.report.views.study import pairs_grids, published_view, verdict_map
from safety_case.report.views.training import TrainingFigures


class Report:
    """The root of all views. It holds only text and numbers, and templates see nothing else."""

    def __init__(self, bundle: Bundle) -> None:
        self.argued_again = earlier_formats.argues_leniently(bundle.format)
        """Whether the argument is drawn by today's rules, in place of the one that is stored."""
        if self.argued_again:
            argument = build_argument(bundle.case, bundle.evidence, bundle.assessment)
            bundle = replace(bundle, argument=argument)
        self.title = bundle.case.title
        self.case = bundle.case.name
        self.task = bundle.case.task
        self.texts = tuple(bundle.case.texts)
        """Every text that the case file holds."""
        self.run = bundle.run
        self.date = bundle.facts.date.isoformat()
        self.tool_version = bundle.environment.tool_version
        self.logo = image_address(bundle.logo[1]) if bundle.logo else None
        sets = bundle.evidence.sets
        self.has_outliers = bool(bundle.case.data.ood) or any(x.kind == "outlier" for x in sets)
        self.front = Front(bundle)
        self.reasons = reasons(bundle)
        self.scope = Scope(bundle)
        self.integrator = Integrator(bundle)
        self.monitoring = MonitoringPlan(bundle.case)
        self.traceability = Traceability(bundle)
        self.notation = notation()
        self.diagrams = diagrams(bundle)
        self.budgets = budgets(bundle)
        self.data = DataView(bundle)
        self.method = MethodView(bundle)
        self.results = ResultsView(bundle)
        self.severity = severity_figure(bundle)
        grids = pairs_grids(bundle)
        self.pairs, self.more_pairs = next(iter(grids), None), grids[1:]
        """`more_pairs` holds the metrics that do not fit the page's width."""
        self.published = published_view(bundle)
        self.training = TrainingFigures(bundle)
        self.verdict_map = verdict_map(bundle)
        self.findings = Findings(bundle)
        self.record = Record(bundle)
        self.standard = StandardEvidence(bundle)
        self.clauses: list[dict[str, object]] = []
        """The rows of appendix A, which `templates/clauses.html` words from `standard`."""
        self.checks = every_check(bundle)
        self.exact = every_digit(bundle)
