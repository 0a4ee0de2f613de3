"""`metrics.csv`: a row for each measurement."""

import csv
import io
from collections.abc import Iterable

from safety_case.assessment.records import Measurement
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
