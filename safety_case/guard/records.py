"""What the evidence holds about the candidate's guard."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Identity:
    """What the candidate's parts give for made-up images, by which a guard knows them again."""

    picture_size: tuple[int, int]
    pixels: NDArray[np.float64]
    """A selection of the prepared pixels, a row for each image."""
    outputs: NDArray[np.float64]
    """All logits and features."""
    scores: dict[str, NDArray[np.float64]]
    """By supervisor: of the made-up images, then of `real` where it needs no more than those."""
    real: NDArray[np.float64] | None = None
    """Logits and features of the trial's images, where a supervisor is not one of ours."""


@dataclass(frozen=True, eq=False)
class GuardTrial:
    """The candidate's guard, built as `load_guard` builds it and tried on verification images."""

    images: int = 0
    largest_difference: float = 0.0
    """From the recorded scores."""
    error: str | None = None
    identity: Identity | None = None
    pixel_ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The values for black and white, by the kind of number that the data held them in."""
