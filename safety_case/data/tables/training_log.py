"""Reads a trainer's log as curves, in the count of its checkpoints."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from safety_case.data.records import TrainingLog
from safety_case.data.tables.logs.clock import Clock, Mask, Values, steps_of
from safety_case.data.tables.logs.columns import (
    CURVES,
    HEADINGS,
    LEARNING_RATE,
    Column,
    meaning_of,
    named,
)
from safety_case.data.tables.logs.finding import Rows, open_log
from safety_case.data.tables.logs.matching import Checkpoints, epoch_shift, places
from safety_case.data.tables.logs.trainers import HUGGING_FACE, Trainer, trainer_of
from safety_case.errors import InputError
from safety_case.phrases import quoted


def read_training_log(path: Path, checkpoints: Checkpoints | None = None) -> TrainingLog:
    """A column that cannot be used is left out with a note. Raises if that leaves nothing."""
    rows, checkpoints = open_log(path, HEADINGS), checkpoints or {}
    trainer = trainer_of(rows.columns, rows.path.name)
    notes: list[str] = []
    curves: dict[str, Values] = {}
    sources: dict[str, str] = {}
    steps = steps_of(rows)[1]

    def at_one_step(values: Values) -> bool:
        """As MLflow holds a figure that was logged without any."""
        return bool(np.ptp(steps[np.isfinite(values)]) == 0)

    heading, phases = _phases(rows)
    for curve, column, own in _by_phase(_offers(rows, trainer, notes), phases):
        if curve in curves and not at_one_step(curves[curve]):
            continue
        try:
            values = np.where(own, _values(rows, column, trainer), np.nan)
        except InputError as error:
            notes.append(str(error))
            continue
        if np.isfinite(values).any() and not (curve in curves and at_one_step(values)):
            curves[curve], sources[curve] = values, column.name
    clock = Clock(rows, curves, trainer)
    if not (points := clock.points()):
        raise InputError(
            " ".join(notes)
            or f"{rows}: the log has nothing to draw, only {quoted(rows.columns, 12) or 'no data'}"
            f". Name its columns {quoted(CURVES, None)}."
        )
    times = clock.marks
    placed = places(checkpoints, clock, trainer, times[-1])
    dated = {name: at for name, at in checkpoints.items() if at is not None and name not in placed}
    shift = 0
    if clock.unit == "epoch" and not placed:
        shift = epoch_shift(times, dated, trainer)
    elif clock.unit == "epoch":
        placed |= dated
    elif len(checkpoints) > 1 and not placed:
        notes.append(
            f"{rows}: the log counts steps, and no checkpoint's name has one, so they cannot be "
            "lined up. Log `epoch` too."
        )
    used = {heading, *clock.columns, *(sources[curve] for curve in points)}
    return TrainingLog(
        tuple(time + shift for time in times),
        {curve: tuple(map(points[curve].get, times)) for curve in CURVES if curve in points},
        unit=clock.unit,
        checkpoints=dict(sorted(placed.items(), key=lambda item: item[1])),
        trainer=trainer.name,
        shift=shift,
        ignored=tuple(name for name in rows.columns if name not in used),
        problems=(*notes, *clock.notes),
    )


def _phases(rows: Rows) -> tuple[str | None, dict[str, Mask]]:
    """The column that tells rows of training from rows of validation, and the rows of each."""
    if (heading := named(rows.columns, ("phase", "split", "mode", "stage", "set"))) is None:
        return None, {}
    cells = np.array(rows.text(heading))
    read = filter(None, (meaning_of(f"{cell} loss") for cell in np.unique(cells).tolist()))
    # The preferred comes last, and so wins: `val` over `test`.
    ranked = sorted(read, key=lambda one: one.preference, reverse=True)
    phases = {one.part: cells == one.name.removesuffix(" loss") for one in ranked if one.part}
    return (heading if phases else None), phases


def _by_phase(
    offers: Iterator[tuple[str, Column]], phases: dict[str, Mask]
) -> Iterator[tuple[str, Column, Mask | bool]]:
    """With the rows that count. A column that does not say whose it is serves every phase."""
    for curve, column in offers:
        if column.part is None and phases:
            quantity = curve.partition("_")[2]
            yield from ((f"{part}_{quantity}", column, own) for part, own in phases.items())
        else:
            yield curve, column, True


def _offers(rows: Rows, trainer: Trainer, notes: list[str]) -> Iterator[tuple[str, Column]]:
    """Each column with the curve that it could give, the better ones first."""
    columns = sorted(filter(None, map(meaning_of, rows.columns)), key=lambda one: one.preference)
    if trainer is HUGGING_FACE:
        # Its `train_loss` is the mean of the whole run.
        columns = [one for one in columns if not one.name.endswith("train_loss")]
    stated = {(one.part, one.quantity == "loss") for one in columns}
    # Beside two losses that say whose they are, a bare accuracy may be either's.
    in_doubt = {("train", True), ("validation", True)} <= stated
    in_doubt &= not stated & {("train", False), ("validation", False)}
    for column in columns:
        if column.quantity == LEARNING_RATE:
            yield LEARNING_RATE, column
        elif column.quantity == "loss":
            yield f"{column.part or 'train'}_loss", column
        elif (part := column.part or trainer.plain_accuracy) or not in_doubt:
            yield f"{part or 'train'}_accuracy", column
        else:
            notes.append(
                f"{rows}: the column `{column.name}` is left out, since it may be of the training "
                f"or of the validation data. Name it `train_{column.name}` or `val_{column.name}`."
            )


def _values(rows: Rows, column: Column, trainer: Trainer) -> Values:
    values = rows.numbers(column.name)
    if column.quantity not in ("accuracy", "error"):
        return values
    cells = rows.text(column.name)
    signed = np.array(["%" in cell for cell in cells])
    stated = trainer.percent or "%" in column.name or "percent" in column.name.lower()
    if stated or (values[~signed] > 1).any():
        values = np.where(signed, values, np.round(values / 100, 12))
    if (outside := (values < 0) | (values > 1)).any():
        row = int(np.argmax(outside))
        raise InputError(
            f"{rows.place(row)}: `{cells[row]}` in the column `{column.name}` is neither "
            "a fraction nor a percentage."
        )
    return np.round(1 - values, 12) if column.quantity == "error" else values
