"""What the ledger remembers of a run. It holds no sample and no score."""

import datetime
from dataclasses import dataclass
from typing import Any, Literal

from safety_case.phrases import counted


@dataclass(frozen=True)
class Seen:
    """The samples of one set that were looked at."""

    dataset: str
    count: int
    digest: str
    """Of them all, with their labels and groups."""
    sketch: str
    """A few of them, drawn so that any other set can be searched for them."""


@dataclass(frozen=True)
class Subject:
    """What was judged. Without a candidate it has no names, and stands for all pairs."""

    model: str | None
    checkpoint: str | None
    supervisor: str | None
    weights: str
    """A digest. For a table, that of its scores."""
    parameters: dict[str, Any]
    threshold: float | None
    mean_scores: tuple[float, ...]
    """Of each set. They change with whatever else makes a score, such as code or preprocessing."""
    rounding: float
    """How far another device may move a score."""
    marks: tuple[int, ...] = ()
    """For a table: hashes of a few of its scores, most of which stay when some rows go."""

    @property
    def name(self) -> str:
        names = self.model, self.checkpoint, self.supervisor
        return "`{}` at `{}` with `{}`".format(*names) if self.model else "none"


@dataclass(frozen=True)
class Limit:
    """The blocking checks of one requirement on one set."""

    requirement: str
    subject: str
    """What is limited, in words that do not depend on the requirement's id."""
    comparator: str | None
    limit: float | None
    confidence: float | None
    checks: int
    """The pairs, and for `spread` the checkpoints, that it covers."""
    assumed: dict[str, float]
    """Figures of the case that enter its value."""
    waivers: tuple[str, ...]
    met: bool | None
    """None where it could not be measured."""


@dataclass(frozen=True)
class Look:
    run: str
    case: str
    date: datetime.date
    decision: Literal["release", "conditional", "blocked", "incomplete"]
    candidate: Subject
    limits: tuple[Limit, ...]
    threshold_rule: str
    seed: int | None
    attempts: int | None
    samples: tuple[Seen, ...]

    @property
    def blocked(self) -> bool:
        """An incomplete run can have shown that too."""
        return self.decision == "blocked" or any(limit.met is False for limit in self.limits)


@dataclass(frozen=True)
class Explored:
    """The tuning samples that `explore` has shown."""

    case: str
    date: datetime.date
    samples: tuple[Seen, ...]


@dataclass(frozen=True)
class Shared:
    """About how much of a set an earlier look or exploration had too."""

    dataset: str
    share: float
    case: str
    date: datetime.date


@dataclass(frozen=True)
class Past:
    """What shares samples with a run's verification part, oldest first."""

    looks: tuple[Look, ...] = ()
    explored: tuple[Shared, ...] = ()
    datasets: tuple[str, ...] = ()
    """The run's sets that the looks share."""


@dataclass(frozen=True)
class LookCount:
    number: int | None
    """Which look the run is. None where its candidate gave no score."""
    total: int
    """With this one, and with any that came after its first run."""
    blocked: int
    """Of the others."""
    planned: int | None
    repeats: str | None
    """The earlier run with the same candidate, limits and samples."""

    @property
    def text(self) -> str:
        if self.number is None:
            return "No look at the verification data, as nothing was measured on the candidate."
        planned = f" of {self.planned} planned" if self.planned else ""
        text = f"Look {self.number}{planned} at this verification data"
        if self.total > self.number:
            text += f", run again after {self.total} in all"
        if self.total > 1:
            text += f"; {counted(self.total - 1, 'other look')} ({self.blocked} blocked)"
        return f"{text}."
