"""One kind of table for CSV, TSV, Parquet and `.npz` files, whose form is told by their content.

A column stays as the file gives it, text or numbers, until it is asked for as one or the other.
Only then is the decimal mark of a column of text decided, from its own cells or the other columns.
"""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute as pc

from safety_case.case import shown
from safety_case.data.tables.binary import (
    ROWS_AT_ONCE,
    Cells,
    check_shape,
    read_archive,
    read_parquet,
)
from safety_case.data.tables.delimited import Lines, not_a_table, read_delimited
from safety_case.errors import InputError, os_errors, suggestion
from safety_case.files import file_digest, file_stamp
from safety_case.limits import SizeLimit
from safety_case.names import folded, grouped
from safety_case.progress import stage
from safety_case.values import (
    DecimalMark,
    evident_mark,
    is_ambiguous,
    number_readings,
    parse_number,
)

_CELLS_SAMPLED = 1000
_BYTES_COUNTED = 1 << 20
_NOT_TEXT = {
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"\x1f\x8b": "compressed",
    b"SQLite format 3": "a database",
    b"\x93NUMPY": "a single array without column names",
}
_NO_VALUE = re.compile(r"(?i:[-−–—]?|na|n/a|nan|null|none|<na>)|#[A-Z/0]+[!?]?")
"""A blank cell, a program's word for one, or a spreadsheet's error such as `#DIV/0!`."""


class Table:
    """Columns are found whatever their letter case and spacing. Cells are stripped."""

    def __init__(
        self,
        path: Path,
        digest: str,
        columns: Sequence[tuple[str, Cells]],
        lines: Lines | None = None,
        separator: str | None = None,
    ) -> None:
        self.path = path
        self.digest = digest
        """The SHA-256 of the bytes that were read."""
        self.columns = tuple(name for name, _ in columns)
        for alike in grouped(self.columns, folded).values():
            if len(alike) > 1:
                raise InputError(
                    f"{self}: the columns `{alike[0]}` and `{alike[1]}` have the same name. "
                    "Rename or remove one."
                )
        self._cells = {folded(name): cells for name, cells in columns}
        self._rows = len(columns[0][1]) if columns else 0
        self._lines = lines
        self._separator = separator
        starts = (x[:_CELLS_SAMPLED] for _, x in columns if not isinstance(x, np.ndarray))
        self._marks = {evident_mark(_marked_cells(cells)) for cells in starts} - {None}
        """The decimal marks that the first cells of the columns show."""

    def __len__(self) -> int:
        return self._rows

    def __str__(self) -> str:
        return shown(self.path)

    def has(self, name: str) -> bool:
        return folded(name) in self._cells

    def rename(self, name: str, new: str) -> None:
        self.columns = tuple(new if one == name else one for one in self.columns)
        self._cells[folded(new)] = self._cells.pop(folded(name))

    def place(self, row: int) -> str:
        """Where a row stands in the file, for a message."""
        return f"{self}, row {row + 1}" if self._lines is None else f"{self}:{self._lines[row]}"

    def strings(self, name: str) -> pa.ChunkedArray:
        """A column as text, without a Python object for each cell."""
        cells = self._column(name)
        return pa.chunked_array([_as_text(cells)]) if isinstance(cells, np.ndarray) else cells

    def text(self, name: str) -> list[str]:
        return list(self.strings(name).to_pylist())

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column as numbers, with NaN for a cell without a value. Other text is an error."""
        cells = self._column(name)
        if isinstance(cells, np.ndarray):
            return cells.astype(np.float64)
        mark, values, start = self._decimal_mark(name), np.empty(len(self)), 0
        # The columns of a wide table come in many short chunks.
        for chunk in [cells] if len(cells) <= ROWS_AT_ONCE else cells.chunks:
            plain = _plain_numbers(chunk, mark)
            values[start : start + len(chunk)] = (
                self._cell_by_cell(name, chunk.to_pylist(), mark) if plain is None else plain
            )
            start += len(chunk)
        return values

    def integers(self, name: str) -> NDArray[np.int64]:
        """A column in which every cell must be a whole number."""
        values = self.numbers(name)
        whole = (np.abs(values) <= 2**53) & (values == np.round(values))
        if not whole.all():
            row = int(np.argmin(whole))
            cell = self.strings(name)[row].as_py()
            raise InputError(
                f"{self.place(row)}: the column `{name}` needs a whole number, "
                + (f"not `{cell}`." if cell else "but is blank.")
            )
        return values.astype(np.int64)

    def take_matrix(self, names: Sequence[str]) -> NDArray[np.floating[Any]]:
        """Moves columns out of the table into a matrix, of single precision if they all are."""
        kinds = {getattr(self._column(name), "dtype", np.float64) for name in names}
        # By columns, so that each is given back before the next takes its room.
        matrix = np.empty((len(self), len(names)), np.result_type(np.float32, *kinds), "F")
        for at, name in enumerate(names):
            matrix[:, at] = self.numbers(name)
            self.release(name)
        return matrix

    def release(self, *names: str) -> None:
        """Frees the memory of columns that will not be read again."""
        for name in filter(self.has, names):
            self._cells[folded(name)] = None
        pa.default_memory_pool().release_unused()

    def _column(self, name: str) -> Cells:
        if not self.has(name):
            raise InputError(
                f"{self}: there is no column `{name}`.{suggestion(name, self.columns)}"
            )
        return self._cells[folded(name)]

    def _about(self, name: str, cell: str) -> str:
        """The start of a message about the first cell of a column that holds this text."""
        row = pc.index(self._column(name), cell).as_py()
        return f"{self.place(row)}: `{cell[:60]}` in the column `{name}`"

    def _cell_by_cell(self, name: str, cells: list[str], mark: DecimalMark) -> list[float]:
        values = {}
        for cell in dict.fromkeys(cells):
            if (value := _read_cell(cell, mark)) is None:
                fault = "not a number."
                if number_readings(cell):
                    fault = (
                        f"unlike the other numbers, whose decimal mark is `{mark}`. Use one mark."
                    )
                raise InputError(f"{self._about(name, cell)} is {fault}")
            values[cell] = value
        return [values[cell] for cell in cells]

    def _decimal_mark(self, name: str) -> DecimalMark:
        """The mark that a column's own cells show, or else the one that the other columns do."""
        if mark := evident_mark(_marked_cells(self._column(name))):
            return mark
        cell = next(filter(is_ambiguous, _marked_cells(self._column(name))), None)
        if cell is None or self._marks == {"."}:
            return "."
        if "." in cell and not self._marks and self._separator != ";":
            return "."
        if "," in cell and self._marks == {","}:
            return ","
        raise InputError(
            f"{self._about(name, cell)} is ambiguous: its mark may set off decimals or thousands. "
            "Save it without thousands marks, or with another number of decimals than three."
        )


def read_table(path: Path, *, expect: Collection[str] = ()) -> Table:
    """Reads a table. `expect` names likely columns, which tell the header from notes above it."""
    file = shown(path)
    with os_errors(InputError, f"{file}: the table cannot be read"):
        if not path.exists():
            beside = (other.name for other in path.parent.glob(f"*{path.suffix}"))
            raise InputError(f"{file}: there is no such table.{suggestion(path.name, beside)}")
        stamp = file_stamp(path)
        table = _read(path, expect)
        if file_stamp(path) != stamp:
            raise InputError(f"{file}: the file changed while it was read. Try again.")
    if not len(table):
        raise InputError(f"{file}: the table has no rows.")
    return table


def _read(path: Path, expect: Collection[str]) -> Table:
    file, size = shown(path), path.stat().st_size
    with path.open("rb") as stream, stage(f"Reading {file}", size) as advance:
        start, lines, separator = stream.peek(), None, None
        if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            columns = read_archive(stream, file)
        elif start.startswith(b"PAR1"):
            columns = read_parquet(stream, file, advance, size)
        else:
            _check_text(stream, file, size)
            columns, lines, separator = read_delimited(stream, file, expect, advance)
        table = Table(path, file_digest(path), columns, lines, separator)
    check_shape(file, len(table), len(columns))
    for name, cells in columns:
        if not isinstance(cells, np.ndarray) and cells.nbytes > SizeLimit.CELL.most:
            lengths = pc.binary_length(cells).to_numpy()
            row = int(lengths.argmax())
            SizeLimit.CELL.check(f"{table.place(row)}: the cell in `{name}`", int(lengths[row]))
    return table


def _check_text(stream: BinaryIO, file: str, size: int) -> None:
    """Refuses a file that is known to be no text, or is too large, before it is held in memory."""
    start = stream.read(max(map(len, _NOT_TEXT)))
    for signature, what in _NOT_TEXT.items():
        if start.startswith(signature):
            raise not_a_table(file, what)
    SizeLimit.TEXT_FILE.check(file, size)
    if size > SizeLimit.ROWS.most:
        stream.seek(0)
        feeds = returns = 0
        for block in iter(partial(stream.read, _BYTES_COUNTED), b""):
            codes = np.frombuffer(block, np.uint8)
            feeds += int(np.count_nonzero(codes == ord("\n")))
            returns += int(np.count_nonzero(codes == ord("\r")))
        SizeLimit.ROWS.check(file, (feeds or returns) - 1)


def _marked_cells(cells: pa.ChunkedArray) -> Iterator[str]:
    """The cells that hold a point or a comma."""
    for chunk in cells.chunks:
        marked = pc.or_(pc.match_substring(chunk, "."), pc.match_substring(chunk, ","))
        yield from (cell.as_py() for cell in chunk.filter(marked))


def _plain_numbers(cells: pa.Array, mark: DecimalMark) -> NDArray[np.float64] | None:
    """The numbers as pyarrow reads them, which is fast, or None if any cell needs more."""
    if mark == ",":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    try:
        values = np.asarray(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
    # pyarrow takes more than `nan` for NaN.
    return None if np.isnan(values).any() else values


def _read_cell(cell: str, mark: DecimalMark) -> float | None:
    """A cell's number, NaN if it says that it has none, or None for other text."""
    if "_" not in cell and (mark == "." or "." not in cell):
        with suppress(ValueError):
            return float(cell.replace("−", "-"))
    if _NO_VALUE.fullmatch(cell):
        return math.nan
    number = parse_number(cell, mark)
    return None if number is None else float(number)


def _as_text(numbers: NDArray[Any]) -> pa.Array:
    """Numbers as a person would type them: whole ones without a point, and NaN as a blank."""
    if numbers.dtype.kind in "iu":
        return pa.array(numbers.astype(numbers.dtype.newbyteorder("="))).cast(pa.string())
    values, which = np.unique(numbers, return_inverse=True)
    cells = ["" if math.isnan(x) else str(x).removesuffix(".0") for x in values.tolist()]
    return pa.array(cells, pa.string()).take(which)
