"""Findings about the data and about the way the case is set up."""

from collections.abc import Iterator, Sequence

import numpy as np

from safety_case.assessment.checks.independence import describe_overlap
from safety_case.assessment.checks.judging import Grounds
from safety_case.assessment.checks.plan import blocking_rule
from safety_case.assessment.checks.selections import class_name, repeats
from safety_case.assessment.records import (
    Candidate,
    EarlierRun,
    Finding,
    Measurement,
    WaiverStatus,
)
from safety_case.case.records import Case
from safety_case.names import INLIERS, TRAIN
from safety_case.phrases import counted, listed
from safety_case.scoring.checkpoint_choice import chosen_checkpoint
from safety_case.scoring.records import Evidence

# An accuracy counts as near chance until it covers this share of the way from chance to 1.
NEAR_CHANCE = 0.1


def data_findings(
    evidence: Evidence, measurements: Sequence[Measurement], candidate: Candidate | None
) -> Iterator[Finding]:
    for overlap in evidence.overlaps:
        if overlap.kind == "near":
            yield Finding(
                "near_duplicates",
                "medium",
                f"{describe_overlap(overlap)} Near-duplicates make a result look better founded "
                "than it is; compare them by eye.",
                topic="data",
                numbers={"images": overlap.count},
            )
    sets = {s.digest: s for model in evidence.models.values() for s in model.sets.values()}
    for samples in sets.values():
        if count := repeats(samples):
            yield Finding(
                "repeated_images",
                "medium" if count > 0.01 * samples.verify.sum() else "low",
                f"In the verification part of `{samples.name}`, there "
                f"{'is' if count == 1 else 'are'} {counted(count, 'repeated image')}. The "
                "bounds are widened to hold with each counted once.",
                topic="data",
                dataset=samples.name,
                numbers={"images": count},
            )
    for name, model in evidence.models.items():
        if model.from_table and TRAIN in model.sets and INLIERS in model.sets:
            both = np.intersect1d(model.sets[TRAIN].names, model.sets[INLIERS].names)
            # Row numbers coincide in any two sets.
            if shared := [f"`{sample}`" for sample in both if not sample.isdigit()]:
                yield Finding(
                    "shared_names",
                    "high",
                    f"The table of `{name}` has {counted(len(shared), 'sample name')} both in "
                    f"`{TRAIN}` and in `{INLIERS}` ({listed(shared)}). If they are the same "
                    "images, the results are not independent of training.",
                    topic="data",
                    model=name,
                    numbers={"samples": len(shared)},
                )
    accuracies = {(m.model, m.checkpoint): m.value for m in measurements if m.metric == "accuracy"}
    for name in evidence.models:
        checkpoint = chosen_checkpoint("last", evidence.outline[name], None)
        if candidate is not None and candidate.model == name:
            checkpoint = candidate.checkpoint
        if checkpoint is not None and (accuracy := accuracies.get((name, checkpoint))) is not None:
            yield from _label_findings(evidence, name, checkpoint, accuracy)


def _label_findings(
    evidence: Evidence, model: str, checkpoint: str, accuracy: float
) -> Iterator[Finding]:
    samples = evidence.models[model].sets[INLIERS]
    if samples.labels is None:
        return
    outputs = evidence.models[model].checkpoints[checkpoint].classes
    classes = outputs or len(np.unique(samples.labels))
    if classes > 1 and accuracy < (1 + NEAR_CHANCE * (classes - 1)) / classes:
        yield Finding(
            "accuracy_near_chance",
            "high",
            f"`{model}` at `{checkpoint}` is right on {accuracy:.1%} of the inliers, and guessing "
            f"among {classes:,} classes gives {1 / classes:.1%}. Check that `input` has the "
            "normalisation used in training, and that the class order is the network's.",
            topic="data",
            model=model,
            checkpoints=(checkpoint,),
            numbers={"accuracy": accuracy, "chance": 1 / classes},
        )
    absent = np.setdiff1d(np.arange(outputs or 0), samples.labels[samples.verify])
    if len(absent):
        names = [f"`{class_name(samples, int(label))}`" for label in absent]
        yield Finding(
            "unverified_classes",
            "medium",
            f"{len(absent):,} of the {classes:,} classes of `{model}` have no verification "
            f"sample ({listed(names)}), so no result says anything about them.",
            topic="data",
            model=model,
            numbers={"absent": len(absent), "classes": classes},
        )


def requirement_findings(case: Case) -> Iterator[Finding]:
    """Requirements that something worthless could meet."""
    checks = [(r, r.check) for r in case.requirements if r.check is not None]
    limited = {
        check.metric
        for requirement, check in checks
        if check.form == "value" and blocking_rule(case, requirement) != "none"
    }
    counterweights = (
        (("miss_rate",), "false_rejection_rate", "a supervisor that rejects everything"),
        (("cbpl", "selective_cbpl"), "accuracy", "a worse classifier, which scores higher,"),
    )
    for names, counterweight, cheat in counterweights:
        alone = [(r.id, check.metric) for r, check in checks if check.metric in names]
        if alone and counterweight not in limited:
            yield Finding(
                "one_sided_requirement",
                "medium",
                f"`{alone[0][1]}` is limited, but no blocking requirement limits "
                f"`{counterweight}`, so {cheat} would pass.",
                topic="method",
                requirements=tuple(requirement for requirement, _ in alone),
            )
    if unbounded := [
        r.id for r, _ in checks if r.confidence is None and blocking_rule(case, r) != "none"
    ]:
        yield Finding(
            "point_estimate",
            "low",
            f"With `confidence: none`, the gate judges {listed(unbounded)} on point estimates. "
            "A true value at the limit then passes about half the time.",
            topic="method",
            requirements=tuple(unbounded),
        )


def threshold_findings(grounds: Grounds, candidate: Candidate | None) -> Iterator[Finding]:
    if candidate is None or candidate.threshold is not None:
        return
    model = grounds.evidence.models.get(candidate.model)
    if model is not None and model.error is None:
        cause = grounds.threshold(candidate.model, candidate.checkpoint, candidate.supervisor).error
        text = f"The candidate has no threshold, so it cannot be deployed. {cause}"
        yield Finding("no_threshold", "high", text, topic="method")


def waiver_findings(waivers: Sequence[WaiverStatus]) -> Iterator[Finding]:
    for waiver in waivers:
        subject = f"The waiver of `{waiver.requirement}` ({waiver.scope})"
        about = (waiver.requirement,)
        if waiver.state == "expired":
            text = f"{subject} expired on {waiver.expires.isoformat()} and waives nothing."
            yield Finding("expired_waiver", "medium", text, topic="method", requirements=about)
        elif waiver.state == "unused":
            text = f"{subject} covers no unmet check. Remove it, or it may hide a later failure."
            yield Finding("unused_waiver", "low", text, topic="method", requirements=about)


def second_tries(
    case: Case, evidence: Evidence, candidate: Candidate | None, earlier: Sequence[EarlierRun]
) -> Iterator[Finding]:
    """No bound survives picking among several results on the same data."""
    digests = {
        samples.digest
        for model in evidence.models.values()
        for samples in model.sets.values()
        if samples.name != TRAIN
    }
    same_data = [run for run in earlier if digests & set(run.data_digests.values())]
    seed = case.data.split.seed if case.data.split else None
    tries = {
        "another split": [run.run for run in same_data if run.split_seed != seed],
        "another candidate, or none": [
            run.run
            for run in same_data
            if run.split_seed == seed
            and candidate is not None
            and not _same(run.candidate, candidate)
        ],
    }
    for what, runs in tries.items():
        if runs:
            yield Finding(
                "second_try",
                "high",
                f"{counted(len(runs), 'earlier run')} ({listed(runs)}) judged the same data with "
                f"{what}. If those results informed this choice, the stated confidence does not "
                "hold; verify on fresh data.",
                topic="method",
                numbers={"runs": len(runs)},
            )


def _same(old: Candidate | None, new: Candidate) -> bool:
    if old is None or (old.supervisor, old.parameters) != (new.supervisor, new.parameters):
        return False
    # Thresholds differ in their last digits between devices.
    if not np.isclose(old.threshold or 0.0, new.threshold or 0.0, rtol=1e-4, atol=0):
        return False
    if new.weights_digest is not None:
        return old.weights_digest == new.weights_digest
    return (old.model, old.checkpoint, old.file_digest) == (
        new.model,
        new.checkpoint,
        new.file_digest,
    )
