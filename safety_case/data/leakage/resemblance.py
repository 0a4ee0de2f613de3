"""Finds images that are one picture after resizing, compression or a change of exposure.

Images are compared by the cosine transform of a small grey copy. Each coefficient is weighted by
its frequency: photographs have most of their energy in a few smooth ones, by which any two bright
skies would match.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from safety_case.data.images.pictures import Picture, to_pil

_SIDE = 16
_OUTLINE_TERMS = 32
_DETAIL_TERMS = 160
_ALIKE_IN_OUTLINE = 0.95
_ALIKE_IN_DETAIL = 0.97
_LEAST_DETAIL = 1.0
_CANDIDATES = 64
_COMPARISONS_AT_ONCE = 2_000_000


def sketch(picture: Picture) -> NDArray[np.uint8]:
    small = to_pil(picture).convert("L").resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
    return np.asarray(small).ravel()


@dataclass(frozen=True, eq=False)
class Likeness:
    """Unit vectors for the images that have enough detail to be recognised by."""

    positions: NDArray[np.intp]
    outline: NDArray[np.float32]
    detail: NDArray[np.float32]

    @classmethod
    def of(cls, sketches: NDArray[np.uint8]) -> Self:
        steps = np.arange(_SIDE)
        waves = np.cos(np.pi * np.outer(steps, steps + 0.5) / _SIDE)
        waves /= np.linalg.norm(waves, axis=1, keepdims=True)
        frequencies = np.hypot(steps[:, None], steps).ravel()
        terms = np.argsort(frequencies, kind="stable")[1 : _DETAIL_TERMS + 1]
        spectrum = sketches.astype(np.float32) @ np.kron(waves, waves)[terms].T.astype(np.float32)
        # Flat images, even gradients and plain stripes look alike without being copies.
        across_both = (terms // _SIDE > 0) & (terms % _SIDE > 0)
        strength = np.linalg.norm(spectrum[:, across_both], axis=1) / _SIDE
        positions = np.flatnonzero(strength >= _LEAST_DETAIL)
        weighted = spectrum[positions] * frequencies[terms].astype(np.float32)
        return cls(positions, _unit(weighted[:, :_OUTLINE_TERMS]), _unit(weighted))


def resembling(first: Likeness, second: Likeness) -> list[tuple[int, int]]:
    """For each image of `second` that has a near-duplicate in `first`, the positions of both."""
    pairs: dict[int, int] = {}
    if not len(first.positions):
        return []
    step = max(64, _COMPARISONS_AT_ONCE // len(first.positions))
    for start in range(0, len(second.positions), step):
        closeness = second.outline[start : start + step] @ first.outline.T
        for row in np.flatnonzero(closeness.max(axis=1) >= _ALIKE_IN_OUTLINE).tolist():
            near = np.flatnonzero(closeness[row] >= _ALIKE_IN_OUTLINE)
            if len(near) > _CANDIDATES:
                near = near[np.argpartition(closeness[row, near], -_CANDIDATES)[-_CANDIDATES:]]
            detail = first.detail[near] @ second.detail[start + row]
            if detail.max() >= _ALIKE_IN_DETAIL:
                pairs[int(second.positions[start + row])] = int(
                    first.positions[near[detail.argmax()]]
                )
    return [(earlier, later) for later, earlier in pairs.items()]


def _unit(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-6), dtype=np.float32)
