"""The finding on a detector that passes by seeing little."""

from collections.abc import Iterator
from contextlib import suppress

from safety_case.assessment.checks.grounds import Grounds
from safety_case.assessment.checks.observations import all_scores, sample_set
from safety_case.assessment.checks.plan import blocking_rule, leading_checkpoint
from safety_case.assessment.records import Finding
from safety_case.errors import MeasurementError
from safety_case.names import INLIERS
from safety_case.tasks.scenes import UNSEEN

_MANY_UNSEEN, _FEW_SEEN = 0.2, 0.5


def blindness_findings(grounds: Grounds) -> Iterator[Finding]:
    outlines, candidate = grounds.evidence.outline, grounds.candidate
    for model, outline in outlines.items():
        checkpoint = leading_checkpoint(outlines, candidate, model)
        ships = candidate is not None and candidate.model == model
        names = [candidate.supervisor] if candidate and ships else outline.supervisors
        for dataset in (INLIERS, *outline.datasets):
            if checkpoint and names:
                with suppress(MeasurementError):
                    yield from _blind(grounds, (model, checkpoint, names[0]), dataset)


def _blind(grounds: Grounds, at: tuple[str, str, str], dataset: str) -> Iterator[Finding]:
    """Objects without a box count for neither `mistaken_rate` nor `false_rejection_rate`."""
    case, samples = grounds.case, sample_set(grounds.evidence, at[0], dataset)
    unseen = (all_scores(grounds.evidence, *at, dataset) <= UNSEEN)[samples.verify]
    known = dataset == INLIERS
    guards = {"recall", "map", "map50"} if known else {"miss_rate", "unseen_rate", "harm_rate"}
    limited = any(
        one.check and one.check.metric in guards and one.check.form == "value"
        for one in case.requirements
        if blocking_rule(case, one) != "none" and (known or dataset in (one.datasets or [dataset]))
    )
    if not len(unseen) or (limited and unseen.mean() <= (_FEW_SEEN if known else _MANY_UNSEEN)):
        return
    numbers = {"unseen": float(unseen.sum()), "objects": float(len(unseen))}
    flattered, remedy = (
        ("false_rejection_rate", "recall") if known else ("mistaken_rate", "miss_rate")
    )
    text = (
        f"{unseen.sum():,} of the {len(unseen):,} {'known' if known else 'unknown'} objects of "
        f"`{dataset}` get no box, and `{flattered}` does not count those against the detector."
    )
    advice = "Lower `min_confidence`, or improve the detector."
    if known and unseen.mean() > 0.9:
        advice = "Check that the detector's labels are the numbers of these classes, and its scale."
    if not limited:
        text += " No blocking requirement does, so a detector that sees nothing could pass."
        advice = f"Add a blocking requirement on `{remedy}`."
    yield Finding(
        "blind_detector",
        "medium" if limited else "high",
        text,
        model=at[0],
        dataset=dataset,
        checkpoints=at[1:2],
        numbers=numbers,
        advice=advice,
    )
