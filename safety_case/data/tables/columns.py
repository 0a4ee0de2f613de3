"""How a column is held: in pieces, each of stripped text or of numbers."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute as pc

from safety_case.data.tables.cells import DecimalMark

Pieces = list[Any]
"""Each is a pyarrow array of strings without nulls, or a NumPy array of numbers."""

ROWS_AT_ONCE = 1 << 16
_SPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))


def stripped(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim(cells, characters=_SPACE)


def plain_numbers(cells: pa.Array, mark: DecimalMark) -> NDArray[np.float64] | None:
    """None if any cell needs more than the plainest reading."""
    if mark == ",":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    try:
        values = np.asarray(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
    # pyarrow takes more than `nan` for NaN.
    odd = np.isnan(values).any() and pc.any(pc.match_substring(cells, "(")).as_py()
    return None if odd else values


def as_text(piece: Any) -> pa.Array:
    if not isinstance(piece, np.ndarray):
        return piece
    if piece.dtype.kind in "iu":
        return pa.array(piece.astype(piece.dtype.newbyteorder("="))).cast(pa.string())
    values, which = np.unique(piece, return_inverse=True)
    cells = ["" if x != x else str(x).removesuffix(".0") for x in values.tolist()]
    return pa.array(cells, pa.string()).take(which)


def has_text(pieces: Pieces) -> bool:
    return not all(isinstance(piece, np.ndarray) for piece in pieces)
