"""Warnings, before any inference, about limits that the data at hand can never show."""

from collections.abc import Iterator, Mapping

import numpy as np

from safety_case import metrics
from safety_case.assessment.checks.plan import Plan, metric_of
from safety_case.case.records import Case
from safety_case.case.sections.requirements import ThresholdRule
from safety_case.data.records import SetSize
from safety_case.errors import MeasurementError
from safety_case.names import INLIERS

Sizes = Mapping[str, Mapping[str, SetSize]]
"""By model, then by data set."""


def feasibility_warnings(case: Case, plan: Plan, units: Sizes) -> list[str]:
    warnings = [*_limits(case, plan, units), *_threshold(case, plan, units)]
    return list(dict.fromkeys(warnings))


def _limits(case: Case, plan: Plan, units: Sizes) -> Iterator[str]:
    for index, requirement in enumerate(case.requirements):
        named, check = metric_of(requirement), requirement.check
        if named is None or check is None or requirement.confidence is None:
            continue
        for model, dataset in dict.fromkeys(
            (c.model, c.dataset) for c in plan.checks if c.requirement is requirement
        ):
            sets, metric = units[model or ""], named.on(dataset)
            inliers = sets.get(INLIERS, SetSize()).verifying if metric.needs_inliers else 0
            outliers = sets.get(dataset, SetSize()).verifying if dataset else 0
            if inliers is None or outliers is None:
                continue
            best = metrics.best_bound(
                metric, inliers, outliers, requirement.confidence, form=check.form
            )
            if metrics.verdict(best, best, check.comparator, check.limit) != "pass":
                sides = [f"{inliers:,} inliers"] if metric.needs_inliers else []
                sides += [f"{outliers:,} outliers of `{dataset}`"] if dataset else []
                yield (
                    f"{case.place('requirements', index, 'check')}: `{check}` cannot be shown: on "
                    f"{' and '.join(sides)} that verify independently, even a perfect result has "
                    f"the bound {best:.4g}. "
                    + ("No sample shows perfection." if check.limit in (0, 1) else "Add data.")
                )


def _threshold(case: Case, plan: Plan, units: Sizes) -> Iterator[str]:
    rule = case.release.threshold if case.release else ThresholdRule()
    if rule.value is not None:
        return
    rate = rule.false_rejection_rate
    models = [case.release.model] if case.release else []
    for index, requirement in enumerate(case.requirements):
        check, metric = requirement.check, metric_of(requirement)
        if check is None or metric is None or not metric.needs_threshold:
            continue
        if (check.metric, check.form) == ("false_rejection_rate", "value") and check.limit <= rate:
            yield (
                f"{case.place('requirements', index, 'check')}: the threshold is calibrated to "
                f"reject {rate:g} of the inliers on average, so `{check}` will rarely be shown. "
                "Calibrate for a rate below the limit."
            )
        models += [c.model for c in plan.checks if c.requirement is requirement and c.model]
    for model in dict.fromkeys(models):
        count = units[model].get(INLIERS, SetSize()).calibrating
        if count is None:
            continue
        try:
            metrics.calibrate(np.arange(float(count)), false_rejection_rate=rate)
        except MeasurementError as error:
            yield f"{case.place('release', 'threshold')}: {error}"
