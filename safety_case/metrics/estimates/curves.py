"""Every threshold that two sets of scores allow, and the curves over them."""

from dataclasses import dataclass

import numpy as np

from safety_case.errors import MeasurementError
from safety_case.metrics.observations import Observations
from safety_case.metrics.sides import F64, Index, Side


@dataclass(frozen=True, eq=False)
class Sweep:
    """How many samples of each side lie below each threshold, from none to all of them."""

    first: Index
    second: Index

    @classmethod
    def of(cls, first: Side, second: Side) -> "Sweep":
        pooled = np.concatenate([first.scores, second.scores])
        # Two sorted runs, which a stable sort merges in linear time.
        order = np.argsort(pooled, kind="stable")
        scores = pooled[order]
        ends = np.append(np.flatnonzero(scores[1:] != scores[:-1]), len(scores) - 1)
        from_first = np.append(0, np.cumsum(order < len(first))[ends])
        return cls(from_first, np.append(0, ends + 1) - from_first)

    def __len__(self) -> int:
        return len(self.first)

    def at(self, thresholds: Index) -> "Sweep":
        return Sweep(self.first[thresholds], self.second[thresholds])


def coverage_and_risk(obs: Observations, sweep: Sweep) -> tuple[F64, F64]:
    inliers, share = obs.inlier_side, obs.outlier_share
    missed = share * obs.outlier_side.share_below[sweep.second]
    return (
        (1 - share) * inliers.share_below[sweep.first] + missed,
        (1 - share) * inliers.wrong_share_below[sweep.first] + missed,
    )


def roc_curve(obs: Observations) -> tuple[F64, F64]:
    """The ROC curve, from (0, 0) to (1, 1), with every point.

    Args:
        obs: The scores of both sides.

    Returns:
        The shares of inliers and of outliers that each threshold rejects.

    Raises:
        MeasurementError: A side is empty, a score is not finite, or an input is missing.

    Example:
        >>> roc_curve(Observations([1], [2]))[1].tolist()
        [0.0, 1.0, 1.0]
    """
    if obs.inliers is None:
        raise MeasurementError("A ROC curve needs the inliers' scores.")
    inliers, outliers = obs.inlier_side.mirrored, obs.outlier_side.mirrored
    sweep = Sweep.of(inliers, outliers)
    return inliers.share_below[sweep.first], outliers.share_below[sweep.second]


def risk_coverage(obs: Observations) -> tuple[F64, F64, F64]:
    """The risk at each share of accepted samples.

    Args:
        obs: The scores of both sides, and `correct`.

    Returns:
        Coverage from 0 to 1, errors over all samples, and errors over the accepted ones.

    Raises:
        MeasurementError: A side is empty, a score is not finite, or an input is missing.

    Example:
        >>> risk_coverage(Observations([1], [2], correct=[True]))[1].tolist()
        [0.0, 0.0, 0.5]
    """
    if obs.inliers is None or obs.correct is None:
        raise MeasurementError("A risk-coverage curve needs the inliers' scores and labels.")
    coverage, risk = coverage_and_risk(obs, Sweep.of(obs.inlier_side, obs.outlier_side))
    return coverage, risk, np.divide(risk, coverage, out=np.zeros_like(risk), where=coverage > 0)
