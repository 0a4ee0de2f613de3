"""Boxes as the label and results files give them, and the signs that they do not fit the images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from safety_case.data import BoxLabels, BoxTable, box_table
from safety_case.errors import InputError

Corners = NDArray[np.float64]
"""A row of x1, y1, x2 and y2 for each box, in the image's pixels."""

# Tools round differently, and some count pixels from 1.
_SLACK_PIXELS, _SLACK_SHARE = 2, 0.01
_STRAYS, _CONFIDENT = 0.02, 0.5
# So many of a set's labelled boxes may each have less than so much of their area in the image.
_OVERHANGING, _MOSTLY = 0.2, 0.9
_TURNED = (
    "Images are turned upright by their EXIF tag. Label them that way up, or remove the tag, or "
    "mend the order of height and width."
)


@dataclass(frozen=True, eq=False)
class Placed:
    """The boxes of some images, with a row for each box in every array."""

    images: NDArray[np.int64]
    """The row of each box's image in its set. They ascend."""
    corners: Corners
    labels: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.images)

    def take(self, rows: NDArray[Any] | slice) -> Self:
        if isinstance(rows, np.ndarray) and rows.dtype == np.bool_ and rows.all():
            return self
        some = {name: values[rows] for name, values in vars(self).items()}
        return replace(self, **some)

    def rows_on(self, image: int) -> slice:
        return slice(*np.searchsorted(self.images, [image, image + 1]).tolist())

    def within(self, images: NDArray[Any]) -> Self:
        """Those that lie in these images, which ascend."""
        if len(images) == 1:
            return self.take(self.rows_on(images[0]))
        return self.take(np.isin(self.images, images))


@dataclass(frozen=True, eq=False)
class Detections(Placed):
    """The boxes that a detector gives."""

    confidences: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Objects(Placed):
    """The boxes that the labels give."""

    crowd: NDArray[np.bool_]

    @property
    def single(self) -> Self:
        return self.take(~self.crowd)


def ious(one: Corners, other: Corners) -> NDArray[np.float64]:
    """The intersection over union of boxes whose corners lie along the last axis."""
    across, down = (
        np.minimum(one[..., at + 2], other[..., at + 2]) - np.maximum(one[..., at], other[..., at])
        for at in (0, 1)
    )
    shared = across.clip(0) * down.clip(0)
    return np.asarray(shared / np.maximum(areas(one) + areas(other) - shared, 1e-300))


def areas(corners: Corners) -> NDArray[np.float64]:
    return np.asarray((corners[..., 2] - corners[..., 0]) * (corners[..., 3] - corners[..., 1]))


def fitted(
    labels: BoxLabels, names: Sequence[str], sizes: NDArray[Any]
) -> tuple[BoxTable, NDArray[np.int64], int]:
    """The labelled boxes in pixels, the row of each one's image, and how many were cut at its edge.

    `names` are the images' keys in the labels, and `sizes` their heights and widths. Raises
    `InputError` for boxes that cannot be meant for images of these sizes.
    """
    tables, counts = [box_table(())], np.zeros(len(names), np.intp)
    for row, (image, (height, width)) in enumerate(zip(names, sizes.tolist(), strict=True)):
        if (own := labels.images.get(image)) is None:
            continue
        if own.size not in (None, (height, width)):
            way_out = _TURNED if own.size == (width, height) else "Scale the boxes with the image."
            raise InputError(
                "{}: its boxes are for `{}` at {} x {}, ".format(own.file, image, *own.size or ())
                + f"but that image is {height} x {width}. {way_out}"
            )
        tables.append(own.boxes)
        counts[row] = len(own.boxes)
    boxes = np.concatenate(tables, dtype=tables[0].dtype)
    of = np.repeat(np.arange(len(names), dtype=np.int64), counts)
    corners, limits = boxes["corners"], sizes[of, ::-1].astype(np.float64)
    starts, ends = corners[:, :2], corners[:, 2:]
    if labels.in_shares:
        starts *= limits
        ends[:] = starts + ends * limits
    slack = np.maximum(_SLACK_PIXELS, _SLACK_SHARE * limits.max(axis=1, keepdims=True))
    in_order = np.asarray((starts <= ends).all(axis=1))
    cut = ((-starts > slack) | (ends - limits > slack)).any(axis=1)
    overhanging = []
    for at in np.flatnonzero(cut | ~in_order).tolist():
        image, (height, width) = names[of[at]], sizes[of[at]].tolist()
        file, name = labels.images[image].file, boxes["name"][at]
        where = f"{file}: the box of `{name}` in `{image}`, {_spelt(corners[at])},"
        if not in_order[at]:
            raise InputError(f"{where} ends before it starts. Check the order of its numbers.")
        inside = np.clip(corners[at], 0, [width, height] * 2)
        outside = f"{where} lies outside the image, which is {width} wide and {height} high"
        if not areas(inside):
            raise InputError(f"{outside}. Check the scale and the order of its numbers.")
        if areas(inside) < _MOSTLY * areas(corners[at]):
            overhanging.append(outside)
        corners[at], boxes["area"][at] = inside, 0
    if len(overhanging) > max(_OVERHANGING * len(boxes), 1):
        raise InputError(
            f"{overhanging[0]}, in part, and so do {len(overhanging):,} of {len(boxes):,} boxes. "
            "Check their scale and the order of their numbers. If those are right, clip them."
        )
    if len(boxes):
        _refuse_shares(labels.place, corners.max())
    return boxes, of, int(cut.sum())


def check_detected(source: str, found: Detections, names: NDArray[Any], sizes: Corners) -> None:
    """Raises `InputError` for detections that cannot be meant for their images.

    `names` and `sizes` are those of the set's images. A few boxes may overshoot an edge, as a
    detector's do.
    """
    if not len(found):
        return
    _refuse_shares(source, found.corners.max())
    strays, gone = np.zeros((2, len(found)), np.bool_)
    for axis in (0, 1):
        starts, ends = found.corners[:, axis], found.corners[:, axis + 2]
        limits, doubled = sizes[found.images, 1 - axis], np.add(starts, ends, dtype=np.float64)
        strays |= (doubled < 0) | (doubled > 2 * limits)
        gone |= (ends <= 0) | (starts >= limits)
    gone &= found.confidences >= _CONFIDENT
    if gone.any() or strays.sum() > max(_STRAYS * len(strays), 1):
        at = int(np.argmax(gone if gone.any() else strays))
        name, (height, width) = names[found.images[at]], sizes[found.images[at]]
        raise InputError(
            f"{source}: {strays.sum():,} of {len(strays):,} boxes lie outside their image, such as "
            f"{_spelt(found.corners[at])} in `{name}`, which is {width:g} wide and {height:g} "
            "high. Check their scale and the order of their numbers. If those are right, clip them."
        )


def _refuse_shares(source: object, furthest: float) -> None:
    if furthest <= _SLACK_PIXELS:
        raise InputError(
            f"{source}: every box lies within two pixels of the corner, so they look like shares "
            "of the image. Give them in pixels."
        )


def _spelt(corners: Any) -> str:
    return "from ({:g}, {:g}) to ({:g}, {:g})".format(*corners)
