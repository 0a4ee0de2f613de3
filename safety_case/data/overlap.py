"""Finds samples that stand in two roles, which would let a check pass on what it has seen.

A role is the part of one set that is put to one use: training, tuning, calibration or verification.
Every two roles are compared. Images match by their pixels, exactly or nearly, and the rows of a
score table by name and score. Both also match by group.
"""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import special

from safety_case.data.images.image_set import ImageSet
from safety_case.data.images.reader import Rows
from safety_case.data.images.resemblance import Likeness, resembling
from safety_case.data.records import Mask, Names, Overlap, Part, SampleSet, Sighting, among
from safety_case.data.splits import UNTIED, is_own_name
from safety_case.names import spelling

_EXAMPLES = 5
_ACCIDENT = 0.005
# Above this chance of a tie the scores are coarse, and a mild corruption often leaves one as it is.
_COARSE, _NEARLY_ALL = 1e-3, 0.9
Kind = Literal["exact", "near", "group"]
Use = Part | Literal["train", "all"]
Pairs = list[tuple[int, int]]
"""Matching samples, each as its position in the first role and in the second."""


@dataclass(frozen=True, eq=False)
class Role:
    """The samples of one set that are put to one use."""

    samples: SampleSet
    part: Use
    rows: NDArray[np.intp]

    @property
    def verifies(self) -> bool:
        return self.part in ("verify", "all")

    def sides_with(self, other: "Role") -> bool:
        """Whether both hold outliers, or neither does."""
        return (self.samples.kind == "outlier") == (other.samples.kind == "outlier")

    def sighting(self, position: int) -> Sighting:
        name = str(self.samples.names[self.rows[position]])
        return Sighting(self.samples.name, name, self.part)

    @cached_property
    def groups(self) -> dict[str, int]:
        """The position of each group's first sample."""
        names, numbers = self.samples.groups, self.samples.group_numbers
        if names is None or numbers is None:
            return {}
        starts = np.unique(numbers[self.rows], return_index=True)[1]
        found = zip(map(spelling, names[self.rows[starts]].tolist()), starts.tolist(), strict=True)
        return {name: start for name, start in found if not name.startswith(UNTIED)}


_Role = TypeVar("_Role", bound=Role)
Compare = Callable[[_Role, _Role], Iterator[tuple[Kind, Pairs]]]
"""Finds the matches of each kind between two roles."""


def _uses(samples: SampleSet, own: Mask | bool = True) -> Iterator[tuple[Use, NDArray[np.intp]]]:
    """The rows of each use that the set is put to, among those in `own`."""
    everywhere = samples.tune & samples.verify
    masks: dict[Use, Mask] = {
        "train": np.full(len(samples), samples.kind == "train"),
        "all": everywhere,
        "tune": samples.tune & ~everywhere,
        "calibrate": samples.calibrate & ~everywhere,
        "verify": samples.verify & ~everywhere,
    }
    for part, mask in masks.items():
        if len(rows := np.flatnonzero(mask & own)):
            yield part, rows


def _overlaps_among(roles: Sequence[_Role], compare: Compare[_Role]) -> tuple[Overlap, ...]:
    """One overlap for each kind and pair of sets. It counts samples, or groups, of the later."""
    found: dict[tuple[Kind, str, str], dict[Sighting, Sighting]] = {}
    for first, second in itertools.combinations(roles, 2):
        one, other = first.samples, second.samples
        if (one.kind, first.part) == (other.kind, second.part):
            continue
        for kind, pairs in compare(first, second):
            for earlier, later in pairs:
                twins = found.setdefault((kind, one.name, other.name), {})
                twins.setdefault(second.sighting(later), first.sighting(earlier))
    return tuple(
        Overlap(kind, len(twins), tuple((twins[later], later) for later in list(twins)[:_EXAMPLES]))
        for (kind, _, _), twins in sorted(found.items(), key=lambda item: item[0][0])
    )


def _with_tuning_apart(roles: Sequence[_Role], compare: Compare[_Role]) -> dict[str, SampleSet]:
    """The outlier sets that change when nothing may tune that verifies in another set.

    Each set is split by itself, so a drive that gave samples to two of them can fall on both sides.
    """

    def is_split(role: _Role) -> bool:
        one = role.samples
        both = bool(one.tune.any() and one.verify.any())
        return both and one.kind == "outlier" and not one.derived_from

    found: dict[str, SampleSet] = {}
    for first, second in itertools.combinations(filter(is_split, roles), 2):
        if first.samples is second.samples or {first.part, second.part} != {"tune", "verify"}:
            continue
        side, role = (0, first) if first.part == "tune" else (1, second)
        same = (pairs for kind, pairs in compare(first, second) if kind != "near")
        rows = [role.rows[pair[side]] for pairs in same for pair in pairs]
        if rows:
            one = found.get(role.samples.name, role.samples)
            found[one.name] = replace(one, tune=one.tune & ~among(one.units, one.units[rows]))
    return found


def _shared_groups(first: Role, second: Role, *, one_source: bool) -> Pairs:
    """The groups that two roles share. Those that are only numbers must come from one source.

    One drive may well give both inliers and outliers, so those two are not compared.
    """
    trains = first.part == "train"
    if first.samples is second.samples or not (trains or first.sides_with(second)):
        return []
    by_number = one_source and first.sides_with(second)
    both = (name for name in second.groups if name in first.groups)
    return [(first.groups[x], second.groups[x]) for x in both if by_number or is_own_name(x)]


@dataclass(frozen=True, eq=False)
class _ImageRole(Role):
    """A role whose samples have pixels."""

    images: ImageSet

    @cached_property
    def prints(self) -> list[bytes]:
        return [row.tobytes() for row in self.images.survey.fingerprints[self.rows]]

    @cached_property
    def likeness(self) -> Likeness:
        # Corrupted copies resemble whatever their originals do, and follow those.
        rows = self.rows[:0] if self.samples.derived_from else self.rows
        return Likeness(self.images.survey.sketches[rows])


def find_overlaps(sets: Mapping[str, ImageSet]) -> tuple[Overlap, ...]:
    """Every overlap among sets of images."""
    return _overlaps_among(_image_roles(sets), _compare_images)


def tuning_apart(sets: Mapping[str, ImageSet]) -> dict[str, ImageSet]:
    """The sets, in which no outlier tunes whose copy or group verifies in another set."""
    changed = _with_tuning_apart(_image_roles(sets), _compare_images)
    return {name: replace(x, samples=changed.get(name, x.samples)) for name, x in sets.items()}


def without_near_copies(
    sets: Mapping[str, ImageSet], unrelated: Collection[str]
) -> dict[str, ImageSet]:
    """The sets, in which no image verifies that is nearly one that trains, tunes or calibrates.

    An outlier that is nearly an inlier stays: it is among the hardest, so leaving it out would
    flatter the rest. An exact copy stays too, and fails the check `independence`. The images of
    a set in `unrelated` are said to differ, however alike they look.
    """
    roles, found = _image_roles(sets), dict(sets)
    for role in roles:
        if not role.verifies:
            continue
        copies = np.zeros(len(role.samples), np.bool_)
        others = [one for one in roles if _could_flatter(one, role)]
        if role.samples.name in unrelated:
            others = [one for one in others if one.samples is not role.samples]
        for other in others:
            copies[[role.rows[at] for _, at in resembling(other.likeness, role.likeness)]] = True
        for other in others:
            copies[[role.rows[at] for _, at in _equal(other, role)]] = False
        if originals := found.get(role.samples.derived_from or ""):
            copies = role.samples.copies_like(originals.samples)
        found[role.samples.name] = replace(role.images, samples=role.samples.without(copies))
    return found


def _could_flatter(seen: Role, verifying: Role) -> bool:
    """Whether having seen the first role's images would make the second's results look better."""
    return verifying.verifies and not seen.verifies and seen.sides_with(verifying)


def _image_roles(sets: Mapping[str, ImageSet]) -> list[_ImageRole]:
    roles = []
    every_set = [one for whole in sets.values() for one in (whole, whole.beyond_limit) if one]
    for images in every_set:
        samples, prints = images.samples, images.survey.fingerprints
        own = np.ones(len(samples), np.bool_)
        if originals := sets.get(samples.derived_from or ""):
            # A copy that the corruption left as it was is its original, which is compared already.
            row_of = {name: row for row, name in enumerate(originals.samples.names.tolist())}
            rows = [row_of[name] for name in samples.names.tolist()]
            own = (prints != originals.survey.fingerprints[rows]).any(axis=1)
            # Glare can turn two different originals into one blank image, which leaks nothing.
            own &= np.ptp(images.survey.sketches, axis=1) > 0
        roles += [_ImageRole(samples, part, rows, images) for part, rows in _uses(samples, own)]
    return roles


def _compare_images(first: _ImageRole, second: _ImageRole) -> Iterator[tuple[Kind, Pairs]]:
    exact = _equal(first, second)
    yield "exact", exact
    one_source = bool(first.images.origins & second.images.origins)
    yield "group", _shared_groups(first, second, one_source=one_source)
    if not (_could_flatter(first, second) or _could_flatter(second, first)):
        counted = {later for _, later in exact}
        near = resembling(first.likeness, second.likeness)
        yield "near", [pair for pair in near if pair[1] not in counted]


def _equal(first: _ImageRole, second: _ImageRole) -> Pairs:
    """The images with the very same pixels."""
    position_of = {value: position for position, value in reversed(list(enumerate(first.prints)))}
    return [(position_of[x], later) for later, x in enumerate(second.prints) if x in position_of]


def table_overlaps(sets: Mapping[SampleSet, NDArray[np.float64]]) -> tuple[Overlap, ...]:
    """Every overlap among a score table's sets, given one score or logit for each sample."""
    return _overlaps_among(*_comparison(sets))


def table_tuning_apart(sets: Mapping[SampleSet, NDArray[np.float64]]) -> dict[str, SampleSet]:
    """The sets of a score table that change under the rule of `tuning_apart`."""
    return _with_tuning_apart(*_comparison(sets))


def _comparison(sets: Mapping[SampleSet, NDArray[np.float64]]) -> tuple[list[Role], Compare[Role]]:
    """The roles of a score table's sets, and the function that compares two of them."""
    twins = {
        (one, other): _same_samples(one, other, sets)
        for one, other in itertools.combinations(sets, 2)
    }

    def compare(first: Role, second: Role) -> Iterator[tuple[Kind, Pairs]]:
        yield "group", _shared_groups(first, second, one_source=False)
        here, there = twins.get((first.samples, second.samples), ((), ()))
        if len(here):
            both = np.isin(here, first.rows) & np.isin(there, second.rows)
            earlier = np.searchsorted(first.rows, np.compress(both, here)).tolist()
            later = np.searchsorted(second.rows, np.compress(both, there)).tolist()
            yield "exact", list(zip(earlier, later, strict=True))

    roles = [Role(samples, part, rows) for samples in sets for part, rows in _uses(samples)]
    return roles, compare


def _same_samples(
    one: SampleSet, other: SampleSet, scores: Mapping[SampleSet, NDArray[np.float64]]
) -> tuple[Rows, Rows]:
    """The rows with the same name and score, unless chance explains them."""
    first, second = (np.sort(x[~np.isnan(x)]) for x in (scores[one], scores[other]))
    equals = first.searchsorted(second, "right") - first.searchsorted(second)
    if not equals.any():
        return np.zeros(0, np.intp), np.zeros(0, np.intp)
    here, there = _same_names(one.names, other.names)
    same = scores[one][here] == scores[other][there]
    if count := int(same.sum()):
        ties = int(equals[np.isfinite(second)].sum())
        chance = max(ties - count, 0) / (len(one) * len(other))
        surprising = special.bdtrc(count - 1, len(same), chance) < _ACCIDENT
        same &= surprising and (chance < _COARSE or same.mean() > _NEARLY_ALL)
    return here[same], there[same]


def _same_names(one: Names, other: Names) -> tuple[Rows, Rows]:
    """The rows of the names that both sets have, in the order of the second."""
    # Hashes stand for the names, since they are sorted far faster.
    first, second = (np.fromiter(map(hash, names), np.int64) for names in (one, other))
    _, here, there = np.intersect1d(first, second, assume_unique=True, return_indices=True)
    order = np.argsort(there)
    return here[order], there[order]
