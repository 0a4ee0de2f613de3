"""Finds the label file of each image by its name."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from safety_case.errors import InputError
from safety_case.names import grouped
from safety_case.phrases import quoted

_OF_IMAGES = re.compile(r"_leftImg8bit$")
_OF_LABELS = (
    "",
    "_gtFine_labelTrainIds",
    "_gtCoarse_labelTrainIds",
    "_gtFine_labelIds",
    "_gtCoarse_labelIds",
    "_labels_semantic",
    "_labels",
    "_label",
    "_mask",
)


def files_in(folder: Path, suffix: str) -> dict[str, Path]:
    """At any depth, by their path from the folder without the suffix."""
    found = {}
    for path in sorted(folder.rglob("*")):
        inside = path.relative_to(folder)
        if path.suffix.lower() == suffix and not any(part[0] == "." for part in inside.parts):
            found[unicodedata.normalize("NFC", inside.with_suffix("").as_posix())] = path
    return found


def stem(name: str) -> str:
    return str(PurePosixPath(name).with_suffix(""))


def matched(images: Sequence[str], keys: Iterable[str], place: Path) -> list[str | None]:
    """For each image the key with its path or, where that leaves no doubt, its bare name."""
    known = set(keys)
    # Drives repeat their frames' names, and a frame without objects may have no file.
    free = known - {stem(image) for image in images}
    by_name = grouped(sorted(free), lambda key: PurePosixPath(key).name)

    def key_of(image: str) -> str | None:
        starts = dict.fromkeys([stem(image), _OF_IMAGES.sub("", stem(image))])
        tried = [start + ending for start in starts for ending in _OF_LABELS]
        if (key := next((key for key in tried if key in known), None)) is not None:
            return key
        alike = next(filter(None, (by_name.get(PurePosixPath(key).name) for key in tried)), [])
        if len(alike) > 1:
            raise InputError(
                f"{place}: the labels of `{image}` could be {quoted(alike)}. Lay the labels out "
                "in the same folders as the images."
            )
        return next(iter(alike), None)

    found = [key_of(image) for image in images]
    for key, owners in grouped(zip(found, images, strict=True), lambda pair: pair[0]).items():
        if key is not None and len(owners) > 1:
            raise InputError(
                f"{place}: `{key}` could hold the labels of {quoted(one for _, one in owners)}. "
                "Give each image a name, and labels, of its own."
            )
    return found
