"""Finds samples that stand in two roles, and so would let a check pass on what it has seen."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from safety_case.data.images.image_set import ImageSet
from safety_case.data.leakage.resemblance import Likeness, resembling
from safety_case.data.records import Overlap, Part, Sighting
from safety_case.data.sources.listing import Rows

_EXAMPLES = 5

Kind = Literal["exact", "near", "group"]
Use = Part | Literal["train", "all"]
Pairs = list[tuple[int, int]]


class _Role:
    """The samples of one set that are put to one use."""

    def __init__(self, images: ImageSet, part: Use, rows: Rows) -> None:
        self.images, self.part, self.rows = images, part, rows
        self.prints = [row.tobytes() for row in images.survey.fingerprints[rows]]
        # Copies resemble whatever their originals do, and would only repeat those findings.
        copies = images.samples.derived_from
        self.likeness = None if copies else Likeness(images.survey.sketches[rows])

    def sighting(self, position: int) -> Sighting:
        samples = self.images.samples
        return Sighting(samples.name, str(samples.names[self.rows[position]]), self.part)


def find_overlaps(sets: Mapping[str, ImageSet]) -> tuple[Overlap, ...]:
    """One overlap for each kind and pair of sets. It counts samples, or groups, of the later."""
    roles = [role for images in sets.values() for role in _roles(images, sets)]
    found: dict[tuple[Kind, str, str], dict[Sighting, Sighting]] = {}
    for first, second in itertools.combinations(roles, 2):
        one, other = first.images.samples, second.images.samples
        if (one.kind, first.part) == (other.kind, second.part):
            continue
        for kind, pairs in _compare(first, second):
            for earlier, later in pairs:
                twins = found.setdefault((kind, one.name, other.name), {})
                twins.setdefault(second.sighting(later), first.sighting(earlier))
    return tuple(
        Overlap(kind, len(twins), tuple((twins[later], later) for later in list(twins)[:_EXAMPLES]))
        for (kind, _, _), twins in sorted(found.items(), key=lambda item: item[0][0])
    )


def _roles(images: ImageSet, sets: Mapping[str, ImageSet]) -> Iterator[_Role]:
    samples = images.samples
    prints = images.survey.fingerprints
    own = np.ones(len(samples), np.bool_)
    if originals := sets.get(samples.derived_from or ""):
        # A copy that the corruption left as it was is its original, which is compared already.
        row_of = {name: row for row, name in enumerate(originals.samples.names.tolist())}
        rows = [row_of[name] for name in samples.names.tolist()]
        own = (prints != originals.survey.fingerprints[rows]).any(axis=1)
        # Glare can turn two different originals into one blank image, which leaks nothing.
        own &= np.ptp(images.survey.sketches, axis=1) > 0
    everywhere = samples.tune & samples.verify
    masks: dict[Use, NDArray[np.bool_]] = {
        "train": np.full(len(samples), samples.kind == "train"),
        "all": everywhere,
        "tune": samples.tune & ~everywhere,
        "calibrate": samples.calibrate & ~everywhere,
        "verify": samples.verify & ~everywhere,
    }
    for part, mask in masks.items():
        if len(kept := np.flatnonzero(mask & own)):
            yield _Role(images, part, kept)


def _compare(first: _Role, second: _Role) -> Iterator[tuple[Kind, Pairs]]:
    exact = _equal(first.prints, second.prints)
    yield "exact", exact
    one, other = first.images.samples, second.images.samples
    same_side = (one.kind == "outlier") == (other.kind == "outlier")
    one_source = first.images.origins & second.images.origins
    if same_side and one_source and one.groups is not None and other.groups is not None:
        groups, starts = np.unique(other.groups[second.rows], return_index=True)
        shared = _equal(one.groups[first.rows].tolist(), groups.tolist())
        yield "group", [(earlier, int(starts[group])) for earlier, group in shared]
    if first.likeness and second.likeness:
        counted = {later for _, later in exact}
        near = resembling(first.likeness, second.likeness)
        yield "near", [pair for pair in near if pair[1] not in counted]


def _equal(first: list[Any], second: list[Any]) -> Pairs:
    position_of = {value: position for position, value in reversed(list(enumerate(first)))}
    return [(position_of[one], later) for later, one in enumerate(second) if one in position_of]
