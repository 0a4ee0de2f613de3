"""Checks a case and what it points to, and shows its plan, without any inference."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from safety_case.api.gate import Gate, Options, now
from safety_case.api.running import PathLike
from safety_case.assessment.feasibility import Units, feasibility_warnings
from safety_case.assessment.findings import requirement_findings
from safety_case.assessment.messages import counted, listed
from safety_case.assessment.plan import blocks
from safety_case.case.records import Case
from safety_case.data.records import Mask, SampleSet
from safety_case.scoring.tables import logit_table, score_table


@dataclass(frozen=True)
class Validation:
    checks: tuple[str, ...]
    """The id of every check."""
    plan: tuple[str, ...]
    """What a run would do, as lines of text."""
    warnings: tuple[str, ...]


def validate(case: PathLike) -> Validation:
    """What `safety-case validate` does. Raises `CaseError` with every problem found."""
    gate = Gate(Path(case), Options(), now())
    units = _units(gate.case)
    warnings = [
        *feasibility_warnings(gate.case, gate.plan, units),
        *(f"{gate.case.place('requirements')}: {f.text}" for f in requirement_findings(gate.case)),
        *(
            f"{gate.case.place('waivers', index)}: this waiver expired on {waiver.expires}."
            for index, waiver in enumerate(gate.case.waivers)
            if waiver.expires < gate.started.date()
        ),
    ]
    checks = tuple(check.id for check in gate.plan.checks)
    return Validation(checks, tuple(_describe(gate, units)), tuple(warnings))


def _units(case: Case) -> dict[str, dict[str, Units]]:
    def count(samples: SampleSet, part: Mask) -> int:
        return len(np.unique((samples.names if samples.groups is None else samples.groups)[part]))

    units: dict[str, dict[str, Units]] = {}
    images = None
    for name, model in case.models.items():
        if model.scores is not None:
            sets = (logit_table(case, name) or score_table(case, name)).sets
            units[name] = {
                key: Units(count(samples, samples.verify), count(samples, samples.calibrate))
                for key, samples in sets.items()
            }
            continue
        if images is None:
            from safety_case.data.sets import check_sources

            sizes = check_sources(case)
            images = {key: Units(size.verifying, size.calibrating) for key, size in sizes.items()}
        units[name] = images
    return units


def _describe(gate: Gate, units: dict[str, dict[str, Units]]) -> Iterator[str]:
    case, plan = gate.case, gate.plan
    yield case.title
    for name, model in gate.outline.items():
        names = [checkpoint.name for checkpoint in model.checkpoints]
        series = listed(names) if len(names) <= 4 else f"{names[0]} to {names[-1]}"
        yield f"model {name}: {counted(len(names), 'checkpoint')} ({series})"
        for supervisor in model.supervisors:
            spec = case.supervisors.get(supervisor)
            search = ""
            if spec is not None and spec.searches:
                where = "every checkpoint" if spec.tune_at == "each" else "one checkpoint"
                search = f": {spec.search} search of {len(spec.settings):,} settings at {where}"
            yield f"  supervisor {supervisor}{search}"
        for dataset, size in units[name].items():
            if dataset != "train":
                known = size.verifying is not None
                amount = f"{size.verifying:,} to verify on" if known else "size known once loaded"
                yield f"  data {dataset}: {amount}"
    if plan.release is None:
        yield "release: no candidate"
    else:
        checkpoint = plan.release.checkpoint or "its most accurate checkpoint"
        yield f"release: {plan.release.model} at {checkpoint} with {plan.release.supervisor}"
    totals = Counter(check.requirement_id for check in plan.checks)
    blocking = Counter(c.requirement_id for c in plan.checks if blocks(case, c, plan.release))
    rules = {r.id: str(r.check or r.test) for r in case.requirements}
    some = "up to " if plan.release is not None and plan.release.checkpoint is None else ""
    for requirement, total in totals.items():
        yield (
            f"{requirement}: {rules.get(requirement, 'built in')}; {counted(total, 'check')}, "
            f"{some}{blocking[requirement]:,} blocking"
        )
    yield f"{counted(len(plan.checks), 'check')} in all"
