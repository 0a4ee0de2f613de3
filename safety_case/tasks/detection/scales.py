"""Tells results that were never mapped back from the network's input to the images."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from safety_case.data.scenes.boxes import Corners
from safety_case.errors import InputError
from safety_case.tasks.detection.matching import overlaps
from safety_case.tasks.detection.view import LEAST_IOU

_INPUT_SIDES = range(128, 1537, 32)
_MOST_IMAGES = 100
# A scale must explain so many objects, this share of all, and so many times more than none does.
_FEWEST_HITS, _LEAST_SHARE, _GAIN = 10, 0.3, 4


class Shot(NamedTuple):
    """One image."""

    boxes: Corners
    objects: Corners
    size: NDArray[Any]
    """Its height and width."""

    def hits(self, scale: NDArray[Any]) -> int:
        """The objects with a box, once heights and widths are multiplied by the two of `scale`."""
        on = overlaps(self.boxes * np.tile(scale[::-1], 2), self.objects) >= LEAST_IOU
        return int(on.any(axis=0).sum())


def check_scale(source: str, shots: Sequence[Shot]) -> None:
    """Such boxes lie inside larger images and on no object, so none would be mistaken."""
    shots = [one for one in shots if len(one.boxes) and len(one.objects)]
    shots = shots[:: len(shots) // _MOST_IMAGES + 1]
    total, given = sum(len(x.objects) for x in shots), sum(x.hits(np.ones(2)) for x in shots)
    telling = max(_FEWEST_HITS, _LEAST_SHARE * total, _GAIN * given)
    if telling > total:
        return
    hits, side = max((_hits_at(side, shots), side) for side in _INPUT_SIDES)
    if hits >= telling:
        raise InputError(
            f"{source}: its boxes lie on {given:,} of {total:,} objects, but on {hits:,} if they "
            f"are taken for those of images resized to about {side} pixels. Map them back to each "
            "image's own pixels."
        )


def _hits_at(side: int, shots: Sequence[Shot]) -> int:
    padded = sum(one.hits(np.full(2, one.size.max() / side)) for one in shots)
    return max(padded, sum(one.hits(one.size / side) for one in shots))
