"""Reads the tables that are not text, NumPy's `.npz` archives and Parquet files, into columns.

Nothing is unpickled. A two-dimensional `logits` or `features` becomes the columns `logit_0`,
`logit_1` and so on, as a text table would have them.
"""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any, BinaryIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute as pc

from safety_case.data.tables.delimited import not_a_table, stripped
from safety_case.errors import InputError
from safety_case.limits import SizeLimit
from safety_case.names import folded
from safety_case.progress import Advance

Cells = Any
"""A column: pyarrow's `ChunkedArray` of stripped text, no nulls, or a NumPy array of numbers."""
Columns = list[tuple[str, Cells]]

ROWS_AT_ONCE = 1 << 16

_NPY = b"\x93NUMPY"
_WIDE = ("logit", "feature")
_DICTIONARY_BYTES = 2 << 20
"""About the size at which writers of Parquet stop adding to a column's dictionary."""


def check_shape(file: str, rows: int, columns: int) -> None:
    """Refuses a table that has too many rows, columns or cells."""
    SizeLimit.ROWS.check(file, rows)
    SizeLimit.COLUMNS.check(file, columns)
    SizeLimit.CELLS.check(file, rows * columns)


def array_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """The shape of a `.npy` file's array, whether it is in column order, and its type."""
    if np.lib.format.read_magic(stream) == (1, 0):
        return np.lib.format.read_array_header_1_0(stream)
    return np.lib.format.read_array_header_2_0(stream)


def _check_archive(archive: zipfile.ZipFile, file: str) -> None:
    """Holds an archive to the limits, by what the headers of its arrays say."""
    rows, columns, size = 1, 0, 0
    for name in archive.namelist():
        with archive.open(name) as member:
            if member.read(len(_NPY)) != _NPY:
                raise not_a_table(file, "a spreadsheet or another kind of archive")
            member.seek(0)
            shape, _, dtype = array_header(member)
        rows, size = max(rows, *shape[:1], 1), size + math.prod(shape) * dtype.itemsize
        fields = [dtype[field] for field in dtype.names] if dtype.names else [dtype]
        columns += math.prod(shape[1:2]) * sum(math.prod(field.shape) for field in fields)
    check_shape(file, rows, columns)
    SizeLimit.UNPACKED.check(file, size)


def read_archive(stream: BinaryIO, file: str) -> Columns:
    """The columns of a `.npz` file. An array of one value fills its column."""
    columns: dict[str, NDArray[Any]] = {}
    try:
        with np.load(stream, allow_pickle=False) as archive:
            _check_archive(archive.zip, file)
            for name in archive.files:
                columns.update(_as_columns(name, archive[name], file))
    except (zipfile.BadZipFile, zlib.error, ValueError, OSError, EOFError) as error:
        if "pickle" in str(error):
            raise InputError(
                f"{file}: an array holds Python objects, which cannot be loaded safely. Save text "
                "with `array.astype(str)`."
            ) from None
        raise InputError(f"{file}: the archive is damaged or cut short ({error}).") from None
    lengths = {name: len(array) for name, array in columns.items() if array.ndim}
    if len(set(lengths.values())) > 1:
        sizes = {length: name for name, length in reversed(lengths.items())}
        listed = ", ".join(f"`{name}` has {length}" for length, name in sorted(sizes.items()))
        raise InputError(f"{file}: each array is a column and needs as many rows, but {listed}.")
    rows = max(lengths.values(), default=1)
    return [(name, _cells(np.broadcast_to(columns.pop(name), rows))) for name in list(columns)]


def _as_columns(name: str, array: NDArray[Any], file: str) -> Iterator[tuple[str, NDArray[Any]]]:
    """The columns that one array stands for, with their names."""
    if array.dtype.names:
        for field in array.dtype.names:
            yield from _as_columns(field, array[field], file)
    elif array.dtype.kind not in "biufSU":
        raise _unusable(file, name, array.dtype)
    elif array.ndim == 2 and (kind := folded(name).removesuffix("s")) in _WIDE:
        yield from ((f"{kind}_{index}", column) for index, column in enumerate(array.T))
    elif array.ndim <= 1 or array.shape[1:] == (1,):
        yield name, array.reshape(array.shape[:1])
    else:
        raise InputError(
            f"{file}: `{name}` has the shape {array.shape}, but a column has one value a row. "
            "Only `logits` and `features` may have more."
        )


def _unusable(file: str, name: str, kind: object) -> InputError:
    return InputError(
        f"{file}: `{name}` holds {kind}, not real numbers or text. Leave the column out."
    )


def _cells(array: NDArray[Any]) -> Cells:
    if array.dtype.kind not in "SU":
        return array

    def chunk(cells: list[Any]) -> pa.Array:
        try:
            return pa.array(cells, pa.string())
        except (UnicodeError, pa.ArrowInvalid):
            raw = (
                x if isinstance(x, bytes) else x.encode(errors="backslashreplace") for x in cells
            )
            return pa.array([x.decode(errors="backslashreplace") for x in raw], pa.string())

    starts = range(0, len(array), ROWS_AT_ONCE)
    chunks = [stripped(chunk(array[at : at + ROWS_AT_ONCE].tolist())) for at in starts]
    return pa.chunked_array(chunks, pa.string())


def read_parquet(stream: BinaryIO, file: str, advance: Advance, size: int) -> Columns:
    """The columns of a Parquet file, read one at a time to save memory."""
    from pyarrow import parquet

    columns: Columns = []
    unpacked = 0
    try:
        metadata = parquet.read_metadata(stream)
        source = parquet.ParquetFile(
            stream,
            metadata=metadata,
            read_dictionary=_checked_footer(metadata, file),
            buffer_size=1 << 20,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        # A data frame's index that has no name.
        fields = [one for one in source.schema_arrow if not one.name.startswith("__index_level_")]
        for field in fields if source.metadata.num_rows else ():
            wide = pa.types.is_nested(field.type)
            batches = source.iter_batches(
                256 if wide else ROWS_AT_ONCE, columns=[field.name], use_threads=False
            )
            parts = (batch.column(0) for batch in batches)
            if wide:
                matrix = _matrix(parts, field, source.metadata.num_rows, file)
                columns += _as_columns(field.name, matrix, file)
            else:
                packed = list(parts)
                unpacked += sum(map(_unpacked_size, packed))
                SizeLimit.UNPACKED.check(file, unpacked)
                columns.append((field.name, _flat(packed, field.name, file)))
                del packed
            advance(size / len(fields))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file}: the Parquet file is damaged or cut short ({error}).") from None
    return columns


def _checked_footer(metadata: Any, file: str) -> list[str]:
    """Holds a Parquet file to the limits, by what its footer says.

    Returns the columns of text that may be held as a dictionary alone. The footer does not tell
    their size, since one long text can stand in millions of rows.
    """
    check_shape(file, metadata.num_rows, metadata.num_columns)
    values, size, repeated = 0, 0, set()
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            values, size = values + chunk.num_values, size + chunk.total_uncompressed_size
            small = chunk.total_uncompressed_size < _DICTIONARY_BYTES + 4 * chunk.num_values
            if small and chunk.physical_type == "BYTE_ARRAY":
                repeated.add(chunk.path_in_schema)
    check_shape(file, metadata.num_rows, values // max(metadata.num_rows, 1))
    SizeLimit.UNPACKED.check(file, size)
    return sorted(repeated)


def _unpacked_size(part: pa.Array) -> int:
    """How many bytes a part of a column takes, once each row has its own copy of its text."""
    if pa.types.is_dictionary(part.type):
        with suppress(pa.ArrowNotImplementedError):
            return int(pc.sum(pc.binary_length(part.dictionary).take(part.indices)).as_py() or 0)
    return int(part.nbytes)


def _flat(parts: list[pa.Array], name: str, file: str) -> Cells:
    """A Parquet column with one value in each row. A null becomes a blank cell."""
    if pa.types.is_dictionary(parts[0].type):
        parts = [part.dictionary_decode() for part in parts]
    kind, whole = parts[0].type, not any(part.null_count for part in parts)
    counts = pa.types.is_integer(kind) or pa.types.is_boolean(kind)
    if pa.types.is_floating(kind) or (counts and whole):
        return pa.chunked_array(parts).to_numpy()
    try:
        texts = [part.cast(pa.string()) for part in parts]
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise _unusable(file, name, kind) from None
    if pa.types.is_boolean(kind):
        texts = list(map(pc.utf8_capitalize, texts))
    return stripped(pa.chunked_array(texts).fill_null(""))


def _matrix(parts: Iterator[pa.Array], field: pa.Field, rows: int, file: str) -> NDArray[Any]:
    """A Parquet column with a list of numbers in each row."""
    inner = getattr(field.type, "value_type", pa.null())
    if not (pa.types.is_floating(inner) or pa.types.is_integer(inner)):
        raise _unusable(file, field.name, field.type)
    matrix, done = None, 0
    for part in parts:
        widths = np.asarray(pc.list_value_length(part).fill_null(0))
        values = part.flatten().to_numpy(zero_copy_only=False)
        if matrix is None:
            matrix = np.empty((rows, widths[0]), np.result_type(np.float32, values.dtype))
        if (odd := widths != matrix.shape[1]).any():
            raise InputError(
                f"{file}, row {done + int(np.argmax(odd)) + 1}: `{field.name}` has "
                f"{widths[odd][0]} values here, but {matrix.shape[1]} in the first row."
            )
        matrix[done : done + len(part)] = values.reshape(len(part), matrix.shape[1])
        done += len(part)
    assert matrix is not None
    return matrix
