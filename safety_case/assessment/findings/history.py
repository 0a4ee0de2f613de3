"""Findings about the earlier runs of a case."""

from collections.abc import Iterator, Sequence

import numpy as np

from safety_case.assessment.records import (
    Candidate,
    EarlierRun,
    Finding,
    RunFacts,
)
from safety_case.case.records import Case
from safety_case.names import TRAIN
from safety_case.phrases import counted, listed
from safety_case.scoring.records import Evidence


def unreadable_runs(facts: RunFacts) -> Iterator[Finding]:
    if runs := facts.unreadable_runs:
        yield Finding(
            "unreadable_history",
            "high",
            f"{counted(len(runs), 'earlier run')} ({listed(runs)}) "
            "cannot be read, so a second try on this data would go unnoticed. "
            + next(iter(runs.values())),
            topic="method",
            numbers={"runs": len(runs)},
        )


def second_tries(
    case: Case, evidence: Evidence, candidate: Candidate | None, earlier: Sequence[EarlierRun]
) -> Iterator[Finding]:
    """No bound survives picking among several results on the same data."""
    digests = {
        samples.digest
        for model in evidence.models.values()
        for samples in model.sets.values()
        if samples.name != TRAIN
    }
    same_data = [run for run in earlier if digests & set(run.data_digests.values())]
    seed = case.data.split.seed if case.data.split else None
    tries = {
        "another split": [run.run for run in same_data if run.split_seed != seed],
        "another candidate, or none": [
            run.run
            for run in same_data
            if run.split_seed == seed
            and candidate is not None
            and not _same(run.candidate, candidate)
        ],
    }
    for what, runs in tries.items():
        if runs:
            yield Finding(
                "second_try",
                "high",
                f"{counted(len(runs), 'earlier run')} ({listed(runs)}) judged the same data with "
                f"{what}. If those results informed this choice, the stated confidence does not "
                "hold; verify on fresh data.",
                topic="method",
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
    return (old.model, old.checkpoint, old.file_digest) == (
        new.model,
        new.checkpoint,
        new.file_digest,
    )
