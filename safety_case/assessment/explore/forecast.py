"""Forecasts what the gate will make of one check, as the bounds of many simulated runs."""

import bisect
import math
import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy import special

from safety_case.assessment.explore.simulation import (
    DRAWS,
    Calibrations,
    from_even,
    rate_draws,
    scatter_draws,
    to_even,
)
from safety_case.assessment.explore.tuning_part import TuningPart
from safety_case.assessment.judge import HarmJudge, Judge
from safety_case.assessment.plan import Pair, PlannedCheck, shared_level
from safety_case.assessment.selections import Selection
from safety_case.assessment.thresholds import frozen_value
from safety_case.case import Expression
from safety_case.errors import MeasurementError
from safety_case.metrics import Metric, best_bound, verdict
from safety_case.metrics.bounds.rates import clopper_pearson
from safety_case.metrics.calibration import worth_of_a_unit
from safety_case.metrics.estimates import RATES, rate_events
from safety_case.metrics.observations import F64, NothingToMeasureError, independent_units
from safety_case.metrics.sample_sizes import HOPELESS, fewest_trials
from safety_case.phrases import counted

AIM = 0.8
"""The chance of a pass for which reachable limits and needed samples are given."""
_MOST_SLICES = 10
"""How many of the worst slices are simulated, where each takes a bootstrap."""

_PLENTY = 1000
"""Below so many units, even a perfect result may not show the limit."""
_best_bound = lru_cache(maxsize=256)(best_bound)
_LUCK = float(special.ndtri(AIM))
"""How many standard deviations of bad luck `AIM` allows for."""
_STEPS = 16
"""Values within one of so many steps of `to_even` are near enough to share a simulation."""


class NoForecastError(MeasurementError):
    """The gate can measure the check, but the tuning part says nothing of it."""


@dataclass(frozen=True, eq=False)
class Forecast:
    value: float
    bounds: F64
    """For each run, the bound that a pass needs. Runs at the same index share a threshold."""
    samples: int
    samples_needed: int | None
    note: str | None = None
    fewest: int = 1
    """With fewer samples, even perfect data could not show the limit."""


Lent = dict[tuple[object, ...], tuple[float, Forecast]]
"""Simulations that other checkpoints may borrow, each with the value that it was made for."""


class Forecaster:
    """Simulates one check at the confidence that the gate will use.

    With `lent`, it borrows the simulation of the same check and supervisor at a checkpoint with
    nearly the same value, and moves it to its own value. That is rougher, and far cheaper.
    """

    def __init__(
        self,
        tuning: TuningPart,
        check: PlannedCheck,
        confidence: float | None,
        lent: Lent | None = None,
    ) -> None:
        self._tuning, self._check, self._confidence = tuning, check, confidence
        self._lent = lent
        self._judge = Judge(tuning, check)
        self._rule, self._ceiling = self._judge.expression, self._judge.is_ceiling

    def forecast(self) -> Forecast:
        """The forecast of the worst slice. Raises `MeasurementError` where there is none."""
        if self._judge.requirement.needs_baseline:
            raise NoForecastError("It compares with a baseline, which only the gate reads.")
        if self._rule.is_harm:
            return self._harm()
        judge = self._tuned(self._judge)
        if not judge.is_paired:
            raise NoForecastError("It compares other samples, which only the gate bounds.")
        parts = judge.parts()
        values = {}
        for name, part in parts.items():
            with suppress(NothingToMeasureError):
                if not judge.scope.is_empty(part):
                    values[name] = judge.measure(part, None)[0].value
        if not values:
            raise NoForecastError("None of its slices has tuning samples.")
        if self._lent is None or self._rule.form != "value":
            return self._simulated(judge, parts, values)
        value, check = (max if self._ceiling else min)(values.values()), self._check
        alike = judge.requirement.id, check.model, check.supervisor, check.dataset, self._confidence
        key = *alike, round(float(to_even(value)) * _STEPS)
        if key not in self._lent:
            self._lent[key] = value, self._simulated(judge, parts, values)
        return self._moved(*self._lent[key], value)

    def _moved(self, origin: float, lent: Forecast, value: float) -> Forecast:
        """A forecast that was made for the value `origin`, as it would be for `value`."""
        # Where it does not show the measured value, the threshold's rule alone decided it.
        if value == origin or lent.value != origin:
            return lent
        bounds = from_even(to_even(lent.bounds) + to_even(value) - to_even(origin))
        needed = self._scaled(value, bounds, lent.samples, lent.fewest)
        return replace(lent, value=value, bounds=bounds, samples_needed=needed)

    def _simulated(
        self, judge: Judge, parts: dict[str, Selection], values: dict[str, float]
    ) -> Forecast:
        """The forecast for those `parts` that have `values`."""
        names = sorted(values, key=values.__getitem__, reverse=self._ceiling)
        if (
            self._rule.form == "value"
            and judge.metric.family in RATES
            and not judge.metric.compares
        ):
            each = [self._rate(judge, parts[name], name) for name in names]
        else:
            each = [self._any(judge, parts[name], name) for name in names[:_MOST_SLICES]]
        bounds = (np.max if self._ceiling else np.min)([one.bounds for one in each], axis=0)
        blind = len(parts) - len(values)
        note = f"It leaves out {counted(blind, 'slice')} without tuning samples." if blind else None
        return replace(each[0], bounds=bounds, note=note)

    def _harm(self) -> Forecast:
        """Adds up the forecasts of the miss rates, as the gate adds up their bounds."""
        harm, value, bounds = HarmJudge(self._judge), 0.0, np.zeros(DRAWS)
        level = shared_level(self._confidence, sum(map(bool, harm.sets.values())) or 1)
        shared = Forecaster(self._tuning, self._check, level)
        rates = {
            dataset: shared._rate(self._tuned(judge), judge.whole, "")
            for sets in harm.sets.values()
            for dataset, judge in sets.items()
        }
        for name, condition in harm.conditions.items():
            own = [rates[dataset] for dataset in harm.sets[name]]
            value += condition.exposure * max((one.value for one in own), default=1)
            bounds += condition.exposure * (np.max([one.bounds for one in own], 0) if own else 1)
        samples = min((one.samples for one in rates.values()), default=0)
        return Forecast(value, bounds, samples, self._scaled(value, bounds, samples))

    def _rate(self, judge: Judge, part: Selection, name: str) -> Forecast:
        """Forecasts a rate on the slice `name`, by simulating calibration and verification."""
        metric, (found, observed, _) = judge.metric, judge.measure(part, None)
        side, events, trials = rate_events(metric, observed)
        units = max(round(side.units * max(self._growth(judge))), 1)
        calibrations = self._calibrations if metric.needs_threshold else Calibrations.fixed(np.inf)
        value, known = found.value, calibrations.rejected
        narrowed = name or judge.check.dataset or judge.requirement.scope
        if narrowed or metric.name != "false_rejection_rate":
            calibrations = replace(calibrations, rejected=None)
        elif known is not None and not np.isnan(known).any():
            # The tuning inliers cannot measure a threshold that was placed among them.
            value = float(np.median(known))
        alpha = self._confidence and 1 - self._confidence
        ordered, family = observed.side_of(metric), metric.family
        if family == "acceptance_rate" and not metric.needs_labels:
            family = "miss_rate" if self._ceiling else "false_rejection_rate"
        bounds = rate_draws(family, ordered, calibrations, units, alpha, self._rng(judge, name))
        rate, limit = (x if self._ceiling else 1 - x for x in (value, self._rule.limit))
        # No mistake among the tuning samples counts as half of one.
        needed = _trials_needed(rate or 0.5 / (int(trials.sum()) + 1), limit, alpha)
        if needed is not None:
            worth = worth_of_a_unit(side, events) * float(trials.mean())
            needed = max(math.ceil(needed / worth), _trials_needed(0, limit, alpha) or 1)
        return Forecast(value, bounds if self._ceiling else 1 - bounds, units, needed)

    def _any(self, judge: Judge, part: Selection, name: str) -> Forecast:
        """Forecasts any other quantity, from its scatter when the tuning samples are redrawn."""
        series, growth = judge.series(part)[0], self._growth(judge)
        value, units = judge.bounded(series, None).value, independent_units(judge.metric, series[0])
        bounds = scatter_draws(
            judge.bounded,
            series,
            units,
            growth,
            self._confidence,
            ceiling=self._ceiling,
            fraction=self._rule.form == "value",
            rng=self._rng(judge, name),
        )
        sides = zip(("inlier_side", "outlier_side"), growth, strict=True)
        sizes = [
            math.ceil(getattr(series[0], side).units * more - 1e-9) if more else 0
            for side, more in sides
        ]
        samples, form, share = min(filter(None, sizes)), self._rule.form, series[0].outlier_share
        if self._confidence is not None and samples < _PLENTY and form != "drop":
            best = _best_bound(
                judge.metric, *sizes, self._confidence, form=form, outlier_share=share
            )
            bounds = (np.maximum if self._ceiling else np.minimum)(bounds, best)
        fewest = 1
        if self._confidence is not None and form == "value":
            fewest = _fewest(judge.metric, self._rule, tuple(sizes), self._confidence, share)
        needed = self._scaled(value, bounds, samples, fewest)
        return Forecast(value, bounds, samples, needed, fewest=fewest)

    def _scaled(self, value: float, bounds: F64, samples: int, fewest: int = 1) -> int | None:
        """About how many samples would give a chance of `AIM`.

        A margin shrinks with the root of the size, and half as much again covers the scatter.
        """
        room = (self._rule.limit - value) * (1 if self._ceiling else -1)
        if room <= 0 or self._confidence is None:
            return None
        needed = samples * (1.5 * abs(float(np.median(bounds)) - value) / room) ** 2
        # However small the scatter, a bound allows for the cases that a sample can miss.
        padding = 0 if self._rule.is_harm else -math.log(1 - self._confidence) / room
        return math.ceil(max(needed, padding, fewest)) if needed < HOPELESS else None

    def _tuned(self, judge: Judge) -> Judge:
        """The judge itself, after making sure that its set has tuning samples."""
        size = self._tuning.sizes[judge.model].get(judge.outlier_set or judge.inlier_set)
        if size is not None and not size.tuning:
            raise NoForecastError(f"`{judge.check.dataset}` has no tuning samples.")
        return judge

    def _growth(self, judge: Judge) -> tuple[float, float]:
        """How many times as many inliers and outliers verify as tune. 0 for a side not read."""
        sizes = self._tuning.sizes[judge.model]

        def ratio(name: str | None) -> float:
            if name is not None and not sizes[name].verifying:
                raise MeasurementError(f"`{name}` has no verification samples.")
            return 0.0 if name is None else (sizes[name].verifying or 0) / (sizes[name].tuning or 1)

        inliers = judge.inlier_set if judge.metric.needs_inliers else None
        return ratio(inliers), ratio(judge.outlier_set)

    def _rng(self, judge: Judge, part: str) -> np.random.Generator:
        """A generator that is the same for every pair, so that luck does not decide the ranking."""
        about = f"{judge.metric.name} {judge.check.dataset} {part}"
        return np.random.default_rng(zlib.crc32(about.encode(errors="replace")))

    @cached_property
    def _calibrations(self) -> Calibrations:
        tuning = self._tuning
        found = tuning.threshold(*Pair.of(self._check).names)
        value = frozen_value(found)
        if found.false_rejection_rate is None:
            return Calibrations.fixed(value)
        return Calibrations.drawn(tuning.inliers(found), tuning.rejection_law(found))


@lru_cache(maxsize=256)
def _fewest(
    metric: Metric, rule: Expression, sizes: tuple[int, ...], confidence: float, share: float
) -> int:
    """The fewest samples, up to `_PLENTY`, on which perfect data meet the limit.

    They are those of the smaller side. The other keeps the proportion that it has in `sizes`.
    """

    def enough(samples: int) -> bool:
        scaled = (min(size * samples // min(filter(None, sizes)), 10 * _PLENTY) for size in sizes)
        best = _best_bound(metric, *scaled, confidence, outlier_share=share)
        return verdict(best, best, rule.comparator, rule.limit) == "pass"

    return bisect.bisect_left(range(1, _PLENTY), True, key=enough) + 1


@lru_cache(maxsize=1024)
def _trials_needed(rate: float, limit: float, alpha: float | None) -> int | None:
    """The fewest trials on which a rate's bound meets the limit in four runs of five."""
    if alpha is None or not rate < limit < 1:
        return None

    def enough(trials: int) -> bool:
        events = rate * trials + _LUCK * math.sqrt(rate * (1 - rate) * trials)
        return clopper_pearson(min(events, trials), trials, alpha)[1] <= limit

    found = fewest_trials(enough)
    return found if found < HOPELESS else None
