"""Requirements, the release candidate and waivers."""

import datetime
from dataclasses import dataclass
from typing import Literal

from safety_case.case.base import Number, Section, Text, Whole

Comparator = Literal["<=", ">=", "<", ">"]
DEFAULT_REJECTION_RATE = 0.05


@dataclass(frozen=True)
class Expression:
    """A parsed `check`."""

    metric: str
    form: Literal["value", "spread", "drop"]
    comparator: Comparator
    limit: float

    @property
    def quantity(self) -> str:
        return self.metric if self.form == "value" else f"{self.form}({self.metric})"

    def __str__(self) -> str:
        return f"{self.quantity} {self.comparator} {self.limit!r}"


class EpochRange(Section):
    from_epoch: Whole | None = None
    to_epoch: Whole | None = None


class Requirement(Section):
    """In `datasets`, `models` and `supervisors`, None stands for all of them."""

    id: Text
    text: Text | None = None
    check: Expression | None = None
    test: Text | None = None
    rationale: Text | None = None
    mitigates: tuple[Text, ...] = ()
    datasets: tuple[Text, ...] | None = None
    models: tuple[Text, ...] | None = None
    supervisors: tuple[Text, ...] | None = None
    checkpoints: Literal["all", "release"] | tuple[Text, ...] | EpochRange = "all"
    confidence: Number | None = 0.95
    blocking: Literal["release", "all", "none"] | None = None
    """By default `release` where the case declares one, else `all`."""
    slice: Text | None = None


class NamedCheckpoint(Section):
    name: Text


class ThresholdRule(Section):
    false_rejection_rate: Number = DEFAULT_REJECTION_RATE
    value: Number | None = None


class Release(Section):
    """The loader fills in `model` and `supervisor` where the case has only one."""

    model: Text
    checkpoint: Literal["last", "best"] | NamedCheckpoint = "last"
    supervisor: Text | None = None
    """None only for a score table, whose one supervisor is then meant."""
    threshold: ThresholdRule = ThresholdRule()


class Waiver(Section):
    """A scope of None covers everything."""

    requirement: Text
    datasets: tuple[Text, ...] | None = None
    models: tuple[Text, ...] | None = None
    supervisors: tuple[Text, ...] | None = None
    checkpoints: tuple[Text, ...] | None = None
    reason: Text
    approved_by: Text
    expires: datetime.date
    """The last day on which it holds."""
