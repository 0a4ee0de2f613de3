"""Finds the files of a log, and opens each a part at a time.

Text goes through the reader of all other tables, and is read by its rules. Parquet keeps its own
types, since making text of a hundred million cells would take minutes.
"""

import datetime
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from safety_case.case import shown
from safety_case.data import Table, delimited_parts, not_a_table, stripped
from safety_case.errors import InputError, os_errors, suggestion
from safety_case.files import file_digest
from safety_case.metrics.observations import F64
from safety_case.names import folded, grouped
from safety_case.progress import Advance
from safety_case.values import read_date

Times = NDArray[np.int64]
"""Microseconds since 1970, in UTC."""

ROWS_AT_ONCE = 1 << 18
_NO_LOG = re.compile(r"(?i)\..*|_\w+|monitor\.json|.*\.(md|html|pdf)")
"""In a folder: hidden files, markers such as Spark's `_SUCCESS`, notes, and our own output."""
_CLOCK = re.compile(r"(?i)(.+?)[T ,]+(\d\d?)(:\d\d[\d:.,]*) ?([ap]m)? ?(?:UTC|GMT)? ?(Z|[-+].*)?")
_EARLIEST, _LATEST = 1e15, 5e15
"""A number is a time only if it is one from 2001 to 2128. That also tells its unit."""


def log_files(given: Iterable[Path]) -> list[Path]:
    """Every file that is named or lies in a named folder. None may come twice."""

    def refuse(error: OSError) -> None:
        raise error

    files: list[Path] = []
    for path in given:
        with os_errors(InputError, f"{shown(path)}: the log cannot be read"):
            if not path.exists():
                hint = suggestion(path.name, (other.name for other in path.parent.glob("*")))
                raise InputError(f"{shown(path)}: there is no such log.{hint}")
            own = [] if path.is_dir() else [path]
            if path.is_dir():
                for folder, below, names in os.walk(path, onerror=refuse, followlinks=True):
                    below[:] = [name for name in below if not _NO_LOG.fullmatch(name)]
                    own += [Path(folder, name) for name in names if not _NO_LOG.fullmatch(name)]
        if not own:
            raise InputError(f"{shown(path)}: the folder holds no log.")
        files += sorted(own)
    with os_errors(InputError, "a log cannot be read"):
        for alike in grouped(files, lambda file: file.stat().st_size).values():
            for same in grouped(alike, file_digest).values() if len(alike) > 1 else ():
                # The files of days without a row are all alike.
                if len(same) > 1 and any(map(len, parts_of(same[0], ("score", "time")))):
                    raise InputError(
                        f"{shown(same[1])}: it has the same content as {shown(same[0])}, so its "
                        "rows would count twice. Give it once."
                    )
    return files


class Part:
    """Some rows of one file. Columns are found whatever their letter case and spacing."""

    def __init__(self, path: Path, cells: pa.Table, rows: NDArray[Any], mark: str | None) -> None:
        """`rows` are lines of a text whose separator is `mark`, or rows of a Parquet file."""
        # A partitioned folder keeps a column in its name, as in `country=SE/part-0.parquet`.
        for name, _, value in (folder.partition("=") for folder in path.parent.parts):
            if value and folded(name) not in map(folded, cells.column_names):
                same = pa.DictionaryArray.from_arrays(np.zeros(len(cells), np.int32), [value])
                cells = cells.append_column(name, same)
        self.path, self.rows, self._mark = path, rows, mark
        self.prefix = f"{shown(path)}:" if mark else f"{shown(path)}, row "
        self.headings = {folded(name): name for name in cells.column_names}
        self._empty = Table(path, "", [(name, np.empty(0)) for name in cells.column_names])
        self._cells = dict(zip(self.headings, cells.columns, strict=True))

    def __len__(self) -> int:
        return len(self.rows)

    def has(self, name: str) -> bool:
        return folded(name) in self._cells

    def place(self, row: int) -> str:
        return f"{self.prefix}{self.rows[row]}"

    def column(self, name: str) -> pa.Array:
        if not self.has(name):
            self._empty.strings(name)  # It raises the error for a missing column.
        cells = self._cells[folded(name)]
        return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()

    def text(self, name: str, rows: NDArray[np.intp]) -> pa.Array:
        return _as_text(self.column(name).take(rows))

    def coded(self, name: str) -> tuple[NDArray[Any], pa.Array]:
        """A number for each row, and the text that each number stands for. The last is blank."""
        cells = self.column(name).dictionary_encode()
        codes = cells.indices.cast(pa.int32())
        if codes.null_count:
            codes = codes.fill_null(len(cells.dictionary))
        return codes.to_numpy(), pa.concat_arrays([_as_text(cells.dictionary), pa.array([""])])

    def read(self, name: str, meaning: Callable[[str], int]) -> NDArray[np.int64]:
        """What each cell means. `meaning` is asked once for a text, and may raise ValueError."""
        codes, texts = self.coded(name)
        values, faults = np.zeros(len(texts), np.int64), {}
        for code, text in enumerate(texts[: codes.max() + 1].to_pylist()):
            try:
                values[code] = meaning(text)
            except ValueError as error:
                faults[code] = str(error)
        # A Parquet file may list texts that no row has.
        if faults and (wrong := np.isin(codes, list(faults))).any():
            row = int(wrong.argmax())
            raise InputError(f"{self.place(row)}: in the column `{name}`, {faults[codes[row]]}")
        return values[codes] if values.any() else np.broadcast_to(values[0], len(codes))

    def numbers(self, name: str) -> F64:
        """A column as numbers, with NaN for a cell without a value."""
        cells = self.column(name)
        if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
            return np.asarray(cells.to_numpy(zero_copy_only=False), np.float64)
        columns = [(name, pa.chunked_array([_as_text(cells)]))]
        return Table(self.path, "", columns, self.rows, self._mark).numbers(name)

    def times(self) -> Times:
        """The column `time`. Whatever pyarrow cannot read at once is read cell by cell."""
        cells = self.column("time")
        if pa.types.is_dictionary(cells.type) or cells.null_count:
            return self.read("time", read_time)
        with suppress(pa.ArrowException, ValueError):
            if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
                return _microseconds(cells, getattr(cells.type, "tz", None))
            first = _as_text(cells[:1])[0].as_py()
            if re.fullmatch(r"[\d.e+]+", first):
                return _since_1970(cells.cast(pa.float64(), safe=False).to_numpy())
            zone = "UTC" if re.search(r":.*[-+Z]", first) else None
            return _microseconds(cells.cast(pa.timestamp("ns", zone)), zone)
        return self.read("time", read_time)


def _as_text(cells: pa.Array) -> pa.Array:
    return stripped(cells.cast(pa.string()).fill_null(""))


def _microseconds(cells: pa.Array, zone: str | None) -> Times:
    return np.asarray(cells.cast(pa.timestamp("us", zone), safe=False).view(pa.int64()))


def _since_1970(numbers: F64) -> Times:
    """Reads seconds, or their thousandths, millionths or billionths."""
    for scale in (1e6, 1e3, 1, 1e-3):
        if numbers.min() * scale >= _EARLIEST and numbers.max() * scale < _LATEST:
            return (numbers * scale).astype(np.int64)
    raise ValueError


def read_time(cell: str) -> int:
    """A time in any spelling that has one meaning. Without a zone, it is in UTC."""
    with suppress(ValueError):
        return int(_since_1970(np.array([float(cell)]))[0])
    try:
        moment = datetime.datetime.fromisoformat(cell)
    except ValueError:
        moment = _spelt_otherwise(cell)
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=datetime.UTC)
    return round(moment.timestamp() * 1e6)


def _spelt_otherwise(cell: str) -> datetime.datetime:
    found = _CLOCK.fullmatch(cell)
    day, hour, rest, half, zone = found.groups("") if found else (cell, "0", ":00", "", "")
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
    try:
        return datetime.datetime.fromisoformat(f"{read_date(day)}T{hours:02}{rest}{zone}")
    except ValueError as error:
        if "ambiguous" in str(error):
            raise
    fault = f"`{cell[:60]}` is not a time" if cell else "the cell is blank"
    raise ValueError(f"{fault}. Write `2027-06-30T14:05:00Z`, or the seconds since 1970.")


def parts_of(
    path: Path, expect: Collection[str], advance: Advance = lambda amount: None
) -> Iterator[Part]:
    """The rows of a file. `expect` names likely columns, and `advance` hears of the bytes read."""
    file = shown(path)
    with os_errors(InputError, f"{file}: the log cannot be read"), path.open("rb") as stream:
        start, size = stream.read(4), path.stat().st_size
        if start.startswith(b"PAR1"):
            yield from _parquet_parts(path, expect, lambda share: advance(share * size))
            return
        if start.startswith((b"\x1f\x8b", b"PK", b"\xd0\xcf", b"\x28\xb5")):
            raise not_a_table(file, "compressed, or a spreadsheet")
        for cells, lines, mark in delimited_parts(stream, file, expect, advance):
            yield Part(path, cells, lines, mark)


def _parquet_parts(path: Path, expect: Collection[str], advance: Advance) -> Iterator[Part]:
    try:
        metadata = parquet.read_metadata(path)
        source = parquet.ParquetFile(
            path,
            metadata=metadata,
            read_dictionary=_repetitive(metadata),
            buffer_size=1 << 20,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        wanted, first = set(map(folded, expect)), 1
        names = [one.name for one in source.schema_arrow if _is_read(one, wanted)]
        for batch in source.iter_batches(ROWS_AT_ONCE, columns=names, use_threads=False):
            yield Part(path, pa.table(batch), np.arange(first, first + len(batch)), None)
            first += len(batch)
            advance(len(batch) / metadata.num_rows)
    except (pa.ArrowException, OSError) as error:
        cause = f"the Parquet file is damaged or cut short ({error})"
        raise InputError(f"{shown(path)}: {cause}.") from None


def _is_read(field: pa.Field, wanted: Collection[str]) -> bool:
    """Lists and bytes, such as logits and thumbnails, are no annotations."""
    bulky = pa.types.is_nested(field.type) or "binary" in str(field.type)
    return folded(field.name) in wanted or not (bulky or field.name.startswith("__index_level_"))


def _repetitive(metadata: Any) -> Sequence[str]:
    """The columns of text that the file holds as small numbers. They are fastest left so."""
    count = metadata.num_columns if metadata.num_row_groups else 0
    columns = [metadata.row_group(0).column(at) for at in range(count)]
    return [
        one.path_in_schema
        for one in columns
        if one.physical_type == "BYTE_ARRAY" and one.total_uncompressed_size < 4 * one.num_values
    ]
