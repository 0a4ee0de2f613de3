"""Lines up the rows of a score table by checkpoint, supervisor, data set and sample.

A score table holds scores or logits that were computed elsewhere. Each of its data sets becomes a
grid of row numbers, and a `SampleSet` that is split and compared as a set of images is. Rows that
contradict each other are an error, and are never dropped.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute as pc

from safety_case.case import Case, Data, Requirement, Source, Waiver
from safety_case.data.overlap import table_overlaps, table_tuning_apart
from safety_case.data.records import LeftOut, Names, Overlap, SampleSet, texts
from safety_case.data.repeats import Firsts, TableRows, narrowed, repeats_in_table, split_names
from safety_case.data.splits import (
    as_groups,
    coarsest,
    condition_masks,
    excluded,
    may_name_groups,
    rows_of,
    split_masks,
)
from safety_case.data.tables.score_columns import (
    KNOWN_COLUMNS,
    Coded,
    ColumnRoles,
    class_indices,
    coordinate,
    name_class_columns,
    plain_group,
    read_class_column,
    sorted_names,
)
from safety_case.data.tables.table import Table, read_table
from safety_case.errors import InputError, suggestion
from safety_case.files import json_pieces
from safety_case.names import INLIERS, TRAIN, folded
from safety_case.phrases import quoted

DEFAULT_CHECKPOINT = "table"
DEFAULT_SUPERVISOR = "score"

_MOST_GAPS = 50_000_000
_SERIES_COMPARED = 8
_SUMMARY = re.compile(
    r"(.* )?((sub)?total|sum|mean|average|summe|gesamt|(gesamt)?ergebnis|mittelwert):?",
    re.IGNORECASE,
)

Indices = NDArray[np.signedinteger[Any]]


@dataclass(frozen=True, eq=False)
class SetRows:
    """Where the samples of one data set stand in the table."""

    name: str
    samples: Names
    named: bool
    rows: Indices
    """The table's row for each checkpoint, supervisor and sample; -1 where it has none."""
    excluded: tuple[str, ...] = ()


class ScoreTable:
    """A table of scores or of logits. What is wrong with it as a whole raises `InputError`."""

    def __init__(self, case: Case, model: str) -> None:
        self._case = case
        self.source = case.models[model].scores or ""
        self._confidence_column = case.models[model].confidence_column
        self.output_kind = case.models[model].output_kind
        scores = self._confidence_column or "score"
        self.table = table = read_table(
            case.path(self.source), expect=[*KNOWN_COLUMNS, "logit_0", "logit_1", scores]
        )
        name_class_columns(table, case.slice_columns)
        self._layout = ColumnRoles(table, self._confidence_column)
        self.has_logits = bool(self._layout.classes)
        datasets = _datasets(table, case)
        self._checkpoints = _checkpoints(table)
        self._supervisors = _supervisors(table, case)
        self.checkpoints, self.supervisors = self._checkpoints.names, self._supervisors.names
        first = [TRAIN, INLIERS] if self.has_logits else [INLIERS]
        self._coded = {name: Coded.read(table, name) for name in self._layout.annotations}
        self._coded["group"] = Coded.read(table, "group")
        sources = (case.data.source(name) for name in datasets.names)
        grouping = {"group", *(folded(x) for one in sources for x in one.group_columns)}
        for name, column in self._coded.items():
            if folded(name) in grouping or may_name_groups(name):
                self._coded[name] = column.respelt(plain_group).in_one_spelling().without_padding()
            elif folded(name) in case.slice_columns:
                self._coded[name] = column.in_one_spelling()
        labels = read_class_column(table, "label")
        self._coded["label"] = labels.ordered()
        inlying = [*first, *case.data.condition_sets]
        codes = [code for code, name in enumerate(datasets.names) if name in inlying]
        known = np.isin(datasets.codes, codes)
        self._labelled, self.predicted = class_indices(table, labels, known, self._layout.classes)
        self.values = table.take_matrix(self._layout.values)
        """A row for each of the table's: its one score, or its logits."""
        if self._confidence_column is not None:
            # Negation keeps the order exactly; 1 - confidence would tie the smallest values.
            self.values = 0.0 - self.values
        self.features = table.take_matrix(self._layout.features) if self._layout.features else None
        table.release(*(name for name in table.columns if folded(name) not in ("sample", "epoch")))
        order = dict.fromkeys([*first, *case.data.ood, *datasets.names])
        # By set, so that the cells can make way for Python's strings, which are three times as big.
        self._cells = {
            name: table.strings("sample").filter(datasets.codes == code)
            for code, name in enumerate(datasets.names)
            if table.has("sample")
        }
        table.release("sample")
        self.sets = {
            name: self._line_up(name, datasets.codes == datasets.names.index(name))
            for name in order
            if name in datasets.names
        }
        # Training rows only fit, and a table of scores leaves nothing to fit.
        unfitted = TRAIN in self.sets and not self.has_logits
        self._only_compared = [self.sets.pop(TRAIN)] if unfitted else []

    def epochs(self) -> dict[str, int]:
        """The epoch of each checkpoint, as far as a column `epoch` gives them."""
        if not self.table.has("epoch"):
            return {}
        epochs, found = self.table.numbers("epoch"), {}
        for code, name in enumerate(self.checkpoints):
            own = np.unique(epochs[self._checkpoints.codes == code])
            if len(own) > 1 or not (np.isnan(own[0]) or own[0].is_integer()):
                listed = " and ".join(f"{epoch:g}" for epoch in own[:2])
                raise InputError(f"{self.table}: `{name}` needs one whole epoch, not {listed}.")
            if not np.isnan(own[0]):
                found[name] = int(own[0])
        return found

    def predictions(self, name: str, checkpoint: int) -> NDArray[np.int64]:
        """The predicted class of each sample of a set at one checkpoint, or -1 for a blank."""
        agreed = self._agreed(self.sets[name], self.predicted, "prediction", checkpoint)
        return agreed.astype(np.int64)

    @cached_property
    def sample_sets(self) -> dict[str, SampleSet]:
        """The samples of each data set, split into their parts."""
        sets = {name: self._sample_set(found) for name, found in self.sets.items()}
        for name in sets.keys() & self._case.data.condition_sets.keys():
            sets[name] = _as_condition(sets[name], sets[INLIERS], self._case.data)
        outliers = [one for one in sets.values() if one.kind == "outlier"]
        return sets | table_tuning_apart(self._first_scores(outliers))

    @cached_property
    def overlaps(self) -> tuple[Overlap, ...]:
        """The overlaps among the sets, including training rows that nothing is fitted on."""
        sets = [*map(self._sample_set, self._only_compared), *self.sample_sets.values()]
        return table_overlaps(self._first_scores(sets))

    def _first_scores(self, sets: Sequence[SampleSet]) -> dict[SampleSet, NDArray[np.float64]]:
        """One score or logit for each sample, by which the same sample is known in two sets."""
        found = {one.name: one for one in self._only_compared} | self.sets
        rows = {samples: found[samples.name].rows[-1, 0] for samples in sets}
        return {key: np.where(x >= 0, self.values[x, 0], np.nan) for key, x in rows.items()}

    def _sample_set(self, found: SetRows) -> SampleSet:
        name, data = found.name, self._case.data
        kind = data.kind_of(name)
        labels, classes = self._outlier_labels(found) if kind == "outlier" else self._labels(found)
        annotations, source = dict(self._annotations(found)), data.source(name)
        groups, grouped_by = self._groups(found, source, annotations)
        repeats, role = self._repeats.get(name), source.role
        units = split_names(found.samples, repeats)
        tune, calibrate, verify = split_masks(units, groups, kind=kind, role=role, split=data.split)
        # The digest of one JSON list of these four, which is never in memory whole.
        digest = hashlib.sha256()
        for at, part in enumerate((found.samples, labels, groups, classes)):
            for piece in chain([b", " if at else b"["], json_pieces(part)):
                digest.update(piece)
        digest.update(b"]")
        return SampleSet(
            name=name,
            kind=kind,
            source=self.source,
            digest=digest.hexdigest(),
            names=found.samples,
            tune=tune,
            calibrate=calibrate,
            verify=verify,
            named=found.named,
            labels=None if labels is None else labels.astype(np.int64),
            classes=classes,
            groups=groups,
            annotations=annotations,
            repeats=repeats,
            left_out=tuple(LeftOut("exclude", one, 1) for one in found.excluded),
            weight=data.weight,
            declared_largest=source.largest_group or 1,
            grouped_by=grouped_by,
        )

    @cached_property
    def _repeats(self) -> dict[str, Firsts | None]:
        sets = {}
        for name, one in self.sets.items():
            compared = one.rows.reshape(-1, len(one.samples))[:_SERIES_COMPARED]
            series = [narrowed(self.values, rows) for rows in compared]
            labels = self._labelled.codes[one.rows].max(axis=(0, 1))
            groups = self._agreed(one, self._coded["group"], "group")
            traits = [labels, groups, *dict(self._annotations(one)).values()]
            sets[name] = TableRows(series, traits, one.named)
        return repeats_in_table(sets)

    def _line_up(self, name: str, chosen: NDArray[np.bool_]) -> SetRows:
        """Arranges the chosen rows, those of one data set, by series and by sample."""
        rows = np.flatnonzero(chosen).astype(np.int32)
        shape = (len(self.checkpoints), len(self.supervisors))
        wide = np.min_scalar_type(-shape[0] * shape[1] - 1)
        series = (
            self._checkpoints.codes[rows].astype(wide) * shape[1] + self._supervisors.codes[rows]
        )
        cells = self._cells.pop(name, None)
        blank = np.True_ if cells is None else pc.equal(cells, "").to_numpy()
        named = not blank.all()
        if named and blank.any():
            raise InputError(
                f"{self.table.place(rows[np.argmax(blank)])}: the column `sample` is blank, "
                f"though other rows of `{name}` have names."
            )
        if named:
            names, position = sorted_names(cells, repeated=shape != (1, 1))
        else:
            order = np.argsort(series, kind="stable")
            position = np.empty(len(order), np.int32)
            position[order] = np.arange(len(rows)) - np.searchsorted(series[order], series[order])
            names = texts(range(position.max() + 1))
        if shape[0] * shape[1] * len(names) - len(rows) > _MOST_GAPS:
            raise InputError(
                f"{self.table}: the rows of `{name}` do not line up across {shape[0]} checkpoints "
                f"and {shape[1]} supervisors. Each must score the same samples."
            )
        grid = np.full((shape[0] * shape[1], len(names)), -1, dtype=np.int32)
        grid[series, position] = rows
        overwritten = grid[series, position] != rows
        if overwritten.any():
            at = np.argmax(overwritten)
            pair = sorted((rows[at], grid[series[at], position[at]]))
            raise InputError(
                f"{self.table.place(pair[1])}: sample `{names[position[at]]}` of `{name}` is "
                f"already at {self.table.place(pair[0])}. Remove one, or tell them apart by "
                "`sample`, `supervisor` or `checkpoint`."
            )
        del cells
        pa.default_memory_pool().release_unused()
        found = SetRows(name, names, named, grid.reshape(*shape, len(names)))
        return self._without_excluded(found)

    def _without_excluded(self, found: SetRows) -> SetRows:
        if not (source := self._case.data.source(found.name)).exclude:
            return found
        try:
            out = excluded(found.samples, source, all_known=not source.has_images)
        except InputError as error:
            raise InputError(f"{self.table}: in `{found.name}`, {error}") from None
        gone = tuple(found.samples[out].tolist())
        return replace(
            found, samples=found.samples[~out], rows=found.rows[..., ~out], excluded=gone
        )

    def _agreed(
        self, found: SetRows, column: Coded, heading: str, checkpoint: int | None = None
    ) -> Indices:
        """The one value that each sample's rows give it, or -1 if they are all blank."""
        rows = found.rows if checkpoint is None else found.rows[checkpoint]
        rows = rows.reshape(-1, len(found.samples))
        given = np.where(rows >= 0, column.codes[rows], -1)
        agreed: Indices = given.max(axis=0)
        differing = np.argwhere((given >= 0) & (given != agreed))
        if differing.size:
            series, sample = differing[0]
            other = rows[given[:, sample].argmax(), sample]
            raise InputError(
                f"{self.table.place(rows[series, sample])}: sample `{found.samples[sample]}` of "
                f"`{found.name}` has the {heading} `{column.name(given[series, sample])}` here, "
                f"but `{column.name(agreed[sample])}` at {self.table.place(other)}."
                + ("" if found.named else " Without a column `sample`, rows match by position.")
            )
        return agreed

    def _complete(self, found: SetRows, codes: Indices, column: str) -> bool:
        """Whether every sample has a value, as opposed to none. Anything between is an error."""
        if codes.min() < 0 <= codes.max():
            sample = int(np.argmin(codes))
            raise InputError(
                f"{self.table.place(found.rows[..., sample].max())}: sample "
                f"`{found.samples[sample]}` of `{found.name}` has no {column}, though others have."
            )
        return bool(codes.min() >= 0)

    def _labels(self, found: SetRows) -> tuple[Indices | None, tuple[str, ...]]:
        labels = self._agreed(found, self._labelled, "label")
        if found in self._only_compared or not self._complete(found, labels, "label"):
            return None, self._labelled.names
        return labels, self._labelled.names

    def _outlier_labels(self, found: SetRows) -> tuple[Indices | None, tuple[str, ...]]:
        """An outlier set's labels and classes, which are its own and only serve to slice it."""
        column = self._coded["label"]
        used, labels = np.unique(self._agreed(found, column, "label"), return_inverse=True)
        if used[0] < 0 or any(column.names[code] == "-1" for code in used):
            return None, ()
        return labels, tuple(column.names[code] for code in used)

    def _groups(
        self, found: SetRows, source: Source, annotations: dict[str, Names]
    ) -> tuple[Names | None, str | None]:
        """The groups, and the column that was taken for them without being named."""
        if source.ungrouped:
            return None, None
        columns = {folded(name): values for name, values in annotations.items()}
        if source.group and all(folded(name) in columns for name in source.group):
            named = [columns[folded(name)] for name in source.group]
            joined = list(map("/".join, zip(*named, strict=True)))
            return as_groups(joined, found.samples), None
        column = self._coded["group"]
        codes = self._agreed(found, column, "group")
        if self._complete(found, codes, "group"):
            return texts(column.names)[codes], None
        taken = coarsest(annotations)
        return (None if taken is None else as_groups(annotations[taken], found.samples)), taken

    def _annotations(self, found: SetRows) -> Iterator[tuple[str, Names]]:
        """The columns that describe a set's samples, with a value for each."""
        for name in self._layout.annotations:
            column = self._coded[name]
            try:
                codes = self._agreed(found, column, name)
            except InputError:
                # Such as a latency: it describes the row and not the sample.
                continue
            if codes.max() >= 0:
                yield name, texts([*column.names, ""])[codes]


def _as_condition(own: SampleSet, inliers: SampleSet, data: Data) -> SampleSet:
    """Rows with the names and labels of inliers are those under a condition, in their groups."""
    rows, source = rows_of(own.names, inliers.names), data.source(own.name)
    labels = None if inliers.labels is None else inliers.labels[rows]
    alike = own.labels is None or labels is None or np.array_equal(own.labels, labels)
    if own.named and inliers.named and rows.min() >= 0 and alike:
        own = replace(own, derived_from=INLIERS)
        if inliers.groups is not None:
            own = replace(own, groups=inliers.groups[rows], grouped_by=inliers.grouped_by)
        own = replace(own, declared_largest=max(own.declared_largest, inliers.declared_largest))
    parts = inliers.tune, inliers.calibrate, inliers.verify
    tune, calibrate, verify = condition_masks(own, inliers, parts, source, data.split)
    return replace(own, tune=tune, calibrate=calibrate, verify=verify)


def _scoped(case: Case) -> list[Requirement | Waiver]:
    """The items of a case that may name data sets and supervisors."""
    return [*case.requirements, *case.waivers]


def _datasets(table: Table, case: Case) -> Coded:
    reserved = {folded(name): name for name in (TRAIN, INLIERS)}
    cells = Coded.of(table.strings("dataset"), lambda x: reserved.get(folded(x), x))
    conditions = [name for name in case.data.condition_sets if not case.data.part(name)]
    selected = [x for item in _scoped(case) for x in item.datasets or () if not case.data.part(x)]
    found = coordinate(table, "dataset", cells, [*case.data.ood, *conditions, *selected])
    if INLIERS not in found.names:
        raise InputError(
            f"{table}: there are no inliers. Their `dataset` must be `{INLIERS}`; the table has "
            f"{quoted(found.names, 10)}."
        )
    outliers = [name for name in found.names if case.data.kind_of(name) == "outlier"]
    for name in outliers:
        summary = _SUMMARY.fullmatch(name) and name not in case.data.ood
        if summary and np.count_nonzero(found.codes == found.names.index(name)) == 1:
            raise InputError(
                f"{table.place(found.row_of(name))}: `{name}` looks like a spreadsheet's summary "
                "row, not an outlier set. Remove the row, or declare the set under `data.ood`."
            )
    for key, declared in (("ood", case.data.ood), ("conditions", conditions)):
        if absent := [name for name in declared if name not in found.names]:
            raise InputError(
                f"{table}: `data.{key}` declares {quoted(absent, None)}, but the "
                f"table has no such rows.{suggestion(absent[0], outliers)}"
            )
    if both := [name for name in found.names if case.data.part(name)]:
        raise InputError(
            f"{table}: has rows of `{both[0]}`, which the case selects among the inliers with "
            "`where`. Remove `where` from that condition, or rename it."
        )
    return found


def _checkpoints(table: Table) -> Coded:
    if table.has("checkpoint"):
        return coordinate(table, "checkpoint", Coded.read(table, "checkpoint"), ())
    if table.has("epoch"):
        epochs, codes = np.unique(table.integers("epoch"), return_inverse=True)
        return Coded(tuple(f"epoch_{epoch}" for epoch in epochs.tolist()), codes).ordered()
    return Coded.filled(DEFAULT_CHECKPOINT, len(table))


def _supervisors(table: Table, case: Case) -> Coded:
    if not table.has("supervisor"):
        only_tables = all(model.scores is not None for model in case.models.values())
        own = only_tables and len(case.supervisors) == 1
        return Coded.filled(next(iter(case.supervisors)) if own else DEFAULT_SUPERVISOR, len(table))
    declared = [x for item in _scoped(case) for x in item.supervisors or ()]
    if case.release and case.release.supervisor_name and not case.release.wants_best(()):
        declared.append(case.release.supervisor_name)
    return coordinate(
        table, "supervisor", Coded.read(table, "supervisor"), [*case.supervisors, *declared]
    )
