"""Findings about labels: their order, the classes without samples, and what filters left out."""

from collections.abc import Iterator

import numpy as np

from safety_case.assessment.checks.grounds import Grounds
from safety_case.assessment.checks.selections import class_name
from safety_case.assessment.records import Finding
from safety_case.data.labels.other_orders import better_reading, other_readings
from safety_case.data.records import SampleSet
from safety_case.names import INLIERS
from safety_case.phrases import counted, listed, quoted

# An accuracy counts as near chance until it covers this share of the way from chance to 1.
NEAR_CHANCE = 0.1


def label_findings(
    grounds: Grounds, model: str, checkpoint: str, accuracy: float
) -> Iterator[Finding]:
    evidence = grounds.evidence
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
            model=model,
            checkpoints=(checkpoint,),
            numbers={"accuracy": accuracy, "chance": 1 / classes},
        )
    if not evidence.models[model].from_table:
        # The tuning part alone may have been too small to tell.
        readings = other_readings(grounds.case.data, samples)
        predictions = evidence.models[model].checkpoints[checkpoint].predictions[INLIERS]
        if better := better_reading(readings, samples, predictions >= 0, predictions):
            yield Finding("class_order", "high", better, model=model, checkpoints=(checkpoint,))
    absent = np.setdiff1d(np.arange(outputs or 0), samples.labels[samples.verify])
    if len(absent):
        names = [class_name(samples, int(label)) for label in absent]
        yield Finding(
            "unverified_classes",
            "medium",
            f"{len(absent):,} of the {classes:,} classes of `{model}` have no verification "
            f"sample ({quoted(names)}), so no result says anything about them.",
            model=model,
            numbers={"absent": len(absent), "classes": classes},
        )


def left_out_findings(samples: SampleSet) -> Iterator[Finding]:
    if doubtful := [one for one in samples.left_out if one.resembles or not one.value]:
        count = sum(one.count for one in doubtful)
        values = (
            f"{one.count:,} with "
            + (f"`{one.value}`" if one.value else "a blank cell")
            + (f" where `{one.option}` asks for `{one.resembles}`" if one.resembles else "")
            + ("" if one.resembles else f" under `{one.option}`")
            for one in doubtful
        )
        yield Finding(
            "samples_left_out",
            "medium",
            f"A filter leaves {counted(count, 'sample')} out of `{samples.name}` that may belong "
            f"in it: {listed(values, most=8)}.",
            dataset=samples.name,
            numbers={"samples": count},
        )
