"""Findings about the earlier runs of a case."""

from collections.abc import Iterator, Sequence

import numpy as np

from safety_case.assessment.checks.grounds import Grounds
from safety_case.assessment.records import Candidate, EarlierRun, Finding, RunFacts
from safety_case.names import TRAIN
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


def second_tries(grounds: Grounds, earlier: Sequence[EarlierRun]) -> Iterator[Finding]:
    """No bound survives picking among several results on the same data."""
    split, candidate = grounds.case.data.split, grounds.candidate
    digests = {samples.digest for samples in grounds.evidence.sets if samples.name != TRAIN}
    same_data = [run for run in earlier if digests & set(run.data_digests.values())]
    seed = split.seed if split else None
    others = [run for run in same_data if candidate and not _same(run.candidate, candidate)]
    tries = {
        "another split": [run.run for run in same_data if run.split_seed != seed],
        "another candidate, or none": [run.run for run in others if run.split_seed == seed],
    }
    for what, runs in tries.items():
        if runs:
            yield Finding(
                "second_try",
                "high",
                f"{counted(len(runs), 'earlier run')} ({listed(runs)}) judged the same data with "
                f"{what}. If those results informed this choice, the stated confidence does not "
                "hold; verify on fresh data.",
                numbers={"runs": len(runs)},
            )


def _same(old: Candidate | None, new: Candidate) -> bool:
    if old is None or (old.supervisor, old.parameters) != (new.supervisor, new.parameters):
        return False
    # Thresholds differ in their last digits between devices.
    if not np.isclose(old.threshold or 0.0, new.threshold or 0.0, rtol=1e-4, atol=0):
        return False
    if new.weights_digest is not None:
        return old.weights_digest == new.weights_digest
    same_name = (old.model, old.checkpoint) == (new.model, new.checkpoint)
    return same_name and old.file_digest == new.file_digest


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
