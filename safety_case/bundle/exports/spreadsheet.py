"""`metrics.csv` with a row for each measurement, and `samples.csv` with one for each sample."""

import csv
import io
from collections.abc import Iterable
from functools import cache

from safety_case.assessment.records import Measurement
from safety_case.assessment.samples import SampleRow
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


def samples_csv(rows: Iterable[SampleRow]) -> str:
    table, text = io.StringIO(), cache(spreadsheet_text)
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(SampleRow.__annotations__)
    writer.writerows(
        (
            text(row["dataset"]),
            spreadsheet_text(row["sample"]),
            text(row["label"] or ""),
            text(row["prediction"] or ""),
            repr(row["score"]),
            {None: "", True: "true", False: "false"}[row["accepted"]],
            row["outcome"] or "",
        )
        for row in rows
    )
    return table.getvalue()
