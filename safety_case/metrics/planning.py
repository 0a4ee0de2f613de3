"""What a sample of a given size can show, and how large one would decide a check."""

import bisect
import dataclasses
import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from safety_case.metrics.catalogue import Metric
from safety_case.metrics.changes import drop_interval, spread_interval
from safety_case.metrics.estimates import RATES, classes, rate_events
from safety_case.metrics.fpr_bounds import fewest_positives
from safety_case.metrics.intervals import Interval, interval, permitted_error, verdict
from safety_case.metrics.observations import Observations, independent_units
from safety_case.metrics.rate_bounds import clopper_pearson

Form = Literal["value", "spread", "drop"]

_HOPELESS = 10**9
_LARGEST_COPY = 20_000


def samples_to_decide(
    metric: Metric,
    obs: Observations,
    found: Interval,
    comparator: str,
    limit: float,
    confidence: float,
    *,
    form: Form = "value",
) -> int | None:
    """About how many independent units the smaller side needs for a verdict, if both sides grow in
    proportion and the value stays as measured. None if it is decided, or no sample would do."""
    if found.value == limit or verdict(found.lower, found.upper, comparator, limit) != (
        "inconclusive"
    ):
        return None
    alpha, units = permitted_error(confidence), independent_units(metric, obs)
    if form == "value" and metric.family in RATES and found.rigour == "exact":
        trials = _trials_to_decide(found.value, comparator, limit, alpha)
        counted = int(rate_events(metric, obs)[2].sum())
        return None if trials is None else max(-(-trials * units // counted), units + 1)

    upwards, least, copies = limit > found.value, units + 1, 1
    if upwards and metric.family in ("fpr", "fpr_id_positive") and metric.level is not None:
        fewest = fewest_positives(float(metric.level), alpha if form == "value" else alpha / 2)
        least = max(least, math.ceil(fewest * units / classes(metric, obs)[0].units))
    # A bound at the end of its range says nothing of how fast it will close in.
    size = max(np.size(obs.inliers), np.size(obs.outliers), np.size(obs.correct))
    while form == "value" and _vacuous(found, upwards) and 2 * copies * size <= _LARGEST_COPY:
        copies *= 2
        found = interval(metric, _copied(obs, copies), confidence)

    # The gap to the bound is taken as a part that shrinks with the root of the size and a pad
    # that shrinks with the size itself.
    gap = found.upper - found.value if upwards else found.value - found.lower
    pad = min(gap, math.log(1 / alpha) / (units * copies))
    room, noise = abs(limit - found.value), gap - pad
    growth = ((noise + math.sqrt(noise**2 + 4 * pad * room)) / (2 * room)) ** 2
    needed = max(growth * units * copies, least)
    if needed > _HOPELESS:
        return None
    step = int(10 ** max(math.floor(math.log10(needed)) - 1, 0))
    return math.ceil(needed / step) * step


def best_bound(
    metric: Metric,
    inliers: int,
    outliers: int,
    confidence: float,
    *,
    form: Form = "value",
    outlier_share: float = 0.5,
) -> float:
    """The deciding bound on perfect data of that many independent units: the lower bound for a
    value that should be high, else the upper. For `drop` and `spread`, nothing has changed."""
    rising = form == "value" and metric.higher_is_better
    if (metric.needs_inliers and inliers < 1) or (metric.needs_outliers and outliers < 1):
        return 0.0 if rising else 1.0
    # The CBPL forms allow as much risk as the network has errors, so a flawless one is not best.
    own_limit = metric.level is None and metric.family in ("coverage", "selective_coverage")
    bounds = []
    for accuracy in (1.0, 0.9, 0.75, 0.5, 0.25, 0.0) if own_limit else (1.0,):
        obs = Observations(
            inliers=np.arange(-inliers, 0.0),
            outliers=np.arange(1.0, outliers + 1),
            correct=np.arange(inliers) < accuracy * inliers,
            threshold=0.0,
            outlier_share=outlier_share,
        )
        if form == "drop":
            found = drop_interval(metric, obs, obs, confidence, paired=True)
        elif form == "spread":
            found = spread_interval(metric, [obs, obs], confidence)
        else:
            found = interval(metric, obs, confidence)
        bounds.append(found.lower if rising else found.upper)
    return max(bounds) if rising else min(bounds)


def _trials_to_decide(rate: float, comparator: str, limit: float, alpha: float) -> int | None:
    def decides(trials: int) -> bool:
        lower, upper = clopper_pearson(rate * trials, trials, alpha)
        return verdict(lower, upper, comparator, limit) != "inconclusive"

    trials = bisect.bisect_left(range(1, _HOPELESS), True, key=decides) + 1
    return trials if trials < _HOPELESS else None


def _vacuous(found: Interval, upwards: bool) -> bool:
    return found.upper >= 1 if upwards else found.lower <= 0


def _copied(obs: Observations, copies: int) -> Observations:
    def tiled(values: NDArray[Any] | None) -> NDArray[Any] | None:
        return None if values is None else np.tile(values, copies)

    def renamed(groups: NDArray[Any] | None) -> NDArray[Any] | None:
        if groups is None:
            return None
        codes = np.unique(groups, return_inverse=True)[1]
        fresh: NDArray[Any] = (np.arange(copies)[:, None] + copies * codes).ravel()
        return fresh

    return dataclasses.replace(
        obs,
        inliers=tiled(obs.inliers),
        outliers=tiled(obs.outliers),
        correct=tiled(obs.correct),
        inlier_groups=renamed(obs.inlier_groups),
        outlier_groups=renamed(obs.outlier_groups),
    )
