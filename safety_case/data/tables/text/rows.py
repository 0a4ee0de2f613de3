"""Reads the rows of a text table one at a time, and says what is wrong with one."""

import csv
from collections.abc import Iterable, Iterator

from safety_case.errors import InputError

Row = tuple[int, list[str]]
"""The line on which it starts, and its cells."""


def parsed_rows(lines: Iterable[str], separator: str, file: str, first: int = 1) -> Iterator[Row]:
    """Blank rows too. `first` is the number of the first line."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = first
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if first + reader.line_num > line + 1:
                _refuse_open_quote(cells, separator, f"{file}:{line}")
            if separator == " " and cells[:1] == ["#"]:
                del cells[0]
            yield line, cells
            line = first + reader.line_num
    except csv.Error as error:
        raise InputError(f"{file}:{line}: {error}. Is a quotation mark left open?") from None


def _refuse_open_quote(cells: list[str], separator: str, place: str) -> None:
    """A stray quotation mark would fold the rows after it into one cell, and so drop them."""
    least = max(len(cells) - 1, 1)
    for cell in cells:
        if any(line.count(separator) >= least for line in cell.split("\n")[1:]):
            raise InputError(f"{place}: a quotation mark is left open, and swallows later rows.")


def is_comment(cells: list[str], width: int) -> bool:
    """A sample may be called `#12`, so the sign alone does not make a comment."""
    if any(cells[1:]):
        return cells[0].startswith("# ") and len(cells) != width
    return cells[0].startswith("#")


def fitted(cells: list[str], width: int, separator: str, place: str) -> list[str]:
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
