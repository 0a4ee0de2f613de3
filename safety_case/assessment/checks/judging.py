"""Measures one check and gives its verdict."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from safety_case import metrics
from safety_case.assessment.checks import selections
from safety_case.assessment.checks.baselines import counterpart, old_threshold
from safety_case.assessment.checks.messages import measured_message
from safety_case.assessment.checks.observations import Selection, observe, sample_set, verifying
from safety_case.assessment.checks.plan import Pair, PlannedCheck
from safety_case.assessment.checks.thresholds import frozen_value
from safety_case.assessment.records import (
    WORST_FIRST,
    Baseline,
    CheckResult,
    Methods,
    SliceResult,
    Threshold,
    Verdict,
)
from safety_case.case.records import Case
from safety_case.case.sections.requirements import Expression, Requirement
from safety_case.errors import MeasurementError
from safety_case.metrics import Interval, Metric, Observations
from safety_case.names import INLIERS
from safety_case.scoring.records import Evidence


@dataclass(frozen=True, eq=False)
class Grounds:
    """What every check of a run is judged on."""

    case: Case
    evidence: Evidence
    release: Pair | None
    baseline: Baseline | None
    threshold: Callable[[str, str, str], Threshold]
    methods: Methods

    def observe(
        self,
        metric: Metric,
        model: str,
        checkpoint: str,
        supervisor: str | None,
        dataset: str | None,
        selection: Selection,
    ) -> Observations:
        """The selected samples, with the pair's threshold where the metric needs it."""
        observed = observe(
            self.case, self.evidence, model, checkpoint, supervisor, dataset, selection=selection
        )
        if metric.needs_labels and observed.correct is None:
            raise MeasurementError(
                f"`{INLIERS}` has no labels. Use class folders, or name the column or array that "
                "holds them with `label`"
            )
        if metric.needs_threshold and supervisor is not None:
            threshold = frozen_value(self.threshold(model, checkpoint, supervisor))
            observed = replace(observed, threshold=threshold)
        return observed


@dataclass(frozen=True, eq=False)
class _Outcome:
    verdict: Verdict
    found: Interval | None
    observed: Observations | None
    selection: Selection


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
            sliced = tuple(_slice_result(name, outcomes[name]) for name in names)
        result = self._filled(replace(blank, slices=sliced), worst)
        message = measured_message(result, self.expression, self.requirement.slice)
        if result.lower is not None and (once := self._without_repeats(worst.selection)):
            kept = " and ".join(f"{count:,}" for count in _counts(once) if count is not None)
            message += f" Some are repeats, so the bounds hold for the {kept} that differ."
        if self.expression.form == "drop":
            baseline, before = self._before()
            names = [before.model, before.checkpoint or "", before.supervisor]
            message += f" Compared with {' / '.join(filter(None, names))} of run {baseline.run}"
            if not sliced and _counts(worst.selection) != _counts(whole):
                message += f", which lacks the rest of the {sum(filter(None, _counts(whole))):,}"
            message += "."
        return replace(result, message=message)

    def _filled(self, blank: CheckResult, outcome: _Outcome) -> CheckResult:
        found, observed = outcome.found, outcome.observed
        inliers, outliers = _counts(outcome.selection)
        result = replace(blank, verdict=outcome.verdict, inliers=inliers, outliers=outliers)
        if found is None or observed is None:
            return result
        result = replace(
            result,
            value=found.value,
            inlier_groups=_group_count(observed.inlier_groups),
            outlier_groups=_group_count(observed.outlier_groups),
            threshold=None if self.check.span else observed.threshold,
        )
        confidence = self.requirement.confidence
        if confidence is None:
            return result
        needed = None
        if outcome.verdict == "inconclusive":
            if once := self._without_repeats(outcome.selection):
                observed = self._observe((self.check.span or [self._checkpoint])[-1], once)
            needed = metrics.samples_to_decide(
                self.metric,
                observed,
                found,
                self.expression.comparator,
                self.expression.limit,
                confidence,
                form=self.expression.form,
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
        if 0 in _counts(selection):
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

    def _measure(
        self, selection: Selection, confidence: float | None
    ) -> tuple[Interval, Observations, Selection]:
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
        matched = self.expression.form == "drop"
        if matched and all(side is None or side.repeats is None for side in self._sides()):
            return None
        return selections.distinct(self._sides(), selection)

    def _interval(
        self, selection: Selection, confidence: float | None
    ) -> tuple[Interval, Observations, Selection]:
        versions = self.grounds.methods.versions
        if self.check.span:
            series = [self._observe(checkpoint, selection) for checkpoint in self.check.span]
            found = metrics.spread_interval(self.metric, series, confidence, versions=versions)
            return found, series[-1], selection
        observed = self._observe(self._checkpoint, selection)
        return (
            metrics.interval(self.metric, observed, confidence, versions=versions),
            observed,
            selection,
        )

    def _drop(
        self, selection: Selection, confidence: float | None
    ) -> tuple[Interval, Observations, Selection]:
        baseline, before = self._before()
        new_sides = self._sides()
        try:
            old_sides = self._sides(baseline.evidence, before.model)
            old_rows, new_rows = selections.shared(old_sides, new_sides, selection)
            old = observe(
                self.grounds.case,
                baseline.evidence,
                before.model,
                before.checkpoint or "",
                before.supervisor or None,
                self.check.dataset,
                old_threshold(baseline, before) if self.metric.needs_threshold else None,
                selection=old_rows,
            )
        except MeasurementError as error:
            raise MeasurementError(f"in the baseline {baseline.run}: {error}") from error
        new = self._observe(self._checkpoint, new_rows)
        old = replace(old, inlier_groups=new.inlier_groups, outlier_groups=new.outlier_groups)
        found = metrics.drop_interval(
            self.metric, old, new, confidence, paired=True, versions=self.grounds.methods.versions
        )
        return found, new, new_rows

    def _before(self) -> tuple[Baseline, Pair]:
        baseline = self.grounds.baseline
        if baseline is None:
            raise MeasurementError(
                "`drop` needs an earlier bundle to compare with: pass --safety-baseline=BUNDLE"
            )
        return baseline, counterpart(baseline, self.grounds.release, self.check)

    def _observe(self, checkpoint: str, selection: Selection) -> Observations:
        check = self.check
        return self.grounds.observe(
            self.metric, self.model, checkpoint, check.supervisor, check.dataset, selection
        )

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


def _counts(selection: Selection) -> tuple[int | None, int | None]:
    inliers, outliers = selection.inliers, selection.outliers
    return None if inliers is None else len(inliers), None if outliers is None else len(outliers)


def _group_count(groups: np.typing.ArrayLike | None) -> int | None:
    return None if groups is None else len(np.unique(groups))


def _slice_result(name: str, outcome: _Outcome) -> SliceResult:
    found = outcome.found
    if found is None:
        return SliceResult(name, outcome.verdict, None, None, None, *_counts(outcome.selection))
    return SliceResult(
        name, outcome.verdict, found.value, found.lower, found.upper, *_counts(outcome.selection)
    )
