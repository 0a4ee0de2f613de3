"""The first page. It must stay one page, so its lists give way and say how much they leave out."""

from dataclasses import dataclass, replace

from safety_case.assessment.records import CheckResult, Decision, Verdict
from safety_case.bundle.records import Bundle
from safety_case.phrases import counted, listed
from safety_case.report.drawing.typeface import BOLD, TABLE_TYPE, shorten, wrap
from safety_case.report.views.checks import check_row, worst_first
from safety_case.report.views.claims.scope import RequirementRow, requirement_rows
from safety_case.report.views.identity import Fact, abridged, identity
from safety_case.report.wording import MISSING

# These follow report.css, in millimetres.
_LINE, _PADDING = 3.65, 1.5
_ID = 25 / BOLD
_CONTENTS = 58.0
_ROOM = 161.0
"""For the rows and the title's further lines, once the headings and the banner have theirs."""

_HEADLINES: dict[Decision, str] = {
    "release": "Release",
    "conditional": "Conditional release",
    "blocked": "Blocked",
    "incomplete": "Incomplete",
}


@dataclass(frozen=True)
class Blocker:
    verdict: Verdict
    requirement: str
    text: str


@dataclass(frozen=True)
class Front:
    title: str
    decision: Decision
    headline: str
    reason: str
    facts: tuple[Fact, ...]
    standings: tuple[RequirementRow, ...]
    more_standings: int
    blockers: tuple[Blocker, ...]
    more_blockers: int
    open_items: tuple[str, ...]
    more_open_items: int
    holds_contents: bool


def front_view(bundle: Bundle) -> Front:
    assessment = bundle.assessment
    title = shorten(bundle.case.title, 152 / BOLD, 16, lines=3)
    reason = shorten(assessment.reason, 112, 8.5, lines=4)
    facts = [abridged(fact) for fact in identity(bundle)]
    standings = [_standing(row) for row in requirement_rows(bundle)]
    standings.sort(key=lambda row: row.verdict in ("pass", None))
    unmet = worst_first(
        c for c in assessment.checks if c.blocking and c.verdict != "pass" and not c.waived
    )
    blockers = [_blocker(bundle, check) for check in unmet[:12]]
    open_items = [shorten(item, 170, TABLE_TYPE, lines=3) for item in _open_items(bundle)]

    room = _ROOM - 7 * (len(wrap(title, 152 / BOLD, 16)) - 1)
    room -= 4.2 * max(len(wrap(reason, 112, 8.5)) - 2, 0)
    room -= sum(_height((fact.text, 200 if fact.code else 140)) for fact in facts)
    heights = (
        [_height((b.requirement, _ID), (b.text, 124)) for b in blockers],
        [_height((item, 170)) - 0.7 for item in open_items],
        [_height((s.id, _ID), (s.criterion, 53), (s.tally, 59)) for s in standings],
    )
    shown = _share(room, *heights)
    return Front(
        title=title,
        decision=assessment.decision,
        headline=_HEADLINES[assessment.decision],
        reason=reason,
        facts=tuple(facts),
        blockers=tuple(blockers[: shown[0]]),
        more_blockers=len(unmet) - shown[0],
        open_items=tuple(open_items[: shown[1]]),
        more_open_items=len(open_items) - shown[1],
        standings=tuple(standings[: shown[2]]),
        more_standings=len(standings) - shown[2],
        holds_contents=sum(map(sum, heights)) + _CONTENTS <= room + 9,
    )


def _height(*cells: tuple[str, float]) -> float:
    return max(len(wrap(text, width, TABLE_TYPE)) for text, width in cells) * _LINE + _PADDING


def _share(room: float, *lists: list[float]) -> list[int]:
    """How many rows of each list fit, when the lists take turns."""
    shown = [0] * len(lists)
    for turn in range(max(map(len, lists))):
        for position, heights in enumerate(lists):
            if shown[position] == turn < len(heights) and heights[turn] <= room:
                room -= heights[turn]
                shown[position] += 1
    return shown


def _standing(row: RequirementRow) -> RequirementRow:
    criterion = shorten(row.criterion, 53, TABLE_TYPE, lines=2)
    return replace(row, id=shorten(row.id, _ID, TABLE_TYPE, lines=2), criterion=criterion)


def _blocker(bundle: Bundle, check: CheckResult) -> Blocker:
    row = check_row(bundle, check)
    text = check.message
    if row.value != MISSING:
        bounds = row.bounds if check.confidence is None else f"bounds {row.bounds}"
        text = f"{row.value} ({bounds}); required: {row.criterion}"
    text = f"{shorten(row.subject, 124, TABLE_TYPE, lines=1)}: {text}" if row.subject else text
    return Blocker(
        check.verdict,
        shorten(check.requirement, _ID, TABLE_TYPE, lines=2),
        shorten(text, 124, TABLE_TYPE, lines=3),
    )


def _open_items(bundle: Bundle) -> list[str]:
    assessment = bundle.assessment
    items = []
    if waived := [c for c in assessment.checks if c.waived and c.blocking]:
        ends = min((w.expires for w in assessment.waivers if w.state == "used"), default=None)
        items.append(
            f"Unmet but waived: {counted(len(waived), 'blocking check')} of "
            f"{listed(dict.fromkeys(c.requirement for c in waived), most=4)}."
            + (f" The first waiver ends on {ends.isoformat()} (section 8)." if ends else "")
        )
    judged = [c for c in assessment.checks if c.blocking and c.value is not None]
    if bare := dict.fromkeys(c.requirement for c in judged if c.confidence is None):
        items.append(
            f"Judged on point estimates, with no confidence bound: {listed(bare, most=4)}."
        )
    severities = [finding.severity for finding in assessment.findings]
    if serious := [f"{severities.count(s)} {s}" for s in ("high", "medium") if s in severities]:
        items.append(f"Findings to weigh, by severity: {listed(serious, most=None)} (section 7).")
    if severities[:1] == ["high"]:
        items[-1] += f" The first: {assessment.findings[0].text}"
    return [*items, *bundle.argument.open_items]
