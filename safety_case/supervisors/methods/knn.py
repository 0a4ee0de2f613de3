"""Deep nearest neighbours (Sun, Ming, Zhu and Li, 2022)."""

from collections.abc import Sequence
from typing import Self

from safety_case.errors import MeasurementError
from safety_case.supervisors import needs
from safety_case.supervisors.lazy import Tensor, torch
from safety_case.supervisors.protocol import Batch, FitData, Supervisor
from safety_case.values import Count

# Distances held at once, whatever the size of the batch and of the bank. They fit a CPU's cache.
BLOCK_VALUES = 1 << 22
_BANK_ROWS = 1 << 13


class Knn(Supervisor):
    """Scores the distance to the k-th nearest training sample, on unit-length features.

    Args:
        k: The rank of the neighbour whose distance is the score.
    """

    method = "knn"
    takes_probabilities = True
    needs = frozenset({"training", "features"})
    fit_parameters = ()

    def __init__(self, *, k: Count = 50) -> None:
        super().__init__()
        self.k = k

    def fit(self, data: FitData) -> None:
        features = needs.training_features(data)
        self._require_enough(len(features))
        bank = torch.nn.functional.normalize(features.float(), dim=1)
        # Not all 1: a feature vector of zeros stays zero.
        self.state = {
            "bank": bank,
            "squares": torch.cat([x.square().sum(dim=1) for x in _parts(bank)]),
        }

    def score(self, batch: Batch) -> Tensor:
        return self.sweep([self], batch, fast=False)[0]

    @classmethod
    def sweep(cls, fitted: Sequence[Self], batch: Batch, *, fast: bool) -> Tensor:
        """One ranking of the neighbours serves every k."""
        bank, squares = fitted[0].state["bank"], fitted[0].state["squares"]
        unit = torch.nn.functional.normalize(needs.features(batch).double(), dim=1)
        widest = max(fitted, key=lambda knn: knn.k)
        widest._require_enough(len(bank))
        # An exported graph has no loop over blocks.
        if torch.compiler.is_compiling():
            neighbours = _nearest(unit.float(), bank, squares, widest.k)[1]
        else:
            step = max(1, BLOCK_VALUES // min(len(bank), _BANK_ROWS))
            blocks = torch.split(unit.float(), step)
            neighbours = torch.cat([_in_parts(rows, bank, squares, widest.k) for rows in blocks])
        # Float32 products rank well enough, but cancel too much to give the distance itself.
        return torch.stack([(unit - bank[neighbours[:, knn.k - 1]]).norm(dim=1) for knn in fitted])

    def _require_enough(self, samples: int) -> None:
        if samples < self.k:
            raise MeasurementError(
                f"KNN with `k: {self.k}` needs at least {self.k} training samples, and there are "
                f"{samples}. Use a smaller `k` or more training data"
            )


def _parts(rows: Tensor) -> Sequence[Tensor]:
    return torch.split(rows, _BANK_ROWS)


def _nearest(rows: Tensor, bank: Tensor, squares: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Each row's nearest neighbours: their squared distances less a constant, and their indices."""
    found = torch.addmm(squares, rows, bank.T, alpha=-2).topk(min(k, len(bank)), largest=False)
    return found.values, found.indices


def _in_parts(rows: Tensor, bank: Tensor, squares: Tensor, k: int) -> Tensor:
    """The indices of each row's nearest neighbours, with the bank read one part at a time."""
    found = [_nearest(rows, *part, k) for part in zip(_parts(bank), _parts(squares), strict=True)]
    distances = torch.cat([values for values, _ in found], dim=1)
    places = torch.cat([where + at * _BANK_ROWS for at, (_, where) in enumerate(found)], dim=1)
    return places.gather(1, distances.topk(k, largest=False).indices)
