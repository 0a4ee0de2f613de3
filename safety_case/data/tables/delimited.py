"""Finds the separator and the header of a text table, and reads its rows."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress

from safety_case.errors import InputError
from safety_case.names import folded

_SEPARATORS = "\t;,| "
_ROWS_SEARCHED = 100
_RUN = 3
_CHARACTERS_SEARCHED = 1_000_000

_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)? ?%?")

_Row = tuple[int, list[str]]


Columns = list[tuple[str, list[str]]]


def read_delimited(text: str, file: str, expect: Collection[str]) -> tuple[Columns, list[int], str]:
    """The named columns, the line on which each row starts, and the separator."""
    separators = _SEPARATORS
    if declared := re.match(r'(?i)"?sep=(.)"?[^\w\n]*\n', text):
        separators, text = declared[1], text[declared.end() - 1 :]
    wanted = {folded(name) for name in expect}
    start = text[:_CHARACTERS_SEARCHED]
    found = {mark: _find_header(start, mark, wanted) for mark in separators}
    separator = max(found, key=lambda mark: found[mark][0])
    header_line = found[separator][1]
    rows = itertools.dropwhile(lambda row: row[0] < header_line, _rows(text, separator, file))
    _, header = next(rows, (0, []))
    if not header:
        raise InputError(f"{file}: the table is empty.")
    _refuse_data_above(start, header_line, separator, header, wanted, file)
    while not header[-1]:
        header.pop()
    names = _names(header)
    columns: list[list[str]] = [[] for _ in names]
    lines: list[int] = []
    short = []
    # Most cells repeat, and a study has millions: one string for each saves most of the memory.
    seen: dict[str, str] = {}
    for line, cells in rows:
        if len(cells) != len(names) or cells[0].startswith("#"):
            if _is_comment(cells, len(names)):
                continue
            if len(cells) < len(names):
                short.append(line)
            cells = _fitted(cells, len(names), separator, f"{file}:{line}")
        if cells != header:
            lines.append(line)
            for column, cell in zip(columns, cells, strict=True):
                column.append(seen.setdefault(cell, cell))
    if len(lines) > 1 and short == lines[-1:] and not text.endswith("\n"):
        raise InputError(f"{file}:{lines[-1]}: the file ends within this row. Was it cut short?")
    # A column without a name is a data frame's index, or a spreadsheet's margin.
    named = [(name, cells) for name, cells in zip(names, columns, strict=True) if name]
    return named, lines, separator


def _refuse_data_above(
    text: str, header_line: int, separator: str, header: list[str], wanted: set[str], file: str
) -> None:
    """Rows above the header are taken for notes, so none of them may be part of a table."""
    headings = (wanted | set(map(folded, header))) - {""}
    below = [cells for line, cells in _first_rows(text, separator) if line > header_line]
    kinds = {_kinds(cells)[:width] for cells in below for width in range(2, len(cells) + 1)}
    lines = text.split("\n")
    for mark in _SEPARATORS if header_line > 1 else ():
        above = [row for row in _first_rows(text, mark) if row[0] < header_line and any(row[1][1:])]
        words: Counter[object] = Counter()
        for (_, before), (line, cells) in itertools.pairwise([(0, [""]), *above]):
            if lines[line - 1].lstrip().startswith("#"):
                continue
            kind = _kinds(cells)
            headed = len(headings.intersection(map(folded, _names(before)))) > 1
            # A lone pair such as `epochs, 100` is a note, whatever the columns below hold.
            lone = kind == (False, True) and f"\n{text}".count(f"\n{cells[0]}{mark}") < 2
            # Notes do not repeat themselves, as the name of a data set does.
            texts = [(kind, at, cells[at]) for at, number in enumerate(kind) if not number]
            words.update(texts if any(kind) else ())
            numeric = any(kind) and kind in kinds and not lone and mark != " "
            if numeric or (headed and len(before) == len(cells)) or _RUN in words.values():
                raise InputError(
                    f"{file}:{line}: this row looks like data, but it stands above the header on "
                    f"line {header_line}. Were two tables joined? Give them the same columns under "
                    "one header, or start a note with `#`."
                )


def _kinds(cells: list[str]) -> tuple[bool, ...]:
    """Which of the cells hold numbers, up to the last that holds anything."""
    width = max(at for at, cell in enumerate(cells, start=1) if cell)
    return tuple(_NUMBER.fullmatch(cell) is not None for cell in cells[:width])


def _first_rows(text: str, separator: str) -> list[_Row]:
    rows: list[_Row] = []
    # A fault is reported when the table is read, should this separator win.
    with suppress(InputError):
        rows.extend(itertools.islice(_rows(text, separator, ""), _ROWS_SEARCHED))
    return rows


def _is_comment(cells: list[str], width: int) -> bool:
    """A sample may be called `#12`, so the sign alone does not make a comment."""
    if any(cells[1:]):
        return cells[0].startswith("# ") and len(cells) != width
    return cells[0].startswith("#")


def _names(header: list[str]) -> list[str]:
    # NumPy's `savetxt` writes the header as a comment.
    return [header[0].removeprefix("# "), *header[1:]]


def _rows(text: str, separator: str, file: str) -> Iterator[_Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if reader.line_num > line:
                _refuse_open_quote(cells, separator, f"{file}:{line}")
            if separator == " " and cells[:1] == ["#"]:
                del cells[0]
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{file}:{line}: {error}. Is a quotation mark left open?") from None


def _refuse_open_quote(cells: list[str], separator: str, place: str) -> None:
    """A stray quotation mark would fold the rows after it into one cell, and so drop them."""
    least = max(len(cells) - 1, 1)
    for cell in cells:
        if any(line.count(separator) >= least for line in cell.split("\n")[1:]):
            raise InputError(f"{place}: a quotation mark is left open, and swallows later rows.")


def _find_header(text: str, separator: str, wanted: set[str]) -> tuple[tuple[float, ...], int]:
    """How well this separator explains the text, and the line of the header that it gives."""
    if not (rows := _first_rows(text, separator)):
        return (0, False, 0), 1
    widths = [len(_kinds(cells)) for _, cells in rows]
    usual, count = max(Counter(widths).items(), key=lambda item: (item[1], item[0]))
    hits = [len(wanted.intersection(map(folded, _names(cells)))) for _, cells in rows]
    # Notes above the header are narrower than the data, even where they hold an expected word.
    best = max(range(len(rows)), key=lambda i: (widths[i] >= usual, hits[i], -i))
    if not hits[best] and max(hits) > 1:
        best = hits.index(max(hits))
    splits = usual > 1 and (separator != " " or hits[best] > 1)
    if separator == " " and not splits:
        return (-1, False, 0), 1
    return (hits[best], splits, count / len(rows)), rows[best][0]


def _fitted(cells: list[str], width: int, separator: str, place: str) -> list[str]:
    if any(cells[width:]):
        hint = " Are there decimal commas? Separate with `;`, or put such cells in quotes."
        raise InputError(
            f"{place}: this row has {len(cells)} cells, but the header names {width} columns."
            + (hint if separator == "," else "")
        )
    if len(cells) == 1 < width:
        raise InputError(
            f"{place}: `{cells[0][:60]}` is not a row of the {width} columns. Remove it if it is "
            "a note; otherwise the file is cut short, or mixes separators."
        )
    return cells[:width] + [""] * (width - len(cells))
