"""Reads a text table a block at a time: a regular block with pyarrow, any other row by row."""

import codecs
import io
import itertools
from collections.abc import Callable, Collection, Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute as pc
from pyarrow import csv

from safety_case.data.tables.cells import evident_mark
from safety_case.data.tables.columns import Pieces, plain_numbers, stripped
from safety_case.data.tables.text.header import CHARACTERS_SEARCHED, Header, header_of
from safety_case.data.tables.text.rows import fitted, is_comment, parsed_rows
from safety_case.errors import InputError
from safety_case.progress import Advance
from safety_case.values.encoding import Unreadable, decode

BLOCK = 1 << 22
_CELLS_SAMPLED = 1000
_ASCII_SPACE = b" \t\v\f\x1c\x1d\x1e\x1f"

Lines = NDArray[np.int32]
Numeric = Callable[[list[str]], Collection[str]]


class NotText(Exception):
    pass


def read_delimited(
    stream: BinaryIO,
    file: str,
    expect: Collection[str],
    numeric: Numeric,
    advance: Advance,
) -> tuple[list[tuple[str, Pieces]], Lines, str]:
    """The named columns, the line on which each row starts, and the separator."""
    stream = _as_utf8(stream, file)
    origin = stream.tell()
    start = stream.read(CHARACTERS_SEARCHED).decode(errors="ignore").replace("\r\n", "\n")
    header = header_of(start, file, expect)
    stream.seek(origin)
    for _ in range(header.last_line):
        stream.readline()
    body = _Body(stream, header, file)
    columns: list[Pieces] = [[] for _ in header.cells]
    # Text takes several times the room of numbers, so it is let go at once where that is safe.
    settled: list[bool] = []
    chosen = set(numeric(header.names))
    lines = [np.empty(0, np.int32)]
    for pieces, numbers, size in body.blocks():
        settled = settled or [
            name in chosen and evident_mark(c.as_py() for c in piece[:_CELLS_SAMPLED]) == "."
            for name, piece in zip(header.names, pieces, strict=True)
        ]
        for column, piece, early in zip(columns, pieces, settled, strict=True):
            values = plain_numbers(piece, ".") if early else None
            column.append(piece if values is None else values)
        lines.append(numbers)
        advance(size)
    every = np.concatenate(lines)
    stream.seek(-1, io.SEEK_END)
    if len(every) > 1 and body.short == [every[-1]] and stream.read(1) != b"\n":
        raise InputError(f"{file}:{every[-1]}: the file ends within this row. Was it cut short?")
    # A column without a name is a data frame's index, or a spreadsheet's margin.
    named = [(name, cells) for name, cells in zip(header.names, columns, strict=True) if name]
    return named, every, header.separator


def _blocks(stream: BinaryIO) -> Iterator[bytes]:
    while block := stream.read(BLOCK):
        yield block if block.endswith(b"\n") else block + stream.readline()


def _as_utf8(stream: BinaryIO, file: str) -> BinaryIO:
    """The stream itself, past any byte-order mark, where it needs no more decoding."""
    stream.seek(0)
    start = len(codecs.BOM_UTF8) * (stream.read(3) == codecs.BOM_UTF8)
    stream.seek(start)
    if all(map(_is_plain, _blocks(stream))):
        stream.seek(start)
        return stream
    stream.seek(0)
    try:
        text = decode(stream.read())
    except Unreadable as error:
        raise InputError(f"{file}:{error.line}: {error}") from None
    if "\0" in text:
        raise NotText
    return io.BytesIO(text.encode())


def _is_plain(block: bytes) -> bool:
    if b"\0" in block or b"\x1a" in block or block.startswith(codecs.BOM_UTF8):
        return False
    try:
        block.isascii() or block.decode()
    except UnicodeDecodeError:
        return False
    codes = np.frombuffer(block + b"\0" if block.endswith(b"\r") else block, np.uint8)
    return b"\r" not in block or bool((codes[np.flatnonzero(codes == 13) + 1] == 10).all())


class _Body:
    def __init__(self, stream: BinaryIO, header: Header, file: str) -> None:
        self._stream, self._header, self._file = stream, header, file
        self._line = header.last_line + 1
        self.short: list[int] = []
        """The first two lines that have too few cells."""

    def blocks(self) -> Iterator[tuple[list[pa.Array], Lines, int]]:
        """Each block's cells by column, its rows' lines, and its size."""
        for block in _blocks(self._stream):
            count = int(np.count_nonzero(np.frombuffer(block, np.uint8) == 10))
            count += not block.endswith(b"\n")
            if (pieces := self._regular(block, count)) is not None:
                lines = np.arange(self._line, self._line + count, dtype=np.int32)
                self._line += count
            else:
                pieces, lines = self._row_by_row(block, count)
            if len(lines):
                yield pieces, lines, len(block)

    def _regular(self, block: bytes, count: int) -> list[pa.Array] | None:
        """None unless each line is one whole row of data, which both readers would read alike."""
        separator, heading = self._header.separator, self._header.cells[0]
        spaced = any(space in block for space in _ASCII_SPACE if chr(space) != separator)
        if (b'"' in block and b' "' in block) or (separator == " " and b"  " in block):
            return None
        if not separator.isascii() or separator == '"' or block.startswith(codecs.BOM_UTF8):
            return None
        names = [str(number) for number in range(len(self._header.cells))]
        try:
            table = csv.read_csv(
                pa.BufferReader(block if block.endswith(b"\n") else block + b"\n"),
                csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 2),
                csv.ParseOptions(delimiter=separator, newlines_in_values=True),
                csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
        # A quotation mark that is left open takes in the last line's end.
        if len(table) != count or "\n" in table.columns[-1][-1].as_py():
            return None
        pieces = [one.chunk(0) if one.num_chunks == 1 else one.combine_chunks() for one in table]
        if spaced or b'"' in block or not block.isascii():
            pieces = list(map(stripped, pieces))
        # Blank rows, comments and repeated headers show in the first cell.
        first = pieces[0]
        signs = pc.equal(first, ""), pc.equal(first, heading), pc.starts_with(first, "#")
        return None if any(pc.any(sign).as_py() for sign in signs) else pieces

    def _row_by_row(self, block: bytes, count: int) -> tuple[list[pa.Array], Lines]:
        header, first = self._header, self._line
        width = len(header.cells)

        def texts() -> Iterator[str]:
            # A quoted cell may run on beyond the block.
            for line in itertools.chain(io.BytesIO(block), iter(self._stream.readline, b"")):
                self._line += 1
                yield line.decode().replace("\r\n", "\n")

        rows, lines = [], []
        for line, cells in parsed_rows(texts(), header.separator, self._file, first):
            if any(cells) and not is_comment(cells, width):
                if len(cells) < width:
                    self.short = [*self.short, line][:2]
                if len(cells) != width:
                    cells = fitted(cells, width, header.separator, f"{self._file}:{line}")
                if cells != header.cells:
                    rows.append(cells)
                    lines.append(line)
            if self._line >= first + count:
                break
        pieces = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
        return pieces, np.array(lines, np.int32)
