"""Resizes a large photograph to Pillow's very pixels, without the work that a crop would discard.

Pillow resizes across and then down, and the first step is nearly all of its time. Its `box` could
spare the columns that are cropped away, but rounds its corners and so gives other pixels. Here that
step is a product with Pillow's own weights, for the kept columns alone.
"""

import functools
import math
from typing import Any

import numpy as np
from PIL import Image

from safety_case.data.images.pictures import Picture, to_pil

_LARGE = 1 << 19
"""With fewer pixels, finding the weights costs more than it saves."""
_ROWS_AT_ONCE = 64
_FILTER_REACH = 4
"""In pixels of the result. The widest filter, Lanczos, reaches three."""
_BITS = 22
"""Pillow's weights for 8-bit images are whole multiples of 2 ** -22."""


def resized_for_crop(
    picture: Picture, size: tuple[int, int], kept: tuple[int, int], method: Image.Resampling
) -> Picture:
    """Resizes an 8-bit picture. Beyond the `kept` size at its centre, the result may be black."""
    rows, columns, channels = picture.shape
    beside = (size[1] - kept[1]) // 2
    # Where an image loses over twice as many rows as columns, a recent Pillow goes down first.
    across_first = 0 < rows - size[0] <= 1.5 * (columns - size[1])
    if rows * columns < _LARGE or beside <= 0 or not across_first or _span(columns, size[1]) > rows:
        return _by_pillow(picture, size, method)
    above = max(0, (size[0] - kept[0]) // 2 - _FILTER_REACH) * rows // size[0]
    read, weights = _weights(columns, size[1], beside, method)
    narrow = np.zeros((rows, size[1] - 2 * beside, channels), np.uint8)
    for top in range(above, rows - above, _ROWS_AT_ONCE):
        strip = picture[top : min(top + _ROWS_AT_ONCE, rows - above), read]
        by_column = strip.reshape(len(strip), -1).T.astype(np.int32, order="C")
        sums = weights @ by_column.reshape(strip.shape[1], -1)
        levels = ((sums + (1 << _BITS - 1)) >> _BITS).clip(0, 255)
        by_row = levels.reshape(-1, len(strip)).T
        narrow[top : top + len(strip)] = by_row.reshape(len(strip), -1, channels)
    centre = _by_pillow(narrow, (size[0], narrow.shape[1]), method)
    return np.pad(centre, ((0, 0), (beside, beside), (0, 0)))


def _by_pillow(picture: Picture, size: tuple[int, int], method: Image.Resampling) -> Picture:
    return np.asarray(to_pil(picture).resize(size[::-1], method)).reshape(*size, -1)


def _span(columns: int, width: int) -> int:
    """More columns than any one of the result draws on."""
    return 2 * math.ceil(_FILTER_REACH * columns / width) + 1


@functools.lru_cache(16)
def _weights(columns: int, width: int, beside: int, method: Image.Resampling) -> tuple[slice, Any]:
    """The source columns that the kept ones draw on, and a sparse matrix of how much.

    Pillow shows its weights when it resizes rows of single bright points that lie a span apart.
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
