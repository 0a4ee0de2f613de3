"""Trials for false_passes.py that need data of their own: steps, flat risks, harm and attempts.

A trial returns how far its hopeful and its deciding bound lie above the truth; higher is worse.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from benchmarks.false_passes_scenarios import SCENARIOS, draw, measure, true_values
from safety_case import metrics
from safety_case.metrics.harm import harm_interval

CONFIDENCE = 0.95
_NAMED = {scenario.name: scenario for scenario in SCENARIOS}


@dataclass(frozen=True)
class Special:
    check: str
    family: str
    variant: str
    trials: int
    trial: Callable[[np.random.Generator], tuple[float, float]]


def on_a_step(random, quantity: str, size: int, shared: float, step: float, *, tied: bool):
    """Just under 5% of the outliers lie below a step for the old model, and just over for the new.
    No sample can tell that, yet `fpr95` differs by the whole step."""
    edge, series = special.ndtri(0.05), []
    common = random.normal(size=(2, size))
    for hair in (-1e-6, 1e-6):
        inliers, outliers = shared**0.5 * common + (1 - shared) ** 0.5 * random.normal(
            size=(2, size)
        )
        inliers, outliers = inliers - 2 - edge, outliers - edge - hair
        if tied:
            inliers, outliers = np.floor(inliers / step), np.floor(outliers / step)
        else:
            outliers -= step * (outliers < 0)
        series.append(metrics.Observations(inliers, outliers))
    true = special.ndtr(edge + 2) - special.ndtr(edge + 2 - step)
    return np.subtract(measure(quantity, series, CONFIDENCE)[1:], true)


def flat_risk(random, quantity: str, size: int, safe: float, step: float):
    """The new model's risk is a hair over 10% at every threshold from the `safe` share of inliers
    to the last one, so any dip there is luck. The old model is right on every inlier."""
    place, luck = random.random((2, size))
    # Errors begin with a burst that takes the risk from 0 to the limit.
    correct = (place < 0.9 * safe) | ((place >= safe) & (luck > 0.1 + 1e-6))
    inliers = np.floor(place / step) if step else place
    outliers = 1 / (step or 1) + 1 + random.random(size)
    series = [metrics.Observations(inliers, outliers, right) for right in (place < 2, correct)]
    true = -safe / 2 if quantity == "selective_cov10" else 0.5 / 0.9 - safe / 2
    return np.subtract(measure(quantity, series, CONFIDENCE)[1:], true)


def harm_rate(random, size: int, conditions):
    """Each condition is a weight, and the scenarios of the sets that cover it."""
    misses, exposures, true = metrics.find_metric("miss_rate"), [], 0.0
    for weight, names in conditions:
        sets = [draw(random, _NAMED[name], size, wears=(1.0,))[0] for name in names]
        exposures.append((weight, [functools.partial(metrics.interval, misses, s) for s in sets]))
        true += weight * max((_truth(name, size, "miss_rate") for name in names), default=1)
    found = harm_interval(exposures, CONFIDENCE)[0]
    return found.lower - true, found.upper - true


def attempts(random, quantity: str, name: str, size: int, count: int):
    """Candidates on the same data, each on the limit. Any pass counts, and any fail."""
    old, *candidates = draw(random, _NAMED[name], size, wears=(0.0, *[1.0] * count))
    confidence = 1 - (1 - CONFIDENCE) / count
    found = np.array([measure(quantity, [old, new], confidence) for new in candidates])
    true = _truth(name, size, quantity)
    return found[:, 1].max() - true, found[:, 2].min() - true


@functools.cache
def _truth(name: str, size: int, quantity: str) -> float:
    return true_values(_NAMED[name], size, [quantity])[quantity]


_BUDGETS = {
    "one set": [(1.0, ["smooth"])],
    "three alike": [(1.0, ["smooth"])] * 3,
    "one of three dominates": [(1.0, ["near-perfect"]), (1e-3, ["smooth"]), (1e-3, [])],
    "three sets for one": [(1.0, ["smooth"] * 3)],
    "rare failures": [(1.0, ["rare failures"])],
    "groups": [(1.0, ["correlated groups"]), (2.0, ["rare bad groups", "ties"])],
}
_ATTEMPTED = {
    "miss_rate": 1000,
    "auroc": 500,
    "fpr95": 500,
    "cov10": 100,
    "selective_cov10": 100,
    "drop(accuracy)": 1000,
    "drop(auroc)": 500,
    "drop(fpr95)": 100,
    "drop(accepted_error_rate)": 200,
}


def specials() -> Iterator[Special]:
    def special(check, family, trials, trial, **given):
        variant = ", ".join(f"{key} {value}" for key, value in given.items() if key != "quantity")
        return Special(check, family, variant, trials, functools.partial(trial, **given))

    for tied, step in ((True, 0.1), (True, 0.5), (False, 0.05), (False, 0.1), (False, 1.0)):
        family = "On a step of tied scores" if tied else "On a gap in the scores"
        for size, shared in ((200, 0.9), (1000, 0.0), (1000, 0.999)):
            given = {"size": size, "shared": shared, "step": step, "tied": tied}
            yield special("drop(fpr95)", family, 300, on_a_step, quantity="drop(fpr95)", **given)
    for quantity, trials in (("selective_cov10", 1000), ("drop(selective_cov10)", 200)):
        for size, safe, step in ((1000, 0, 0), (1000, 0.2, 0), (1000, 0.5, 0.05), (5000, 0.1, 0)):
            given = {"size": size, "safe": safe, "step": step}
            yield special(quantity, "Flat risk", trials, flat_risk, quantity=quantity, **given)
    for name, conditions in _BUDGETS.items():
        for size in (50, 200, 1000):
            trial = functools.partial(harm_rate, size=size, conditions=conditions)
            yield Special("harm_rate", "Harm budgets", f"{name}, {size}", 1000, trial)
    for quantity, trials in _ATTEMPTED.items():
        for name, count in (("smooth", 5), ("no pairing", 5), ("no pairing", 20)):
            given = {"quantity": quantity, "name": name, "size": 1000, "count": count}
            yield special(quantity, "5 and 20 attempts", trials, attempts, **given)
