"""Tables as programs and spreadsheets save them: CSV, TSV and `.npz`."""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safety_case.case.parsing.paths import shown
from safety_case.data.tables.cells import DecimalMark, evident_mark, fits_both_marks, read_cell
from safety_case.data.tables.delimited import read_delimited
from safety_case.errors import InputError, suggestion
from safety_case.names import folded
from safety_case.values.encoding import Unreadable, decode

_Cells = list[str] | NDArray[Any]
_ROWS_SAMPLED = 1000
_NOT_TEXT = {
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"\x1f\x8b": "compressed",
    b"\x93NUMPY": "a single array without column names",
    b"PAR1": "a Parquet file",
}


class Table:
    """Columns are found whatever their letter case and spacing. Cells are stripped."""

    def __init__(
        self,
        path: Path,
        digest: str,
        columns: Sequence[tuple[str, _Cells]],
        lines: Sequence[int] | None = None,
        separator: str = ",",
    ) -> None:
        self.path = path
        self.digest = digest
        """The SHA-256 of the bytes that were read."""
        self.columns = tuple(name for name, _ in columns)
        self._cells = {folded(name): cells for name, cells in columns}
        self._lines = lines
        self._separator = separator
        spelt: dict[str, str] = {}
        for name in self.columns:
            if (key := folded(name)) in spelt:
                raise InputError(
                    f"{self}: the columns `{spelt[key]}` and `{name}` have the same name. "
                    "Rename or remove one."
                )
            spelt[key] = name

    def __len__(self) -> int:
        return len(next(iter(self._cells.values()), ()))

    def __str__(self) -> str:
        return shown(self.path)

    def has(self, name: str) -> bool:
        return folded(name) in self._cells

    def place(self, row: int) -> str:
        return f"{self}, row {row + 1}" if self._lines is None else f"{self}:{self._lines[row]}"

    def text(self, name: str) -> list[str]:
        cells = self._column(name)
        if isinstance(cells, list):
            return list(cells)
        if cells.dtype.kind == "f":
            return ["" if x != x else repr(x).removesuffix(".0") for x in cells.tolist()]
        return [str(cell) for cell in cells.tolist()]

    def numbers(self, name: str) -> NDArray[np.float64]:
        """NaN where a cell is blank or says `NaN`, `NA` or the like. Other text is an error."""
        cells = self._column(name)
        if not isinstance(cells, list):
            return cells.astype(np.float64)
        mark = self._decimal_mark(name, cells)
        if mark == "." and "_" not in "".join(cells):
            try:
                return np.array(cells, dtype=np.float64)
            except ValueError:
                pass  # Some cell needs the slower reading below.
        values = {cell: read_cell(cell, mark) for cell in dict.fromkeys(cells)}
        for cell, value in values.items():
            if value is None:
                other = read_cell(cell, "," if mark == "." else ".") is not None
                raise InputError(
                    f"{self.place(cells.index(cell))}: `{cell[:60]}` in the column `{name}` is "
                    + (
                        f"unlike the other numbers, whose decimal mark is `{mark}`. Use one mark."
                        if other
                        else "not a number."
                    )
                )
        return np.array([values[cell] for cell in cells], dtype=np.float64)

    def integers(self, name: str) -> NDArray[np.int64]:
        values = self.numbers(name)
        whole = (np.abs(values) <= 2**53) & (values == np.round(values))
        if not whole.all():
            row = int(np.argmin(whole))
            cell = self.text(name)[row]
            raise InputError(
                f"{self.place(row)}: the column `{name}` needs a whole number, "
                + (f"not `{cell}`." if cell else "but is blank.")
            )
        return values.astype(np.int64)

    def _column(self, name: str) -> _Cells:
        if not self.has(name):
            raise InputError(
                f"{self}: there is no column `{name}`.{suggestion(name, self.columns)}"
            )
        return self._cells[folded(name)]

    def _decimal_mark(self, name: str, cells: list[str]) -> DecimalMark:
        if mark := evident_mark(cells):
            return mark
        row = next((row for row, cell in enumerate(cells) if fits_both_marks(cell)), None)
        if row is None:
            return "."
        others = (other for other in self._cells.values() if isinstance(other, list))
        marks = {evident_mark(other[:_ROWS_SAMPLED]) for other in others} - {None}
        if "." in cells[row] and "," not in marks and (marks or self._separator != ";"):
            return "."
        if "," in cells[row] and marks == {","}:
            return ","
        if "," in cells[row] and marks == {"."}:
            return "."
        raise InputError(
            f"{self.place(row)}: `{cells[row]}` in the column `{name}` is ambiguous: its mark may "
            "set off decimals or thousands. Save it without thousands marks, or with another "
            "number of decimals than three."
        )


def read_table(path: Path, *, expect: Collection[str] = ()) -> Table:
    """`expect` names likely columns, which tell the header from the notes above it."""
    file = shown(path)
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        hint = suggestion(path.name, (other.name for other in path.parent.glob(f"*{path.suffix}")))
        raise InputError(f"{file}: there is no such table.{hint}") from None
    except OSError as error:
        raise InputError(f"{file}: the table cannot be read: {error.strerror}.") from None
    digest = hashlib.sha256(content).hexdigest()
    if content.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        table = Table(path, digest, _read_arrays(content, file))
    else:
        table = Table(path, digest, *read_delimited(_read_text(content, file), file, expect))
    if not len(table):
        raise InputError(f"{file}: the table has no rows.")
    return table


def _not_a_table(file: str, what: str) -> InputError:
    return InputError(f"{file}: the file is {what}. Save the table as CSV, TSV or `.npz`.")


def _read_text(content: bytes, file: str) -> str:
    for start, what in _NOT_TEXT.items():
        if content.startswith(start):
            raise _not_a_table(file, what)
    try:
        text = decode(content)
    except Unreadable as error:
        raise InputError(f"{file}:{error.line}: {error}") from None
    if "\0" in text:
        raise _not_a_table(file, "damaged, or not text")
    return text


def _read_arrays(content: bytes, file: str) -> list[tuple[str, _Cells]]:
    arrays: dict[str, NDArray[Any]] = {}
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            for name in archive.files:
                if not isinstance(array := archive[name], np.ndarray):
                    raise _not_a_table(file, "a spreadsheet or another kind of archive")
                arrays |= _as_columns(name, array, file)
    except (zipfile.BadZipFile, zlib.error, ValueError, OSError, EOFError) as error:
        if "pickle" in str(error):
            raise InputError(
                f"{file}: an array holds Python objects, which cannot be loaded safely. Save text "
                "with `array.astype(str)`."
            ) from None
        raise InputError(f"{file}: the archive is damaged or cut short ({error}).") from None
    lengths = {name: len(array) for name, array in arrays.items() if array.ndim}
    if len(set(lengths.values())) > 1:
        sizes = {length: name for name, length in reversed(lengths.items())}
        listed = ", ".join(f"`{name}` has {length}" for length, name in sorted(sizes.items()))
        raise InputError(f"{file}: each array is a column and needs as many rows, but {listed}.")
    rows = max(lengths.values(), default=1)
    return [(name, _cells(np.broadcast_to(array, rows))) for name, array in arrays.items()]


def _as_columns(name: str, array: NDArray[Any], file: str) -> Iterator[tuple[str, NDArray[Any]]]:
    if array.dtype.names:
        for field in array.dtype.names:
            yield from _as_columns(field, array[field], file)
    elif array.dtype.kind not in "biufSU":
        raise InputError(f"{file}: `{name}` holds {array.dtype}, not real numbers or text.")
    elif array.ndim == 2 and (kind := folded(name).removesuffix("s")) in ("logit", "feature"):
        yield from ((f"{kind}_{index}", column) for index, column in enumerate(array.T))
    elif array.ndim <= 1 or array.shape[1:] == (1,):
        yield name, array.reshape(array.shape[:1])
    else:
        raise InputError(
            f"{file}: `{name}` has the shape {array.shape}, but a column has one value a row. "
            "Only `logits` and `features` may have more."
        )


def _cells(array: NDArray[Any]) -> _Cells:
    if array.dtype.kind == "S":
        return [cell.decode(errors="backslashreplace").strip() for cell in array.tolist()]
    return [cell.strip() for cell in array.tolist()] if array.dtype.kind == "U" else array
