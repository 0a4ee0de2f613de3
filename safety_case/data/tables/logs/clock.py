"""Dates the rows of a log, and pools them into the points of a curve."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from safety_case.data.tables.logs.columns import EPOCHS, LEARNING_RATE, STEPS, named
from safety_case.data.tables.logs.finding import Rows
from safety_case.data.tables.logs.trainers import HUGGING_FACE, LIGHTNING, ULTRALYTICS, Trainer
from safety_case.errors import InputError

Values = NDArray[np.float64]
Mask = NDArray[np.bool_]


def steps_of(rows: Rows) -> tuple[str | None, Values]:
    """The column of steps and its values. Beside epochs, one that holds text is not needed."""
    try:
        if name := named(rows.columns, STEPS):
            return name, rows.numbers(name)
    except InputError:
        if not named(rows.columns, EPOCHS):
            raise
    return None, np.full(len(rows), np.nan)


class Clock:
    """`curves` have a value for each row, which is NaN where the row has none."""

    def __init__(self, rows: Rows, curves: Mapping[str, Values], trainer: Trainer) -> None:
        epoch, (step, steps) = named(rows.columns, EPOCHS), steps_of(rows)
        self.columns = [name for name in (epoch, step) if name]
        self.notes: list[str] = []
        self.unit: Literal["epoch", "step"] = "epoch"
        self._trainer, self._curves = trainer, dict(curves)
        self._steps = steps
        self._trained, self._validated = self._rows_of("train"), self._rows_of("validation")
        self._known: dict[float, float] = {}
        """The epoch at each step that has one."""
        if epoch is not None:
            self._times = self._dated_by_step(np.round(rows.numbers(epoch), 6))
        elif step is not None:
            self._times = self._steps
            self._tell_unit(rows)
        else:
            self._times = np.arange(1.0, len(rows) + 1)
        undated = ~np.isfinite(self._times)
        # A learning rate may be logged in a row of its own.
        if (lost := undated & (self._trained | self._validated | undated.all())).any():
            raise InputError(f"{rows.place(int(np.argmax(lost)))}: this row has no epoch.")
        self._kept = ~undated & ~self._after_training(rows)
        self._mark_of = self._marks()
        self.marks: list[float] = np.unique(self._mark_of[self._kept]).tolist()
        """The epochs or steps that the curves have points at, or gaps."""

    def points(self) -> dict[str, dict[float, float]]:
        """Training figures are averaged over the steps of a point. Of others, the last counts."""
        marks, points = self._mark_of, {}
        for name, values in self._curves.items():
            rows = np.flatnonzero(self._kept & np.isfinite(values))
            pooled = name.startswith("train")
            steps = np.nan_to_num(self._steps[rows]) * pooled
            at_marks: dict[float, dict[tuple[float, float], float]] = {}
            columns = (marks[rows], self._times[rows], steps, values[rows])
            for mark, time, step, value in zip(*(x.tolist() for x in columns), strict=True):
                # A resumed run logs some steps again.
                at_marks.setdefault(mark, {})[(time, step) if pooled else (0, 0)] = value
            if at_marks:
                points[name] = {mark: _mean([*own.values()]) for mark, own in at_marks.items()}
        return points

    def at_step(self, step: int) -> float | None:
        """Where training stood after that many steps, if the log tells."""
        if self.unit == "step":
            return step
        steps = sorted(self._known)
        if not steps or steps[-1] <= 0:
            return None
        epochs = [self._known[one] for one in steps]
        if self._trainer is HUGGING_FACE:
            beyond = epochs[-1] * step / steps[-1]
            return round(float(np.interp(step, [0, *steps], [0, *epochs], right=beyond)), 6)
        # Lightning numbers a row by the steps before it.
        at = int(np.searchsorted(steps, step - 1))
        return epochs[at] if at < len(epochs) else None

    def _rows_of(self, part: str) -> Mask:
        own = (np.isfinite(v) for name, v in self._curves.items() if name.startswith(part))
        return np.asarray(np.any([np.zeros(len(self._steps), np.bool_), *own], axis=0))

    def _dated_by_step(self, epochs: Values) -> Values:
        """A row with only a step is in the epoch of the next row that has both."""
        both = np.isfinite(epochs) & np.isfinite(self._steps)
        # Backwards, so that a test after training does not move its step into a later epoch.
        self._known = dict(np.column_stack([self._steps, epochs])[both][::-1].tolist())
        steps = sorted(self._known)
        later = np.array([*(self._known[step] for step in steps), np.nan])
        filled = np.where(np.isnan(epochs), later[np.searchsorted(steps, self._steps)], epochs)
        # The steps of an epoch that was cut short have no later row.
        cut_short = np.isnan(filled) & np.isfinite(self._steps) & bool(steps)
        return np.where(cut_short, later[len(steps) - 1], filled)

    def _tell_unit(self, rows: Rows) -> None:
        """TensorBoard and MLflow call any counter a step. One that validates at each is epochs."""
        steps = np.unique(self._steps[self._validated])
        at_each = len(steps) > 1 and (np.diff(steps) == 1).all()
        if not at_each and self._trainer.files_from is None:
            self.unit = "step"
            return
        beyond = self._steps > (steps[-1] + 1 if len(steps) else np.inf)
        self._times = np.where(beyond, np.nan, self._steps)
        self._trained &= ~beyond
        for name, values in list(self._curves.items()):
            if np.isfinite(values[beyond]).any():
                del self._curves[name]
                if name != LEARNING_RATE:
                    self.notes.append(
                        f"{rows}: `{name}` is left out, since it counts batches and the "
                        "validation counts epochs. Log `epoch` too, and one counter for all."
                    )

    def _after_training(self, rows: Rows) -> Mask:
        """Such rows sum up the run, or test its best checkpoint and not its last."""
        order = np.arange(len(rows))
        if self._trainer is HUGGING_FACE:
            column = named(rows.columns, ("totalflos", "traintotalflos"))
            ends = order[np.isfinite(rows.numbers(column))] if column else order[:0]
            return order >= (ends[-1] if len(ends) else len(rows))
        times = np.unique(self._times[self._validated | self._trained])
        if self._trainer in (LIGHTNING, ULTRALYTICS) and len(times) > 1:
            last, before = self._times == times[-1], self._times == times[-2]
            if self._trainer is LIGHTNING:
                reached = self._steps[before].max()
                stood_still = len(times) < reached >= self._steps[last].max() - 1
            else:
                stood_still = self._trained[before].any()
            if stood_still and not self._trained[last].any():
                return np.asarray(last)
        return np.zeros(len(rows), np.bool_)

    def _marks(self) -> Values:
        """The point that each row belongs to: its epoch, or the next validation within one."""
        times = self._times[self._kept]
        if not len(times) or (self.unit == "epoch" and (times == np.round(times)).all()):
            return self._times
        marks = self._times[self._kept & self._validated]
        if not len(marks):
            marks = np.ceil(times) if self.unit == "epoch" and times.max() > 2 else times
        marks = np.unique(np.minimum([*marks, times.max()], times.max()))
        return np.asarray(marks[np.minimum(np.searchsorted(marks, self._times), len(marks) - 1)])


def _mean(values: list[float]) -> float:
    return values[0] if len(values) == 1 else round(sum(values) / len(values), 12)
