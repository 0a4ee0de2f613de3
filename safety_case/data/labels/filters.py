"""Leaves samples out by their value in a column, and keeps an account of them."""

import re
from collections.abc import Collection
from dataclasses import replace
from difflib import SequenceMatcher

import numpy as np

from safety_case.data.records import LeftOut, Mask, Names
from safety_case.data.sources.listing import Listing
from safety_case.errors import InputError
from safety_case.names import folded
from safety_case.phrases import counted

_DECIMAL = re.compile(r"[+-]?[0-9]*[.,]?[0-9]+")
_ALIKE = 0.8
_MOST_COMPARED = 200_000


def filtered(
    listing: Listing, kept: Mask, option: str, values: Names, wanted: Collection[str] = ()
) -> Listing:
    """The samples under `kept`. Refuses to drop another spelling of a value that is `wanted`."""
    dropped, counts = np.unique(values[~kept], return_counts=True)
    spellings = {_spelling(value): value for value in wanted}
    compared = wanted if len(wanted) * len(dropped) <= _MOST_COMPARED else ()
    notes = []
    for value, count in zip(dropped.tolist(), counts.tolist(), strict=True):
        if (twin := spellings.get(_spelling(value))) is not None:
            raise InputError(
                f"`{option}` asks for `{twin}`, and would drop {counted(count, 'sample')} with "
                f"`{value}`, which looks like another spelling of it. Give them one spelling."
            )
        like = next((one for one in compared if _resembles(value, one)), None)
        notes.append(LeftOut(option, value, count, like))
    return replace(listing.take(kept), left_out=(*listing.left_out, *notes))


def _spelling(value: str) -> object:
    """The same for `Heavy rain` and `heavy_rain`, but not for `fog_1.5` and `fog_15`."""
    # Single letters are classes of their own in either case.
    word = len(folded(value)) > 1 and not _DECIMAL.fullmatch(value)
    return (folded(value), _digits(value)) if word else value


def _digits(value: str) -> tuple[str, ...]:
    return tuple(re.findall(r"(?:(?<![^\W_])-)?[0-9]+", value))


def _resembles(value: str, wanted: str) -> bool:
    """As a slip of the pen or a finer name would. Another number is another thing."""
    if _DECIMAL.fullmatch(value) and _DECIMAL.fullmatch(wanted):
        return float(value.replace(",", ".")) == float(wanted.replace(",", "."))
    one, other = folded(value), folded(wanted)
    if _digits(value) != _digits(wanted) or min(len(one), len(other)) < 3:
        return False
    if other in map(folded, re.split(r"[\W_]+", value)) or sorted(one) == sorted(other):
        return True
    matcher = SequenceMatcher(None, one, other)
    return matcher.quick_ratio() >= _ALIKE and matcher.ratio() >= _ALIKE
