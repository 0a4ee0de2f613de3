"""Section 7: findings, how steady each supervisor is, and what all of them miss."""

from dataclasses import dataclass
from statistics import fmean
from typing import get_args

from safety_case.assessment.records import Finding, Severity
from safety_case.bundle.records import Bundle
from safety_case.phrases import listed
from safety_case.report.views.evidence.gallery import GalleryStrip, gallery
from safety_case.report.views.lookup import measured
from safety_case.report.views.study.comparison import Grid, GridGroup, GridRow
from safety_case.report.views.study.figures import Figure
from safety_case.report.views.study.illustration import illustration
from safety_case.report.wording import MISSING, joined, percent, score

_MOST_STABILITY_FINDINGS = 30


@dataclass(frozen=True)
class FindingRow:
    severity: Severity
    kind: str
    text: str
    numbers: str
    about_candidate: bool


@dataclass(frozen=True)
class MissRow:
    pair: str
    dataset: str
    supervisors: str
    missed: str
    share: str
    samples: str


@dataclass(frozen=True)
class Findings:
    tally: str
    single_checkpoint: bool
    stability: tuple[FindingRow, ...]
    figure: Figure | None
    deferred: tuple[FindingRow, ...]
    """The less severe ones of a long list, for an appendix."""
    other: tuple[FindingRow, ...]
    steadiness: Grid | None
    misses: tuple[MissRow, ...]
    gallery: tuple[GalleryStrip, ...]


def findings_view(bundle: Bundle) -> Findings:
    assessment = bundle.assessment
    ranked = sorted(
        (finding for finding in assessment.findings if finding.topic == "stability"),
        key=lambda each: (get_args(Severity).index(each.severity), not _is_own(bundle, each)),
    )
    # The candidate's own findings are the last to be deferred.
    foremost = sorted(range(len(ranked)), key=lambda n: not _is_own(bundle, ranked[n]))
    kept = [ranked[n] for n in sorted(foremost[:_MOST_STABILITY_FINDINGS])]
    deferred = [ranked[n] for n in sorted(foremost[_MOST_STABILITY_FINDINGS:])]
    other = [_row(bundle, each) for each in assessment.findings if each.topic != "stability"]
    severities = [finding.severity for finding in assessment.findings]
    return Findings(
        tally=", ".join(f"{severities.count(s)} {s}" for s in dict.fromkeys(severities)),
        single_checkpoint=all(len(o.checkpoints) < 2 for o in bundle.evidence.outline.values()),
        stability=tuple(_row(bundle, each) for each in kept),
        figure=illustration(bundle, kept),
        deferred=tuple(_row(bundle, each) for each in deferred),
        other=tuple(other),
        steadiness=_steadiness(bundle),
        misses=tuple(
            MissRow(
                pair=joined(each.model, each.checkpoint),
                dataset=each.dataset,
                supervisors=listed(each.supervisors, most=None),
                missed=f"{each.missed:,} of {each.outliers:,}",
                share=percent(each.missed / each.outliers if each.outliers else None),
                samples=", ".join(each.samples[:4]),
            )
            for each in assessment.common_misses
        ),
        gallery=gallery(bundle, "missed_by_all"),
    )


def _row(bundle: Bundle, finding: Finding) -> FindingRow:
    return FindingRow(
        severity=finding.severity,
        kind=finding.kind.replace("_", " ").replace("-", " "),
        text=finding.text,
        numbers=" · ".join(
            f"{name.replace('_', ' ')}\u00a0{score(value)}"
            for name, value in sorted(finding.numbers.items())
        ),
        about_candidate=_is_own(bundle, finding),
    )


def _is_own(bundle: Bundle, finding: Finding) -> bool:
    candidate = bundle.assessment.candidate
    return (
        candidate is not None
        and finding.model == candidate.model
        and finding.supervisor in (None, candidate.supervisor)
    )


def _steadiness(bundle: Bundle) -> Grid | None:
    """AUROC over the later half of each model's checkpoints, where those are at least two."""
    values = measured(bundle)
    ensembles = [name for name, spec in bundle.case.supervisors.items() if spec.members]
    groups = []
    for model, outline in bundle.evidence.outline.items():
        names = [each.name for each in outline.checkpoints if each.epoch is not None]
        late = names[len(names) // 2 :]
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
