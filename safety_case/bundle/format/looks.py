"""The lines of the ledger, and what a bundle keeps of them."""

from typing import Any, Literal

from safety_case.assessment.looks import records
from safety_case.bundle.format.stored import Day, Real, Stored


class StoredSeen(Stored, record=records.Seen):
    dataset: str
    count: int
    digest: str
    sketch: str
    """In base64, the lowest 512 of the samples' 8-byte keys. Empty in a bundle."""


class StoredSubject(Stored, record=records.Subject):
    model: str | None
    checkpoint: str | None
    supervisor: str | None
    weights: str
    parameters: dict[str, Any]
    threshold: Real | None
    mean_scores: tuple[Real, ...]
    rounding: Real
    marks: tuple[int, ...]


class StoredLimit(Stored, record=records.Limit):
    requirement: str
    subject: str
    comparator: str | None
    limit: Real | None
    confidence: Real | None
    checks: int
    assumed: dict[str, Real]
    waivers: tuple[str, ...]
    met: bool | None


class StoredLook(Stored, record=records.Look):
    run: str
    case: str
    date: Day
    decision: Literal["release", "conditional", "blocked", "incomplete"]
    candidate: StoredSubject
    limits: tuple[StoredLimit, ...]
    threshold_rule: str
    seed: int | None
    attempts: int | None
    samples: tuple[StoredSeen, ...]


class StoredExplored(Stored, record=records.Explored):
    case: str
    date: Day
    samples: tuple[StoredSeen, ...]


class StoredShared(Stored, record=records.Shared):
    dataset: str
    share: Real
    case: str
    date: Day


class StoredPast(Stored, record=records.Past):
    looks: tuple[StoredLook, ...]
    explored: tuple[StoredShared, ...]
    datasets: tuple[str, ...]
