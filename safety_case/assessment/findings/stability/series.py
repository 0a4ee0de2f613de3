"""The evidence as the findings see it: one AUROC series for each supervisor and outlier set."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from safety_case.assessment.checks.observations import observe
from safety_case.assessment.findings.stability.searches import tunings
from safety_case.assessment.records import Candidate, Measurement, Severity
from safety_case.assessment.vocabulary import WORDS
from safety_case.case.records import Case
from safety_case.errors import MeasurementError
from safety_case.metrics import Observations
from safety_case.metrics.bounds.delong import Aurocs
from safety_case.names import INLIERS
from safety_case.scoring.records import Evidence
from safety_case.tasks import TASKS

ALPHA = 0.05
"""The chance that sampling noise alone raises a given kind of finding anywhere in a run."""
_WIDEST_EQUAL = 0.035


@dataclass(frozen=True, eq=False)
class Series:
    """AUROC on the verification part, at the checkpoints where it could be measured."""

    model: str
    supervisor: str
    dataset: str
    checkpoints: tuple[str, ...]
    aurocs: Aurocs

    def at(self, checkpoint: str) -> float:
        return float(self.aurocs.values[self.checkpoints.index(checkpoint)])

    def margin(self, alpha: float, checkpoint: str, minus: str | None = None) -> float:
        """The sampling noise in one checkpoint's AUROC, or in its difference from another's."""
        contrast = np.array([(name == checkpoint) - (name == minus) for name in self.checkpoints])
        return self.aurocs.margin(contrast.astype(np.float64), alpha)


class Study:
    def __init__(
        self,
        case: Case,
        evidence: Evidence,
        measurements: Sequence[Measurement],
        candidate: Candidate | None,
    ) -> None:
        self.case, self.evidence, self.candidate = case, evidence, candidate
        self.quality = TASKS[case.task].quality
        """The metric that stands for accuracy."""
        self.words = WORDS[case.task]
        self.accuracies: dict[str, dict[str, float]] = {model: {} for model in evidence.outline}
        """By model and checkpoint, where it is known."""
        for found in measurements:
            if found.metric == self.quality and found.value is not None:
                self.accuracies.setdefault(found.model, {})[found.checkpoint] = found.value
        self.pairs: dict[tuple[str, str], list[Series]] = {}
        """By model and supervisor. No list is empty."""
        for model, outline in evidence.outline.items():
            for supervisor, dataset in itertools.product(outline.supervisors, outline.datasets):
                if series := self._measured(model, supervisor, dataset):
                    self.pairs.setdefault((model, supervisor), []).append(series)
        self.series = [series for pair in self.pairs.values() for series in pair]
        self.tunings = tunings(case, evidence)
        self.auroc_count = sum(len(series.checkpoints) for series in self.series)

    def epochs(self, model: str) -> dict[str, int]:
        return self.evidence.outline[model].epochs

    def timeline(self, model: str) -> list[str]:
        """Checkpoints in the order of training; as listed, where no epoch is known."""
        return list(self.epochs(model) or self.evidence.outline[model].names)

    def focus(self, model: str, among: Sequence[str]) -> str:
        """Of some checkpoints, the one that matters most: the candidate's, else the latest."""
        if self.candidate and self.candidate.model == model and self.candidate.checkpoint in among:
            return self.candidate.checkpoint
        return next((name for name in self.timeline(model)[::-1] if name in among), among[-1])

    def equally_accurate(self, model: str, first: str, second: str) -> bool:
        """Within a point, plus two standard errors because each accuracy is itself a sample."""
        known = self.accuracies[model]
        if first not in known or second not in known:
            return False
        mean = (known[first] + known[second]) / 2
        samples = np.count_nonzero(self.evidence.models[model].sets[INLIERS].verify)
        allowed = min(0.01 + 2 * math.sqrt(mean * (1 - mean) / samples), _WIDEST_EQUAL)
        return abs(known[first] - known[second]) <= allowed

    def ships(self, model: str, supervisor: str | None, checkpoint: str | None = None) -> bool:
        """Whether every coordinate given is the candidate's."""
        return self.candidate is not None and self.candidate.is_at(model, checkpoint, supervisor)

    def severity(self, *, ships: bool, large: bool = False) -> Severity:
        if ships:
            return "high" if large else "medium"
        # Until a candidate is named, any pair might become it.
        return "medium" if large and self.candidate is None else "low"

    def _measured(self, model: str, supervisor: str, dataset: str) -> Series | None:
        found: dict[str, Observations] = {}
        for checkpoint in self.evidence.outline[model].checkpoints:
            try:
                obs = observe(self.case, self.evidence, model, checkpoint.name, supervisor, dataset)
            except MeasurementError:
                continue  # The checks that need it report the cause.
            if obs.inliers is not None and len(obs.inliers):
                found[checkpoint.name] = obs
        if not found:
            return None
        return Series(model, supervisor, dataset, tuple(found), Aurocs(list(found.values())))
