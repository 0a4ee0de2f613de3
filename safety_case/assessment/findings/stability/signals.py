"""Keeps the number of findings readable in a large study."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import get_args

from safety_case.assessment.findings.stability.series import Study
from safety_case.assessment.records import Finding, Severity
from safety_case.phrases import listed, quoted

_MOST_OF_A_KIND = 4


@dataclass(frozen=True, kw_only=True)
class Signal(Finding):
    """A finding about one supervisor of one model."""

    size: float
    """Ranks signals of the same kind and severity, the largest first."""
    brief: str
    """Its gist, for when it is folded into another's text."""


def condensed(study: Study, signals: Iterable[Signal]) -> list[Finding]:
    """Where one kind has many, each model keeps its worst, which names the others. The candidate's
    always stands alone."""
    ranked = sorted(
        signals, key=lambda s: (get_args(Severity).index(s.severity), -round(s.size, 9))
    )
    folds: dict[object, list[Signal]] = {}
    for signal in ranked:
        model, supervisor = signal.model, signal.supervisor
        alone = len(ranked) <= _MOST_OF_A_KIND or study.ships(model or "", supervisor)
        folds.setdefault((model, supervisor) if alone else model, []).append(signal)
    return [_folded(*fold) for fold in folds.values()]


def also(datasets: Iterable[str]) -> str:
    """A sentence to append about the other outlier sets with the same fault, if there are any."""
    names = quoted(datasets)
    return f" The same is seen on {names}." if names else ""


def _folded(worst: Signal, *rest: Signal) -> Finding:
    others = [f"{f'`{s.supervisor}`' if s.supervisor else 'the network'} ({s.brief})" for s in rest]
    requirements = (name for signal in (worst, *rest) for name in signal.requirements)
    return replace(
        Finding(**{field.name: getattr(worst, field.name) for field in fields(Finding)}),
        text=f"{worst.text} Others on this model: {listed(others)}." if rest else worst.text,
        requirements=tuple(dict.fromkeys(requirements)),
        # Rounded, so that another machine's last bits give the same record.
        numbers={name: round(float(value), 6) for name, value in worst.numbers.items()},
    )
