"""Other numberings of the classes that a network may have learnt, and whether one fits better."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safety_case.case.sections.data import Data
from safety_case.data.records import SampleSet
from safety_case.names import natural_order
from safety_case.phrases import quoted

Labels = NDArray[np.int64]

_CLEAR_LEAD = 3


def as_timm_sorts(name: str) -> list[str | int]:
    return [int(one) if at % 2 else one for at, one in enumerate(re.split(r"(\d+)", name.lower()))]


_LISTED = "List them under `classes` in the network's order."
_ORDERS: list[tuple[Callable[[str], Any], str, str]] = [
    (str, "as torchvision sorts them", "Say `class_order: alphabetical`."),
    (as_timm_sorts, "as timm sorts them", "Say `class_order: natural`."),
    (str.lower, "sorted without regard to case", _LISTED),
    (natural_order, "sorted with numbers by value", _LISTED),
]


@dataclass(frozen=True, eq=False)
class Reading:
    labels: Labels
    how: str
    way_out: str


def other_readings(data: Data, samples: SampleSet) -> list[Reading]:
    """Those that differ from the one taken. None where the case itself lists or orders classes."""
    sources = [source for source in (data.train, data.in_distribution) if source]
    if samples.labels is None or any(one.classes or one.class_order for one in sources):
        return []
    found = list(_sortings(samples, samples.labels))
    # `label` settles which column of numbers counts, but not how names are numbered.
    if samples.classes or not any(one.label for one in sources):
        found += _number_columns(samples, samples.labels)
    return [one for one in found if (one.labels != samples.labels).any()]


def _sortings(samples: SampleSet, labels: Labels) -> Iterator[Reading]:
    for key, how, way_out in _ORDERS if samples.classes else ():
        places = {name: place for place, name in enumerate(sorted(samples.classes, key=key))}
        renumbered = np.array([places[name] for name in samples.classes])[labels]
        yield Reading(renumbered, f"the classes in another order, {how}", way_out)


def _number_columns(samples: SampleSet, labels: Labels) -> Iterator[Reading]:
    """Columns with one number for each class, counted from 0 or from 1."""
    _, firsts, kinds = np.unique(labels, return_index=True, return_inverse=True)
    for column, cells in samples.annotations.items():
        typed = [cell.strip().removesuffix(".0") for cell in cells[firsts].tolist()]
        whole = all(cell.isdecimal() and len(cell) < 10 for cell in typed)
        if whole and len(set(typed)) == len(typed) and (cells[firsts][kinds] == cells).all():
            numbers, how = np.array(list(map(int, typed)))[kinds], f"the order of `{column}`"
            yield Reading(numbers, how, f"Say `label: {column}`.")
            if numbers.min() > 0:
                yield Reading(numbers - 1, f"{how}, counted from 1", _LISTED)


def better_reading(
    readings: Sequence[Reading], samples: SampleSet, rows: NDArray[np.bool_], predictions: Labels
) -> str | None:
    """In words, the reading that the network clearly follows on `rows`, if there is one."""
    if not readings or samples.labels is None:
        return None
    best = max(readings, key=lambda one: (predictions == one.labels)[rows].sum())
    differing = rows & (best.labels != samples.labels)
    ours, theirs = ((predictions == one)[differing].sum() for one in (samples.labels, best.labels))
    # A network that always gives one answer is right on one class in any order.
    classes = np.unique(predictions[differing & (predictions == best.labels)])
    if theirs < 2 * ours + _CLEAR_LEAD or 2 * theirs <= differing.sum() or len(classes) < 2:
        return None
    moved = np.unique(samples.labels[differing]).tolist()
    names = [samples.classes[label] for label in moved] if samples.classes else moved
    return (
        f"The network seems to have learnt {best.how}. The two differ for {quoted(names)} of "
        f"`{samples.name}`: of {differing.sum():,} such samples it gets {theirs:,} right that way, "
        f"and {ours:,} as they are labelled now. {best.way_out}"
    )
