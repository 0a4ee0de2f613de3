"""Simulates many runs of the gate from the tuning samples, and gives the bound that each finds.

`rate_draws` follows a rate through every step: calibration, the unknown truth behind the tuning
samples, and verification. `scatter_draws` serves any other metric, from how it scatters when the
tuning samples are redrawn.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from safety_case.errors import MeasurementError
from safety_case.metrics import Interval, Observations
from safety_case.metrics.bounds.rates import RateLaw
from safety_case.metrics.calibration import threshold_with, worth_of_a_unit
from safety_case.metrics.observations import F64, Bool, Side

DRAWS = 1000
"""The number of simulated runs."""
_TAIL, _MANY_TIES = 10, 3
"""So many of the highest scores give the length of the tail, and so many equal are a tie."""
Bounded = Callable[[Sequence[Observations], float | None], Interval]
"""Gives a check's quantity on some measurements, with its bounds at a confidence."""
_RESAMPLES, _BOUNDED_RESAMPLES, _MOST_UNITS = 40, 3, 1500
"""The redraws for the scatter and for the margin, and the most units in one of the latter."""
_BLUR = 0.6
"""The share of a redrawn score's spread that is replaced by noise."""
_FREEDOM = 8
"""The degrees of freedom of the noise, which has Student's tails as its scale is estimated."""


@dataclass(frozen=True, eq=False)
class Calibrations:
    """The thresholds that many runs of the gate would get."""

    values: F64
    """The thresholds on the scale of the tuning scores, with the doubt about where they lie."""
    rejected: F64 | None = None
    """The share of all inliers that each truly rejects, where the rule alone tells it.

    NaN where it lies just above a score that many share, all of which it then accepts.
    """

    @classmethod
    def fixed(cls, value: float) -> "Calibrations":
        return cls(np.full(DRAWS, value))

    @classmethod
    def drawn(cls, inliers: Side, law: tuple[float, float]) -> "Calibrations":
        """Thresholds whose true share of rejected inliers follows the Beta distribution `law`."""
        rng, scores = np.random.default_rng(0), inliers.scores
        rejected = rng.beta(*law, DRAWS)
        beyond = scores >= threshold_with(inliers, np.array(rejected.mean()))
        worth = max(round(inliers.units * worth_of_a_unit(inliers, beyond)), 1)
        lowest = threshold_with(inliers, rng.binomial(worth, rejected) / worth)
        # Anywhere up to the next inlier. Beyond the last, the tail goes on as it was going.
        following = np.searchsorted(scores, lowest)
        gap = scores[np.minimum(following, len(scores) - 1)] - lowest
        tail = float(np.mean(scores[-_TAIL:] - scores[-_TAIL - 1 :][0]))
        above = rng.exponential(1.0, DRAWS) * tail
        values = lowest + np.where(following < len(scores), gap * rng.random(DRAWS), above)
        tied = following - np.searchsorted(scores, scores[following - 1]) >= _MANY_TIES
        return cls(np.where(tied, lowest, values), np.where(tied, np.nan, rejected))


def rate_draws(
    family: str,
    side: Side,
    calibrations: Calibrations,
    units: int,
    alpha: float | None,
    rng: np.random.Generator,
) -> F64:
    """The upper bound on the rate of mistakes that each run finds on so many new units."""
    known = calibrations.rejected if family == "false_rejection_rate" else None
    thresholds = calibrations.values
    if known is not None:
        thresholds = np.where(
            np.isnan(known), thresholds, threshold_with(side, np.nan_to_num(known))
        )
    everything = np.ones(len(side))
    sizes = _below(side, everything, np.full(1, np.inf))
    accepted = _below(side, everything, thresholds)
    events, trials = accepted, np.broadcast_to(sizes, accepted.shape)
    if family == "false_rejection_rate":
        events = sizes - accepted
    elif family == "acceptance_rate":  # Silent errors: the wrong and accepted, among all.
        events = _below(side, side.wrong, thresholds)
    elif family != "miss_rate":
        events, trials = _below(side, side.wrong, thresholds), accepted
    if side.grouped:
        doubt = _doubt(side) if known is None else None
        full = side.capacities
        return _of_groups(events / full, trials / full, doubt, units, alpha, rng)
    events, trials = events[:, 0], trials[:, 0]
    # Jeffreys' prior: no mistake in a few samples does not show that there are none.
    true = rng.beta(events + 0.5, trials - events + 0.5)
    true = true if known is None else np.where(np.isnan(known), true, known)
    new_trials = np.maximum(rng.binomial(units, trials / len(side)), 1)
    new_events = rng.binomial(new_trials, true)
    if alpha is None:
        return np.asarray(new_events / new_trials, np.float64)
    good = (new_trials - new_events).astype(np.float64)
    return RateLaw(good, (new_events + 1).astype(np.float64), np.ones(DRAWS)).upper(alpha)


def _doubt(side: Side) -> F64:
    """Dirichlet's parameters for the groups, and for half a right and half a wrong sample.

    Those of the groups are below 1, so that a few groups leave as much doubt as Student's t does.
    """
    each, phantom = max(1 - 4 / side.units, 0.2), 0.5 * side.units / len(side)
    return np.append(np.full(side.units, each), [phantom, phantom])


def _below(side: Side, weights: F64 | Bool, thresholds: F64) -> F64:
    """For each threshold, the weight that it accepts: of each group, or of the whole side."""
    order = np.argsort(thresholds)
    first = np.searchsorted(thresholds[order], side.scores, side="right")
    table = np.zeros((len(thresholds) + 1, side.units if side.grouped else 1))
    columns = side.unit if side.grouped else np.zeros_like(side.unit)
    np.add.at(table, (first, columns), weights)
    totals: F64 = table.cumsum(axis=0)[np.argsort(order)]
    return totals


def _of_groups(
    events: F64,
    trials: F64,
    doubt: F64 | None,
    units: int,
    alpha: float | None,
    rng: np.random.Generator,
) -> F64:
    """`rate_draws` for samples in groups, from each group's share of events and of trials.

    A sample that is no trial counts at the mean rate, as it does in the gate's bound.
    """
    share = np.maximum(trials.mean(axis=1), 1e-9)
    mean = events.mean(axis=1) / share
    good = 1 - events - mean[:, None] * (1 - trials)
    weights = np.full(good.shape, 1 / good.shape[1])
    if doubt is not None:
        usual = (1 - share) * (1 - mean)
        good = np.column_stack([good, usual, usual + share])
        weights = rng.dirichlet(doubt, DRAWS)
    counts = rng.multinomial(units, weights)
    sums = [(counts * good**power).sum(axis=1) for power in (1, 2, 3)]
    upper = 1 - sums[0] / units if alpha is None else RateLaw.of_groups(sums, units).upper(alpha)
    if alpha is not None:
        # The phantom is all trials, and takes the weight that the bound gives it.
        share = share + (1 - share) * min(-math.log(alpha) / (units + 1), 1)
    return np.asarray(np.clip(mean + (upper - mean) / share, 0, 1), np.float64)


def scatter_draws(
    bounded: Bounded,
    series: Sequence[Observations],
    units: int,
    growth: tuple[float, float],
    confidence: float | None,
    *,
    ceiling: bool,
    fraction: bool,
    rng: np.random.Generator,
) -> F64:
    """The deciding bound of each run.

    `units` tune on the smaller side, and `growth` times as many inliers and outliers verify.
    """

    def even(value: float, count: float) -> float:
        """A fraction is kept clear of 0 and 1, since `count` samples cannot show it there."""
        return float(to_even(value, 0.25 / count)) if fraction else value

    def measured(sizes: tuple[float, float], level: float | None, times: int) -> list[Interval]:
        found = []
        for _ in range(times):
            try:
                found.append(bounded(_redrawn(ranked, sizes, rng, blur if level else 0), level))
            except MeasurementError:
                continue
        return found or [bounded(series, level)]

    # Copies of a few samples make a rougher world than the real one, with wider bounds.
    ranks = series[0].threshold is None and series[0].outliers is not None
    blur = _BLUR if ranks and series[0].pool is None else 0
    ranked = [_normal_scores(obs) for obs in series] if blur else series
    more = min(one for one in growth if one)
    values = [even(one.value, units) for one in measured((1, 1), None, _RESAMPLES)]
    scatter = max(
        float(np.std(values)),
        0.25 / (math.sqrt(units) if fraction and not np.ptp(values) else units),
    )
    margin, tried = 0.0, min(more, max(_MOST_UNITS / units, 1))
    if confidence is not None:
        sizes = growth[0] * tried / more, growth[1] * tried / more
        margins = [
            even(one.upper if ceiling else one.lower, math.inf) - even(one.value, units * tried)
            for one in measured(sizes, confidence, _BOUNDED_RESAMPLES)
        ]
        margin = float(np.mean(margins)) * math.sqrt(tried / more)
    noise = scatter * math.sqrt(1 + 1 / more) * rng.standard_t(_FREEDOM, DRAWS)
    value = even(bounded(series, None).value, units)
    # Noise widens a spread, by about as much as redrawing widens it again.
    bias = 0.0 if fraction else (float(np.mean(values)) - value) * (1 - 1 / more)
    draws = value - bias + margin + noise
    return from_even(draws) if fraction else draws


def to_even(shares: F64 | float, edge: float = 0) -> F64:
    """Shares on a scale on which they scatter alike everywhere, first kept `edge` from 0 and 1."""
    return np.asarray(np.arcsin(np.sqrt(np.minimum(np.maximum(shares, edge), 1 - edge))))


def from_even(values: F64) -> F64:
    return np.asarray(np.sin(np.clip(values, 0, math.pi / 2)) ** 2)


def _redrawn(
    series: Sequence[Observations],
    sizes: tuple[float, float],
    rng: np.random.Generator,
    blur: float,
) -> list[Observations]:
    """The series on units drawn with replacement, `sizes` times as many on each side."""
    if len({np.size(obs.inliers) for obs in series}) > 1:  # type: ignore[arg-type]
        # Two detectors do not see the same objects.
        return [_redrawn([obs], sizes, rng, blur)[0] for obs in series]
    first, changes = series[0], [dict[str, Any]() for _ in series]
    sides = (("inliers", "correct"), "inlier_groups"), (("outliers",), "outlier_groups")
    for (columns, grouping), size in zip(sides, sizes, strict=True):
        if not (present := [name for name in columns if getattr(first, name) is not None]):
            continue
        rows, groups = _units(len(getattr(first, present[0])), getattr(first, grouping), size, rng)
        others = rng.choice(rows, (2, len(rows)))
        if groups is not None:
            # Whole groups, or the noise would make their samples seem independent.
            starts = rng.choice(np.flatnonzero(np.diff(groups, prepend=-1)), 2)
            others = np.stack([np.roll(rows, -start) for start in starts])
        for obs, changed in zip(series, changes, strict=True):
            changed |= {name: getattr(obs, name)[rows] for name in present} | {grouping: groups}
            if blur:
                changed[columns[0]] = _blurred(getattr(obs, columns[0]), rows, others, blur)
    return [replace(obs, **changed) for obs, changed in zip(series, changes, strict=True)]


def _normal_scores(obs: Observations) -> Observations:
    """The scores replaced by normal quantiles. Without a threshold, only their order matters."""
    inliers, outliers = np.asarray(obs.inliers), np.asarray(obs.outliers)
    pooled = np.sort(np.concatenate([inliers, outliers]))

    def placed(scores: F64) -> F64:
        ranks = np.searchsorted(pooled, scores) + np.searchsorted(pooled, scores, side="right")
        return np.asarray(special.ndtri(ranks / (2 * len(pooled))), np.float64)

    return replace(obs, inliers=placed(inliers), outliers=placed(outliers))


def _blurred(scores: F64, rows: NDArray[np.intp], others: NDArray[np.intp], blur: float) -> F64:
    """The scores of `rows`, with noise that keeps their mean and their spread.

    The noise is the difference of two other samples, which keeps the correlation within a series.
    """
    noise, mean = (scores[others[0]] - scores[others[1]]) / math.sqrt(2), scores.mean()
    blurred: F64 = mean + math.sqrt(1 - blur**2) * (scores[rows] - mean) + blur * noise
    return blurred


def _units(
    samples: int, groups: NDArray[Any] | None, size: float, rng: np.random.Generator
) -> tuple[NDArray[np.intp], NDArray[np.intp] | None]:
    """The rows of units drawn with replacement and, if there are groups, their new numbers."""
    if groups is None:
        return rng.integers(samples, size=max(round(samples * size), 1)), None
    unit = np.unique(groups, return_inverse=True)[1]
    members = np.split(np.argsort(unit, kind="stable"), np.cumsum(np.bincount(unit))[:-1])
    picked = rng.integers(len(members), size=max(round(len(members) * size), 1))
    drawn = [members[one] for one in picked]
    return np.concatenate(drawn), np.repeat(np.arange(len(drawn)), list(map(len, drawn)))
