"""The parameter searches that a supervisor had."""

from dataclasses import dataclass
from typing import Any

from safety_case.case.records import Case
from safety_case.case.sections.supervisors import Parameters
from safety_case.scoring.records import Evidence, Search


@dataclass(frozen=True, eq=False)
class Tuning:
    search: Search
    chosen: Parameters
    grid: dict[str, tuple[Any, ...]]

    @property
    def searched(self) -> Parameters:
        """The chosen values of the parameters that had several to choose from."""
        return {key: one for key, one in self.chosen.items() if len(self.grid.get(key, ())) > 1}

    def auroc_of(self, wanted: Parameters) -> float | None:
        """The best tuning AUROC among the trials that have these values."""
        aurocs = [
            trial.auroc
            for trial in self.search.trials
            if trial.auroc is not None
            and all(trial.parameters.get(name, value) == value for name, value in wanted.items())
        ]
        return max(aurocs, default=None)


def tunings(case: Case, evidence: Evidence) -> dict[tuple[str, str], dict[str, Tuning]]:
    """By model and supervisor, then by the checkpoint at which each search ran."""
    found: dict[tuple[str, str], dict[str, Tuning]] = {}
    for model, scores in evidence.models.items():
        for name, pair in (item for at in scores.checkpoints.values() for item in at.pairs.items()):
            if name in case.supervisors and pair.search and pair.parameters:
                tuning = Tuning(pair.search, pair.parameters, case.supervisors[name].grid)
                found.setdefault((model, name), {}).setdefault(pair.search.checkpoint, tuning)
    return found


def setting(parameters: Parameters) -> str:
    return ", ".join(
        f"{name} {value:g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in sorted(parameters.items())
    )
