"""Point estimates, as exact fractions that are rounded once."""

import math
from fractions import Fraction

import numpy as np

from safety_case.errors import MeasurementError
from safety_case.metrics.catalogue import Metric
from safety_case.metrics.estimates.curves import Sweep
from safety_case.metrics.estimates.pools import pooled_value
from safety_case.metrics.observations import Observations, checked_side, require
from safety_case.metrics.sides import F64, Bool, Side, as_typed, widened

MEANS = ("accuracy", "miss_rate", "false_rejection_rate", "acceptance_rate")
RATES = (*MEANS, "accepted_error_rate")


def estimate(metric: Metric, obs: Observations) -> float:
    """The point estimate of a metric.

    Args:
        metric: From `find_metric`.
        obs: The scores, and whatever else the metric needs.

    Returns:
        A fraction from 0 to 1.

    Raises:
        MeasurementError: A side is empty, a score is not finite, or an input is missing.

    Example:
        >>> estimate(find_metric("auroc"), Observations([1, 2], [2, 3]))
        0.875
    """
    return float(exact_estimate(metric, obs))


def auroc(inliers: F64, outliers: F64) -> float:
    """The probability that an outlier scores higher than an inlier, ties counting half.

    Args:
        inliers: Their scores.
        outliers: Theirs.

    Returns:
        A fraction from 0 to 1.

    Raises:
        MeasurementError: A side is empty, or a score is not finite.

    Example:
        >>> auroc([1, 2], [2, 3])
        0.875
    """
    return float(
        _auroc(checked_side("inlier", inliers, None), checked_side("outlier", outliers, None))
    )


def exact_estimate(metric: Metric, obs: Observations) -> Fraction:
    require(metric, obs)
    if metric.family in RATES:
        side, events, trials = rate_events(metric, obs)
        return side.share(events) / side.share(trials)
    if metric.family == "pooled":
        return Fraction(pooled_value(metric, obs))
    if metric.family == "auroc":
        return _auroc(obs.inlier_side, obs.outlier_side)
    if metric.family in ("coverage", "selective_coverage"):
        return _coverage(metric, obs)
    positives, negatives = classes(metric, obs)
    if metric.level is None:
        return Fraction(_average_precision(positives, negatives))
    return _false_positive_rate(positives, negatives, caught=metric.level)


def rate_events(metric: Metric, obs: Observations) -> tuple[Side, Bool, Bool]:
    """For a rate: its side, in any order, and the samples in its numerator and denominator."""
    side = obs.side_to_count(inliers=metric.needs_inliers)
    everything = np.ones(len(side), dtype=np.bool_)
    if metric.family == "accuracy":
        return side, ~side.wrong, everything
    accepted = side.accepted(obs.deployed_threshold)
    if metric.family != "accepted_error_rate":
        return side, ~accepted if metric.family == "false_rejection_rate" else accepted, everything
    if not accepted.any():
        raise MeasurementError(
            f"The threshold accepts none of the {len(side)} inliers, so `accepted_error_rate` is "
            "undefined. Raise the threshold."
        )
    return side, accepted & side.wrong, accepted


def classes(metric: Metric, obs: Observations) -> tuple[Side, Side]:
    """The positive and the negative class, turned so that positives should score higher."""
    if metric.family in ("fpr_id_positive", "aupr_in"):
        return obs.inlier_side.mirrored, obs.outlier_side.mirrored
    return obs.outlier_side, obs.inlier_side


def precision_area(found: F64, mistaken: F64) -> F64:
    """Average precision from the weights of true and false positives, threshold by threshold
    along the last axis; the weight of all positives is 1."""
    precision = np.divide(found, found + mistaken, out=np.zeros_like(found), where=found > 0)
    area: F64 = (np.diff(found, axis=-1) * precision[..., 1:]).sum(axis=-1)
    return area


def _auroc(inliers: Side, outliers: Side) -> Fraction:
    whole = 2 * inliers.total * outliers.total
    below, weights, won, at_once = inliers.weight_below, outliers.weights, 0, 1 << 16
    # In pieces, since Python's own integers take five times the memory.
    for start in range(0, len(outliers), at_once):
        piece = slice(start, start + at_once)
        for ties in ("left", "right"):
            beaten = np.searchsorted(inliers.scores, outliers.scores[piece], side=ties)
            won += int((widened(below[beaten], whole) * weights[piece]).sum())
    return Fraction(won, whole)


def _false_positive_rate(positives: Side, negatives: Side, *, caught: Fraction) -> Fraction:
    falling = positives.mirrored
    needed = np.count_nonzero(falling.weight_below < math.ceil(caught * falling.total))
    return negatives.share(negatives.scores >= -falling.scores[needed - 1])


def _average_precision(positives: Side, negatives: Side) -> float:
    sweep = Sweep.of(positives.mirrored, negatives.mirrored)
    found = positives.mirrored.share_below[sweep.first]
    mistaken = negatives.mirrored.share_below[sweep.second] * len(negatives) / len(positives)
    # A sum of many quotients; rounded so that a perfect ranking gives 1 and not just below it.
    return round(float(precision_area(found, mistaken)), 12)


def _coverage(metric: Metric, obs: Observations) -> Fraction:
    inliers, outliers = obs.inlier_side, obs.outlier_side
    share = as_typed(obs.outlier_share)
    limit = inliers.error_rate if metric.level is None else metric.level
    whole = share.denominator * inliers.total * outliers.total
    largest = whole * limit.denominator
    per_inlier = (share.denominator - share.numerator) * outliers.total
    per_outlier = share.numerator * inliers.total
    wrong_in, below_in, below_out = inliers.wrong_below, inliers.weight_below, outliers.weight_below

    for sweep in Sweep.in_pieces(inliers, outliers):
        missed = widened(below_out[sweep.second], whole) * per_outlier
        accepted = widened(below_in[sweep.first], whole) * per_inlier + missed
        errors = widened(wrong_in[sweep.first], whole) * per_inlier + missed
        selective = metric.family == "selective_coverage"
        # Errors only grow, so a piece whose fewest are too many for its widest is passed over.
        if int(errors[0]) > limit * (int(accepted[-1]) if selective else whole):
            continue
        among = widened(accepted, largest) if selective else whole
        allowed = widened(errors, largest) * limit.denominator <= among * limit.numerator
        if allowed.any():
            return Fraction(int(accepted[np.flatnonzero(allowed)[-1]]), whole)
    raise AssertionError("the threshold that accepts nothing is always allowed")
