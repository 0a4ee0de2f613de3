"""The text of a table's cells: numbers in either notation, and the signs for none."""

import math
import re
from collections.abc import Iterable
from typing import Literal

DecimalMark = Literal[".", ","]

# Not NFKC, which would turn 10² into 102.
_PLAIN_CHARACTERS = str.maketrans(
    "−\xa0\u202f\u2009０１２３４５６７８９．－＋％", "-   0123456789.-+%"
)
_MISSING = frozenset({"", "-", "–", "—", "na", "n/a", "nan", "null", "none", "<na>"})
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]?")
_EITHER = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}%?")
_PLAIN = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|[-+]?(inf|infinity|nan)")
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9][0-9]{0,2}([, '’][0-9]{3})+(\.[0-9]*)?"),
    ",": re.compile(r"[-+]?[1-9][0-9]{0,2}([. '’][0-9]{3})+(,[0-9]*)?"),
}


def read_cell(cell: str, mark: DecimalMark) -> float | None:
    """NaN for a cell that is blank or says that it has no value; None for other text."""
    if mark == "." and "_" not in cell:
        try:
            return float(cell)
        except ValueError:
            pass
    text = cell.translate(_PLAIN_CHARACTERS).removeprefix("'").lower()
    if text in _MISSING or _SPREADSHEET_ERROR.fullmatch(cell):
        return math.nan
    number = text.removesuffix("%").strip()
    if _GROUPED[mark].fullmatch(number):
        number = re.sub(rf"[^-+0-9{mark}]", "", number)
    if mark == ",":
        if "." in number:
            return None
        number = number.replace(",", ".")
    if not _PLAIN.fullmatch(number):
        return None
    if text.endswith("%"):
        # Dividing by 100 would not give the same float as typing the fraction.
        return float(f"{number}e-2") if number[-1].isdigit() and "e" not in number else None
    return float(number)


def fits_both_marks(cell: str) -> bool:
    """Whether it is like `1,234`: a decimal number in one notation, thousands in the other."""
    return _EITHER.fullmatch(cell.replace("−", "-")) is not None


def evident_mark(cells: Iterable[str]) -> DecimalMark | None:
    """The decimal mark of the first cell that can be read in only one way."""
    for cell in cells:
        if "," in cell or "." in cell:
            with_point = read_cell(cell, ".") is not None
            with_comma = read_cell(cell, ",") is not None
            if with_point != with_comma:
                return "." if with_point else ","
    return None
