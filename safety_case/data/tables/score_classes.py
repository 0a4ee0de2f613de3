"""Turns a score table's labels and predictions, numbers or text, into class indices."""

import re

import numpy as np
from numpy.typing import NDArray

from safety_case.data.tables.score_columns import Coded, name_cells, refuse_two_spellings
from safety_case.data.tables.table import Table
from safety_case.errors import InputError
from safety_case.names import caseless

_WHOLE = re.compile(r"\+?(-?)0*([0-9]{1,9})(?:[.,]0*)?")
_NO_CLASS = frozenset({"nan", "na", "n/a", "#n/a", "<na>", "null"})


def plain_class(cell: str) -> str:
    """With `3.0` and `03` as `3`, and `NaN` as a blank."""
    if whole := _WHOLE.fullmatch(cell.replace("−", "-")):
        return whole[1] + whole[2]
    return "" if cell.lower() in _NO_CLASS else cell


def plain_group(cell: str) -> str:
    """A data frame writes whole numbers as `7.0` and blanks as `NaN` once any is missing."""
    return re.sub(r"^([0-9]+)[.,]0$|^(?i:nan)$", r"\1", cell)


def read_classes(
    table: Table, known: NDArray[np.bool_], logits: tuple[str, ...]
) -> tuple[Coded, Coded]:
    """Labels and predictions, numbered alike. `logits` names the classes of a table of logits.

    Only the inlier and training rows, marked by `known`, have labels: outliers are of no class.
    """
    given = name_cells(table, "label", plain_class)
    labels = [label if keep else "" for label, keep in zip(given, known, strict=True)]
    predictions = name_cells(table, "prediction", plain_class)
    for column, cells in (("label", labels), ("prediction", predictions)):
        refuse_two_spellings(table, column, cells)
        for cell in dict.fromkeys(cells):
            if re.fullmatch(r"-[0-9]+|[-+]?[0-9]*[.,][0-9]+", cell):
                raise InputError(
                    f"{table.place(cells.index(cell))}: `{cell}` in the column `{column}` is not "
                    "a class. Classes are names, or whole numbers from 0."
                )
    truths, guesses = set(labels) - {""}, set(predictions) - {""}
    numeric = [all(map(_WHOLE.fullmatch, found)) for found in (truths, guesses)]
    if truths and guesses and numeric[0] != numeric[1] and not truths & guesses:
        raise InputError(
            f"{table}: `label` has `{min(truths)}` and `prediction` has `{min(guesses)}`, so no "
            "prediction could be right. Use names in both, or numbers in both."
        )
    spelt = {caseless(name): name for name in (*guesses, *truths)}
    names = logits or (() if all(numeric) else Coded.of(list(spelt.values())).names)
    index = {caseless(name): number for number, name in enumerate(names)}
    own_numbers = names == tuple(map(str, range(len(names))))

    def coded(column: str, cells: list[str]) -> Coded:
        codes = {"": -1}
        for cell in filter(None, dict.fromkeys(cells)):
            if names and caseless(cell) not in index:
                raise InputError(
                    f"{table.place(cells.index(cell))}: the {column} `{cell}` has no column "
                    f"`logit_{cell}`. The logits run from `{names[0]}` to `{names[-1]}`."
                )
            codes[cell] = index[caseless(cell)] if names else int(cell)
        indices = np.array([codes[cell] for cell in cells], dtype=np.int64)
        return Coded(() if own_numbers else names, indices)

    return coded("label", labels), coded("prediction", predictions)
