"""One image's pixel scores in a few kilobytes.

The bins are cut by rank, so they fit any scale of scores, and are finest at both ends, where
precision and FPR95 are decided. Each keeps its middle score. Bundles depend on all of this.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float32]
Packed = NDArray[np.uint8]

BINS = 2048
SHARES = 1000


def histogram(scores: Scores) -> Packed:
    """Their number must be kept beside it, for `bin_counts`."""
    edges = _edges(np.array(len(scores)))
    return _packed(scores, (edges[:-1] + edges[1:]) // 2)


def bin_counts(pixels: NDArray[Any]) -> NDArray[np.int64]:
    """With the bins as a further axis."""
    return np.diff(_edges(pixels))


def thousandths(scores: Scores) -> Packed:
    """The highest score of each thousandth, so that a share of them is never too low."""
    return _packed(scores, -(-np.arange(1, SHARES + 1) * len(scores) // SHARES) - 1)


def unpacked(packed: Packed) -> Scores:
    """The ascending scores of any number of histograms."""
    steps = np.ascontiguousarray(np.swapaxes(packed, -1, -2)).view("<i4")[..., 0]
    return _in_order(steps.cumsum(axis=-1, dtype=np.int32)).view(np.float32)


def _edges(pixels: NDArray[Any]) -> NDArray[np.int64]:
    step = np.arange(BINS + 1, dtype=np.int64)
    edges: NDArray[np.int64] = pixels[..., None] * step**2 * (3 * BINS - 2 * step) // BINS**3
    return edges


def _packed(scores: Scores, ranks: NDArray[Any]) -> Packed:
    """The steps between the scores' bits, byte by byte, which deflate to under half."""
    if not len(scores):
        return np.zeros((4, len(ranks)), np.uint8)
    kept = np.sort(scores)[np.clip(ranks, 0, len(scores) - 1)]
    steps = np.diff(_in_order(kept.view(np.int32)), prepend=np.int32(0))
    return np.ascontiguousarray(steps.astype("<i4").view(np.uint8).reshape(-1, 4).T)


def _in_order(bits: NDArray[np.int32]) -> NDArray[np.int32]:
    """Makes the bits of floats ascend as the floats do. It is its own inverse."""
    flipped: NDArray[np.int32] = bits ^ ((bits >> 31) & np.int32(0x7FFFFFFF))
    return flipped
