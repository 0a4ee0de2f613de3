"""Findings on segmenters and detectors: figures that flatter, and too few independent drives."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from safety_case.assessment.checks.grounds import Grounds
from safety_case.assessment.checks.measurements import known_metric
from safety_case.assessment.checks.observations import all_scores, observe, sample_set
from safety_case.assessment.checks.plan import blocking_rule, leading_checkpoint
from safety_case.assessment.findings.alarms import alarm_findings
from safety_case.assessment.findings.chance_catches import chance_catches
from safety_case.assessment.records import Finding, Measurement
from safety_case.data.records import SampleSet
from safety_case.errors import MeasurementError
from safety_case.figures import percent
from safety_case.metrics import estimate
from safety_case.names import INLIERS, folded
from safety_case.phrases import counted
from safety_case.tasks.scenes import UNSEEN

_GOOD_PIXELS, _GAP = 0.75, 0.15
_MANY_UNSEEN, _FEW_SEEN = 0.2, 0.5
_FEWEST_DRIVES = 20
_DRIVES = {"drive", "sequence", "trip", "session", "recording", "video", "city", "location"}

_At = tuple[str, str, str]


def scene_findings(grounds: Grounds, measurements: Sequence[Measurement]) -> Iterator[Finding]:
    evidence, candidate = grounds.evidence, grounds.candidate
    for samples in {one.name: one for one in evidence.sets if one.scenes}.values():
        yield from _few_drives(samples)
    for model, outline in evidence.outline.items():
        checkpoint = leading_checkpoint(evidence.outline, candidate, model)
        ships = candidate is not None and candidate.model == model
        names = [candidate.supervisor] if candidate and ships else outline.supervisors
        for found in (one for one in measurements if one.metric == "pixel_auroc"):
            if (found.model, found.checkpoint) == (model, checkpoint) and found.supervisor in names:
                with suppress(MeasurementError):
                    yield from _flattering(grounds, found, ships=ships)
        if grounds.case.task == "detection" and checkpoint and names:
            for dataset in (INLIERS, *outline.datasets):
                with suppress(MeasurementError):
                    yield from _blind(grounds, (model, checkpoint, names[0]), dataset)
                    if ships and dataset != INLIERS:
                        yield from chance_catches(grounds, (model, checkpoint, names[0]), dataset)
    yield from alarm_findings(grounds)


def _flattering(grounds: Grounds, pixels: Measurement, *, ships: bool) -> Iterator[Finding]:
    at = pixels.model, pixels.checkpoint, pixels.supervisor, pixels.dataset
    observed = observe(grounds.case, grounds.evidence, *at)
    objects, alarms = (estimate(known_metric(name), observed) for name in ("auroc", "fpr50"))
    if pixels.value is not None and pixels.value >= max(_GOOD_PIXELS, objects + _GAP):
        yield Finding(
            "pixel_metrics_flatter",
            "high" if ships else "medium",
            f"On `{pixels.dataset}`, `{pixels.supervisor}` has a pixel AUROC of "
            f"{pixels.value:.2f}, yet a threshold that catches half of the objects raises an alarm "
            f"on {percent(alarms)} of the ordinary images. Pixel metrics are carried by large "
            "objects and easy background, while one patch anywhere is a false alarm.",
            model=pixels.model,
            supervisor=pixels.supervisor,
            dataset=pixels.dataset,
            checkpoints=(pixels.checkpoint,),
            numbers={"pixel_auroc": pixels.value, "auroc": objects, "false_alarms": alarms},
            advice="Gate on `miss_rate` and `false_rejection_rate`, which count what matters.",
        )


def _blind(grounds: Grounds, at: _At, dataset: str) -> Iterator[Finding]:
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


def _few_drives(samples: SampleSet) -> Iterator[Finding]:
    images = samples.images
    if not (total := int(images.verify.sum())):
        return
    kinds = {"image" if images.groups is None else "group": images.units}
    kinds |= {f"`{key}`": x for key, x in images.annotations.items() if _is_drive(key)}
    counts = {kind: len(np.unique(values[images.verify])) for kind, values in kinds.items()}
    kind = min(counts, key=counts.__getitem__)
    if (count := counts[kind]) >= _FEWEST_DRIVES:
        return
    text = f"`{samples.name}` verifies on {counted(total, 'image')}"
    if kind != "image":
        plural = "groups" if kind == "group" else f"values of {kind}"
        text += f", but in only {counted(count, plural.replace('s', '', 1), plural)}"
    overstated = count < next(iter(counts.values()))
    text += (
        ". The bounds take the images of one drive for independent, so they say little about the "
        "next drive."
        if overstated
        else ". However many objects those hold, the bounds can show little."
    )
    yield Finding(
        "few_drives",
        "high" if overstated else "medium",
        text,
        dataset=samples.name,
        numbers={"images": total, "independent": count},
        advice=f"Record at least {_FEWEST_DRIVES} drives, at other places and times, and name "
        "them with `group`.",
    )


def _is_drive(column: str) -> bool:
    return folded(column).removesuffix("id").removesuffix("name") in _DRIVES
