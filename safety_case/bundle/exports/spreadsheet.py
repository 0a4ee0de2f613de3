"""`metrics.csv` with a row for each measurement, and `samples.csv` with one for each sample."""

import csv
import io
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from pydantic_core import to_json

from safety_case.assessment.records import Measurement
from safety_case.assessment.samples import Columns, SampleRow
from safety_case.bundle.exports.escaping import spreadsheet_text

_WORDS = {True: "true", False: "false", None: ""}
_HARMLESS = bytes(sorted(set(range(32, 127)) - set(b'",;')))
_FORMULA_STARTS = ("\n=", "\n+", "\n-", "\n@", "\n ")


def metrics_csv(measurements: Iterable[Measurement]) -> str:
    """Values have every digit. A field that does not apply is empty."""
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(("model", "checkpoint", "supervisor", "dataset", "metric", "value"))
    for row in measurements:
        names = (row.model, row.checkpoint, row.supervisor, row.dataset, row.metric)
        value = "" if row.value is None else repr(float(row.value))
        writer.writerow((*(spreadsheet_text(name or "") for name in names), value))
    return table.getvalue()


def samples_csv(blocks: Iterable[Columns]) -> Iterator[str]:
    yield ",".join(SampleRow.__annotations__) + "\n"
    for columns in blocks:
        texts = {
            key: columns[key] for key in ("dataset", "sample", "label", "prediction", "outcome")
        }
        cells = {key: _as_text(own) for key, own in texts.items()}
        cells["score"] = _as_numbers(columns["score"])
        cells["accepted"] = list(map(_WORDS.__getitem__, columns["accepted"]))
        yield "\n".join(map(",".join, zip(*(columns | cells).values(), strict=True))) + "\n"


def _as_text(cells: list[Any]) -> list[str]:
    """Many names are looked through at once, since there is seldom one to escape."""
    if None in cells:
        cells = [cell or "" for cell in cells]
    together = "\n" + "\n".join(cells)
    plain = len(together.encode(errors="replace").translate(None, _HARMLESS)) == len(cells)
    starts = (start for start in _FORMULA_STARTS if start[1] in together)
    if plain and together.isascii() and not any(start in together for start in starts):
        return cells
    spelt = {cell: _quoted(spreadsheet_text(cell)) for cell in set(cells)}
    return [spelt[cell] for cell in cells]


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"' if any(x in cell for x in ',"\n') else cell


def _as_numbers(values: list[float | None]) -> list[str]:
    """As `repr` gives them. Pydantic is much faster, and differs only in exponents."""
    cells = to_json(values)[1:-1].decode().replace("null", "").split(",")
    sizes = np.abs(np.array(values, np.float64))
    for row in np.flatnonzero((sizes < 1e-3) | (sizes > 1e12)).tolist():
        cells[row] = repr(values[row])
    return cells
