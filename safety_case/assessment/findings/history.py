"""Findings about the earlier runs of a case."""

from collections.abc import Iterator

from safety_case.assessment.checks.grounds import Grounds
from safety_case.assessment.records import Finding, RunFacts
from safety_case.phrases import counted, listed


def unreadable_runs(facts: RunFacts) -> Iterator[Finding]:
    if runs := facts.unreadable_runs:
        yield Finding(
            "unreadable_history",
            "high",
            f"{counted(len(runs), 'earlier run')} ({listed(runs)}) "
            "cannot be read, so a second try on this data would go unnoticed. "
            + next(iter(runs.values())),
            numbers={"runs": len(runs)},
        )


def weak_baseline(grounds: Grounds) -> Iterator[Finding]:
    baseline, candidate = grounds.baseline, grounds.candidate
    drops = tuple(r.id for r in grounds.case.requirements if r.needs_baseline)
    if baseline is None or not drops:
        return
    if baseline.decision not in ("release", "conditional"):
        yield Finding(
            "weak_baseline",
            "high" if baseline.decision == "blocked" else "medium",
            f"`drop` is measured against run {baseline.run}, which was {baseline.decision}. "
            "Being no worse than a run that was not released shows little.",
            requirements=drops,
        )
    elif candidate is not None and candidate.weights_digest and baseline.candidate == candidate:
        text = f"`drop` is measured against run {baseline.run}, which has this very candidate."
        yield Finding("weak_baseline", "low", text, requirements=drops)
