"""Divides a set into the parts that tune, calibrate and verify, and keeps each group in one part.

The samples are ranked by a hash of their names, and the ranking is cut into the parts. So neither
the order of the files nor their pixels matter, but added files can move a sample that is near a
cut.

A group is a set of samples that depend on each other. Frames of one drive say little more than one
frame does, and counted as independent they give bounds that are far too narrow. So where the case
names no groups, a column that names drives, tracks or patients is taken for them.
"""

import hashlib
import itertools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from safety_case.case import SetKind, Source, Split
from safety_case.data.records import Mask, Names, among, texts
from safety_case.errors import InputError
from safety_case.names import folded, one_spelling
from safety_case.phrases import quoted

Keys = Sequence[str] | NDArray[Any]


UNTIED = "#"
"""Starts the name of a group of one, for a sample whose cell is blank."""

_AT_ONCE = 1 << 14
_ID = "(id|name|no|nr|num|number|idx|index|token|u?uid|instanceuid|key|file|filename|path)"
_KINDS = (
    "track|tracklet|tracking|clip|video|vid|seq|sequence|drive|trip|journey|flight|session"
    "|recording|episode|burst|patient|participant|specimen|lesion"
)
_RECORDING = re.compile(f"(source|src|orig|original|object|obj)?({_KINDS})s?{_ID}?")
# These also head kinds of scene, or the one training run that wrote a table.
_PERHAPS = re.compile(
    f"(scene|run|series|study|exam|visit|scan|slide|subject|log|take|route|shot){_ID}?"
)
_FOLDER = re.compile(f"(?<![a-z])({_KINDS})[-_ ]?[0-9]", re.IGNORECASE)


def split_masks(
    names: Keys,
    groups: Keys | None,
    *,
    kind: SetKind,
    role: Literal["verify", "tune"] | None,
    split: Split | None,
    classes: Keys | None = None,
) -> tuple[Mask, Mask, Mask]:
    """Which samples tune, calibrate and verify.

    The shares are of whole groups where there are groups. With `classes`, one for each sample,
    every part takes its share of each class as nearly as it can.
    """

    def filled(value: bool) -> Mask:
        return np.full(len(names), value)

    if kind == "train":
        return filled(False), filled(False), filled(False)
    if role is not None:
        return filled(role == "tune"), filled(False), filled(role == "verify")
    if split is None:
        return filled(True), filled(kind == "inlier"), filled(True)

    ranks, count = _draw(names if groups is None else groups, f"split {split.seed}")
    if classes is not None:
        ranks = np.argsort(np.argsort(_places(ranks, count, classes), kind="stable"))[ranks]
    tuning = _nearest_count(split.tune, count)
    calibrating = _nearest_count(split.calibrate, count) if kind == "inlier" else 0
    tune, verify = ranks < tuning, ranks >= tuning + calibrating
    return tune, ~tune & ~verify, verify


def copy_masks(tune: Mask, verify: Mask, role: str | None) -> tuple[Mask, Mask, Mask]:
    """The parts of corrupted copies: each is in its original's, unless its role forbids that."""
    return tune & (role != "verify"), np.zeros_like(tune), verify & (role != "tune")


class Named(Protocol):
    """A listing or a set of samples."""

    @property
    def names(self) -> Names: ...

    @property
    def groups(self) -> Names | None: ...

    @property
    def named(self) -> bool: ...


def condition_masks(
    own: Named, inliers: Named, parts: Sequence[Mask], source: Source, split: Split | None
) -> tuple[Mask, Mask, Mask]:
    """The parts of a condition that has samples of its own. The inliers have these `parts`.

    A group that the inliers have too, or else such a sample, is in the same part as there. Nothing
    calibrates, and only `explore` reads what tunes.
    """
    role = source.role
    tune, none, verify = split_masks(own.names, own.groups, kind="outlier", role=role, split=split)
    ours, theirs = own.groups, inliers.groups
    if ours is None and own.named and inliers.named:
        ours, theirs = own.names, inliers.names
    if ours is not None and theirs is not None:
        rows = rows_of(ours, theirs)
        there = rows[rows >= 0]
        tune[rows >= 0], _, verify[rows >= 0] = copy_masks(parts[0][there], parts[2][there], role)
    return tune, none, verify


def rows_of(names: Names, others: Names) -> NDArray[np.intp]:
    """For each name a row that it has in `others`, or -1."""
    row_of = dict(zip(others.tolist(), itertools.count()))
    return np.array([row_of.get(name, -1) for name in names.tolist()], np.intp)


def portion_mask(
    units: Keys, classes: Keys | None, *, portion: tuple[float, float], seed: int
) -> Mask:
    """Which samples `portion` keeps: those whose unit is drawn into that stretch of 0..1.

    Two stretches that do not meet share no unit.
    """
    unit_of, count = _draw(units, f"portion {seed}")
    places = _places(unit_of, count, classes)
    start, stop = portion
    return ((places >= start) & (places < stop))[unit_of]


def excluded(names: Names, source: Source, *, all_known: bool = True) -> Mask:
    """The samples that `exclude` names. With `all_known`, a name of no sample is an error."""
    wanted = [unicodedata.normalize("NFC", name.replace("\\", "/")) for name in source.exclude]
    found = among(names, wanted)
    unknown = sorted(set(wanted) - set(names[found].tolist()))
    if unknown and all_known:
        raise InputError(
            f"`exclude` names {quoted(unknown)}, which is not in the set. Its samples have names "
            f"like {quoted(names[:2].tolist())}."
        )
    if found.all():
        raise InputError("`exclude` names every sample. Remove the set instead.")
    return found


def draw_lots(names: NDArray[Any], salt: str, rows: Mask | None = None) -> NDArray[np.uint64]:
    """A salted hash of each name, or of each under `rows`, by which to draw samples repeatably."""
    salted = hashlib.sha256(f"{salt}\0".encode(errors="backslashreplace")).copy
    lots = [np.empty(0, np.uint64)]
    for start in range(0, len(names), _AT_ONCE):
        block, digests = slice(start, start + _AT_ONCE), []
        for name in (names[block] if rows is None else names[block][rows[block]]).tolist():
            digest = salted()
            digest.update(f"{name}".encode("utf-8", "backslashreplace"))
            digests.append(digest.digest())
        lots.append(np.frombuffer(b"".join(digests), ">u8")[::4].astype(np.uint64))
    return np.concatenate(lots)


def _draw(units: Keys, salt: str) -> tuple[NDArray[np.intp], int]:
    """Each sample's unit, numbered in the order of their lots, and how many units there are."""
    # Lots tell names apart too: of five million, two share one in under a millionth of all sets.
    lots = draw_lots(np.asarray(units, object), salt)
    distinct, unit_of = np.unique(lots, return_inverse=True)
    return unit_of, len(distinct)


def _places(unit_of: NDArray[np.intp], count: int, classes: Keys | None) -> NDArray[np.float64]:
    """Each unit's place in 0..1 among those of its class."""
    strata = np.zeros(count, np.intp)
    if classes is not None:
        # A group of several classes counts for the last of them, whatever the order of its rows.
        np.maximum.at(strata, unit_of, np.unique(np.asarray(classes), return_inverse=True)[1])
    sizes = np.bincount(strata)
    ranks = np.argsort(np.argsort(strata, kind="stable")) - (np.cumsum(sizes) - sizes)[strata]
    return np.asarray((ranks + 0.5) / sizes[strata])


def _nearest_count(share: float, total: int) -> int:
    # As the decimal that was typed, because 0.35 * 10 falls short of 3.5 in binary.
    return math.floor(Fraction(str(share)) * total + Fraction(1, 2))


def may_name_groups(heading: str) -> bool:
    """Whether a column's heading is one for recordings, such as `track_id` or `scene`."""
    return any(form.fullmatch(folded(heading)) for form in (_RECORDING, _PERHAPS))


def coarsest(columns: Mapping[str, Names]) -> str | None:
    """The column that ties the samples into the fewest recordings. A blank cell ties nothing."""
    counts = {}
    for heading in filter(may_name_groups, columns):
        cells = Counter(columns[heading].tolist())
        values = [one for one in cells if not _is_blank(one)]
        if perhaps := _PERHAPS.fullmatch(folded(heading)):
            numbered = perhaps[2] or all(re.search("[0-9]", one) for one in values)
            if not numbered or (perhaps[1] == "run" and len(values) == 1):
                continue
        if values:
            counts[heading] = len(values) + cells.total() - sum(cells[one] for one in values)
    return min(counts, key=counts.__getitem__, default=None)


def recording_folders(names: Names) -> Names | None:
    """Each file's folder, where all of those are called like `clip_07`."""
    folders = [name.rpartition("/")[0] for name in names.tolist()]
    numbered = (_FOLDER.search(one.rpartition("/")[2]) for one in set(folders))
    return texts(folders) if folders and all(numbered) else None


def as_groups(values: Sequence[str] | Names, names: Names) -> Names:
    """Each sample's group, with one spelling for each. A sample with a blank value stands alone."""
    spelt = {x: one for x, one in one_spelling(values).items() if not _is_blank(x)}
    pairs = zip(values, names, strict=True)
    return texts(spelt.get(value) or UNTIED + name for value, name in pairs)


def _is_blank(cell: str) -> bool:
    return cell.strip().lower() in ("", "nan")


def is_own_name(group: str) -> bool:
    """Whether a group's name would identify it in another file too, as a bare number would not."""
    return not (group.startswith(UNTIED) or all(x.isdecimal() for x in group.split("/")))
