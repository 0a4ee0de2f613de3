"""Reads CSV and TSV files, as programs and spreadsheets save them, into columns of text.

pyarrow splits the text into cells. This module adds what it leaves open: which separator the file
uses, which row is the header, which rows are notes, and the line of each row for error messages.
A row is skipped only where it cannot be data, since a lost row could flatter a result.
"""

import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute as pc, csv

from safety_case.errors import InputError
from safety_case.files import Unreadable, as_utf8
from safety_case.limits import SizeLimit
from safety_case.names import folded, grouped
from safety_case.progress import Advance
from safety_case.values import number_readings

Lines = NDArray[np.int32]
"""The line of the file on which each row starts."""
Row = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""

BLOCK = 1 << 22
"""How many bytes are split into cells at a time."""

_SEPARATORS = "\t;,| "
_BYTES_SEARCHED, _LINES_SEARCHED, _ROWS_SEARCHED = 1_000_000, 1000, 100
_REPEATS_OF_DATA = 3
_LEFT_OPEN = "a quotation mark is left open, and swallows what follows it."
_SPACE = "\ufeff" + "".join(filter(str.isspace, map(chr, range(0x3001))))
_ASCII_SPACE = _SPACE.replace("\n", "").encode("ascii", "ignore")


@dataclass(frozen=True)
class _Header:
    separator: str
    cells: list[str]
    last_line: int


def stripped(cells: pa.Array) -> pa.Array:
    """The cells without white space at either end."""
    return pc.utf8_trim(cells, characters=_SPACE)


def not_a_table(file: str, what: str) -> InputError:
    return InputError(f"{file}: the file is {what}. Save the table as CSV, TSV, Parquet or `.npz`.")


def read_delimited(
    stream: BinaryIO, file: str, expect: Collection[str], advance: Advance
) -> tuple[list[tuple[str, pa.ChunkedArray]], Lines, str]:
    """The named columns of a text table, the line of each row, and the separator.

    `expect` names likely columns, and `advance` hears of the bytes read.
    """
    tables, lines, separators = zip(*delimited_parts(stream, file, expect, advance), strict=True)
    whole = pa.concat_tables(tables)
    columns = list(zip(whole.column_names, whole.columns, strict=True))
    return columns, np.concatenate(lines), separators[0]


def delimited_parts(
    stream: BinaryIO, file: str, expect: Collection[str], advance: Advance
) -> Iterator[tuple[pa.Table, Lines, str]]:
    """What `read_delimited` gives, a block at a time, so that UTF-8 is never held whole."""
    if not _is_streamable(stream):
        stream = io.BytesIO(_decoded(stream, file))
    stream.seek(0)
    start = as_utf8(stream.read(_BYTES_SEARCHED) + stream.readline())
    first_line = start.partition(b"\n")[0]
    SizeLimit.COLUMNS.check(file, 1 + max(map(first_line.count, _SEPARATORS.encode())))
    header = _find_header(start[:_BYTES_SEARCHED].decode(errors="ignore"), file, expect)
    names = _headings(header.cells)
    # A column without a name is a data frame's index, or a spreadsheet's margin.
    named = [at for at, name in enumerate(names) if name]
    width, count, last_line, short = len(names), 0, 0, []
    for table, plain_lines, others in _blocks(stream, header, file):
        advance(BLOCK)
        kept = []
        for line, cells in others:
            _refuse_swallowed_rows(cells, header.separator, f"{file}:{line}")
            if any(cells) and not _is_comment(cells, width):
                if len(cells) < width:
                    short.append(line)
                cells = _fitted(cells, header, f"{file}:{line}")
                if cells != header.cells:
                    kept.append((line, cells))
        if kept:
            kept_lines, rows = zip(*kept, strict=True)
            table = pa.concat_tables(
                [table, pa.table(list(map(list, zip(*rows, strict=True))), schema=table.schema)]
            )
            plain_lines = np.append(plain_lines, np.array(kept_lines, np.int32))
            table = table.take(np.argsort(plain_lines))
        count, last_line = count + len(plain_lines), plain_lines.max(initial=last_line)
        yield table.rename_columns(names).select(named), np.sort(plain_lines), header.separator
    stream.seek(max(stream.seek(0, io.SEEK_END) - _BYTES_SEARCHED, 0))
    is_ended = stream.read().rstrip(b"\x1a").endswith((b"\r", b"\n"))
    if count > 1 and short == [last_line] and not is_ended:
        raise InputError(f"{file}:{last_line}: the file ends within this row. Was it cut short?")


def _is_streamable(stream: BinaryIO) -> bool:
    """Whether all of it is UTF-8 that can be cut at line feeds.

    Any other encoding is told from the whole text, or one name could be read in two ways.
    """
    stream.seek(0)
    if b"\n" not in stream.read(_BYTES_SEARCHED):
        return False
    stream.seek(0)
    try:
        while block := stream.read(BLOCK) + stream.readline():
            if b"\0" in block:
                return False
            if not block.isascii():
                block.decode()
    except UnicodeDecodeError:
        return False
    return True


def _decoded(stream: BinaryIO, file: str) -> bytes:
    SizeLimit.TEXT_FILE.check(file, stream.seek(0, io.SEEK_END))
    stream.seek(0)
    try:
        text = as_utf8(stream.read())
    except Unreadable as error:
        raise InputError(f"{file}:{error.line}: {error}") from None
    if b"\0" in text:
        raise not_a_table(file, "damaged, or not text")
    return text


def _blocks(
    stream: BinaryIO, header: _Header, file: str
) -> Iterator[tuple[pa.Table, Lines, list[Row]]]:
    """Splits the text below the header, in blocks that end where a row does."""
    stream.seek(0)
    # A lone carriage return ends a line too, so these lines may reach beyond the header.
    start = as_utf8(b"".join(itertools.islice(stream, header.last_line)))
    block = b"".join(start.split(b"\n", header.last_line)[header.last_line :])
    line = header.last_line + 1
    while True:
        wanted = max(BLOCK, len(block))
        more = stream.read(wanted) + stream.readline()
        block += as_utf8(more)
        at_end = len(more) < wanted
        # The blank line that is added shows as a row, unless an open quotation takes it in.
        text = block.removesuffix(b"\n") + b"\n\n"
        table, lines, others = _split(text, header.separator, header.cells, line)
        last_line, _ = others.pop()
        is_closed = last_line == line + text.count(b"\n") - 1
        if is_closed or at_end:
            yield table, lines, others
            block, line = b"", last_line
        if at_end and not is_closed:
            raise InputError(f"{file}:{last_line}: {_LEFT_OPEN}")
        if at_end:
            return


def _split(
    text: bytes, separator: str, header: list[str], first_line: int
) -> tuple[pa.Table, Lines, list[Row]]:
    """The rows that are plainly data, their lines, and all other rows in order.

    The others have another width than the header, span several lines, or start as a blank row, a
    comment or a second header would. There are usually few, so they are judged one by one.
    """
    if separator == " " or (b'"' in text and b' "' in text):
        # pyarrow would take a space at the start of a cell for part of it, or for another cell.
        cell_start = rf'(?m)(?:^|(?<={re.escape(separator)})) *("(?:[^"]|"")*+"?)?'
        text = re.sub(cell_start.encode(), rb"\1", text)
    table, misfits = _parse(text, separator, len(header))
    fits = np.ones(len(table) + len(misfits), np.bool_)
    fits[[row.number - 1 for row in misfits]] = False
    breaks = np.zeros(len(fits), np.int32)
    if text.count(b"\n") > len(fits):
        breaks[fits] = sum(pc.count_substring(cells, "\n").to_numpy() for cells in table.columns)
        breaks[~fits] = [row.text.count("\n") for row in misfits]
    lines = (first_line + np.arange(len(fits)) + np.cumsum(breaks) - breaks).astype(np.int32)

    first = stripped(table[0])
    odd_start = pc.or_(pc.is_in(first, pa.array(["", header[0]])), pc.starts_with(first, "#"))
    doubtful = odd_start.to_numpy() | (breaks[fits] > 0)
    others = _as_rows(table.filter(doubtful), lines[fits][doubtful])
    for width, alike in grouped(misfits, lambda row: row.actual_columns).items():
        again, _ = _parse("".join(f"\n{row.text}" for row in alike).encode(), separator, width)
        others += _as_rows(again[1:], lines[[row.number - 1 for row in alike]])
    for _, cells in others:
        # NumPy's `savetxt` writes the header as a comment.
        if separator == " " and cells[0] == "#":
            del cells[0]
    plain = table.filter(~doubtful)
    if not text.isascii() or any(space in text for space in _ASCII_SPACE):
        plain = pa.table(list(map(stripped, plain.columns)), schema=table.schema)
    return plain, lines[fits][~doubtful], sorted(others)


def _parse(text: bytes, separator: str, width: int) -> tuple[pa.Table, list[csv.InvalidRow]]:
    """The rows that have `width` cells, blank lines among them, and pyarrow's notes on the rest."""
    names, misfits = list(map(str, range(width))), []

    def put_aside(row: csv.InvalidRow) -> str:
        misfits.append(row)
        return "skip"

    table = csv.read_csv(
        pa.BufferReader(text),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 4),
        csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=put_aside,
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    return table, misfits


def _as_rows(table: pa.Table, lines: Lines) -> list[Row]:
    rows = zip(*(cells.to_pylist() for cells in table.columns), strict=True)
    numbered = zip(lines.tolist(), rows, strict=True)
    return [(line, [cell.strip(_SPACE) for cell in cells]) for line, cells in numbered]


def _refuse_swallowed_rows(cells: list[str], separator: str, place: str) -> None:
    """A stray quotation mark would fold the rows after it into one cell, and so drop them."""
    further_lines = (text for cell in cells for text in cell.split("\n")[1:])
    if any(text.count(separator) >= max(len(cells) - 1, 1) for text in further_lines):
        raise InputError(f"{place}: {_LEFT_OPEN}")


def _is_comment(cells: list[str], width: int) -> bool:
    """A sample may be called `#12`, so the sign alone does not make a comment."""
    if any(cells[1:]):
        return cells[0].startswith("# ") and len(cells) != width
    return cells[0].startswith("#")


def _fitted(cells: list[str], header: _Header, place: str) -> list[str]:
    """A row with blank cells added or dropped at its end, to the width of the header."""
    width = len(header.cells)
    if any(cells[width:]):
        hint = " Are there decimal commas? Separate with `;`, or put such cells in quotes."
        raise InputError(
            f"{place}: this row has {len(cells)} cells, but the header names {width} columns."
            + (hint if header.separator == "," else "")
        )
    if len(cells) == 1 < width:
        raise InputError(
            f"{place}: `{cells[0][:60]}` is not a row of the {width} columns. Remove it if it is "
            "a note; otherwise the file is cut short, or mixes separators."
        )
    return cells[:width] + [""] * (width - len(cells))


def _find_header(start: str, file: str, expect: Collection[str]) -> _Header:
    """Tries each separator on the start of the text, and takes the one that explains it best."""
    separators = _SEPARATORS
    if declared := re.match(r'(?i)"?sep=([\t !#-~])"?[^\w\n]*\n', start):
        separators, start = declared[1], start[declared.end() - 1 :]
    searched = "\n".join(start.split("\n", _LINES_SEARCHED)[:_LINES_SEARCHED]).encode() + b"\n\n"
    every_row, filled_rows = {}, {}
    for mark in dict.fromkeys(_SEPARATORS + separators):
        table, lines, others = _split(searched, mark, [""], 1)
        every_row[mark] = sorted(_as_rows(table, lines) + others)
        filled = ((line, _trimmed(cells)) for line, cells in every_row[mark] if any(cells))
        filled_rows[mark] = list(itertools.islice(filled, _ROWS_SEARCHED))

    wanted = set(map(folded, expect))
    fits = {mark: _best_header(filled_rows[mark], mark, wanted) for mark in separators}
    separator = max(fits, key=lambda mark: fits[mark][0])
    if not filled_rows[separator]:
        raise InputError(f"{file}: the table is empty.")
    line, cells = filled_rows[separator][fits[separator][1]]
    for at, row in every_row[separator]:
        if at <= line:
            _refuse_swallowed_rows(row, separator, f"{file}:{at}")
    if line > 1:
        below = {_kinds(row) for at, row in filled_rows[separator] if at > line}
        headings = (wanted | set(map(folded, cells))) - {""}
        for mark, rows in filled_rows.items():
            above = [(at, row) for at, row in rows if at < line and len(row) > 1]
            if found := _first_data_line(start, mark, above, below, headings):
                raise InputError(
                    f"{file}:{found}: this row looks like data, but it stands above the header on "
                    f"line {line}. Were two tables joined? Give them the same columns under "
                    "one header, or start a note with `#`."
                )
    later_lines = [at for at, _ in every_row[separator] if at > line]
    if not later_lines:
        raise InputError(f"{file}:{line}: {_LEFT_OPEN}")
    return _Header(separator, cells, later_lines[0] - 1)


def _best_header(
    rows: list[Row], separator: str, wanted: set[str]
) -> tuple[tuple[float, ...], int]:
    """How well a separator explains the first rows, and which of them is then the header."""
    if not rows:
        return (0, False, 0), 0
    widths = [len(cells) for _, cells in rows]
    usual, count = max(Counter(widths).items(), key=lambda item: (item[1], item[0]))
    hits = [len(wanted.intersection(map(folded, _headings(cells)))) for _, cells in rows]
    # Notes above the header are narrower than the data, even where they hold an expected word.
    best = max(range(len(rows)), key=lambda i: (widths[i] >= usual, hits[i], -i))
    if not hits[best] and max(hits) > 1:
        best = hits.index(max(hits))
    splits = usual > 1 and (separator != " " or hits[best] > 1)
    if separator == " " and not splits:
        return (-1, False, 0), 0
    return (hits[best], splits, count / len(rows)), best


def _first_data_line(
    text: str, separator: str, above: list[Row], below: set[tuple[bool, ...]], headings: set[str]
) -> int | None:
    """The line of the first row above the header that is part of a table, and so no note.

    `below` has the patterns of numbers and text in the rows under the header.
    """
    lines = text.split("\n")
    words: Counter[object] = Counter()
    for (_, before), (line, cells) in itertools.pairwise([(0, [""]), *above]):
        if lines[line - 1].lstrip().startswith("#"):
            continue
        kinds = _kinds(cells)
        headed = len(headings.intersection(map(folded, _headings(before)))) > 1
        if headed and len(before) == len(cells):
            return line
        if not any(kinds):
            continue
        # A lone pair such as `epochs, 100` is a note, whatever the columns below hold.
        lone = kinds == (False, True) and f"\n{text}".count(f"\n{cells[0]}{separator}") < 2
        like_data = any(one[: len(kinds)] == kinds for one in below)
        # Notes do not repeat themselves, as the name of a data set does.
        words.update((kinds, at, cell) for at, cell in enumerate(cells) if not kinds[at])
        if (like_data and not lone and separator != " ") or _REPEATS_OF_DATA in words.values():
            return line
    return None


def _trimmed(cells: list[str]) -> list[str]:
    """A row without the blank cells at its end."""
    return cells[: max(at for at, cell in enumerate(cells, start=1) if cell)]


def _kinds(cells: list[str]) -> tuple[bool, ...]:
    """Whether each cell holds a number."""
    return tuple(bool(number_readings(cell)) for cell in cells)


def _headings(cells: list[str]) -> list[str]:
    # NumPy's `savetxt` writes the header as a comment.
    return [cells[0].removeprefix("# "), *cells[1:]]
