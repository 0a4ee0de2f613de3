"""Pillow's resizing of 8-bit images, to the same pixels but without what a crop would discard."""

import functools
import math
from typing import Any

import numpy as np
from PIL import Image

from safety_case.data.images.pictures import LARGE, Picture, to_pil

_STRIP = 64
# In pixels of the result. The widest filter, Lanczos, reaches three.
_FILTER_REACH = 4
# Pillow's weights for 8-bit images are whole multiples of 2 ** -22.
_BITS = 22


def resized_at_centre(
    picture: Picture, size: tuple[int, int], kept: tuple[int, int], method: Image.Resampling
) -> Picture:
    """What lies outside the `kept` rows and columns at the centre may be left black."""
    rows, columns, channels = picture.shape
    # Where an image loses over twice as many rows as columns, a recent Pillow goes down first.
    across_first = 0 < rows - size[0] <= 1.5 * (columns - size[1])
    if rows * columns < LARGE or not across_first or _span(columns, size[1]) > rows:
        return _by_pillow(picture, size, method)
    above = max(0, (size[0] - kept[0]) // 2 - _FILTER_REACH) * rows // size[0]
    beside = max(0, (size[1] - kept[1]) // 2)
    read, weights = _weights(columns, size[1], beside, method)
    narrow = np.zeros((rows, size[1] - 2 * beside, channels), np.uint8)
    for top in range(above, rows - above, _STRIP):
        strip = picture[top : min(top + _STRIP, rows - above), read]
        turned = strip.reshape(len(strip), -1).T.astype(np.int32, order="C")
        sums = weights @ turned.reshape(strip.shape[1], -1)
        levels = ((sums + (1 << _BITS - 1)) >> _BITS).clip(0, 255)
        narrow[top : top + len(strip)] = levels.reshape(-1, len(strip)).T.reshape(
            len(strip), -1, channels
        )
    centre = _by_pillow(narrow, (size[0], narrow.shape[1]), method)
    return np.pad(centre, ((0, 0), (beside, beside), (0, 0)))


def _by_pillow(picture: Picture, size: tuple[int, int], method: Image.Resampling) -> Picture:
    return np.asarray(to_pil(picture).resize(size[::-1], method)).reshape(*size, -1)


def _span(columns: int, width: int) -> int:
    """More columns than any one of the result draws on."""
    return 2 * math.ceil(_FILTER_REACH * columns / width) + 1


@functools.lru_cache(16)
def _weights(columns: int, width: int, beside: int, method: Image.Resampling) -> tuple[slice, Any]:
    """The columns that all but `beside` at either end draw on, and a sparse matrix of how much.

    Pillow itself gives the weights, as it resizes rows of single points that lie a span apart.
    """
    from scipy.sparse import csr_array

    span, every = _span(columns, width), np.arange(columns)
    points = np.zeros((span, columns), np.int32)
    points[every % span, every] = 1 << _BITS
    found = np.asarray(Image.fromarray(points).resize((width, span), method))
    found = found[:, beside : width - beside].T
    targets, phases = np.nonzero(found)
    first = (2 * (targets + beside) + 1) * columns // (2 * width) - span // 2
    sources = first + (phases - first) % span
    read = slice(sources.min(), sources.max() + 1)
    return read, csr_array((found[targets, phases], (targets, sources - read.start)))
