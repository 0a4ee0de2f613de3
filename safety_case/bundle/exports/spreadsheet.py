"""`metrics.csv` with a row for each measurement, and `samples.csv` with one for each sample."""

import csv
import io
from collections.abc import Iterable
from typing import Any

from safety_case.assessment.records import Measurement
from safety_case.assessment.samples import Columns, SampleRow
from safety_case.bundle.exports.escaping import spreadsheet_text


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


def samples_csv(sets: Iterable[Columns]) -> str:
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(SampleRow.__annotations__)
    for columns in sets:
        cells = {
            key: _as_text(columns[key]) for key in ("dataset", "sample", "label", "prediction")
        }
        cells["accepted"] = list(map({True: "true", False: "false"}.get, columns["accepted"]))
        writer.writerows(zip(*(columns | cells).values(), strict=True))
    return table.getvalue()


def _as_text(cells: list[Any]) -> list[Any]:
    """A million names are looked through at once, since there is seldom one to escape."""
    together = "\n".join(filter(None, cells))
    if spreadsheet_text(together) == together:
        return cells
    return [cell and spreadsheet_text(cell) for cell in cells]
