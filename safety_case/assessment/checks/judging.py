"""Measures one check and gives its verdict."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from safety_case import metrics
from safety_case.assessment.checks import selections
from safety_case.assessment.checks.back_to_back import BackToBack
from safety_case.assessment.checks.grounds import Grounds, frozen_value
from safety_case.assessment.checks.messages import measured_message
from safety_case.assessment.checks.observations import Selection, observe, sample_set, verifying
from safety_case.assessment.checks.plan import Pair, PlannedCheck, reference_of
from safety_case.assessment.records import (
    WORST_FIRST,
    CheckResult,
    SliceResult,
    Verdict,
    threshold_of,
)
from safety_case.case.sections.checks import Expression
from safety_case.case.sections.requirements import Requirement
from safety_case.errors import MeasurementError
from safety_case.metrics import Interval, Metric, Observations
from safety_case.metrics.observations import group_count
from safety_case.names import INLIERS
from safety_case.scoring.records import Evidence

_Reading = tuple[Interval, Observations, Selection]
"""An interval, with the samples that it was measured on and their rows."""


@dataclass(frozen=True, eq=False)
class _Outcome:
    verdict: Verdict
    found: Interval | None
    observed: Observations | None
    selection: Selection

    def as_slice(self, name: str) -> SliceResult:
        found = self.found
        figures = (None, None, None) if found is None else (found.value, found.lower, found.upper)
        return SliceResult(name, self.verdict, *figures, *self.selection.counts)


@dataclass(frozen=True, eq=False)
class Judge:
    grounds: Grounds
    check: PlannedCheck
    requirement: Requirement
    expression: Expression
    metric: Metric
    model: str

    def judge(self, blank: CheckResult) -> CheckResult:
        """Fill in `blank`. Raises `MeasurementError` when the check cannot be measured."""
        whole = verifying(
            self.grounds.evidence, self.model, self.check.dataset, inliers=self.metric.needs_inliers
        )
        sliced: tuple[SliceResult, ...] = ()
        if self.requirement.slice is None:
            worst = self._outcome(whole, 1)
        else:
            scored = self.grounds.evidence.models[self.model].checkpoints.values()
            classes = max((checkpoint.classes or 0 for checkpoint in scored), default=0)
            parts = selections.slices(self.requirement.slice, self._sides(), whole, classes)
            outcomes = {name: self._outcome(part, len(parts)) for name, part in parts.items()}
            names = sorted(outcomes, key=lambda name: self._rank(outcomes[name]))
            worst = outcomes[names[0]]
            sliced = tuple(outcomes[name].as_slice(name) for name in names)
        result = self._filled(replace(blank, slices=sliced), worst)
        message = measured_message(result, self.expression, self.requirement.slice)
        if result.lower is not None and (once := self._without_repeats(worst.selection)):
            kept = " and ".join(f"{count:,}" for count in once.counts if count is not None)
            message += f" Some are repeats, so the bounds hold for the {kept} that differ."
        if self._other is not None:
            other = self._other.theirs
            names = [other.model, other.checkpoint or "", other.supervisor]
            message += f" Compared with {' / '.join(filter(None, names))}, sample by sample."
        elif self.expression.form == "drop":
            baseline, before = self.grounds.counterpart(self.check)
            names = [before.model, before.checkpoint or "", before.supervisor]
            message += f" Compared with {' / '.join(filter(None, names))} of run {baseline.run}"
            if not sliced and worst.selection.counts != whole.counts:
                message += f", which lacks the rest of the {sum(filter(None, whole.counts)):,}"
            message += "."
        return replace(result, message=message)

    def _filled(self, blank: CheckResult, outcome: _Outcome) -> CheckResult:
        found, observed = outcome.found, outcome.observed
        inliers, outliers = outcome.selection.counts
        result = replace(blank, verdict=outcome.verdict, inliers=inliers, outliers=outliers)
        if found is None or observed is None:
            return result
        result = replace(
            result,
            value=found.value,
            inlier_groups=group_count(observed.inlier_groups),
            outlier_groups=group_count(observed.outlier_groups),
            threshold=None if self.check.span or self.metric.compares else observed.threshold,
        )
        confidence = self.requirement.confidence
        if confidence is None:
            return result
        needed = None
        if outcome.verdict == "inconclusive":
            if once := self._without_repeats(outcome.selection):
                observed = self._observe((self.check.span or [self._checkpoint])[-1], once)
            rule, form = (self.expression.comparator, self.expression.limit), self.expression.form
            needed = metrics.samples_to_decide(
                self.metric, observed, found, *rule, confidence, form=form
            )
        return replace(
            result,
            lower=found.lower,
            upper=found.upper,
            bound=found.method,
            bound_version=found.version,
            rigour=found.rigour,
            samples_needed=needed,
        )

    def _outcome(self, selection: Selection, slices: int) -> _Outcome:
        if 0 in selection.counts:
            return _Outcome("inconclusive", None, None, selection)
        confidence = self.requirement.confidence
        found, observed, selection = self._measure(selection, confidence)
        if confidence is not None and slices > 1:
            # A pass needs every slice and so no correction; a fail needs only one of many.
            wide = self._measure(selection, 1 - (1 - confidence) / slices)[0]
            if self._is_ceiling:
                found = replace(found, lower=min(found.lower, wide.lower))
            else:
                found = replace(found, upper=max(found.upper, wide.upper))
        verdict = metrics.verdict(
            found.lower, found.upper, self.expression.comparator, self.expression.limit
        )
        return _Outcome(verdict, found, observed, selection)

    def _measure(self, selection: Selection, confidence: float | None) -> _Reading:
        measure = self._drop if self.expression.form == "drop" else self._interval
        found, observed, used = measure(selection, confidence)
        if confidence is not None and (once := self._without_repeats(used)):
            # A repeated sample is no new evidence, so it must not narrow the bounds.
            other = measure(once, confidence)[0]
            lower, upper = min(found.lower, other.lower), max(found.upper, other.upper)
            found = replace(found, lower=lower, upper=upper)
        return found, observed, used

    def _without_repeats(self, selection: Selection) -> Selection | None:
        # Matching samples with a baseline's has left out the exact copies already.
        matched = self.requirement.needs_baseline
        if matched and all(side is None or side.repeats is None for side in self._sides()):
            return None
        return selections.distinct(self._sides(), selection)

    def _interval(self, selection: Selection, confidence: float | None) -> _Reading:
        versions = self.grounds.methods.versions
        if self.check.span:
            series = [self._observe(checkpoint, selection) for checkpoint in self.check.span]
            found = metrics.spread_interval(self.metric, series, confidence, versions=versions)
            return found, series[-1], selection
        observed = self._observe(self._checkpoint, selection)
        found = metrics.interval(self.metric, observed, confidence, versions=versions)
        return found, observed, selection

    def _drop(self, selection: Selection, confidence: float | None) -> _Reading:
        old, rows = self._before(selection)
        new = self._observe(self._checkpoint, rows)
        old = replace(old, inlier_groups=new.inlier_groups, outlier_groups=new.outlier_groups)
        found = metrics.drop_interval(
            self.metric, old, new, confidence, paired=True, versions=self.grounds.methods.versions
        )
        return found, new, rows

    def _before(self, selection: Selection) -> tuple[Observations, Selection]:
        """What `drop` compares with, and our rows of the same samples."""
        if self._other is not None:
            other, dataset = self._other.theirs, self.check.dataset
            there = other.model, other.checkpoint or "", other.supervisor or None, dataset
            rows = self._other.their_selection(dataset, selection)
            return self.grounds.observe(self.metric, there, rows), selection
        baseline, before = self.grounds.counterpart(self.check)
        check, new_sides = self.check, self._sides()
        try:
            old_sides = self._sides(baseline.evidence, before.model)
            old_rows, new_rows = selections.shared(old_sides, new_sides, selection)
            at = before.model, before.checkpoint or "", before.supervisor or None, check.dataset
            then = threshold_of(baseline.thresholds, *at[:3])
            threshold = frozen_value(then) if then and self.metric.needs_threshold else None
            old = observe(self.grounds.case, baseline.evidence, *at, threshold, selection=old_rows)
        except MeasurementError as error:
            raise MeasurementError(f"in the baseline {baseline.run}: {error}") from error
        return old, new_rows

    @cached_property
    def _other(self) -> BackToBack | None:
        grounds = self.grounds
        if (theirs := reference_of(grounds.evidence.outline, grounds.release, self.check)) is None:
            return None
        ours = Pair(self.model, self._checkpoint, self.check.supervisor or "")
        return BackToBack(grounds, ours, theirs)

    def _observe(self, checkpoint: str, selection: Selection) -> Observations:
        if self.metric.compares and self._other is not None:
            return self._other.observations(self.check.dataset, selection)
        at = self.model, checkpoint, self.check.supervisor, self.check.dataset
        return self.grounds.observe(self.metric, at, selection)

    def _sides(
        self, evidence: Evidence | None = None, model: str | None = None
    ) -> selections.Sides:
        evidence, model = evidence or self.grounds.evidence, model or self.model
        dataset = self.check.dataset
        return (
            sample_set(evidence, model, INLIERS) if self.metric.needs_inliers else None,
            None if dataset is None else sample_set(evidence, model, dataset),
        )

    def _rank(self, outcome: _Outcome) -> tuple[int, float]:
        found = outcome.found
        if found is None:
            return WORST_FIRST.index(outcome.verdict), -np.inf
        margin = -found.upper if self._is_ceiling else found.lower
        return WORST_FIRST.index(outcome.verdict), margin

    @property
    def _is_ceiling(self) -> bool:
        return self.expression.comparator.startswith("<")

    @property
    def _checkpoint(self) -> str:
        if self.check.checkpoint is None:
            raise MeasurementError("the most accurate checkpoint could not be chosen")
        return self.check.checkpoint
