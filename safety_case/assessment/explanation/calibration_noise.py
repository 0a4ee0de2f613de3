"""What other calibration samples would have made of the verdicts."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from scipy import special

from safety_case.assessment.checks.grounds import Grounds
from safety_case.assessment.checks.harm import judge_of
from safety_case.assessment.checks.observations import Selection, observe, sample_set
from safety_case.assessment.checks.plan import PlannedCheck, is_on
from safety_case.assessment.records import CheckResult, Finding
from safety_case.errors import MeasurementError
from safety_case.metrics.threshold_noise import threshold_with, true_rate_law
from safety_case.names import INLIERS
from safety_case.phrases import counted, listed

Judged = tuple[PlannedCheck, CheckResult]

_DRAWS = np.array([0.5, 0.1, 0.9])
"""The usual one, and the ends of the range in which four of five fall."""


def at_the_threshold(grounds: Grounds, judged: Sequence[Judged]) -> list[Judged]:
    """The blocking checks that the candidate's threshold decides."""
    candidate = grounds.candidate
    return [
        (check, result)
        for check, result in judged
        if candidate and is_on(result, candidate) and result.threshold is not None
        if result.blocking and result.kind == "value" and not result.waived
    ]


def redrawn(grounds: Grounds) -> list[Grounds]:
    """With the threshold that calibration usually gives, and two that it might have given."""
    if (candidate := grounds.candidate) is None:
        return []
    at, found = candidate.pair, grounds.threshold(*candidate.pair)
    rate = found.miss_rate or found.false_rejection_rate
    if found.value is None or rate is None:
        return []
    samples = sample_set(grounds.evidence, candidate.model, found.dataset or INLIERS)
    rows = np.flatnonzero(samples.verify | (samples.tune if found.dataset else samples.calibrate))
    selection = Selection(None, rows) if found.dataset else Selection(rows, None)
    pooled = observe(grounds.case, grounds.evidence, *at, found.dataset, selection=selection)
    side, sign = (pooled.outlier_side.mirrored, -1) if found.dataset else (pooled.inlier_side, 1)
    law = true_rate_law(side, found.groups or found.samples, rate, found.confidence)
    values = sign * threshold_with(side, special.betaincinv(*law, _DRAWS))
    return [grounds.with_threshold(at, float(value)) for value in values]


def passes(grounds: Grounds, check: PlannedCheck, *, bounded: bool = True) -> bool:
    with suppress(MeasurementError):
        return judge_of(grounds, check).passes(grounds.confidence(check) if bounded else None)
    return False


def calibration_findings(grounds: Grounds, judged: Sequence[Judged]) -> Iterator[Finding]:
    own, candidate = at_the_threshold(grounds, judged), grounds.candidate
    if candidate is None or not own:
        return
    others = redrawn(grounds)[1:]
    flipping = [
        result
        for check, result in own
        if any(passes(other, check) != (result.verdict == "pass") for other in others)
    ]
    if not flipping:
        return
    found = grounds.threshold(*candidate.pair)
    names = tuple(dict.fromkeys(result.requirement for result in flipping))
    units = counted(found.groups or found.samples, "group" if found.groups else "sample")
    part = "tune" if found.dataset else "calibrate"
    yield Finding(
        "calibration_noise",
        "low" if all(result.verdict == "pass" for result in flipping) else "medium",
        f"The threshold rests on {units}, and another draw of as many could have changed whether "
        f"{listed(names)} passes. The verdicts hold for this very threshold, but may not survive "
        "the next calibration.",
        model=candidate.model,
        supervisor=candidate.supervisor,
        requirements=names,
        numbers={"checks": len(flipping), "units": found.groups or found.samples},
        advice=f"Raise `data.split.{part}`, or leave more room between the threshold's rate and "
        "the limit.",
    )
