"""The parameter searches that a supervisor had."""

from dataclasses import dataclass
from typing import Any

from safety_case.assessment.findings.stability.series import Study
from safety_case.case.sections.supervisors import Parameters
from safety_case.scoring.records import Search


@dataclass(frozen=True, eq=False)
class Tuning:
    search: Search
    chosen: Parameters
    grid: dict[str, tuple[Any, ...]]

    @property
    def searched(self) -> Parameters:
        """The chosen values of the parameters that had several to choose from."""
        return {
            name: value for name, value in self.chosen.items() if len(self.grid.get(name, ())) > 1
        }

    def auroc_of(self, wanted: Parameters) -> float | None:
        """The best tuning AUROC among the trials that have these values."""
        aurocs = [
            trial.auroc
            for trial in self.search.trials
            if trial.auroc is not None
            and all(trial.parameters.get(name, value) == value for name, value in wanted.items())
        ]
        return max(aurocs, default=None)


def tunings(study: Study, model: str, supervisor: str) -> dict[str, Tuning]:
    """By the checkpoint at which each search ran."""
    scores, spec = study.evidence.models.get(model), study.case.supervisors.get(supervisor)
    found: dict[str, Tuning] = {}
    for name in (checkpoint.name for checkpoint in study.evidence.outline[model].checkpoints):
        at = scores.checkpoints.get(name) if scores else None
        pair = at.pairs.get(supervisor) if at else None
        if spec and pair and pair.search and pair.parameters:
            tuning = Tuning(pair.search, pair.parameters, spec.grid)
            found.setdefault(pair.search.checkpoint, tuning)
    return found


def setting(parameters: Parameters) -> str:
    return ", ".join(
        f"{name} {value:g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in sorted(parameters.items())
    )
