"""What a source holds before any image is decoded, and the ways to name and filter its samples."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from safety_case.data.records import LeftOut, Mask, Names, texts
from safety_case.errors import InputError
from safety_case.limits import SizeLimit
from safety_case.names import folded
from safety_case.paths import without_folders
from safety_case.phrases import counted, listed
from safety_case.values import plain_number, whole_number

if TYPE_CHECKING:
    from safety_case.data.images.reader import Reader, Rows

NAME_COLUMNS = (
    *("filename", "filenames", "file", "files", "filepath", "path", "paths"),
    *("image", "imagename", "imagepath", "imageid", "sample", "name", "names"),
)
"""The headings under which a table or an archive may name its images, the likeliest first."""


_ALIKE = 0.8
_MOST_COMPARED = 200_000


@dataclass(frozen=True, eq=False)
class Listing:
    """The samples of one source. Every array has a row for each, and `rows` are for `reader`."""

    reader: Reader
    rows: Rows
    names: Names
    named: bool = True
    labels: NDArray[np.int64] | None = None
    classes: tuple[str, ...] = ()
    """The name of each label. Empty where labels are bare numbers."""
    order_guessed: bool = False
    """Whether the classes were numbered by sorting their names."""
    empty_folders: tuple[str, ...] = ()
    """Folders without an image, each of which may or may not be a class."""
    in_class_folders: bool = False
    groups: Names | None = None
    annotations: dict[str, Names] = field(default_factory=dict)
    origins: frozenset[str] = frozenset()
    """The files and folders behind it. Groups that are numbers compare only within one of them."""
    left_out: tuple[LeftOut, ...] = ()
    grouped_by: str | None = None
    """The column that was taken for its groups, where the case names none."""
    beyond_limit: Listing | None = None
    """The training images that `limit` leaves out. The network has learnt from those too."""

    @classmethod
    def numbered(cls, reader: Reader, count: int, **known: Any) -> Self:
        """A listing of samples that have only their positions for names."""
        SizeLimit.IMAGES.check(listed(known.get("origins", ())), count)
        rows = np.arange(count)
        return cls(reader, rows, texts(rows.tolist()), named=False, **known)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def units(self) -> Names:
        """What each sample is drawn and counted as: its group, or else itself."""
        return self.names if self.groups is None else self.groups

    def take(self, kept: NDArray[Any]) -> Self:
        """The samples under a mask, or at ascending positions."""
        return replace(
            self,
            rows=self.rows[kept],
            names=self.names[kept],
            labels=None if self.labels is None else self.labels[kept],
            groups=None if self.groups is None else self.groups[kept],
            annotations={name: column[kept] for name, column in self.annotations.items()},
        )

    def first(self, limit: int | None) -> Rows:
        """The positions that a `limit` keeps: the first, taken from each class folder in turn."""
        positions = np.arange(len(self))
        if limit is None or self.labels is None or not self.in_class_folders:
            return positions[:limit]
        by_class = np.argsort(self.labels, kind="stable")
        ordered = self.labels[by_class]
        turns = positions - np.searchsorted(ordered, ordered)
        return np.sort(by_class[np.argsort(turns, kind="stable")[:limit]])

    def labelled(self, labels: NDArray[np.int64], classes: Iterable[str] = ()) -> Self:
        """The listing with labels that leave no doubt about the order of the classes."""
        return replace(
            self, labels=labels, classes=tuple(classes), order_guessed=False, empty_folders=()
        )

    def classified(self, class_names: Iterable[str]) -> Self:
        """The listing with a class for each sample, numbered as torchvision sorts them."""
        classes, labels = np.unique(texts(class_names), return_inverse=True)
        return replace(self.labelled(labels.astype(np.int64), classes.tolist()), order_guessed=True)


def find_column(columns: Iterable[str], wanted: Iterable[str]) -> str | None:
    """The first of the wanted headings that is there, whatever its case and spacing."""
    headings = {folded(column): column for column in columns}
    return next((headings[key] for key in map(folded, wanted) if key in headings), None)


def as_column(array: NDArray[Any]) -> Names:
    """An array with a row for each image, as text. Rows that are one-hot give their position."""
    if array.ndim == 2 and array.shape[1] > 1:
        if not (((array == 1).sum(axis=1) == 1) & ((array != 0).sum(axis=1) == 1)).all():
            raise InputError(
                f"the labels have shape {array.shape} and are not one-hot. Give one class an image."
            )
        array = array.argmax(axis=1)
    values = array.astype(np.int64) if array.dtype == np.bool_ else array
    return texts(
        value.decode(errors="replace") if isinstance(value, bytes) else value
        for value in values.ravel().tolist()
    )


def with_names(listing: Listing, names: Names, column: str) -> Listing:
    """Names the samples after one of their columns, provided that it tells them all apart."""
    if len(set(names)) < len(names):
        return listing
    others = {key: values for key, values in listing.annotations.items() if key != column}
    return replace(listing, names=without_folders(names), named=True, annotations=others)


def plain(value: str) -> str:
    """One spelling for a value: `007` and `7.0` are `7`, and accents are composed."""
    if (whole := whole_number(value.strip())) is not None:
        return str(whole)
    return unicodedata.normalize("NFC", value.strip())


def filtered(
    listing: Listing, kept: Mask, option: str, values: Names, wanted: Collection[str] = ()
) -> Listing:
    """Keeps the samples under `kept`, and records the `values` of those that `option` drops.

    Dropping another spelling of a value that is `wanted` is an error.
    """
    dropped = Counter(values[~kept].tolist())
    spellings = {_spelling(value): value for value in wanted}
    compared = wanted if len(wanted) * len(dropped) <= _MOST_COMPARED else ()
    notes = []
    for value, count in sorted(dropped.items()):
        if (twin := spellings.get(_spelling(value))) is not None:
            raise InputError(
                f"`{option}` asks for `{twin}`, and would drop {counted(count, 'sample')} with "
                f"`{value}`, which looks like another spelling of it. Give them one spelling."
            )
        like = next((one for one in compared if _resembles(value, one)), None)
        notes.append(LeftOut(option, value, count, like))
    return replace(listing.take(kept), left_out=(*listing.left_out, *notes))


def _spelling(value: str) -> object:
    """A key that is the same for `Heavy rain` and `heavy_rain`, but not `fog_1.5` and `fog_15`."""
    # Single letters are classes of their own in either case.
    word = len(folded(value)) > 1 and plain_number(value) is None
    return (folded(value), _digits(value)) if word else value


def _digits(value: str) -> tuple[str, ...]:
    return tuple(re.findall(r"(?:(?<![^\W_])-)?[0-9]+", value))


def _resembles(value: str, wanted: str) -> bool:
    """Whether a value looks like a misspelling of a wanted one, or a finer name for it.

    A value with other digits is another thing.
    """
    if None not in (plain_number(value), plain_number(wanted)):
        return plain_number(value) == plain_number(wanted)
    one, other = folded(value), folded(wanted)
    if _digits(value) != _digits(wanted) or min(len(one), len(other)) < 3:
        return False
    if other in map(folded, re.split(r"[\W_]+", value)) or sorted(one) == sorted(other):
        return True
    matcher = SequenceMatcher(None, one, other)
    return matcher.quick_ratio() >= _ALIKE and matcher.ratio() >= _ALIKE
