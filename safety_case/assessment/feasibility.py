"""Warnings, before any inference, about limits that the data at hand can never show."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from safety_case import metrics
from safety_case.assessment.plan import Plan, blocking_rule, blocks, metric_of, shared_level
from safety_case.assessment.thresholds import leaves_no_room
from safety_case.case import Case, Requirement, conditions_of
from safety_case.data import SetSize
from safety_case.errors import MeasurementError
from safety_case.metrics import calibrate
from safety_case.metrics.calibration import calibrate_for_misses
from safety_case.names import INLIERS
from safety_case.phrases import counted, per_hour, percent

Sizes = Mapping[str, Mapping[str, SetSize]]
"""The size of each data set, by model and then by the set's name."""


def feasibility_warnings(case: Case, plan: Plan, units: Sizes) -> list[str]:
    """Everything that `validate` warns of, given how many independent units each set has."""
    warnings = [*_limits(case, plan, units), *_threshold(case, plan, units), *_idle(case, plan)]
    warnings += [warning for _, warning in harm_budgets(case, plan, units) if warning]
    return list(dict.fromkeys(warnings))


def _idle(case: Case, plan: Plan) -> Iterator[str]:
    """Warns of conditions that no requirement names, since declaring one checks nothing."""
    read = {name for check in plan.checks for name in check.datasets(case)}
    for name in case.data.condition_sets:
        if name not in read:
            where = case.place(*case.data.keys_of(name))
            yield f"{where}: nothing is checked on `{name}`. Name it under a check's `conditions`."


def _limits(case: Case, plan: Plan, units: Sizes) -> Iterator[str]:
    """Warns of limits that even a perfect result could not show."""
    for index, requirement in enumerate(case.requirements):
        named, check = metric_of(requirement), requirement.check
        confidence = _level(case, requirement)
        if named is None or check is None or confidence is None or check.is_harm:
            continue
        for model, dataset in dict.fromkeys(
            (c.model, c.dataset) for c in plan.checks if c.requirement is requirement
        ):
            sets, metric = units[model or ""], named.on(dataset)
            inlier_set, dataset = case.data.sides(dataset)
            inliers = sets.get(inlier_set, SetSize()).verifying if metric.needs_inliers else 0
            outliers = sets.get(dataset, SetSize()).verifying if dataset else 0
            if inliers is None or outliers is None:
                continue
            best = metrics.best_bound(
                metric,
                inliers,
                outliers,
                confidence,
                form=check.form,
                outlier_share=case.data.outlier_share,
            )
            if metrics.verdict(best, best, check.comparator, check.limit) != "pass":
                sides = [f"{inliers:,} inliers"] if metric.needs_inliers else []
                sides += [f"{outliers:,} outliers of `{dataset}`"] if dataset else []
                ideal = "no change at all" if check.form == "drop" else "a perfect result"
                unless = " unless the model is better" if check.form == "drop" else ""
                yield (
                    f"{case.place('requirements', index, 'check')}: `{check}` cannot be shown"
                    f"{unless}: on {' and '.join(sides)} that verify independently, even {ideal} "
                    f"has the bound {best:.4g}. "
                    + ("No sample shows perfection." if check.limit in (0, 1) else "Add data.")
                )


def harm_budgets(case: Case, plan: Plan, units: Sizes) -> Iterator[tuple[str, str | None]]:
    """Works backwards from each `harm_rate` to the miss rates and the samples that it takes.

    Gives lines for the printed plan, each with a warning or None.
    """
    for index, requirement in enumerate(case.requirements):
        if (check := requirement.check) is None or not check.is_harm:
            continue
        where = f"{case.place('requirements', index, 'check')}: `{check}`"
        own = [one for one in plan.checks if one.requirement is requirement]
        model = next((one.model for one in own if blocks(case, one, plan.release)), own[0].model)
        conditions = conditions_of(case.hazards, requirement.mitigates)
        covered = {name: one.exposure for name, one in conditions.items() if case.budgeted(name)}
        room = check.limit - sum(conditions[x].exposure for x in conditions if x not in covered)
        allowed = _equal_shares(room, covered) if room > 0 else {}
        confidence = _level(case, requirement)
        yield f"{requirement.id}: a budget of {per_hour(check.limit)}, in equal shares", None
        for name, condition in conditions.items():
            if name not in covered:
                line = f"no set covers {name}, so all its {per_hour(condition.exposure)} count"
                hopeless = f"{where} can never pass: {line}. Add a set that `covers` it."
                yield f"  {line}", hopeless if room <= 0 else None
            elif allowed:
                rate, needed = allowed[name], 1
                if confidence is not None and rate < 1:
                    needed = math.ceil(
                        math.log((1 - confidence) / len(covered)) / math.log1p(-rate)
                    )
                for dataset in case.budgeted(name):
                    size = units[model or ""].get(dataset, SetSize()).verifying
                    line = (
                        f"{name} allows a miss rate of {percent(rate)}, which takes "
                        f"{counted(needed, 'independent sample')} without a miss"
                    )
                    if size is not None:
                        line += f"; `{dataset}` has {size:,}"
                    short = size is not None and size < needed
                    yield f"  {line}", f"{where}: with equal shares, {line}." if short else None


def _equal_shares(room: float, exposures: dict[str, float]) -> dict[str, float]:
    """The miss rate that each condition may have, if all get equal shares of `room`.

    A condition that cannot use its share, even with everything missed, leaves the rest to others.
    """
    rates = {}
    for done, name in enumerate(sorted(exposures, key=exposures.__getitem__)):
        rates[name] = min(room / (len(exposures) - done) / exposures[name], 1.0)
        room -= rates[name] * exposures[name]
    return rates


def _level(case: Case, requirement: Requirement) -> float | None:
    """The confidence of the requirement's bounds, once they pay for the planned looks."""
    blocking = blocking_rule(case, requirement) != "none"
    return shared_level(requirement.confidence, case.attempts if blocking else None)


def _threshold(case: Case, plan: Plan, units: Sizes) -> Iterator[str]:
    """Warns of a threshold rule that leaves a limit no room, or that has too few samples."""
    rule = case.threshold_rule
    if rule.value is not None:
        return
    rate, where = rule.miss_rate or rule.false_rejection_rate, case.place("release", "threshold")
    models = [case.release.model] if case.release else []
    for index, requirement in enumerate(case.requirements):
        check, metric = requirement.check, metric_of(requirement)
        if check is None or metric is None or not metric.needs_threshold:
            continue
        if leaves_no_room(rule, check.quantity, check.limit):
            does = "accept {:g} of the outliers" if rule.miss_rate else "reject {:g} of the inliers"
            yield (
                f"{case.place('requirements', index, 'check')}: the threshold is calibrated to "
                f"{does.format(rate)} on average, so `{check}` will rarely be shown. "
                "Calibrate for a rate below the limit."
            )
        models += [c.model for c in plan.checks if c.requirement is requirement and c.model]
    for model in dict.fromkeys(models):
        for name, size in units[model].items():
            role = case.data.ood[name].role if name in case.data.ood else None
            tunes = case.data.kind_of(name) == "outlier" and role != "verify"
            try:
                if not rule.miss_rate and name == INLIERS and size.calibrating is not None:
                    scores = np.arange(float(size.calibrating))
                    calibrate(scores, false_rejection_rate=rate, confidence=rule.confidence)
                elif rule.miss_rate and tunes and size.tuning is not None:
                    scores = np.arange(float(size.tuning))
                    calibrate_for_misses(scores, miss_rate=rate, confidence=rule.confidence)
            except MeasurementError as error:
                yield f"{where}: On `{name}`: {error}" if rule.miss_rate else f"{where}: {error}"
