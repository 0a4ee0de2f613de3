"""Describes a run as a look: its samples, its candidate and its limits."""

import datetime
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from safety_case.assessment.checks.grounds import Grounds
from safety_case.assessment.checks.observations import all_scores
from safety_case.assessment.checks.plan import PlannedCheck, metric_of
from safety_case.assessment.checks.waivers import scope_of
from safety_case.assessment.looks.records import Limit, Look, Subject
from safety_case.assessment.looks.samples import seen
from safety_case.assessment.records import CheckResult
from safety_case.case.records import Case
from safety_case.case.sections.narrative import conditions_of
from safety_case.case.sections.requirements import Requirement
from safety_case.data.records import SampleSet
from safety_case.errors import MeasurementError
from safety_case.files import digest_of
from safety_case.names import grouped
from safety_case.scoring.records import Evidence
from safety_case.tasks.scenes import UNSEEN

_ROUNDING = 1e-3
"""Of the scores' standard deviation."""
_LARGEST = 1e38
_MARKS, _SCRAMBLE = 16, 2654435761


_Judged = tuple[PlannedCheck, CheckResult | None]


def look_of(grounds: Grounds, blocking: Sequence[_Judged], date: datetime.date) -> Look | None:
    """Without its run and decision. None where nothing was learnt of what is judged.

    A test of the project's own has no result until it has run.
    """
    case, evidence = grounds.case, grounds.evidence
    subject = _every_pair(evidence) if case.release is None else _candidate(grounds)
    verdicts = {result and result.verdict for check, result in blocking if check.requirement}
    if subject is None or verdicts == {"error"}:
        return None
    together = grouped(blocking, lambda one: (one[0].requirement_id, one[0].dataset))
    return Look(
        run="",
        case=case.name,
        date=date,
        decision="incomplete",
        candidate=subject,
        limits=tuple(_limit(case, some) for some in together.values()),
        threshold_rule=case.threshold_rule.typed,
        seed=case.data.split.seed if case.data.split else None,
        attempts=case.attempts,
        samples=seen(scored_sets(evidence), "verify"),
    )


def scored_sets(evidence: Evidence) -> list[SampleSet]:
    found = (
        model.sets[name].images
        for model in evidence.models.values()
        for at in model.checkpoints.values()
        for pair in at.pairs.values()
        for name in pair.scores
    )
    return list(dict.fromkeys(found))


def _candidate(grounds: Grounds) -> Subject | None:
    if (candidate := grounds.candidate) is None:
        return None
    if not (scores := list(_verified(grounds.evidence, *candidate.pair))):
        return None
    model, together = grounds.evidence.models[candidate.model], np.hstack(scores)
    subject = Subject(
        *candidate.pair,
        weights=candidate.weights_digest or "",
        parameters=dict(candidate.parameters),
        threshold=candidate.threshold,
        mean_scores=tuple(sorted(float(values.mean()) for values in scores)),
        rounding=_ROUNDING * float(together.std()),
    )
    if not model.from_table:
        return subject
    del scores
    predictions = model.checkpoints[candidate.checkpoint].predictions
    classes = (
        np.bincount(values[values >= 0]).tolist() for _, values in sorted(predictions.items())
    )
    # In single precision, since scores that we compute from logits differ in their last digits.
    values = np.sort(together).astype("<f4")
    weights = digest_of(subject.weights, hashlib.sha256(values.tobytes()).hexdigest(), *classes)
    scrambled = np.sort(values.view("<u4") * np.uint32(_SCRAMBLE))
    marks = scrambled[np.append(True, scrambled[1:] != scrambled[:-1])][:_MARKS]
    return replace(subject, weights=weights, marks=tuple(marks.tolist()))


def _verified(
    evidence: Evidence, model: str, checkpoint: str, supervisor: str
) -> Iterator[NDArray[np.float64]]:
    for name, samples in evidence.models[model].sets.items() if model in evidence.models else ():
        with suppress(MeasurementError):
            if samples.verify.any():
                scores = all_scores(evidence, model, checkpoint, supervisor, name)
                rows = samples.verify & (scores > UNSEEN) if samples.scenes else samples.verify
                yield np.clip(scores[rows], -_LARGEST, _LARGEST) if rows.any() else np.zeros(1)


def _every_pair(evidence: Evidence) -> Subject | None:
    pairs = sorted(
        digest_of(at.weights_digest or model.source_digest, name, pair.parameters)
        for model in evidence.models.values()
        for at in model.checkpoints.values()
        for name, pair in at.pairs.items()
        if pair.scores
    )
    return Subject(None, None, None, digest_of(pairs), {}, None, (), 0.0) if pairs else None


def _limit(case: Case, judged: list[_Judged]) -> Limit:
    checks = [check for check, _ in judged]
    measured = [result for _, result in judged if result and result.verdict != "error"]
    name, requirement = checks[0].requirement_id, checks[0].requirement
    expression = requirement.check if requirement else None
    words = [
        f"`{expression.quantity if expression else requirement.test if requirement else name}`"
    ]
    words += [f"on `{checks[0].dataset}`"] if checks[0].dataset else []
    words += [f"by `{requirement.slice}`"] if requirement and requirement.slice else []
    words += [f"against `{requirement.against}`"] if requirement and requirement.against else []
    waivers = (scope_of(waiver) for waiver in case.waivers if waiver.requirement == name)
    return Limit(
        requirement=name,
        subject=" ".join(words),
        comparator=expression.comparator if expression else None,
        limit=expression.limit if expression else None,
        confidence=requirement.confidence if requirement and expression else None,
        checks=sum(len(check.span) or 1 for check in checks),
        assumed=_assumed(case, requirement) if requirement else {},
        waivers=tuple(sorted(waivers)),
        met=not any(result.stands_in_the_way for result in measured) if measured else None,
    )


def _assumed(case: Case, requirement: Requirement) -> dict[str, float]:
    if (metric := metric_of(requirement)) is None:
        return {}
    if metric.family == "harm_rate":
        return {
            f"the exposure to {name} on {dataset or 'no set'}": condition.exposure
            for name, condition in conditions_of(case.hazards, requirement.mitigates).items()
            for dataset in case.covering(name) or [""]
        }
    return {"the share of outliers": case.data.outlier_share} if "coverage" in metric.family else {}
