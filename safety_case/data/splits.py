"""Divides samples into parts by their names alone, so that neither order nor pixels matter."""

import hashlib
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from safety_case.case.sections.data import Split
from safety_case.data.records import Mask, SetKind

Keys = Sequence[str] | NDArray[Any]


def split_masks(
    names: Keys,
    groups: Keys | None,
    *,
    kind: SetKind,
    role: Literal["verify", "tune"] | None,
    split: Split | None,
    classes: Keys | None = None,
) -> tuple[Mask, Mask, Mask]:
    """Which samples tune, calibrate and verify.

    The shares are of whole groups where there are groups. With `classes`, one for each sample,
    every part takes its share of each class as nearly as it can.
    """

    def filled(value: bool) -> Mask:
        return np.full(len(names), value)

    if kind == "train":
        return filled(False), filled(False), filled(False)
    if role is not None:
        return filled(role == "tune"), filled(False), filled(role == "verify")
    if split is None:
        return filled(True), filled(kind == "inlier"), filled(True)

    unit_of, places, lots = _draw(
        names if groups is None else groups, classes, f"split {split.seed}"
    )
    ranks = np.argsort(np.lexsort((lots, places)))[unit_of]
    tuning = _nearest_count(split.tune, len(lots))
    calibrating = _nearest_count(split.calibrate, len(lots)) if kind == "inlier" else 0
    tune, verify = ranks < tuning, ranks >= tuning + calibrating
    return tune, ~tune & ~verify, verify


def copy_masks(tune: Mask, verify: Mask, role: str | None) -> tuple[Mask, Mask, Mask]:
    """A corrupted copy is in its original's part, or in none where its role forbids that."""
    return tune & (role != "verify"), np.zeros_like(tune), verify & (role != "tune")


def portion_mask(
    units: Keys, classes: Keys | None, *, portion: tuple[float, float], seed: int
) -> Mask:
    """The samples whose unit falls in a stretch of 0..1. Stretches that do not meet share none."""
    unit_of, places, _ = _draw(units, classes, f"portion {seed}")
    start, stop = portion
    return ((places >= start) & (places < stop))[unit_of]


def draw_lots(names: NDArray[Any], salt: str) -> NDArray[np.uint64]:
    """A number for each name that is as good as random, and always the same."""
    drawn = b"".join(
        hashlib.sha256(f"{salt}\0{name}".encode(errors="backslashreplace")).digest()[:8]
        for name in names.tolist()
    )
    return np.frombuffer(drawn, ">u8").astype(np.uint64)


def _draw(
    units: Keys, classes: Keys | None, salt: str
) -> tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.uint64]]:
    """Each sample's unit, and each unit's lot and its place in 0..1 among those of its class."""
    distinct, unit_of = np.unique(np.asarray(units, dtype=np.str_), return_inverse=True)
    lots = draw_lots(distinct, salt)
    strata = np.zeros(len(distinct), np.intp)
    if classes is not None:
        # A group of several classes counts for the last of them, whatever the order of its rows.
        np.maximum.at(strata, unit_of, np.unique(np.asarray(classes), return_inverse=True)[1])
    sizes = np.bincount(strata)
    ranks = np.argsort(np.lexsort((lots, strata))) - (np.cumsum(sizes) - sizes)[strata]
    return unit_of, (ranks + 0.5) / sizes[strata], lots


def _nearest_count(share: float, total: int) -> int:
    # As the decimal that was typed, because 0.35 * 10 falls short of 3.5 in binary.
    return math.floor(Fraction(str(share)) * total + Fraction(1, 2))
