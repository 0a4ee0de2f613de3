"""Sets the deployed threshold from calibration inliers."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safety_case.errors import MeasurementError
from safety_case.metrics.observations import checked_side
from safety_case.metrics.sides import F64, Side, as_typed
from safety_case.metrics.versions import Versions, version_of

_CLEARANCE = 1e-5
"""Of the scores' interquartile range."""


def calibrate(
    scores: F64,
    *,
    false_rejection_rate: float,
    groups: NDArray[Any] | None = None,
    versions: Versions | None = None,
) -> float:
    """A threshold that rejects, on average, at most that share of new inliers.

    It lies just above the score of conformal rank ceil((n + 1)(1 - rate)). With groups, n counts
    groups, and a sample fills its share of its group's place in that ranking.

    Args:
        scores: Those of the calibration inliers.
        false_rejection_rate: That share, above 0 and below 1.
        groups: A name for each sample, where samples are not independent.
        versions: The version of each method, as a bundle records them. By default the current ones.

    Returns:
        The threshold. An input is accepted when its score is below it.

    Raises:
        MeasurementError: There are too few samples or groups for the rate.

    Example:
        >>> round(calibrate(range(1, 20), false_rejection_rate=0.05))
        19
    """
    if not 0 < false_rejection_rate < 1:
        raise MeasurementError(
            f"A threshold cannot be calibrated for a false rejection rate of "
            f"{false_rejection_rate}; it must be above 0 and below 1."
        )
    rate = as_typed(false_rejection_rate)
    side = checked_side("calibration inlier", scores, groups) if np.size(scores) else None
    units, needed = side.units if side else 0, math.ceil((1 - rate) / rate)
    if side is None or units < needed:
        ways = "Raise `data.split.calibrate`, add inliers, "
        if units:
            lowest = math.ceil(1000 / (units + 1)) / 1000
            ways += f"calibrate for a rate of {lowest:g} or more, "
        raise MeasurementError(
            f"A threshold for a false rejection rate of {false_rejection_rate:g} needs at least "
            f"{needed} calibration {'samples' if groups is None else 'groups'}, and has {units}. "
            f"{ways}or give `threshold: {{value: ...}}`."
        )
    return _THRESHOLDS[version_of("calibration", versions)](side, rate)


def _conformal(side: Side, rate: Fraction) -> float:
    units = side.units
    weight = math.ceil((1 - rate) * (units + 1) * (side.total // units))
    rank = np.count_nonzero(side.weight_below < weight)
    return _just_above(side.scores, float(side.scores[rank - 1]))


_THRESHOLDS = {1: _conformal}


def _just_above(scores: F64, score: float) -> float:
    """Clear of the rounding in a recomputed score, but short of the next one."""
    quarter = len(scores) // 4
    margin = _CLEARANCE * (float(scores[-1 - quarter]) - float(scores[quarter]))
    following = float(scores.min(where=scores > score, initial=math.inf))
    cleared = score + min(margin, (following - score) / 2)
    return max(cleared if math.isfinite(cleared) else score, math.nextafter(score, math.inf))
