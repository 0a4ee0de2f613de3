"""Section 7: findings, how steady each supervisor is, and what all of them miss."""

from statistics import fmean
from typing import get_args

from safety_case.assessment.checks.messages import severity_tally
from safety_case.assessment.records import CommonMisses, Finding, Severity
from safety_case.bundle.records import Bundle
from safety_case.phrases import listed
from safety_case.report.views.evidence.gallery import gallery
from safety_case.report.views.lookup import measured
from safety_case.report.views.study.comparison import Grid, GridGroup, GridRow
from safety_case.report.views.study.illustration import illustration
from safety_case.report.wording import MISSING, joined, percent, score

_MOST_STABILITY_FINDINGS = 30


class FindingRow:
    def __init__(self, bundle: Bundle, finding: Finding) -> None:
        self.severity, self.text = finding.severity, finding.text
        self.kind = finding.kind.replace("_", " ").replace("-", " ")
        self.numbers = " · ".join(
            f"{name.replace('_', ' ')}\u00a0{score(value)}"
            for name, value in sorted(finding.numbers.items())
        )
        self.about_candidate = _is_own(bundle, finding)


class MissRow:
    def __init__(self, misses: CommonMisses) -> None:
        self.pair, self.dataset = joined(misses.model, misses.checkpoint), misses.dataset
        self.supervisors = listed(misses.supervisors, most=None)
        self.missed = f"{misses.missed:,} of {misses.outliers:,}"
        self.share = percent(misses.missed / misses.outliers if misses.outliers else None)
        self.samples = ", ".join(misses.samples[:4])


class Findings:
    def __init__(self, bundle: Bundle) -> None:
        findings, outlines = bundle.assessment.findings, bundle.evidence.outline.values()
        ranked = sorted(
            (finding for finding in findings if finding.topic == "stability"),
            key=lambda each: (get_args(Severity).index(each.severity), not _is_own(bundle, each)),
        )
        # The candidate's own findings are the last to be deferred.
        foremost = sorted(range(len(ranked)), key=lambda n: not _is_own(bundle, ranked[n]))
        kept = [ranked[n] for n in sorted(foremost[:_MOST_STABILITY_FINDINGS])]
        deferred = [ranked[n] for n in sorted(foremost[_MOST_STABILITY_FINDINGS:])]
        self.tally = severity_tally(findings)
        self.single_checkpoint = all(len(outline.checkpoints) < 2 for outline in outlines)
        self.stability = [FindingRow(bundle, each) for each in kept]
        self.figure = illustration(bundle, kept)
        self.deferred = [FindingRow(bundle, each) for each in deferred]
        """The less severe ones of a long list, for an appendix."""
        self.other = [FindingRow(bundle, each) for each in findings if each.topic != "stability"]
        self.steadiness = _steadiness(bundle)
        self.misses = [MissRow(each) for each in bundle.assessment.common_misses]
        self.gallery = gallery(bundle, "missed_by_all")


def _is_own(bundle: Bundle, finding: Finding) -> bool:
    own = bundle.assessment.candidate
    return bool(own and finding.model and own.is_at(finding.model, None, finding.supervisor))


def _steadiness(bundle: Bundle) -> Grid | None:
    """AUROC over the later half of each model's checkpoints, where those are at least two."""
    values = measured(bundle)
    ensembles = [name for name, spec in bundle.case.supervisors.items() if spec.members]
    groups = []
    for model, outline in bundle.evidence.outline.items():
        late = list(outline.epochs)[len(outline.epochs) // 2 :]
        if len(late) < 2 or not outline.datasets:
            continue
        rows = []
        for supervisor in outline.supervisors:
            keys = [[(model, c, supervisor, d, "auroc") for c in late] for d in outline.datasets]
            # Figures over fewer checkpoints would look steadier than the others, so none are given.
            if all(key in values for course in keys for key in course):
                cells = _steadiness_of([[values[key] for key in course] for course in keys])
            else:
                cells = (MISSING,) * 4
            rows.append(GridRow((supervisor + " (ensemble)" * (supervisor in ensembles),), cells))
        if any(row.cells[0] != MISSING for row in rows):
            groups.append(GridGroup(f"{model}, {late[0]} to {late[-1]}", tuple(rows)))
    columns = ("Mean, %", "Lowest, %", "Mean range, pp", "Widest range, pp")
    return Grid(("Supervisor",), columns, (), tuple(groups)) if groups else None


def _steadiness_of(courses: list[list[float]]) -> tuple[str, ...]:
    ranges = [max(course) - min(course) for course in courses]
    figures = (fmean(map(fmean, courses)), min(map(min, courses)), fmean(ranges), max(ranges))
    return tuple(percent(figure, unit="") for figure in figures)
