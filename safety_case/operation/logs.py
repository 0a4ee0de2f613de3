"""Reduces a fleet's logs to counts for each unit, and a random sample of their rows.

All that matters about a row is one byte, its *state*: whether it was rejected, whether its score
is high, and what a person found it to be. `Tallies` count the rows of each state in each unit and
slice, and `counted` says what a state counts as for a metric.
"""

import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute as pc

from safety_case.case import OWN_COLUMNS, shown
from safety_case.data import Coded, plain_class, plain_group
from safety_case.errors import InputError, suggestion
from safety_case.limits import SizeLimit
from safety_case.metrics.observations import F64, Bool
from safety_case.names import folded, spelling
from safety_case.operation.log_files import ROWS_AT_ONCE, Part, Times, parts_of
from safety_case.operation.plan import PERIODS, Plan
from safety_case.progress import stage
from safety_case.values import whole_number

States = NDArray[np.uint8]

REJECTED, HIGH, NOT_FINITE, DRAWN = 1, 2, 4, 8
"""The flags of a state. `DRAWN` marks a row of `review.csv`, which repeats a row of a log."""
SKIPPED, OUTLIER, ORDINARY, RIGHT, WRONG = range(16, 96, 16)
"""What a person found, which is added to the flags. `ORDINARY` is an inlier of no stated class."""

DAY = 86_400_000_000
SAMPLED = 1 << 17
"""How many rows the sample keeps."""
MOST_TALLIES = SizeLimit.FLEET_COUNTS.most
_LONGEST_UNIT = 7 * DAY
_ROUNDING = 1e-6
_TOO_MANY_FOR_CHANCE = 20
_BLANK, _UNKNOWN = -1, -2
_TRUTHS = dict.fromkeys(["1", "true", "t", "yes", "y"], 1) | {"": _BLANK}
_TRUTHS |= dict.fromkeys(["0", "false", "f", "no", "n"], 0)
_NO_UNIT = ["", "nan", "null", "none"]
_SUMS = [("first_time", "min"), ("last_time", "max"), ("row_count", "sum")]
"""Our own columns have a `_` in their names, which no folded heading has."""


def counted(metric: str, states: States) -> tuple[Bool, Bool, Bool]:
    """The states in a metric's numerator, those in its denominator, and those in doubt.

    A row is in doubt if a person passed it over, and it may be a mistake.
    """
    rejected, found = states & REJECTED > 0, states & 0xF0
    if metric == "miss_rate":
        among, event, doubt = found == OUTLIER, ~rejected, ~rejected & (found == SKIPPED)
    elif metric == "false_rejection_rate":
        among, event, doubt = found >= ORDINARY, rejected, rejected & (found == SKIPPED)
    elif metric == "accepted_error_rate":
        among, event = ~rejected & (found >= RIGHT), found == WRONG
        doubt = ~rejected & ((found == SKIPPED) | (found == ORDINARY))
    else:
        among, doubt = states & DRAWN == 0, np.zeros(len(states), np.bool_)
        event = states & HIGH > 0 if metric == "shift" else rejected
    return among & event, among, doubt


def as_text(time: int) -> str:
    """A time as ISO 8601 writes it, to the second."""
    return f"{np.datetime64(int(time), 'us').astype('datetime64[s]')}Z"


def period_of(times: Times, name: str) -> Times:
    """The first day of each time's day or week, counted from 1970. Weeks start on Monday."""
    days = times // DAY
    return days if name == "day" else days - (days + 3) % PERIODS[name]


def names_of(cells: pa.ChunkedArray) -> Coded:
    """A column of units or slices, with one spelling for each, and `(blank)` for none."""
    named = pc.if_else(pc.equal(cells, ""), "nan", cells)
    return Coded.of(named, lambda cell: plain_group(cell) or "(blank)").in_one_spelling()


@dataclass(frozen=True, eq=False)
class Tallies:
    """The units in the order in which they ended, and the counts of their rows."""

    names: tuple[str, ...]
    first: Times
    last: Times
    complete: int
    """How many units are over. The others may get further rows, so no verdict rests on them."""
    unit: NDArray[np.intp]
    """This and the following have an entry for each count: its unit's position in `names`."""
    state: States
    rows: NDArray[np.int64]
    slices: dict[str, Coded]

    @classmethod
    def of(cls, counts: pa.Table, unit: str) -> Self:
        """From the columns `unit_name`, `row_state`, those of `_SUMS`, and one for each slice."""
        units = names_of(counts["unit_name"]).ordered()
        first, last = np.full(len(units.names), 2**62), np.full(len(units.names), -(2**62))
        np.minimum.at(first, units.codes, counts["first_time"].to_numpy())
        np.maximum.at(last, units.codes, counts["last_time"].to_numpy())
        if (last - first)[longest := int((last - first).argmax())] > _LONGEST_UNIT:
            raise InputError(
                f"The {unit} `{units.names[longest]}` has rows from {as_text(first[longest])} to "
                f"{as_text(last[longest])}. A unit may last a week, since a change would be lost "
                "in its past. Give each a name that is never used again, mend a wrong clock, or "
                "take `--unit day`."
            )
        # A period is over when the next begins, and any other unit once it has been silent for as
        # long as most last. They are ordered by their ends, so that each new one comes last.
        silence = 0 if unit in PERIODS else np.median(last - first)
        order = np.argsort(last, kind="stable")
        return cls(
            names=tuple(units.names[at] for at in order.tolist()),
            first=first[order],
            last=last[order],
            complete=int((last.max() - last > silence).sum()),
            unit=np.argsort(order)[units.codes],
            state=counts["row_state"].to_numpy(),
            rows=counts["row_count"].to_numpy(),
            slices={
                name: names_of(counts[name]) for name in counts.column_names if "_" not in name
            },
        )

    def total(self, flag: int) -> int:
        """How many rows have a flag."""
        return int(self.rows[self.state & flag > 0].sum())


@dataclass(frozen=True, eq=False)
class Logs:
    tallies: Tallies
    files: dict[str, int]
    """How many rows each has."""
    sample: pa.Table
    """Rows in a random order, as text under their folded headings, and with our own columns."""
    headings: dict[str, str]
    """The sample's annotations, each with its heading as the logs spell it."""


def read_logs(files: Sequence[Path], plan: Plan) -> Logs:
    """Reads each file once. The memory that it takes grows with the units, and not the rows."""
    reader, rows = _Reader(plan), {}
    with stage("Reading the logs", sum(file.stat().st_size for file in files)) as advance:
        for file in files:
            rows[shown(file)], rng = 0, None
            for part in filter(len, parts_of(file, reader.expected, advance)):
                try:
                    times = part.times()
                    # By the file alone, so that further files leave its rows' lots as they are.
                    seed = zlib.crc32(os.fsencode(file.name) + times[:1].tobytes())
                    rng = rng or np.random.default_rng(seed)
                    reader.add(part, times, rng.random(len(part), np.float32))
                except pa.ArrowException as error:
                    cause = f"a column holds neither numbers nor text ({error})"
                    raise InputError(f"{shown(file)}: {cause}.") from None
                rows[shown(file)] += len(part)
    if not any(rows.values()):
        raise InputError(f"{shown(files[0])}: no log has a row, so there is nothing to judge.")
    sample = reader.kept_sample()
    sample = sample.take(pc.sort_indices(sample["row_lot"]))
    return Logs(Tallies.of(reader.summed(), plan.unit), rows, sample, reader.headings)


class _Reader:
    """Takes the parts of all files, and keeps their tallies and their sample small."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.median = plan, float(np.median(plan.scores))
        self.slices = {folded(one.slice): one.slice for one in plan.indicators if one.slice}
        self.expected = (*OWN_COLUMNS, "prediction", plan.unit, *self.slices)
        self.headings: dict[str, str] = {}
        self._classes = {spelling(name): at for at, name in enumerate(plan.classes) if name}
        self._counts: list[pa.Table] = []
        self._samples: list[pa.Table] = []
        self._new_counts = self._new_samples = 0
        self._cutoff = 1.0
        self._labelled: dict[tuple[str, int], str] = {}

    def add(self, part: Part, times: Times, lots: NDArray[np.float32]) -> None:
        if part.has("guard"):
            part.read("guard", self._check_guard)
        scores = part.numbers("score")
        states = self._decided(part, scores)
        if part.has("label") or part.has("outlier"):
            states |= self._found(part, states & REJECTED == 0)
        if part.has("drawn_from"):
            self._mark_drawn(part, states, times)
            lots[states & DRAWN > 0] = 0
        self._count(part, states, times)
        self._sample(part, np.flatnonzero(lots < self._cutoff), lots, states, times, scores)

    def _check_guard(self, cell: str) -> int:
        logged = cell.lower().removeprefix("sha256:")
        if len(logged) >= 12 and any(one.startswith(logged) for one in self.plan.digests):
            return 0
        fault = f"`{cell[:80]}` is another guard" if cell else "the cell is blank"
        raise ValueError(
            f"{fault}. This release's digest is {self.plan.digests[0]}. Judge each guard's rows "
            "against its own bundle."
        )

    def _decided(self, part: Part, scores: F64) -> States:
        """The flags that the scores give. The guard rejects a score that is not finite."""
        threshold, broken = self.plan.threshold, ~np.isfinite(scores)
        rejected = (scores >= threshold) | broken
        if part.has("accepted"):
            accepted = part.read("accepted", _truth)
            for row in np.flatnonzero(accepted == rejected).tolist():
                # Logged in single precision, a score may cross the threshold.
                if not abs(scores[row] - threshold) <= _ROUNDING * abs(threshold):
                    raise InputError(
                        f"{part.place(row)}: `accepted` is {bool(accepted[row])}, but the score "
                        f"{float(scores[row])!r} is {'not ' if rejected[row] else ''}below the "
                        f"release's threshold, {threshold!r}. Either the fleet runs another "
                        "threshold, or the score was logged with too few digits."
                    )
                rejected[row] = not accepted[row]
        high = (scores > self.median) | broken
        flags = [one.view(np.uint8) for one in (rejected, high, broken)]
        return np.asarray(flags[0] + flags[1] * HIGH + flags[2] * NOT_FINITE, np.uint8)

    def _class(self, cell: str) -> int:
        """The number of a class that is given by its number or its name."""
        name, known = plain_class(cell.removeprefix("'")), self.plan.classes
        if (number := whole_number(name)) is not None and (number < len(known) or not known):
            return number if number >= 0 else _UNKNOWN
        if name and not known:
            self._classes.setdefault(spelling(name), 2**40 + len(self._classes))
        return self._classes.get(spelling(name), _UNKNOWN) if name else _BLANK

    def _found(self, part: Part, accepted: Bool) -> States:
        """What a person found each row to be, or 0."""
        blank = np.broadcast_to(_BLANK, len(part))
        outlier = part.read("outlier", _truth) if part.has("outlier") else blank
        label = part.read("label", self._class) if part.has("label") else blank
        if (unknown := (label == _UNKNOWN) & (outlier != 1)).any():
            cell = part.text("label", unknown.argmax(keepdims=True))[0].as_py()
            raise InputError(
                f"{part.place(int(unknown.argmax()))}: the label `{cell[:60]}` is no class of the "
                f"network.{suggestion(cell, filter(None, self.plan.classes))} `label` is for the "
                "true class, and never for the guard's own output of that name. Put 1 under "
                "`outlier` for an input of no class."
            )
        found = np.select([outlier == 1, (outlier == 0) | (label >= 0)], [OUTLIER, ORDINARY])
        due = accepted & (found == ORDINARY) & (label >= 0)
        metrics = [one.check.metric for one in self.plan.indicators]
        if due.any() and "accepted_error_rate" in metrics:
            predicted = part.read("prediction", self._class)
            if (lacking := due & (predicted < 0)).any():
                raise InputError(
                    f"{part.place(int(lacking.argmax()))}: the row is accepted and labelled, but "
                    "its `prediction` is no class of the network. Log the guard's `prediction`."
                )
            found[due] = np.where(label == predicted, RIGHT, WRONG)[due]
            is_echo = (found == np.where(accepted, RIGHT, 0)).all() and not part.has("drawn_from")
            if is_echo and not accepted.all() and len(part) > _TOO_MANY_FOR_CHANCE:
                raise InputError(
                    f"{part.place(0)}: from here on, `label` repeats `prediction` on every "
                    "accepted row and is blank on the others, like the guard's own output of that "
                    "name. Leave that out: in a log, `label` is the true class."
                )
        return found.astype(np.uint8)

    def _mark_drawn(self, part: Part, states: States, times: Times) -> None:
        """Marks the rows of a `review.csv`, and those among them that were passed over.

        The first rows of a draw are a random draw too. One that is left blank before a labelled
        one may have been left because it was hard.
        """
        origins = part.text("drawn_from", np.arange(len(part))).to_pylist()
        drawn, labelled = np.array(origins, object) != "", states >= OUTLIER
        order = part.numbers("draw")
        reached = np.nanmax(order[drawn & labelled], initial=-np.inf)
        states[drawn] |= DRAWN
        states[drawn & ~labelled & (order < reached)] |= SKIPPED
        for row in np.flatnonzero(drawn & labelled).tolist():
            here = part.place(row)
            if (there := self._labelled.setdefault((origins[row], times[row]), here)) != here:
                raise InputError(f"{here}: this row is labelled at {there} too. Keep one of them.")

    def _count(self, part: Part, states: States, times: Times) -> None:
        unit = self.plan.unit
        if unit in PERIODS:
            periods = period_of(times, unit)
            keys = [periods - periods.min()]
        else:
            keys = [part.coded(unit)[0]]
        keys += [part.coded(name)[0] for name in self.slices.values()]
        # One number for each combination, so that counting needs neither sorting nor hashing.
        cells = states.astype(np.intp)
        for key in keys:
            cells += np.multiply(key, cells.max() + 1, dtype=np.intp)
            if cells.max() > 4 * ROWS_AT_ONCE:
                cells = np.unique(cells, return_inverse=True)[1]
        rows = np.bincount(cells)
        first, last = np.full(len(rows), 2**62), np.full(len(rows), -(2**62))
        np.minimum.at(first, cells, times)
        np.maximum.at(last, cells, times)
        one_of = np.empty(len(rows), np.intp)
        one_of[cells] = np.arange(len(cells))
        used = np.flatnonzero(rows)
        one_of = one_of[used]
        if unit in PERIODS:
            names = pa.array(periods[one_of].astype(np.int32), pa.date32()).cast(pa.string())
        else:
            names = part.text(unit, one_of)
            if pc.any(pc.is_in(pc.utf8_lower(names), pa.array(_NO_UNIT))).as_py():
                part.read(unit, _require_unit)
        columns = {name: part.text(name, one_of) for name in self.slices}
        columns |= {"unit_name": names, "row_state": states[one_of]}
        columns |= {"first_time": first[used], "last_time": last[used], "row_count": rows[used]}
        self._counts.append(pa.table(columns))
        self._new_counts += len(used)
        if self._new_counts > MOST_TALLIES / 4 and len(self.summed()) > MOST_TALLIES:
            raise InputError(
                f"{part.place(len(part) - 1)}: up to here, the units and their slices need over "
                f"{MOST_TALLIES:,} counts. Single frames are not independent: take a larger "
                "unit, such as `--unit day`, or slices with fewer values."
            )

    def summed(self) -> pa.Table:
        """The counts so far, each combination of unit, slices and state once."""
        keys = [*self.slices, "unit_name", "row_state"]
        counts = pa.concat_tables(self._counts)
        # Grouping takes much memory, so it is spared the units that have no new counts.
        units = counts["unit_name"]
        is_open = pc.is_in(units, units[len(counts) - self._new_counts :])
        sums = counts.filter(is_open).group_by(keys, use_threads=False).aggregate(_SUMS)
        columns = {key: sums[key] for key in keys} | {x: sums[f"{x}_{how}"] for x, how in _SUMS}
        parts = counts.filter(pc.invert(is_open)), pa.table(columns)
        self._counts, self._new_counts = [pa.concat_tables(parts)], 0
        return self._counts[0]

    def _sample(self, part: Part, rows: NDArray[np.intp], *own: NDArray[Any]) -> None:
        reserved = set(map(folded, OWN_COLUMNS))
        annotations = {key: name for key, name in part.headings.items() if key not in reserved}
        self.headings = annotations | self.headings
        columns = {key: part.text(name, rows) for key, name in annotations.items()}
        names = ("row_lot", "row_state", "row_time", "row_score")
        columns |= {name: values[rows] for name, values in zip(names, own, strict=True)}
        columns["row_file"] = pa.repeat(part.prefix, len(rows))
        columns["row_line"] = part.rows[rows].astype(np.int64)
        self._samples.append(pa.table(columns))
        self._new_samples += len(rows)
        if self._new_samples > SAMPLED:
            self.kept_sample()

    def kept_sample(self) -> pa.Table:
        """The rows so far with the lowest lots. Later rows must beat the highest of those."""
        sample = pa.concat_tables(self._samples, promote_options="default")
        if len(lots := sample["row_lot"].to_numpy()) > SAMPLED:
            self._cutoff = float(np.partition(lots, SAMPLED)[SAMPLED])
            sample = sample.filter(lots < self._cutoff)
        self._samples, self._new_samples = [sample.combine_chunks()], 0
        return self._samples[0]


def _truth(cell: str) -> int:
    if (found := _TRUTHS.get(plain_class(cell).lower())) is None:
        raise ValueError(f"`{cell[:60]}` is neither true nor false. Write 1 or 0.")
    return found


def _require_unit(cell: str) -> int:
    if cell.lower() in _NO_UNIT:
        raise ValueError("the row names no unit. Fill it in, or take `--unit day`.")
    return 0
