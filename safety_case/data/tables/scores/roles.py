"""Tells what each column of a score table is for."""

import difflib
import re
from collections.abc import Iterable

from safety_case.data.tables.table import Table
from safety_case.errors import InputError, suggestion
from safety_case.names import folded

_SERIES = ("dataset", "supervisor", "checkpoint", "epoch")
_OF_A_SAMPLE = ("sample", "score", "label", "prediction", "group")
KNOWN_COLUMNS = (*_SERIES, *_OF_A_SAMPLE)

_LOGIT = re.compile(r"(?i)logits?(?:[\s_\-\[(]+|(?=[0-9]))(.+?)[\])]?")
_FEATURE = re.compile(r"(?i)features?[\s_\-\[(]*([0-9]{1,9})[\])]?")
_SYNONYMS = {"method": "supervisor", "detector": "supervisor", "ckpt": "checkpoint"}


def value_columns(scores: str, names: list[str]) -> list[str]:
    """Those that will be read as numbers, given the name of the column of scores."""
    if own := [name for name in names if folded(name) == folded(scores)]:
        return own
    features = list(filter(_FEATURE.fullmatch, names))
    return [*filter(_LOGIT.fullmatch, names), *(features if len(features) > 1 else ())]


class ColumnRoles:
    def __init__(self, table: Table, confidence_column: str | None) -> None:
        logits = {match[1]: name for name in table.columns if (match := _LOGIT.fullmatch(name))}
        if all(re.fullmatch("[0-9]{1,9}", name) for name in logits):
            logits = {str(int(name)): logits[name] for name in sorted(logits, key=int)}
        scored = confidence_column is not None or table.has("score")
        self.values = (confidence_column or "score",) if scored else tuple(logits.values())
        """The one column of scores or confidences, or the columns of logits."""
        self.classes = () if scored else tuple(logits)
        """For logits, the class of each column."""
        if not scored:
            _check_logit_columns(table, self.classes)
        self.features = () if scored else _feature_columns(table)
        used = {*map(folded, (*KNOWN_COLUMNS, *self.values, *logits.values(), *self.features))}
        self.annotations = tuple(name for name in table.columns if folded(name) not in used)
        _refuse_lookalikes(table, self.annotations)


def _feature_columns(table: Table) -> tuple[str, ...]:
    """A lone such column is an annotation."""
    found = {int(match[1]): name for name in table.columns if (match := _FEATURE.fullmatch(name))}
    if len(found) < 2:
        return ()
    numbers = range(min(*found, 1), max(found) + 1)
    if (missing := next((n for n in numbers if n not in found), None)) is not None:
        raise InputError(f"{table}: the column `feature_{missing}` is missing.")
    return tuple(found[number] for number in numbers)


def _check_logit_columns(table: Table, classes: tuple[str, ...]) -> None:
    if len(classes) < 2:
        confidence = next((name for name in table.columns if "conf" in name.lower()), "NAME")
        raise InputError(
            f"{table}: there is no column `score`, nor `logit_0`, `logit_1` and so on."
            f"{suggestion('score', table.columns)} For a column in which higher means more normal, "
            f"give the model `confidence_column: {confidence}`."
        )
    if table.has("supervisor"):
        raise InputError(
            f"{table}: a table of logits has no column `supervisor`. The case's supervisors are "
            "computed from the logits."
        )
    if all(name.isascii() and name.isdigit() for name in classes):
        numbers = range(min(int(classes[0]), 1), int(classes[-1]))
        if missing := next((str(n) for n in numbers if str(n) not in classes), None):
            raise InputError(f"{table}: the column `logit_{missing}` is missing.")


def _refuse_lookalikes(table: Table, annotations: Iterable[str]) -> None:
    """Taken for an annotation, a misspelt `group` or `supervisor` would inflate the sample."""
    absent = [name for name in KNOWN_COLUMNS if name != "score" and not table.has(name)]
    for name in annotations:
        close = difflib.get_close_matches(folded(name), absent, n=1, cutoff=0.8)
        meant = next(iter(close), _SYNONYMS.get(folded(name)))
        if meant in absent:
            raise InputError(
                f"{table}: the column `{name}` is unknown. Did you mean `{meant}`? If it is only "
                "an annotation, give it a name less like that."
            )
        if folded(name) == "model" and len(table.strings(name).unique()) > 1:
            raise InputError(
                f"{table}: the column `{name}` holds several models, whose rows would be pooled. "
                "Give each model its own table, or rename the column if it is an annotation."
            )
