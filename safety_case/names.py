"""The names that a case reserves, and the rules by which any two names match and sort."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Final, TypeVar

TRAIN = "train"
INLIERS = "in_distribution"
INDEPENDENCE: Final = "independence"
ATTEMPTS: Final = "attempts"

_Item = TypeVar("_Item")
_Key = TypeVar("_Key")


def caseless(name: str) -> str:
    """For values, in which punctuation matters: `fog_1.5` is not `fog_15`."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def folded(name: str) -> str:
    """For headings and class names: `Track ID`, `track-id` and `track_id` are the same."""
    return re.sub(r"[\s_.\-\u200b\ufeff]+", "", caseless(name))


def natural_order(name: str) -> tuple[list[str | tuple[int, str]], str]:
    """A sort key that puts `val_2` before `val_10`."""
    pieces = re.split(r"0*([0-9]+)", name)
    return [(len(piece), piece) if i % 2 else piece for i, piece in enumerate(pieces)], name


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    """The items under their keys, both in the order in which they come."""
    groups: dict[_Key, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
