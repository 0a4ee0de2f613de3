"""Every threshold that two sets of scores allow, and the curves over them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from safety_case.errors import MeasurementError
from safety_case.metrics.observations import Observations
from safety_case.metrics.sides import F64, Index, Side

_AT_ONCE = 1 << 16


@dataclass(frozen=True, eq=False)
class Sweep:
    """How many samples of each side lie below each threshold, from none to all of them."""

    first: Index
    second: Index

    @classmethod
    def of(cls, first: Side, second: Side) -> "Sweep":
        return cls._between(first.scores, second.scores)

    @classmethod
    def _between(cls, first: F64, second: F64) -> "Sweep":
        pooled = np.concatenate([first, second])
        # Two sorted runs, which a stable sort merges in linear time.
        order = np.argsort(pooled, kind="stable")
        scores = pooled[order]
        ends = np.append(np.flatnonzero(scores[1:] != scores[:-1]), len(scores) - 1)
        from_first = np.append(0, np.cumsum(order < len(first))[ends])
        return cls(from_first, np.append(0, ends + 1) - from_first)

    @classmethod
    def in_pieces(cls, first: Side, second: Side) -> Iterator["Sweep"]:
        """The same thresholds a few at a time, the highest first. Neighbours share one."""
        marks = cls.coarse(first, second, 1 + (len(first) + len(second)) // _AT_ONCE)
        for at in reversed(range(len(marks) - 1)):
            (a, b), (c, d) = marks.first[at : at + 2], marks.second[at : at + 2]
            own = cls._between(first.scores[a:b], second.scores[c:d])
            yield cls(own.first + a, own.second + c)

    @classmethod
    def coarse(cls, first: Side, second: Side, least: int) -> "Sweep":
        """Both ends, and the thresholds just above `least` evenly spaced scores of each side."""
        sides = first.scores, second.scores
        spaced = (side[:: -max(len(side) // least, 1)] for side in sides)
        marks = np.unique(np.concatenate([[-np.inf], *spaced]))
        return cls(*(np.searchsorted(side, marks, side="right") for side in sides))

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
    return risks_at(obs, Sweep.of(obs.inlier_side, obs.outlier_side))


def risks_at(obs: Observations, sweep: Sweep) -> tuple[F64, F64, F64]:
    coverage, risk = coverage_and_risk(obs, sweep)
    return coverage, risk, np.divide(risk, coverage, out=np.zeros_like(risk), where=coverage > 0)
