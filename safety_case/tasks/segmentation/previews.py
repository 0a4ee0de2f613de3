"""A coarse copy of where a supervisor raises alarms in an image, for the pictures of a report."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safety_case.data.records import Tallies

_CELLS = 64, 96
_STEPS = 254


def preview(cover: NDArray[np.float32], counts: NDArray[np.bool_]) -> Tallies:
    """The highest level in each cell, in a byte. 0 stands for a cell where no alarm counts."""
    low, high = (float(cover.min(initial=np.inf, where=counts)), float(cover.max()))
    for axis, cells in enumerate(_CELLS):
        cover = np.maximum.reduceat(cover, np.arange(cells) * cover.shape[axis] // cells, axis)
    steps = np.ceil((np.maximum(cover, low) - low) / ((high - low) or 1) * _STEPS).clip(0, _STEPS)
    return {
        "preview": np.where(cover >= low, steps + 1, 0).astype(np.uint8),
        "preview_range": np.array([low, high], np.float32),
    }


def previewed(tallies: Mapping[str, NDArray[Any]], image: int) -> NDArray[np.float64]:
    """For each cell, about the highest threshold that puts an alarm on it. NaN for none."""
    steps, (low, high) = tallies["preview"][image], tallies["preview_range"][image].tolist()
    return np.where(steps > 0, low + (steps - 1.0) / _STEPS * (high - low), np.nan)
