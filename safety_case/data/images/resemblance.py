"""Finds images that are one picture after resizing, compression or a change of exposure.

Images are compared by the cosine transform of a small grey copy. Each coefficient is weighted by
its frequency: photographs have most of their energy in a few smooth ones, by which any two bright
skies would match.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from safety_case.data.images.pictures import Picture, to_bytes, to_pil

_SIDE, _BLOCKS, _ENOUGH, _WORTH_THINNING = 16, 128, 256, 4
_OUTLINE_TERMS = 32
_DETAIL_TERMS = 160
_ALIKE_IN_OUTLINE = 0.95
_ALIKE_IN_DETAIL = 0.97
_LEAST_DETAIL = 1.0
_FLAT_DISTANCE, _LOW_CONTRAST = 1.5, 8
"""Both are in grey levels."""
_CANDIDATES = 64
_COMPARISONS_AT_ONCE = 2_000_000


def looks(picture: Picture) -> bytes:
    """A picture's mean colour in three bytes, followed by its sketch, a small grey copy."""
    # Of a large image, enough pixels are kept that each of the sketch's averages a thousand.
    down, across = (max(1, side // _ENOUGH) for side in picture.shape[:2])
    image = to_pil(picture[::down, ::across] if down * across >= _WORTH_THINNING else picture)
    # Averaging whole blocks first is twice as fast. The last of them may be only a part.
    block = max(1, image.width // _BLOCKS), max(1, image.height // _BLOCKS)
    whole, image = (0, 0, image.width / block[0], image.height / block[1]), image.reduce(block)
    colour = image.resize((1, 1), Image.Resampling.BOX, whole).convert("RGB")
    sketch = image.convert("L").resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, whole)
    return colour.tobytes() + sketch.tobytes()


def extremes(picture: Picture) -> bytes:
    """In place of `looks`, for a picture of which it matters only whether it is blank."""
    least, most = to_bytes(np.array([picture.min(), picture.max()])).tolist()
    return bytes([least] * (2 + _SIDE**2) + [most])


class Likeness:
    """What images are compared by: two unit vectors for each that has enough detail.

    `outline` is short, and finds candidates quickly. `detail` decides. `positions` says which
    images the vectors belong to.
    """

    def __init__(self, sketches: NDArray[np.uint8]) -> None:
        steps = np.arange(_SIDE)
        waves = np.cos(np.pi * np.outer(steps, steps + 0.5) / _SIDE)
        waves /= np.linalg.norm(waves, axis=1, keepdims=True)
        frequencies = np.hypot(steps[:, None], steps).ravel()
        terms = np.argsort(frequencies, kind="stable")[1 : _DETAIL_TERMS + 1]
        spectrum = sketches.astype(np.float32) @ np.kron(waves, waves)[terms].T.astype(np.float32)
        # Flat images, even gradients and plain stripes look alike without being copies.
        across_both = (terms // _SIDE > 0) & (terms % _SIDE > 0)
        strength = np.linalg.norm(spectrum[:, across_both], axis=1) / _SIDE
        self.positions = np.flatnonzero(strength >= _LEAST_DETAIL)
        weighted = spectrum[self.positions] * frequencies[terms].astype(np.float32)
        self.outline, self.detail = _unit(weighted[:, :_OUTLINE_TERMS]), _unit(weighted)


def resembling(first: Likeness, second: Likeness) -> list[tuple[int, int]]:
    """For each image of `second` that has a near-duplicate in `first`, the positions of both."""
    return [(int(alike[0]), later) for alike, later in _matches(first, second)]


def alike_within(
    sketches: NDArray[np.uint8], colours: NDArray[np.uint8]
) -> Iterator[tuple[int, int]]:
    """Pairs of near-identical images in one set. `colours` holds each one's mean colour."""
    likeness = Likeness(sketches)
    for alike, later in _matches(likeness, likeness):
        yield from ((earlier, later) for earlier in alike.tolist())
    # Fog and darkness leave little detail to go by, so such images may match in their pixels.
    flat = np.flatnonzero(sketches.std(axis=1) < _LOW_CONTRAST)
    flat = np.union1d(flat, np.setdiff1d(np.arange(len(sketches)), likeness.positions))
    points = np.hstack([sketches[flat] / _SIDE, colours[flat]]).astype(np.float32)
    if len(flat):
        points -= points.mean(axis=0)
    halves = np.square(points).sum(axis=1) / 2
    step = max(64, _COMPARISONS_AT_ONCE // max(len(flat), 1))
    for start in range(0, len(flat), step):
        rows = slice(start, start + step)
        near = halves[rows, None] + halves - points[rows] @ points.T <= _FLAT_DISTANCE**2 / 2
        yield from zip(flat[near.argmax(axis=1)].tolist(), flat[rows].tolist(), strict=True)


def _matches(first: Likeness, second: Likeness) -> Iterator[tuple[NDArray[np.intp], int]]:
    """For each image of `second` with near copies in `first`: those, closest first, and itself."""
    if not len(first.positions):
        return
    step = max(64, _COMPARISONS_AT_ONCE // len(first.positions))
    for start in range(0, len(second.positions), step):
        closeness = second.outline[start : start + step] @ first.outline.T
        if first is second:
            np.fill_diagonal(closeness[:, start:], 0)
        for row in np.flatnonzero(closeness.max(axis=1) >= _ALIKE_IN_OUTLINE).tolist():
            near = np.flatnonzero(closeness[row] >= _ALIKE_IN_OUTLINE)
            if len(near) > _CANDIDATES:
                near = near[np.argpartition(closeness[row, near], -_CANDIDATES)[-_CANDIDATES:]]
            detail = first.detail[near] @ second.detail[start + row]
            order = np.argsort(-detail, kind="stable")[: (detail >= _ALIKE_IN_DETAIL).sum()]
            if len(order):
                yield first.positions[near[order]], int(second.positions[start + row])


def _unit(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-6), dtype=np.float32)
