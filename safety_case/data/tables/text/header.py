"""Finds the separator and the header of a text table."""

import io
import itertools
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from safety_case.data.tables.text.rows import Row, parsed_rows
from safety_case.errors import InputError
from safety_case.names import folded

CHARACTERS_SEARCHED = 1_000_000
_SEPARATORS = "\t;,| "
_ROWS_SEARCHED = 100
_RUN = 3

_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)? ?%?")


@dataclass(frozen=True)
class Header:
    separator: str
    cells: list[str]
    last_line: int

    @property
    def names(self) -> list[str]:
        return _names(self.cells)


def header_of(start: str, file: str, expect: Collection[str]) -> Header:
    """`start` is the beginning of the text."""
    separators = _SEPARATORS
    if declared := re.match(r'(?i)"?sep=(.)"?[^\w\n]*\n', start):
        separators, start = declared[1], start[declared.end() - 1 :]
    wanted = {folded(name) for name in expect}
    found = {mark: _find_header(start, mark, wanted) for mark in separators}
    separator = max(found, key=lambda mark: found[mark][0])
    line, stream = found[separator][1], io.StringIO(start)
    rows = parsed_rows(stream, separator, file)
    if not (cells := next((cells for at, cells in rows if at >= line and any(cells)), None)):
        raise InputError(f"{file}: the table is empty.")
    _refuse_data_above(start, line, separator, cells, wanted, file)
    while not cells[-1]:
        cells.pop()
    return Header(separator, cells, start.count("\n", 0, stream.tell() - 1) + 1)


def _refuse_data_above(
    text: str, header_line: int, separator: str, header: list[str], wanted: set[str], file: str
) -> None:
    """Rows above the header are taken for notes, so none of them may be part of a table."""
    headings = (wanted | set(map(folded, header))) - {""}
    if header_line == 1:
        return
    below = {_kinds(cells) for line, cells in _first_rows(text, separator) if line > header_line}
    lines = text.split("\n")
    for mark in _SEPARATORS:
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
            like_data = any(one[: len(kind)] == kind for one in below)
            numeric = any(kind) and like_data and not lone and mark != " "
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


def _first_rows(text: str, separator: str) -> list[Row]:
    rows: list[Row] = []
    # A fault is reported when the table is read, should this separator win.
    with suppress(InputError):
        every = parsed_rows(io.StringIO(text), separator, "")
        rows.extend(itertools.islice((row for row in every if any(row[1])), _ROWS_SEARCHED))
    return rows


def _names(header: list[str]) -> list[str]:
    # NumPy's `savetxt` writes the header as a comment.
    return [header[0].removeprefix("# "), *header[1:]]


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
