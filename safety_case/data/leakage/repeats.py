"""Finds samples of one set that add no evidence, being others over again or nearly so."""

import math
from collections.abc import Container, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Firsts = NDArray[np.int64]
"""For each sample, the row of the first like it. That is its own row unless it is a repeat."""

# The chance that so many different values all occur an even number of times is one in 65,000.
_FEWEST_VALUES = 16
# A tie is no accident where the scale has this many unused steps between neighbouring values.
_UNUSED_STEPS = 1000
_COLUMNS_READ = 8


def linked(count: int, pairs: Iterable[tuple[int, int]]) -> Firsts | None:
    """Samples are alike if a chain of pairs joins them, as it does the frames of a clip."""
    first = list(range(count))

    def root(row: int) -> int:
        while first[row] != row:
            first[row], row = first[first[row]], first[first[row]]
        return row

    for pair in pairs:
        earlier, later = sorted(map(root, pair))
        first[later] = earlier
    return _if_any(np.array([root(row) for row in range(count)], np.int64))


def repeated_rows(
    sets: dict[str, NDArray[np.float64]], unnamed: Container[str]
) -> dict[str, Firsts | None]:
    """For a table, with a row of numbers for each sample of each set.

    Equal rows may be honest ties, as rounded or saturated scores give. They are repeats where
    every row occurs a multiple of some number of times, as in a table appended to itself. In the
    `unnamed` sets, where no name tells two samples apart, so are ties too exact to be accidents.
    """
    tallies = {name: _tally(rows) for name, rows in sets.items()}
    everywhere = _copies(np.concatenate([np.bincount(kinds) for kinds in tallies.values()]))
    found = {}
    for name, kinds in tallies.items():
        counts = np.bincount(kinds)
        originals = counts // max(everywhere, _copies(counts))
        if name in unnamed and originals.max() > 1:
            exact = [_is_exact(column) for column in sets[name].T[:_COLUMNS_READ]]
            originals[kinds[np.any(exact, axis=0)]] = 1
        by_kind, starts = np.argsort(kinds, kind="stable"), np.cumsum(counts) - counts
        turns = np.argsort(by_kind) - starts[kinds]
        found[name] = _if_any(by_kind[starts[kinds] + turns % originals[kinds]])
    return found


def _tally(rows: NDArray[np.float64]) -> NDArray[np.intp]:
    """Equal rows get the same number."""
    values, kinds = np.unique(rows[:, 0], return_inverse=True)
    if rows.shape[1] == 1 or len(values) == len(rows):
        return kinds
    whole = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    return np.unique(whole, return_inverse=True)[1]


def _copies(counts: NDArray[np.intp]) -> int:
    return math.gcd(*np.unique(counts).tolist()) if len(counts) >= _FEWEST_VALUES else 1


def _is_exact(column: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Whether each tied value has far more digits than it takes to tell it from its neighbours."""
    values, kinds, counts = np.unique(column, return_inverse=True, return_counts=True)
    gaps, exact = np.diff(values), np.zeros(len(values), np.bool_)
    # Integers times a scale, as from a quantised network, have many digits but even gaps.
    if len(values) >= _FEWEST_VALUES and np.isclose(gaps[1:], gaps[:-1], 1e-3, 0).mean() < 0.25:
        for at in np.flatnonzero(counts[1:-1] > 1) + 1:
            exact[at] = gaps[at - 1 : at + 1].max() > _UNUSED_STEPS * _step(values[at])
        # Scores that saturate tie at either end, but more often than any repeat would.
        exact[[0, -1]] = counts[[0, -1]] <= counts[exact].max(initial=0)
    return exact[kinds]


def _step(value: float) -> float:
    """Of the coarsest scale that holds the value: its decimals, or a type of float."""
    digits, _, exponent = f"{value:.14e}".partition("e")
    steps = [10.0 ** (int(exponent) - len(digits.rstrip("0").partition(".")[2]))]
    with np.errstate(over="ignore"):
        narrowed: list[Any] = [np.float16(value), np.float32(value)]
    return max(steps + [float(np.spacing(abs(one))) for one in narrowed if float(one) == value])


def _if_any(firsts: Firsts) -> Firsts | None:
    return firsts if (firsts != np.arange(len(firsts))).any() else None
