"""What `explore` finds. All values are fractions, but for `harm_rate`."""

from dataclasses import dataclass

from safety_case.assessment.records import Measurement
from safety_case.case.sections.supervisors import Parameters


@dataclass(frozen=True, kw_only=True)
class Row:
    """One check, as it would be with this pair as the candidate."""

    model: str
    checkpoint: str
    supervisor: str
    requirement: str | None
    """None in a case without limits, whose rows are the usual metrics."""
    dataset: str | None
    quantity: str
    comparator: str | None
    limit: float | None
    blocking: bool
    value: float | None = None
    """On the tuning part. With slices, that of the worst."""
    chance: float | None = None
    """That the gate passes it."""
    reachable: float | None = None
    """The limit that would have a chance of 80%."""
    samples: int | None = None
    """The independent units that will verify it, on the smaller side."""
    samples_needed: int | None = None
    """About how many give a chance of 80% if the value holds. None if it is beyond the limit."""
    note: str | None = None
    """Why there is no value, or what the chance leaves out."""


@dataclass(frozen=True, kw_only=True)
class Ranked:
    model: str
    checkpoint: str
    supervisor: str
    parameters: Parameters
    threshold: float | None
    """About where calibration will put it."""
    chance: float | None
    """That it passes every blocking check that can be foreseen. None if there is none."""
    auroc: float | None
    """The mean over the outlier sets."""
    obstacle: str | None
    """Why it could not be released, whatever its scores."""

    @property
    def pair(self) -> tuple[str, str, str]:
        return self.model, self.checkpoint, self.supervisor


@dataclass(frozen=True)
class Alternative:
    """The suggested pair with its threshold calibrated for another rate."""

    false_rejection_rate: float
    chance: float


@dataclass(frozen=True)
class Outlook:
    ranking: tuple[Ranked, ...]
    """The best first."""
    rows: tuple[Row, ...]
    measurements: tuple[Measurement, ...]
    """The usual metrics on every set that tunes, whether or not a requirement names them."""
    alternatives: tuple[Alternative, ...]

    @property
    def suggested(self) -> Ranked | None:
        return next((one for one in self.ranking if one.obstacle is None), None)
