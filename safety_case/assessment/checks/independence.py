"""The built-in check that no verification sample shaped what it verifies."""

from collections.abc import Iterator, Sequence

from safety_case.assessment.checks.grounds import Grounds
from safety_case.assessment.checks.plan import Pair, PlannedCheck, metric_of, reference_of
from safety_case.assessment.records import Verdict
from safety_case.case.records import Case
from safety_case.data.records import Overlap
from safety_case.phrases import counted, listed, quoted
from safety_case.scoring.records import Evidence, ModelScores


def judge_independence(grounds: Grounds, checks: Sequence[PlannedCheck]) -> tuple[Verdict, str]:
    case, evidence = grounds.case, grounds.evidence
    faults = [describe_overlap(overlap) for overlap in evidence.overlaps if overlap.kind != "near"]
    faults += _reuse(grounds, checks)
    if unseen := list(_unseen(case, evidence)):
        return "error", " ".join([*unseen, *faults])
    if faults:
        return "fail", " ".join(faults)
    chosen = "no metric that is checked rests on a choice made on the verification data"
    if not _with_images(case, evidence):
        return "pass", f"In this run {chosen}. A score table has no pixels to compare."
    return "pass", f"No image stands in two roles, and {chosen}."


def describe_overlap(overlap: Overlap) -> str:
    what = {
        "exact": f"{counted(overlap.count, 'image')} with the same pixels in two roles",
        "near": f"{counted(overlap.count, 'image')} with a near-duplicate in another role",
        "group": f"{counted(overlap.count, 'group')} in two roles",
    }[overlap.kind]
    examples = "; ".join(f"{a.text('`')} and {b.text('`')}" for a, b in overlap.examples[:2])
    return f"{what}, such as {examples}."


def _with_images(case: Case, evidence: Evidence) -> list[ModelScores]:
    return [one for name, one in evidence.models.items() if case.models[name].scores is None]


def _unseen(case: Case, evidence: Evidence) -> Iterator[str]:
    if missing := [name for name in case.models if name not in evidence.models]:
        yield f"The run stopped before {quoted(missing)} had been scored."
    networks = _with_images(case, evidence)
    for name in case.data.sources if networks else ():
        if not any(name in model.sets for model in networks):
            cause = evidence.unreadable.get(name)
            yield f"The pixels of `{name}` were not compared" + (f": {cause}" if cause else ".")


def _reuse(grounds: Grounds, checks: Sequence[PlannedCheck]) -> Iterator[str]:
    """Under `split: none`, whatever was chosen on the data was chosen on verification data."""
    case, evidence = grounds.case, grounds.evidence
    if case.data.split is not None:
        return
    tuned: dict[str, None] = {}
    calibrated: dict[str, None] = {}
    for check in checks:
        metric = metric_of(check.requirement) if check.requirement else None
        if metric is None or check.model is None or check.supervisor is None:
            continue
        own = (Pair(check.model, at, check.supervisor) for at in check.span or [check.checkpoint])
        for used in filter(None, [*own, reference_of(evidence.outline, grounds.release, check)]):
            if (model := evidence.models.get(used.model)) is None:
                continue
            at = model.checkpoints.get(used.checkpoint or "")
            pair = at.pairs.get(used.supervisor) if at else None
            if pair is not None and (pair.used_tuning_data or pair.search is not None):
                tuned[used.supervisor] = None
            if metric.needs_threshold:
                threshold = grounds.threshold(used.model, used.checkpoint or "", used.supervisor)
                if not threshold.is_given:
                    calibrated[check.requirement_id] = None
    uses = []
    if tuned:
        uses.append(f"the tuning of {quoted(tuned)}")
    if case.release is not None and case.release.checkpoint == "best":
        uses.append("the choice of the best checkpoint")
    if calibrated:
        uses.append(f"the calibration of the threshold for {quoted(calibrated)}")
    if uses:
        yield (
            f"With `split: none`, {listed(uses)} saw the verification data. Split the data, or fix "
            "those values in the case."
        )
    if calibrated and case.release is not None and case.release.threshold.value is not None:
        yield (
            "The given threshold is the candidate's alone, and the other pairs are calibrated. "
            "`checkpoints: release` and `supervisors` narrow a requirement to the candidate."
        )


def open_assumptions(case: Case, evidence: Evidence) -> Iterator[str]:
    """What the independence check cannot see."""
    for name, model in evidence.models.items():
        if not model.from_table:
            continue
        artifact = case.models[name].artifact
        origin = f"`{artifact}`" if artifact else "the weights that ship"
        if case.models[name].detections:
            yield (
                f"The detections of `{name}` were computed elsewhere. It is assumed that they come "
                f"from {origin}, and that they are all of its boxes."
            )
            continue
        yield (
            f"The scores of `{name}` were computed elsewhere. It is assumed that they come from "
            f"{origin}, that no image stands in two roles, and that none of their "
            "samples was used to train the network or tune its supervisor."
        )
        if not all(samples.named for samples in model.sets.values()):
            yield (
                f"The table of `{name}` names no samples. It is assumed that every series lists "
                "the same samples in the same order, and that the order ignores the scores."
            )
    if _with_images(case, evidence):
        yield (
            "The case names no training data, so overlap with it was not checked."
            if case.data.train is None
            else "It is assumed that `train` holds all that the network learnt from; overlap was "
            "checked against it alone."
        )
    tests = any(requirement.test for requirement in case.requirements)
    if case.data.split is None and tests:
        yield (
            "With `split: none`, whatever was tuned or calibrated saw the "
            "verification data. It is assumed that no `test:` requirement relies on it."
        )
    if case.release is not None and case.release.threshold.value is not None:
        yield (
            "The threshold is given in the case. It is assumed that it was chosen without the "
            "verification data."
        )
