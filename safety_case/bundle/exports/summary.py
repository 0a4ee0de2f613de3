"""`summary.md`: the decision and what stands in its way, short enough for a pull request."""

import re
from collections import Counter
from collections.abc import Sequence

from safety_case.assessment.records import WORST_FIRST, Assessment, Candidate, CheckResult, Verdict
from safety_case.bundle.exports.escaping import markdown_message, markdown_name, markdown_text
from safety_case.bundle.records import Bundle

# GitHub takes a comment of 65,536 characters. No section goes on past its share of that.
_SECTION_BYTES = 8_000
_VERDICTS: tuple[Verdict, ...] = ("pass", "fail", "inconclusive", "error")


def summary_markdown(bundle: Bundle) -> str:
    assessment = bundle.assessment
    title = markdown_text(bundle.case.title or bundle.case.name, 160)
    blocks = [
        [f"## {assessment.decision.upper()}: {title}"],
        [f"Decision: **{assessment.decision}**. {markdown_message(assessment.reason, 600)}"],
        _candidate(assessment.candidate),
        _counts(assessment.checks),
        _section("Blocking checks", _check_rows(assessment), most=25, head=_CHECKS_HEAD),
        _section("Why checks could not be measured", _errors(assessment), most=5),
        _section("Waivers", _waivers(assessment), most=10),
        _section("Easier to pass than the baseline", _loosened(bundle), most=10),
        _section("Findings", _findings(assessment), most=8),
        [
            f"Run {markdown_name(bundle.run, 60)} of {markdown_name(bundle.case.name, 80)}. "
            "The report in the evidence bundle has every check. "
            "The results cover only the distributions sampled."
        ],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def summary_facts(markdown: str) -> list[str]:
    """The headline and the tables, which keep their form in every version. The rest is wording."""
    return re.findall(r"^#{1,2} .*|^Decision: \S*|^.*\|.*", markdown, re.MULTILINE)


def _section(title: str, lines: Sequence[str], *, most: int, head: Sequence[str] = ()) -> list[str]:
    shown, size = [], 0
    for line in lines[:most]:
        if (size := size + len(line.encode())) > _SECTION_BYTES:
            break
        shown.append(line)
    more = ["", f"And {len(lines) - len(shown)} more."] if len(shown) < len(lines) else []
    return [f"### {title}", "", *head, *shown, *more] if lines else []


def _row(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def _head(*titles: str) -> list[str]:
    return [_row(*titles), _row(*("---" for _ in titles))]


_CHECKS_HEAD = _head("Check", "Verdict", "Required", "Value", "Bounds")


def _candidate(candidate: Candidate | None) -> list[str]:
    if candidate is None:
        return ["There is no candidate for release, so this run cannot approve a deployment."]
    digest = candidate.weights_digest
    return [
        *_head("Candidate", "Checkpoint", "Supervisor", "Threshold", "Weights"),
        _row(
            *(markdown_name(name, 80) for name in candidate.pair),
            "none" if candidate.threshold is None else f"{candidate.threshold:.6g}",
            markdown_name(digest[:16], 16) if digest else "unknown",
        ),
    ]


def _counts(checks: Sequence[CheckResult]) -> list[str]:
    counts = Counter((check.blocking, check.verdict) for check in checks)
    return [
        *_head("Checks", *_VERDICTS),
        _row("Blocking", *(counts[True, verdict] for verdict in _VERDICTS)),
        _row("Not blocking", *(counts[False, verdict] for verdict in _VERDICTS)),
    ]


def _check_rows(assessment: Assessment) -> list[str]:
    blocking = [check for check in assessment.checks if check.blocking]
    blocking.sort(key=lambda c: (c.verdict == "pass", c.waived, WORST_FIRST.index(c.verdict)))
    return [_check_row(check) for check in blocking]


def _check_row(check: CheckResult) -> str:
    verdict = check.verdict if check.verdict == "pass" else f"**{check.verdict}**"
    required = bounds = ""
    if check.metric and check.limit is not None:
        required = markdown_text(f"{check.quantity} {check.comparator} {check.limit:g}", 80)
        required = required.replace("&lt;=", "≤").replace("&gt;=", "≥")
        if check.confidence is None:
            bounds = "none: point estimate"
        elif check.lower is not None and check.upper is not None:
            bounds = f"{check.lower:.4f} to {check.upper:.4f}"
    return _row(
        markdown_name(check.id, 120),
        verdict + (", waived" if check.waived else "") + ("" if check.ran else ", not run"),
        required,
        "" if check.value is None else f"{check.value:.4f}",
        bounds,
    )


def _errors(assessment: Assessment) -> list[str]:
    causes = (c.message for c in assessment.checks if c.blocking and c.verdict == "error")
    return [f"- **error**: {markdown_message(cause, 400)}" for cause in dict.fromkeys(causes)]


def _waivers(assessment: Assessment) -> list[str]:
    return [
        f"- **{waiver.state}**: {markdown_name(waiver.requirement, 60)}, until {waiver.expires}, "
        f"approved by {markdown_text(waiver.approved_by, 80)}: {markdown_text(waiver.reason, 300)}"
        for waiver in assessment.waivers
    ]


def _loosened(bundle: Bundle) -> list[str]:
    return [
        f"- **warning**: {markdown_name(change.subject, 100)}: {markdown_text(change.warning, 300)}"
        for change in bundle.changes
        if change.warning
    ]


def _findings(assessment: Assessment) -> list[str]:
    return [
        f"- **{finding.severity}**: {markdown_message(finding.text, 400)}"
        for finding in assessment.findings
        if finding.severity != "info"
    ]
