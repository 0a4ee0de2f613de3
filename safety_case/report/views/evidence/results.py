"""Section 5: the checks that decide, worst first."""

from dataclasses import dataclass

from safety_case.assessment.checks.messages import tally
from safety_case.assessment.records import CheckResult, Verdict
from safety_case.bundle.records import Bundle
from safety_case.report.views.checks import (
    CheckRow,
    bounds,
    check_row,
    concerns_candidate,
    criterion,
    samples,
    unit,
    worst_first,
)
from safety_case.report.views.evidence.gallery import GalleryStrip, gallery
from safety_case.report.views.study.figures import Figure
from safety_case.report.views.study.separation import separation_figure
from safety_case.report.wording import joined, percent

_MOST_ROWS = 60
_MOST_SLICED_CHECKS = 6
_MOST_SLICES = 10


@dataclass(frozen=True)
class SliceRow:
    name: str
    verdict: Verdict
    value: str
    bounds: str
    inliers: str
    outliers: str


@dataclass(frozen=True)
class SliceTable:
    title: str
    rows: tuple[SliceRow, ...]
    total: int


@dataclass(frozen=True)
class ResultsView:
    candidate: str
    """Empty where there is none."""
    tally: str
    rows: tuple[CheckRow, ...]
    more_rows: int
    slices: tuple[SliceTable, ...]
    separation: Figure | None
    gallery: tuple[GalleryStrip, ...]
    gallery_switched_off: bool


def results_view(bundle: Bundle) -> ResultsView:
    candidate, checks = bundle.assessment.candidate, bundle.assessment.checks
    blocking = worst_first(check for check in checks if check.blocking)
    advisory = worst_first(c for c in checks if not c.blocking and concerns_candidate(bundle, c))
    ordered = [*blocking, *advisory]
    shown = ordered[: _MOST_ROWS if candidate else _MOST_ROWS // 2]
    sliced = [check for check in shown if len(check.slices) > 1][:_MOST_SLICED_CHECKS]
    name = joined(candidate.model, candidate.checkpoint, candidate.supervisor) if candidate else ""
    return ResultsView(
        candidate=name,
        tally=tally(blocking) or "none",
        rows=tuple(check_row(bundle, check) for check in shown),
        more_rows=len(ordered) - len(shown),
        slices=tuple(map(_slice_table, sliced)),
        separation=separation_figure(bundle),
        gallery=gallery(bundle, "accepted_outlier", "rejected_inlier"),
        gallery_switched_off=not bundle.case.report.gallery,
    )


def _slice_table(check: CheckResult) -> SliceTable:
    rows = tuple(
        SliceRow(
            name=each.name,
            verdict=each.verdict,
            value=percent(each.value, limit=check.limit, unit=unit(check.kind)),
            bounds=bounds(check, each),
            inliers=samples(each.inliers),
            outliers=samples(each.outliers),
        )
        for each in check.slices[:_MOST_SLICES]
    )
    return SliceTable(f"{check.id}: {criterion(check)}", rows, total=len(check.slices))
