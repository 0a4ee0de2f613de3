"""Why a run is not released, in plain sentences."""

from dataclasses import dataclass
from typing import Literal

CauseKind = Literal["system", "threshold", "calibration", "samples", "error", "process"]


@dataclass(frozen=True)
class Cause:
    """The unmet checks of one requirement that have the same kind of cause."""

    requirement: str
    checks: tuple[str, ...]
    kind: CauseKind
    """`process` is for the built-in checks and the project's own tests."""
    what: str
    why: str
    advice: str


@dataclass(frozen=True)
class WeakSpot:
    """Samples with one value of one column, among which mistakes gather beyond chance."""

    dataset: str
    column: str
    """`class`, `predicted class` or an annotation."""
    value: str
    mistakes: int
    samples: int
    other_mistakes: int
    other_samples: int
    text: str


@dataclass(frozen=True)
class Explanation:
    causes: tuple[Cause, ...]
    threshold: str | None
    """Whether any threshold could meet the limits together. None where no unmet check needs one."""
    weak_spots: tuple[WeakSpot, ...]
    """The clearest first."""
    searched: tuple[str, ...]
    """The sets that were searched for weak spots."""
    next_look: str | None
    """What another run on this data would mean."""
