"""Reads a training curve, under the column names that the common trainers write."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from safety_case.data.records import TrainingLog
from safety_case.data.tables.table import Table, read_table
from safety_case.errors import InputError

_EPOCHS = ("epoch", "epochs")
_TRAINING = ("train", "training", "")
_HELD_OUT = ("validation", "val", "valid", "eval", "holdout", "test")
_ACCURACY = ("accuracy", "acc", "top1", "acc1")


def _spellings(parts: tuple[str, ...], quantities: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(
        spelling
        for part in parts
        for quantity in quantities
        for spelling in (f"{part}{quantity}epoch", f"{part}{quantity}", f"{quantity}{part}")
    )


# Where a log has several of these, the first wins.
_SPELLINGS = {
    "train_loss": _spellings(_TRAINING, ("loss",)),
    "train_accuracy": _spellings(_TRAINING, _ACCURACY),
    "validation_loss": _spellings(_HELD_OUT, ("loss",)),
    "validation_accuracy": _spellings(_HELD_OUT, _ACCURACY),
    "learning_rate": ("learningrate", "lr", "lrsgd", "lradam", "lradamw"),
}


def read_training_log(path: Path) -> TrainingLog:
    """Rows of one epoch are merged, the last value winning, as after a resumed run."""
    table = read_table(path, expect=[*_EPOCHS, *(x for xs in _SPELLINGS.values() for x in xs)])
    by_key = {re.sub(r"[\W_]", "", name.casefold()): name for name in table.columns}
    epochs = table.numbers(next((by_key[key] for key in _EPOCHS if key in by_key), "epoch"))
    found = {
        name: _values(table, column, is_accuracy=name.endswith("accuracy"))
        for name, spellings in _SPELLINGS.items()
        if (column := next((by_key[key] for key in spellings if key in by_key), None))
    }
    if not found:
        raise InputError(
            f"{table}: the log has nothing to draw. Name its columns "
            + ", ".join(f"`{name}`" for name in _SPELLINGS)
            + "."
        )
    dated = np.isfinite(epochs)
    # Lightning logs the learning rate in rows of their own, which have no epoch.
    measured = [np.isfinite(values) for name, values in found.items() if name != "learning_rate"]
    lost = ~dated & np.any(measured, axis=0) if measured and dated.any() else ~dated
    if lost.any():
        raise InputError(f"{table.place(int(np.argmax(lost)))}: this row has no epoch.")
    distinct = np.unique(epochs[dated]).tolist()
    columns = {}
    for name, values in found.items():
        kept = dated & np.isfinite(values)
        if latest := dict(zip(epochs[kept].tolist(), values[kept].tolist(), strict=True)):
            columns[name] = tuple(latest.get(epoch) for epoch in distinct)
    return TrainingLog(tuple(distinct), columns)


def _values(table: Table, column: str, *, is_accuracy: bool) -> NDArray[np.float64]:
    values = table.numbers(column)
    if not is_accuracy:
        return values
    signed = np.array(["%" in cell for cell in table.text(column)])
    if "%" in column or (values[~signed] > 1).any():
        values = np.where(signed, values, np.round(values / 100, 12))
    outside = (values < 0) | (values > 1)
    if outside.any():
        row = int(np.argmax(outside))
        raise InputError(
            f"{table.place(row)}: `{table.text(column)[row]}` in the column `{column}` is neither "
            "a fraction nor a percentage."
        )
    return values
