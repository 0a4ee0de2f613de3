"""Judges a whole case. Pure: the same case, scores and facts always give the same assessment."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Literal, get_args

from safety_case.assessment import records
from safety_case.assessment.checks.grounds import Grounds
from safety_case.assessment.checks.harm import judge_of
from safety_case.assessment.checks.independence import judge_independence, open_assumptions
from safety_case.assessment.checks.measurements import measure_all
from safety_case.assessment.checks.plan import Pair, PlannedCheck, blocks, plan_checks
from safety_case.assessment.checks.waivers import waived_until, waiver_status
from safety_case.assessment.decision import decide
from safety_case.assessment.explanation.calibration_noise import calibration_findings
from safety_case.assessment.explanation.causes import explain
from safety_case.assessment.findings import data, history, method
from safety_case.assessment.findings.conversion import comparisons, saturation_findings
from safety_case.assessment.findings.digest import advised
from safety_case.assessment.findings.exhibits import common_misses, exhibits
from safety_case.assessment.findings.stability import stability_findings
from safety_case.assessment.looks.counting import Looks
from safety_case.assessment.looks.describing import look_of
from safety_case.assessment.looks.records import Look, Past
from safety_case.case.records import Case
from safety_case.errors import MeasurementError
from safety_case.names import ATTEMPTS, INDEPENDENCE
from safety_case.progress import each, stage
from safety_case.scoring.checkpoint_choice import chosen_checkpoint
from safety_case.scoring.records import Evidence


def assess(case: Case, evidence: Evidence, facts: records.RunFacts) -> records.Assessment:
    return Assessor(case, evidence, facts).conclude(facts)


class Assessor:
    """Judges checks one at a time, as pytest asks for them, and each only once."""

    def __init__(self, case: Case, evidence: Evidence, facts: records.RunFacts) -> None:
        """Of `facts` it reads those known from the start: date, baseline, methods and past."""
        self._today, self._facts = facts.date, facts
        plan = plan_checks(case, evidence.outline)
        release = _with_best(case, evidence, plan.release)
        self.checks = {
            check.id: replace(check, checkpoint=release.checkpoint)
            if check.awaits_best and release is not None
            else check
            for check in plan.checks
        }
        self.grounds = Grounds(case, evidence, release, facts.baseline, facts.methods)
        self.candidate = self.grounds.candidate
        self._measured: dict[str, records.CheckResult] = {}

    def measured(self, check_id: str) -> records.CheckResult:
        """The result of any check but a `test:`."""
        if check_id == ATTEMPTS and self.checks[check_id].requirement is None:
            verdict, message = self._looks().verdict()
            return replace(self._blank(self.checks[check_id]), verdict=verdict, message=message)
        if check_id not in self._measured:
            self._measured[check_id] = self._with_waiver(self._measure(self.checks[check_id]))
        return self._measured[check_id]

    def asserted(self, check_id: str, outcome: records.AssertionOutcome) -> records.CheckResult:
        """The result of a `test:`, given how the user's assertion ended."""
        blank = self._blank(self.checks[check_id])
        return self._with_waiver(replace(blank, verdict=outcome.verdict, message=outcome.message))

    @cached_property
    def measurements(self) -> tuple[records.Measurement, ...]:
        with stage("Measuring"):
            return measure_all(self.grounds)

    def look(self) -> Look | None:
        """A check that was left out counts with the verdict that the report's figures give away."""
        case, release, outcomes = self.grounds.case, self.grounds.release, self._facts.assertions
        judged: list[tuple[PlannedCheck, records.CheckResult | None]] = []
        for check in (check for check in self.checks.values() if blocks(case, check, release)):
            if check.requirement is not None and check.requirement.test is not None:
                ran = check.id in outcomes
                judged.append((check, self.asserted(check.id, outcomes[check.id]) if ran else None))
            elif check.requirement is not None or check.id != ATTEMPTS:
                judged.append((check, self.measured(check.id)))
        return look_of(self.grounds, judged, self._today)

    @stage("Concluding")
    def conclude(self, facts: records.RunFacts) -> records.Assessment:
        # Another run may have written to the ledger since this one began.
        self._facts = facts
        grounds, candidate = self.grounds, self.candidate
        case, evidence = grounds.case, grounds.evidence
        checks = tuple(
            each("Judging the checks", partial(self._result, facts=facts), self.checks.values())
        )
        waivers = tuple(waiver_status(waiver, checks, self._today) for waiver in case.waivers)
        decision, reason = decide(grounds, checks)
        looks = self._looks()
        planned = [(self.checks[check.id], check) for check in checks]
        on_method = [
            *history.unreadable_runs(facts),
            *looks.findings(released=records.EXIT_CODES[decision] == 0),
            *calibration_findings(grounds, planned),
            *method.threshold_findings(grounds),
            *history.weak_baseline(grounds),
            *method.requirement_findings(case),
            *method.waiver_findings(waivers),
            *method.broad_waivers(case, checks, self._today),
            *method.unlimited_misses(grounds, checks),
            *saturation_findings(grounds),
        ]
        found = [replace(finding, topic="method") for finding in on_method]
        found += [replace(f, topic="data") for f in data.data_findings(grounds, self.measurements)]
        found += stability_findings(case, evidence, self.measurements, checks, candidate)
        count = None if facts.past is None else looks.count
        return records.Assessment(
            decision=decision,
            reason=reason,
            candidate=candidate,
            checks=checks,
            measurements=self.measurements,
            thresholds=tuple(
                grounds.threshold(model, checkpoint.name, supervisor)
                for model, outline in evidence.outline.items()
                for checkpoint in outline.checkpoints
                for supervisor in outline.supervisors
            ),
            findings=tuple(
                sorted(
                    map(advised, found), key=lambda f: get_args(records.Severity).index(f.severity)
                )
            ),
            waivers=waivers,
            open_assumptions=tuple(open_assumptions(case, evidence)),
            exhibits=tuple(exhibits(grounds)) if case.report.gallery else (),
            common_misses=tuple(common_misses(grounds)),
            comparisons=tuple(comparisons(grounds, self.checks.values())),
            looks=count,
            explanation=explain(grounds, planned, count),
        )

    def _looks(self) -> Looks:
        past = self._facts.past
        return Looks(self.look() if past else None, past or Past(), self.grounds.case.attempts)

    def _result(self, check: PlannedCheck, facts: records.RunFacts) -> records.CheckResult:
        is_test = check.requirement is not None and check.requirement.check is None
        if check.id in facts.not_run or (is_test and check.id not in facts.assertions):
            why = facts.not_run.get(check.id, "it has no result")
            return replace(self._blank(check), ran=False, message=f"Not run: {why}.")
        if is_test:
            return self.asserted(check.id, facts.assertions[check.id])
        return self.measured(check.id)

    def _measure(self, check: PlannedCheck) -> records.CheckResult:
        blank, requirement = self._blank(check), check.requirement
        if requirement is None:
            verdict, message = judge_independence(self.grounds, list(self.checks.values()))
            return replace(blank, verdict=verdict, message=message)
        try:
            return judge_of(self.grounds, check).judge(blank)
        except MeasurementError as error:
            return replace(blank, message=f"{blank.quantity} is unknown: {error}")

    def _blank(self, check: PlannedCheck) -> records.CheckResult:
        """The result of a check until it is measured: an error."""
        requirement = check.requirement
        expression = requirement.check if requirement else None
        built_in: Literal["attempts", "independence"] = (
            ATTEMPTS if check.id == ATTEMPTS else INDEPENDENCE
        )
        return records.CheckResult(
            id=check.id,
            requirement=check.requirement_id,
            kind=expression.form if expression else "test" if requirement else built_in,
            model=check.model,
            checkpoint=check.checkpoint,
            supervisor=check.supervisor,
            dataset=check.dataset,
            verdict="error",
            blocking=blocks(self.grounds.case, check, self.grounds.release),
            metric=expression.metric if expression else None,
            comparator=expression.comparator if expression else None,
            limit=expression.limit if expression else None,
            confidence=self.grounds.confidence(check) if expression else None,
            span=check.span,
            against=requirement.against if requirement else None,
        )

    def _with_waiver(self, result: records.CheckResult) -> records.CheckResult:
        until = waived_until(self.grounds.case.waivers, result)
        return replace(result, waived=until is not None and self._today <= until)


def _with_best(case: Case, evidence: Evidence, release: Pair | None) -> Pair | None:
    if release is None or release.checkpoint is not None or case.release is None:
        return release
    outline, scores = evidence.outline[release.model], evidence.models.get(release.model)
    return replace(release, checkpoint=chosen_checkpoint(case.release.checkpoint, outline, scores))
