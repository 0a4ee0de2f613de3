"""Draws each stored split again from the case's seed."""

from collections.abc import Iterator

import numpy as np

from safety_case.case.records import Case
from safety_case.case.sections.data import Source
from safety_case.data.leakage.repeats import split_names
from safety_case.data.records import Mask, SampleSet
from safety_case.data.splits import split_masks
from safety_case.names import INLIERS, TRAIN
from safety_case.scoring.records import ModelScores


def split_problems(case: Case, samples: SampleSet, scores: ModelScores) -> Iterator[str]:
    sources = {TRAIN: case.data.train, INLIERS: case.data.in_distribution, **case.data.ood}
    source = sources.get(samples.name)
    from_images = source is not None and not scores.from_table
    if source and from_images and source.group and samples.groups is None:
        yield f"`{samples.name}` lacks the groups that the case file gives it."
    if source and from_images and source.corruption:
        expected = _inherited(samples, scores.sets.get(INLIERS), source)
    else:
        role = source.role if source else None
        names = split_names(samples.names, samples.repeats if scores.from_table else None)
        expected = split_masks(
            names, samples.groups, kind=samples.kind, role=role, split=case.data.split
        )
    stored = (samples.tune, samples.calibrate, samples.verify)
    if expected is None or not all(map(np.array_equal, stored, expected)):
        yield f"the split of `{samples.name}` is not the one that the case file's seed gives."


def _inherited(
    copies: SampleSet, originals: SampleSet | None, source: Source
) -> tuple[Mask, Mask, Mask] | None:
    """A corrupted image is in its original's part, or in none where its role forbids that."""
    if originals is None or len(copies) != min(len(originals), source.limit or len(originals)):
        return None
    row_of = {name: row for row, name in enumerate(originals.names.tolist())}
    rows = [row_of.get(name, -1) for name in copies.names.tolist()]
    if -1 in rows:
        return None
    return (
        originals.tune[rows] & (source.role != "verify"),
        np.zeros(len(rows), bool),
        originals.verify[rows] & (source.role != "tune"),
    )
