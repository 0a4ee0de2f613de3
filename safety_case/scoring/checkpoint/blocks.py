"""Cuts data sets into the blocks that are batched, scored and cached."""

import hashlib
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from safety_case.data.records import SampleSet

if TYPE_CHECKING:
    from safety_case.data.images.image_set import Pixels

# Bounds what one block's outputs take on a device, and what a kill can cost.
BLOCK_ROWS = 8192


@dataclass(frozen=True, eq=False)
class Block:
    """Rows of one part of one set.

    No batch spans two blocks. So even code that mixes the samples of a batch cannot carry
    anything from a verification sample to a parameter or a threshold.
    """

    dataset: str
    rows: NDArray[np.intp]
    tune: bool
    key: str
    """Of the content, so it does not change with the set's name or with other sets."""

    def sample(self, size: int) -> tuple["Block", NDArray[np.intp]]:
        """Some of its rows, other ones each time, and their positions in it. Never cached."""
        picked = np.sort(np.random.default_rng().permutation(len(self.rows))[:size])
        return replace(self, rows=self.rows[picked], key=""), picked


@dataclass(frozen=True, eq=False)
class Feed:
    """One data set, as one model takes it."""

    samples: SampleSet
    blocks: tuple[Block, ...]
    pixels: "Pixels | None" = None

    @property
    def tuning(self) -> tuple[Block, ...]:
        return tuple(block for block in self.blocks if block.tune)


def feed_of(samples: SampleSet, content: str, pixels: "Pixels | None" = None) -> Feed:
    """`content` is a digest of what the rows hold, in their order."""
    parts = samples.tune + 2 * samples.calibrate + 4 * samples.verify
    blocks = []
    for part in np.unique(parts):
        rows = np.flatnonzero(parts == part)
        for start in range(0, len(rows), BLOCK_ROWS):
            piece = rows[start : start + BLOCK_ROWS]
            key = hashlib.sha256(content.encode() + piece.astype("<i8").tobytes()).hexdigest()
            blocks.append(Block(samples.name, piece, bool(part & 1), key))
    # A feed travels to every worker, which has no use for these.
    return Feed(replace(samples, fingerprints=None, annotations={}), tuple(blocks), pixels)


def first_not_finite(samples: SampleSet, block: Block, values: NDArray[np.floating]) -> str | None:
    """Names the first sample whose row of `values` holds NaN or infinity."""
    flat = values.reshape(len(block.rows), -1)
    bad = np.flatnonzero(~np.isfinite(flat).all(axis=1))
    if not len(bad):
        return None
    kind = "NaN" if np.isnan(flat[bad[0]]).any() else "infinite"
    others = f" (and for at least {len(bad) - 1} more)" if len(bad) > 1 else ""
    return f"{kind} for sample `{samples.names[block.rows[bad[0]]]}` of `{samples.name}`{others}"
