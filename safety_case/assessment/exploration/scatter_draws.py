"""Simulates the gate on any metric, from how it scatters when the tuning samples are redrawn."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from safety_case.assessment.exploration.rate_draws import DRAWS
from safety_case.errors import MeasurementError
from safety_case.metrics import Interval, Observations
from safety_case.metrics.sides import F64

Bounded = Callable[[Sequence[Observations], float | None], Interval]

_RESAMPLES, _BOUNDED_RESAMPLES, _MOST_UNITS = 40, 3, 1500
_BLUR = 0.6
_FREEDOM = 8
"""The scatter is itself estimated, so the draws have Student's tails."""


def scatter_draws(
    bounded: Bounded,
    series: Sequence[Observations],
    units: int,
    growth: tuple[float, float],
    confidence: float | None,
    *,
    ceiling: bool,
    fraction: bool,
    chance: np.random.Generator,
) -> F64:
    """The deciding bound of each run.

    `units` tune on the smaller side, and `growth` times as many inliers and outliers verify.
    """

    def even(value: float, count: float) -> float:
        """A fraction scatters less near its ends, and a sample cannot show that it lies on one."""
        edge = 0.25 / count
        return math.asin(math.sqrt(min(max(value, edge), 1 - edge))) if fraction else value

    def measured(sizes: tuple[float, float], level: float | None, times: int) -> list[Interval]:
        found = []
        for _ in range(times):
            try:
                found.append(bounded(_redrawn(ranked, sizes, chance, blur if level else 0), level))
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
    noise = scatter * math.sqrt(1 + 1 / more) * chance.standard_t(_FREEDOM, DRAWS)
    value = even(bounded(series, None).value, units)
    # Noise widens a spread, by about as much as redrawing widens it again.
    bias = 0.0 if fraction else (float(np.mean(values)) - value) * (1 - 1 / more)
    draws = value - bias + margin + noise
    return np.sin(np.clip(draws, 0, math.pi / 2)) ** 2 if fraction else draws


def _redrawn(
    series: Sequence[Observations],
    sizes: tuple[float, float],
    chance: np.random.Generator,
    blur: float,
) -> list[Observations]:
    """The same units for all of the series, drawn with replacement."""
    if len({np.size(obs.inliers) for obs in series}) > 1:  # type: ignore[arg-type]
        # Two detectors do not see the same objects.
        return [_redrawn([obs], sizes, chance, blur)[0] for obs in series]
    first, changes = series[0], [dict[str, Any]() for _ in series]
    sides = (("inliers", "correct"), "inlier_groups"), (("outliers",), "outlier_groups")
    for (columns, grouping), size in zip(sides, sizes, strict=True):
        if not (present := [name for name in columns if getattr(first, name) is not None]):
            continue
        rows, groups = _units(
            len(getattr(first, present[0])), getattr(first, grouping), size, chance
        )
        others = chance.choice(rows, (2, len(rows)))
        if groups is not None:
            # Whole groups, or the noise would make their samples seem independent.
            starts = chance.choice(np.flatnonzero(np.diff(groups, prepend=-1)), 2)
            others = np.stack([np.roll(rows, -start) for start in starts])
        for obs, changed in zip(series, changes, strict=True):
            changed |= {name: getattr(obs, name)[rows] for name in present} | {grouping: groups}
            if blur:
                changed[columns[0]] = _blurred(getattr(obs, columns[0]), rows, others, blur)
    return [replace(obs, **changed) for obs, changed in zip(series, changes, strict=True)]


def _normal_scores(obs: Observations) -> Observations:
    """Without a threshold, only the order of the scores matters."""
    inliers, outliers = np.asarray(obs.inliers), np.asarray(obs.outliers)
    pooled = np.sort(np.concatenate([inliers, outliers]))

    def placed(scores: F64) -> F64:
        ranks = np.searchsorted(pooled, scores) + np.searchsorted(pooled, scores, side="right")
        return np.asarray(special.ndtri(ranks / (2 * len(pooled))), np.float64)

    return replace(obs, inliers=placed(inliers), outliers=placed(outliers))


def _blurred(scores: F64, rows: NDArray[np.intp], others: NDArray[np.intp], blur: float) -> F64:
    """The difference of two other samples is noise that keeps the series' correlation."""
    noise, mean = (scores[others[0]] - scores[others[1]]) / math.sqrt(2), scores.mean()
    blurred: F64 = mean + math.sqrt(1 - blur**2) * (scores[rows] - mean) + blur * noise
    return blurred


def _units(
    samples: int, groups: NDArray[Any] | None, size: float, chance: np.random.Generator
) -> tuple[NDArray[np.intp], NDArray[np.intp] | None]:
    if groups is None:
        return chance.integers(samples, size=max(round(samples * size), 1)), None
    unit = np.unique(groups, return_inverse=True)[1]
    members = np.split(np.argsort(unit, kind="stable"), np.cumsum(np.bincount(unit))[:-1])
    picked = chance.integers(len(members), size=max(round(len(members) * size), 1))
    drawn = [members[one] for one in picked]
    return np.concatenate(drawn), np.repeat(np.arange(len(drawn)), list(map(len, drawn)))
