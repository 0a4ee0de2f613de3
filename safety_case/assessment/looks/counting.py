"""Counts the looks at a run's verification data, and judges the plan for them."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from safety_case.assessment.looks.changes import (
    looser_limits,
    other_conditions,
    same_look,
    same_system,
    turned,
)
from safety_case.assessment.looks.records import Look, LookCount, Past
from safety_case.assessment.records import Finding, Verdict
from safety_case.phrases import counted, listed, quoted

_RULE_OF_THUMB = (
    "That is exact if each candidate was chosen knowing only that the earlier ones were blocked, "
    "and a rule of thumb if their reports were read."
)


class Looks:
    """Runs with the same candidate, limits and samples are one look, in the place of the first."""

    def __init__(self, own: Look | None, past: Past, planned: int | None) -> None:
        self._own, self._past, self._planned = own, past, planned
        looks: list[list[Look]] = []
        for run in past.looks:
            if not (alike := [runs for runs in looks if same_look(runs[0], run)]):
                looks += (alike := [[]])
            alike[0].append(run)
        ours = (at for at, runs in enumerate(looks) if own and same_look(runs[0], own))
        place = next(ours, len(looks))
        self._before, self._after = looks[:place], looks[place + 1 :]
        self.repeated = looks[place] if place < len(looks) else []
        """The earlier runs of this very look."""

    @property
    def count(self) -> LookCount:
        others = [*self._before, *self._after]
        return LookCount(
            number=len(self._before) + 1 if self._own else None,
            total=len(others) + bool(self._own),
            blocked=sum(map(_was_blocked, others)),
            planned=self._planned,
            repeats=self.repeated[0].run if self.repeated else None,
        )

    def verdict(self) -> tuple[Verdict, str]:
        """Of the check `attempts`. A look spends the share of the error that its plan gave it."""
        count, planned = self.count, self._planned or 1
        if count.number is None:
            return "pass", count.text
        spent = sum(Fraction(1, runs[0].attempts or planned) for runs in self._before)
        way_out = (
            f"They share samples of {quoted(self._past.datasets, None)}. Verify on fresh ones: new "
            "images, a new `seed` for generated ones, and in a table new names under `sample`."
        )
        if count.number > planned:
            return "fail", f"{count.text} The planned looks are used up. {way_out}"
        if spent + Fraction(1, planned) > 1:
            cause = (
                "The earlier ones were planned for fewer looks, and used up the permitted error."
            )
            return "fail", f"{count.text} {cause} {way_out}"
        if not self._all_planned:
            return "pass", f"{count.text} Looks came before the plan, which cannot pay for those."
        paid = f" Every blocking bound pays for all {planned}. {_RULE_OF_THUMB}"
        return "pass", count.text + (paid if planned > 1 else "")

    def findings(self, *, released: bool) -> Iterator[Finding]:
        if self._own is None:
            return
        if explored := {one.dataset: one for one in self._past.explored}:
            shares = (f"about {one.share:.0%} of `{name}`" for name, one in explored.items())
            last = self._past.explored[-1]
            yield Finding(
                "explored_data",
                "high",
                f"Verification samples have been explored: {listed(shares)} was tuning data when "
                f"`{last.case}` was explored on {last.date}. What was chosen there has seen them.",
                numbers={"sets": len(explored)},
                advice="Go back to the split that was explored, or verify on fresh data.",
            )
        count, (tries, changes) = self.count, self._second_try(self._own, released=released)
        numbers: dict[str, float] = {"runs": len(tries), "looks": count.total}
        if tries:
            how = "was blocked" if tries[-1].candidate.model else "showed every pair"
            paid = (self._planned or 0) > 1 and self._all_planned and self.verdict()[0] == "pass"
            yield Finding(
                "second_try",
                "high",
                f"This is a second try. Run {tries[-1].run} of `{tries[-1].case}` {how} on this "
                f"verification data, and since then there is {listed(changes, most=6)}. "
                + (
                    f"The bounds pay for {self._planned} candidates, though for no looser limit."
                    if paid
                    else "If that result informed the change, the stated confidence does not hold."
                ),
                numbers=numbers,
                advice="Verify on fresh data, or give the assessor the reason for the change.",
            )
        elif count.total > 1:
            yield Finding(
                "repeated_looks",
                "medium" if count.blocked else "low",
                f"This verification data has had {counted(count.total, 'look')}, of which "
                f"{count.blocked} besides this one ended in a block. Each is another chance of a "
                "lucky pass.",
                numbers=numbers,
                advice="Renew the verification data from time to time, or plan `attempts`.",
            )

    @property
    def _all_planned(self) -> bool:
        return all(runs[0].attempts for runs in self._before)

    def _second_try(self, own: Look, *, released: bool) -> tuple[list[Look], list[str]]:
        """The looks that this one tries again, and what has changed since them."""
        tries, changes, shipped = [], [], list[Look]()
        for runs in reversed(self._before):
            old = next((run for run in runs if run.blocked), runs[0])
            # Whoever has read a study of all pairs has chosen on its results, whatever it decided.
            informs = old.blocked or (own.candidate.model and not old.candidate.model)
            if informs and not _is_history(old, shipped, own):
                found = [*other_conditions(old, own), *looser_limits(old, own)]
                found = found or [
                    f"a pass of {limit.subject} ({limit.requirement}) with the same candidate and "
                    "limit, so something else that it reads has changed"
                    for limit in turned(old, own)
                ]
                tries += [old] if found else []
                changes += found
            elif any(run.decision in ("release", "conditional") for run in runs):
                shipped.append(old)
        if released and (blocked := [run for run in self.repeated if run.blocked]):
            tries.append(blocked[-1])
            changes.append("another result for the same candidate and limits")
        return tries[::-1], list(dict.fromkeys(changes))


def _is_history(block: Look, shipped: Sequence[Look], own: Look) -> bool:
    """It is once a third system has been released, whose report stated any looser limit."""
    ends = block.candidate, own.candidate
    thirds = [x for x in shipped if not any(same_system(x.candidate, end) for end in ends)]
    if any(looser_limits(block, own)):
        thirds = [x for x in thirds if x.case == own.case and not any(looser_limits(x, own))]
    return bool(thirds) and not same_system(*ends)


def _was_blocked(runs: Sequence[Look]) -> bool:
    return any(run.blocked for run in runs)
