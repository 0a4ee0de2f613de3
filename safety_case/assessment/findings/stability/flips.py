"""Verdicts that change late in training, when the network should have settled."""

import itertools
import math
from collections.abc import Iterator, Sequence

from safety_case.assessment.checks.messages import figure
from safety_case.assessment.checks.plan import is_on
from safety_case.assessment.findings.stability.series import Study
from safety_case.assessment.findings.stability.signals import Signal
from safety_case.assessment.records import CheckResult
from safety_case.names import grouped
from safety_case.phrases import counted

_FEWEST_CHECKPOINTS = 4


class _History:
    """One check at each late checkpoint that has a verdict, in order."""

    def __init__(self, results: list[CheckResult]) -> None:
        self.check = results[0]
        steps = itertools.pairwise(results)
        self.flips = [(a, b) for a, b in steps if (a.verdict == "pass") != (b.verdict == "pass")]
        self.fails = any(result.verdict == "fail" for result in results)
        """Without a `fail`, the value may only be hovering near what the sample can show."""
        self.earns_release = any(result.blocking and result.verdict == "pass" for result in results)


def late_verdict_flips(study: Study, checks: Sequence[CheckResult]) -> Iterator[Signal]:
    for model in study.evidence.outline:
        timeline = study.timeline(model)
        if len(timeline) < _FEWEST_CHECKPOINTS:
            continue
        late = timeline[-math.ceil(len(timeline) / 3) :]
        own = (c for c in checks if c.model == model and c.kind in ("value", "drop"))
        if study.case.threshold_rule.value is not None:
            # Only the candidate has that threshold, so a flip there would not be due to training.
            ours = study.candidate
            own = (c for c in own if c.threshold is None or not (ours and is_on(c, ours)))
        judged = grouped((c for c in own if c.verdict != "error"), lambda c: c.checkpoint)
        in_order = (check for name in late for check in judged.get(name, ()))
        courses = grouped(in_order, lambda c: (c.supervisor, c.requirement, c.dataset))
        flipping = (history for history in map(_History, courses.values()) if history.flips)
        for supervisor, found in grouped(flipping, lambda h: h.check.supervisor).items():
            yield _signal(study, model, supervisor, found, len(late))


def _signal(
    study: Study, model: str, supervisor: str | None, histories: list[_History], late: int
) -> Signal:
    worst = max(histories, key=lambda h: (h.fails, h.earns_release, len(h.flips)))
    before, after = worst.flips[-1]
    subject = f"`{after.requirement}`"
    subject += f" for `{supervisor}`" if supervisor else ""
    subject += f" on `{after.dataset}`" if after.dataset else ""
    text = (
        f"In the last {late} checkpoints of `{model}`, the verdict of {subject} changes "
        f"{counted(len(worst.flips), 'time')}, last from {_stated(before)} to {_stated(after)}."
    )
    if len(histories) > 1:
        text += f" This also happens to {counted(len(histories) - 1, 'other check')}."
    ships = study.ships(model, supervisor)
    numbers = {
        "flips": len(worst.flips),
        "checks": len(histories),
        "before": before.value,
        "after": after.value,
        "limit": after.limit,
    }
    return Signal(
        "late_verdict_flip",
        study.severity(ships=ships, large=worst.earns_release) if worst.fails else "low",
        f"{text} The outcome depends on where training stops.",
        model=model,
        supervisor=supervisor,
        dataset=after.dataset,
        checkpoints=(before.checkpoint or "", after.checkpoint or ""),
        requirements=tuple(h.check.requirement for h in (worst, *histories)),
        numbers={name: value for name, value in numbers.items() if value is not None},
        size=sum(len(history.flips) for history in histories),
        brief=counted(len(histories), "check"),
    )


def _stated(result: CheckResult) -> str:
    value = "" if result.value is None else f" ({figure(result, result.value)})"
    return f"{result.verdict} at `{result.checkpoint}`{value}"
