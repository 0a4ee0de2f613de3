"""Several supervisors as one."""

from statistics import NormalDist
from typing import Literal

import numpy as np

from safety_case.errors import MeasurementError
from safety_case.supervisors.lazy import Tensor, torch
from safety_case.supervisors.protocol import Batch, FitData, Supervisor

# Few, so that a small tuning split estimates them well.
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


class Ensemble(Supervisor):
    """Scores the mean or the largest of its members' scores, each put on a common scale first.

    That scale maps a member's quantiles on the tuning inliers to the standard normal's, with
    straight lines between and beyond them. Ranks would tie every score past the largest inlier.

    Args:
        combine: How the members' normalised scores become one.
    """

    method = "ensemble"
    takes_probabilities = True
    needs = frozenset({"members"})
    fit_parameters = ()

    def __init__(self, *, combine: Literal["mean", "max"] = "mean") -> None:
        super().__init__()
        self.combine = combine

    def fit(self, data: FitData) -> None:
        if not data.members:
            raise MeasurementError("an ensemble needs `members`: the supervisors that it combines")
        self.state = {name: _scale(name, scores) for name, scores in data.members.items()}

    def score(self, batch: Batch) -> Tensor:
        if missing := sorted(set(self.state) - set(batch.members)):
            raise MeasurementError(f"the ensemble lacks the scores of its member `{missing[0]}`")
        scores = torch.stack(
            [_normalised(batch.members[name], self.state[name]) for name in sorted(self.state)]
        )
        return scores.mean(dim=0) if self.combine == "mean" else scores.amax(dim=0)


def _scale(name: str, scores: Tensor) -> Tensor:
    """Two rows: rising scores of the member, and what each becomes."""
    values = scores.detach().double().cpu().numpy()
    if len(values) < 2:
        raise MeasurementError(
            f"an ensemble learns its members' scales from the tuning inliers, and there are "
            f"{len(values)}; raise `data.split.tune`"
        )
    if not np.isfinite(values).all():
        raise MeasurementError(f"the member `{name}` has a score that is not finite")
    knots, merged = np.unique(np.quantile(values, QUANTILES), return_inverse=True)
    if len(knots) < 2:
        raise MeasurementError(
            f"the member `{name}` gives nearly all tuning inliers the same score, so it has no "
            "scale; take it out of `members`"
        )
    normal = [NormalDist().inv_cdf(quantile) for quantile in QUANTILES]
    levels = np.bincount(merged, normal) / np.bincount(merged)
    return torch.from_numpy(np.stack([knots, levels])).to(scores.device)


def _normalised(scores: Tensor, scale: Tensor) -> Tensor:
    scores, knots, levels = scores.detach().double(), scale[0], scale[1]
    left = (scores[:, None] > knots[1:-1]).sum(dim=1)
    slopes = levels.diff() / knots.diff()
    return levels[left] + (scores - knots[left]) * slopes[left]
