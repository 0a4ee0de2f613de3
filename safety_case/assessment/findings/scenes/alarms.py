"""Findings on a segmenter whose alarms will not be those that its figures count."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from safety_case.assessment.checks.grounds import Grounds
from safety_case.assessment.checks.observations import all_scores, checkpoint_scores, sample_set
from safety_case.assessment.records import Candidate, Finding
from safety_case.errors import MeasurementError
from safety_case.names import INLIERS

_LARGER = 1.25
_SOME_LEFT_OUT, _MOST_LEFT_OUT = 0.25, 0.5
_SOME_UNCOUNTED, _MANY_UNCOUNTED = 0.05, 0.2


def alarm_findings(grounds: Grounds) -> Iterator[Finding]:
    if candidate := grounds.candidate:
        for findings in (_left_out, _larger_frames, _uncounted):
            with suppress(MeasurementError):
                yield from findings(grounds, candidate)


def _left_out(grounds: Grounds, candidate: Candidate) -> Iterator[Finding]:
    for name, samples in grounds.evidence.models[candidate.model].sets.items():
        counts = samples.scenes.counts if samples.scenes else {}
        lost = sum(count for what, count in counts.items() if what.startswith("objects"))
        if lost and (share := lost / (lost + len(samples))) >= _SOME_LEFT_OUT:
            yield Finding(
                "objects_left_out",
                "high" if share >= _MOST_LEFT_OUT else "medium",
                f"{lost:,} of the {lost + len(samples):,} unknown objects of `{name}` are too "
                "small or outside the region, and `miss_rate` says nothing about them.",
                model=candidate.model,
                dataset=name,
                numbers={"left_out": lost, "counted": len(samples)},
                advice="Show that those objects are harmless, or widen what `alarm` counts.",
            )


def _larger_frames(grounds: Grounds, candidate: Candidate) -> Iterator[Finding]:
    """`patch` counts a frame's own pixels, while the network sees all frames at one size."""
    model, sets = candidate.model, grounds.evidence.models[candidate.model].sets
    sides = {
        name: float(np.median(np.sqrt(one.scenes.sizes.prod(axis=1))))
        for name, one in sets.items()
        if one.scenes and one.verify.any()
    }
    if grounds.case.models[model].input.size is None or INLIERS not in sides:
        return
    for name, side in sides.items():
        if (ratio := side / sides[INLIERS]) > _LARGER:
            yield Finding(
                "larger_outlier_frames",
                "high",
                f"The images of `{name}` are about {ratio:.1f} times as high and wide as the "
                "ordinary ones, so a `patch` covers less of them and an alarm comes more easily. "
                "No one camera gets both these misses and those false alarms.",
                model=model,
                dataset=name,
                numbers={"ratio": ratio},
                advice="Give every set, with its masks, at the size of the vehicle's frames.",
            )


def _uncounted(grounds: Grounds, candidate: Candidate) -> Iterator[Finding]:
    evidence, (model, checkpoint, supervisor) = grounds.evidence, candidate.pair
    scores = all_scores(evidence, *candidate.pair, INLIERS)
    tallies = checkpoint_scores(evidence, model, checkpoint).results(INLIERS, supervisor).tallies
    if candidate.threshold is None or "guard_score" not in tallies:
        return
    samples = sample_set(evidence, model, INLIERS)
    whole = tallies["guard_score"][samples.images.verify].astype(np.float64)
    rejected, counted = (
        int((one >= candidate.threshold).sum()) for one in (whole, scores[samples.verify])
    )
    if (more := (rejected - counted) / max(len(whole), 1)) >= _SOME_UNCOUNTED:
        yield Finding(
            "uncounted_alarms",
            "high" if more >= _MANY_UNCOUNTED else "medium",
            f"The guard raises an alarm on {rejected:,} of the {len(whole):,} ordinary images, and "
            f"`false_rejection_rate` counts {counted:,} of those. The other alarms touch pixels "
            "that the masks ignore, and the vehicle has no masks.",
            model=model,
            supervisor=supervisor,
            dataset=INLIERS,
            checkpoints=(checkpoint,),
            numbers={"rejected": rejected, "counted": counted, "images": len(whole)},
            advice="Unless those pixels deserve an alarm, label them, or shut them out with "
            "`alarm.region`.",
        )
