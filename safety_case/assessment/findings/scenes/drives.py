"""The finding on too few independent recordings."""

from collections.abc import Iterator

import numpy as np

from safety_case.assessment.checks.grounds import Grounds
from safety_case.assessment.records import Finding
from safety_case.data.records import SampleSet
from safety_case.names import folded
from safety_case.phrases import counted

_FEWEST_DRIVES = 20
_DRIVES = {"drive", "sequence", "trip", "session", "recording", "video", "city", "location"}


def drive_findings(grounds: Grounds) -> Iterator[Finding]:
    for samples in {one.name: one for one in grounds.evidence.sets if one.scenes}.values():
        yield from _few_drives(samples)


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
