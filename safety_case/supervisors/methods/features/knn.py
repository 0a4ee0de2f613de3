"""Deep nearest neighbours (Sun, Ming, Zhu and Li, 2022)."""

from collections.abc import Sequence
from typing import Self

from safety_case.errors import MeasurementError
from safety_case.supervisors import needs
from safety_case.supervisors.lazy import Tensor, torch
from safety_case.supervisors.protocol import Batch, FitData, Supervisor
from safety_case.values.fields import Count

# Distances held at once, whatever the size of the batch.
BLOCK_VALUES = 1 << 22


class Knn(Supervisor):
    """Scores the distance to the k-th nearest training sample, on unit-length features.

    Args:
        k: The rank of the neighbour whose distance is the score.
    """

    method = "knn"
    takes_probabilities = True
    needs = frozenset({"training", "features"})

    def __init__(self, *, k: Count = 50) -> None:
        super().__init__()
        self.k = k

    def fit(self, data: FitData) -> None:
        features = needs.training_features(data)
        if len(features) < self.k:
            raise MeasurementError(
                f"KNN with `k: {self.k}` needs at least {self.k} training samples, and there are "
                f"{len(features)}. Use a smaller `k` or more training data"
            )
        bank = torch.nn.functional.normalize(features.float(), dim=1)
        # Not all 1: a feature vector of zeros stays zero.
        self.state = {"bank": bank, "squares": bank.square().sum(dim=1)}

    def score(self, batch: Batch) -> Tensor:
        return self.sweep([self], batch, fast=False)[0]

    @classmethod
    def sweep(cls, fitted: Sequence[Self], batch: Batch, *, fast: bool) -> Tensor:
        """One ranking of the neighbours serves every k."""
        bank, squares = fitted[0].state["bank"], fitted[0].state["squares"]
        unit = torch.nn.functional.normalize(needs.features(batch).double(), dim=1)
        most = max(knn.k for knn in fitted)
        # An exported graph has no loop over blocks.
        step = max(1, BLOCK_VALUES // len(bank))
        blocks = [unit] if torch.compiler.is_compiling() else torch.split(unit, step)
        neighbours = torch.cat(
            [
                torch.addmm(squares, rows.float(), bank.T, alpha=-2).topk(most, largest=False)[1]
                for rows in blocks
            ]
        )
        # Float32 products rank well enough, but cancel too much to give the distance itself.
        return torch.stack([(unit - bank[neighbours[:, knn.k - 1]]).norm(dim=1) for knn in fitted])
