"""Point estimates of every metric, and the curves that the report draws.

Estimates are computed as exact fractions and rounded once, so that a value exactly on a limit
compares as equal to it. The metrics that pool images (mIoU, the pixel metrics and COCO's mean
average precision) are classes at the end, which take a weight for each image so that the bootstrap
can reweigh them.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from safety_case.errors import MeasurementError
from safety_case.metrics import histograms
from safety_case.metrics.catalogue import Metric
from safety_case.metrics.observations import (
    F64,
    Bool,
    Index,
    NothingToMeasureError,
    Observations,
    Side,
    checked_side,
    exact_decimal,
    mix,
    ratio,
    require,
    widened,
)

MEANS = ("accuracy", "miss_rate", "false_rejection_rate", "acceptance_rate")
"""The families that are a plain mean over one side's samples."""
RATES = (*MEANS, "accepted_error_rate")
_AT_ONCE = 1 << 16
"""How many samples are handled at once, where all of them would take too much memory."""
_KNOTS = 512
"""The number of score levels on each side in a bootstrap draw of a pixel metric."""
_RECALLS = np.linspace(0, 1, 101)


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
        inliers: The scores of the inliers.
        outliers: The scores of the outliers.

    Returns:
        A fraction from 0 to 1.

    Raises:
        MeasurementError: A side is empty, or a score is not finite.

    Example:
        >>> auroc([1, 2], [2, 3])
        0.875
    """
    return float(
        exact_auroc(checked_side("inlier", inliers, None), checked_side("outlier", outliers, None))
    )


def exact_estimate(metric: Metric, obs: Observations) -> Fraction:
    """The value of `estimate` before it is rounded to a float."""
    require(metric, obs)
    if metric.family in RATES:
        side, events, trials = rate_events(metric, obs)
        return side.share(events) / side.share(trials)
    if metric.family == "pooled":
        return Fraction(_pooled_value(metric, obs))
    if metric.family == "auroc":
        return exact_auroc(obs.inlier_side, obs.outlier_side)
    if metric.family in ("coverage", "selective_coverage"):
        return _coverage(metric, obs)
    positives, negatives = classes(metric, obs)
    if metric.level is None:
        return Fraction(_average_precision(positives, negatives))
    return _false_positive_rate(positives, negatives, caught=metric.level)


def rate_events(metric: Metric, obs: Observations) -> tuple[Side, Bool, Bool]:
    """The side that a rate reads, in any order, and the samples in its numerator and its
    denominator.
    """
    side = obs.side_to_count(metric)
    everything = np.ones(len(side), dtype=np.bool_)
    if metric.family == "accuracy":
        return side, ~side.wrong, everything
    accepted = side.accepted(obs.deployed_threshold)
    if metric.family == "false_rejection_rate":
        return side, ~accepted, everything
    if metric.family != "accepted_error_rate":
        # On the outliers' side, each accepted sample is a miss.
        return side, accepted & side.wrong if metric.needs_labels else accepted, everything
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
    """Average precision, from the weights of true and false positives at each threshold.

    Thresholds run along the last axis, and all positives together weigh 1.
    """
    # Not `ratio`: the layout of `found` in memory decides the order of the sum below.
    precision = np.divide(found, found + mistaken, out=np.zeros_like(found), where=found > 0)
    area: F64 = (np.diff(found, axis=-1) * precision[..., 1:]).sum(axis=-1)
    return area


def exact_auroc(inliers: Side, outliers: Side) -> Fraction:
    """The AUROC of two sides, before it is rounded to a float."""
    whole = 2 * inliers.total * outliers.total
    below, weights, won = inliers.weight_below, outliers.weights, 0
    # In pieces, since Python's own integers take five times the memory.
    for start in range(0, len(outliers), _AT_ONCE):
        piece = slice(start, start + _AT_ONCE)
        for ties in ("left", "right"):
            beaten = np.searchsorted(inliers.scores, outliers.scores[piece], side=ties)
            won += int((widened(below[beaten], whole) * weights[piece]).sum())
    return Fraction(won, whole)


def _false_positive_rate(positives: Side, negatives: Side, *, caught: Fraction) -> Fraction:
    """The share of negatives rejected by the highest threshold that catches enough positives."""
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
    """The largest share of all samples that can be accepted while the risk is within its limit."""
    inliers, outliers = obs.inlier_side, obs.outlier_side
    share = exact_decimal(obs.outlier_share)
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


@dataclass(frozen=True, eq=False)
class Sweep:
    """How many samples of each side lie below each threshold, from none to all of them."""

    first: Index
    second: Index

    @classmethod
    def of(cls, first: Side, second: Side) -> "Sweep":
        """Every threshold that acts differently on the two sides."""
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
        """The same thresholds as `of`, in pieces from the highest down. Neighbours share one."""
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
        """Only the thresholds at these positions."""
        return Sweep(self.first[thresholds], self.second[thresholds])


def coverage_and_risk(obs: Observations, sweep: Sweep) -> tuple[F64, F64]:
    """At each threshold, the share of all samples that is accepted, and that is an error."""
    inliers, missed = obs.inlier_side, obs.outlier_side.share_below[sweep.second]
    return (
        mix(inliers.share_below[sweep.first], missed, obs.outlier_share),
        mix(inliers.wrong_share_below[sweep.first], missed, obs.outlier_share),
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
    """The three curves of `risk_coverage`, at the thresholds of a sweep."""
    coverage, risk = coverage_and_risk(obs, sweep)
    return coverage, risk, ratio(risk, coverage)


def _pooled_value(metric: Metric, obs: Observations) -> float:
    assert obs.pool is not None
    counts = np.bincount(obs.side_of(metric).scores.astype(np.intp), minlength=obs.pool.images)
    value = float(obs.pool(counts[None].astype(np.float64))[0])
    if np.isnan(value):
        raise NothingToMeasureError(f"The images hold nothing to measure `{metric.name}` on.")
    # Rounded, so that the order of a sum cannot change a verdict.
    return round(value, 12)


@dataclass(frozen=True, eq=False)
class MeanIou:
    """The mean over the classes of intersection over union."""

    intersections: NDArray[Any]
    unions: NDArray[Any]
    """Pixel counts of shape images x classes, like `intersections`. A class that is neither
    labelled nor predicted does not count.
    """
    largest_group: ClassVar[int] = 0
    """A frame holds no more pixels for being crowded, so nothing need be assumed of those."""

    @property
    def images(self) -> int:
        return len(self.unions)

    def __call__(self, weights: F64) -> F64:
        unions = weights @ self.unions
        each = ratio(weights @ self.intersections, unions)
        return ratio(each.sum(axis=1), (unions > 0).sum(axis=1), np.nan)

    @cached_property
    def labels(self) -> Index:
        """The classes that any image has. They are the columns of `sizes` and `by_class`."""
        return np.flatnonzero(self.unions.any(axis=0))

    @cached_property
    def sizes(self) -> NDArray[Any]:
        """How many pixels each image adds to each class."""
        return self.unions[:, self.labels]

    def by_class(self, weights: F64) -> F64:
        """For each row of `weights`, the figure of each class. NaN where it has no pixel."""
        return ratio(weights @ self.intersections[:, self.labels], weights @ self.sizes, np.nan)


class PixelCurves:
    """How many pixels have each score, pooled from the histograms of the images."""

    def __init__(self, packed: histograms.Packed) -> None:
        scores, counts = histograms.bins(packed)
        self.images, filled = len(counts), counts.nonzero()
        self._counts = counts[filled]
        self._owners = 2 * filled[0] + (filled[1] >= histograms.BINS)
        levels, self._levels = np.unique(-scores[filled], return_inverse=True)
        self._length = len(levels)

    def __call__(self, weights: F64) -> tuple[F64, F64]:
        """The pixels that each level adds, ordinary and unknown, from the highest score down."""
        if len(weights) > 1:
            added: NDArray[Any] = (weights @ self._coarse).reshape(len(weights), 2, -1)
        else:
            cells = self._owners % 2 * self._length + self._levels
            weighed = self._counts * weights[0, self._owners // 2]
            added = np.bincount(cells, weighed, 2 * self._length).reshape(1, 2, -1)
        return added[:, 0], added[:, 1]

    @cached_property
    def _coarse(self) -> F64:
        """Each image's counts on about a thousand shared levels, so that a draw is one product."""
        sides = (added[0].cumsum() for added in self(np.ones((1, self.images))))
        shares = sum(total / max(total[-1], 1) for total in sides)
        knots = np.minimum(np.asarray(shares) * _KNOTS, 2 * _KNOTS - 1).astype(np.intp)
        cells = self._owners * 2 * _KNOTS + knots[self._levels]
        table = np.bincount(cells, self._counts, self.images * 4 * _KNOTS)
        return table.reshape(self.images, -1).astype(np.float64)


@dataclass(frozen=True, eq=False)
class PixelMetric:
    """One of `pixel_auroc`, `pixel_ap` and `pixel_fpr95`, by its `name`."""

    curves: PixelCurves
    name: str

    @property
    def images(self) -> int:
        return self.curves.images

    def __call__(self, weights: F64) -> F64:
        ordinary, unknown = self.curves(weights)
        if not ordinary.shape[1]:
            return np.full(len(weights), np.nan)
        false, true = ordinary.cumsum(axis=1), unknown.cumsum(axis=1)
        negatives, positives = false[:, -1], true[:, -1]
        if self.name == "pixel_auroc":
            value = ratio((ordinary * (true - unknown / 2)).sum(axis=1), negatives * positives)
        elif self.name == "pixel_ap":
            value = ratio((unknown * ratio(true, true + false)).sum(axis=1), positives)
        else:
            enough = (20 * true >= 19 * positives[:, None]).argmax(axis=1)
            value = ratio(false[np.arange(len(false)), enough], negatives)
        return np.where(negatives * positives > 0, value, np.nan)


@dataclass(frozen=True, eq=False)
class MeanPrecision:
    """COCO's average precision, interpolated at 101 recalls."""

    images: int
    objects: tuple[Index, Index]
    """The image and the class of each labelled object."""
    boxes: tuple[Index, Index]
    """The image and the class of each detected box, the most confident first."""
    matched: Bool
    ignored: Bool
    """Of shape IoU thresholds x boxes, like `matched`."""
    classes: Sequence[int] = ()
    """The classes that the mean should cover, whether or not these images hold them."""
    largest_group: int = 0
    """The most objects that a group can have."""

    def __call__(self, weights: F64) -> F64:
        each = self.by_class(weights)
        return ratio(np.nansum(each, axis=1), (~np.isnan(each)).sum(axis=1), np.nan)

    @cached_property
    def labels(self) -> Index:
        """Those and any others with an object. They are the columns of `sizes` and `by_class`."""
        return np.union1d(np.array(self.classes, np.intp), self.objects[1])

    @cached_property
    def sizes(self) -> NDArray[Any]:
        """How many objects of each class each image holds."""
        counts = np.zeros((self.images, len(self.labels)))
        np.add.at(counts, (self.objects[0], np.searchsorted(self.labels, self.objects[1])), 1)
        return counts

    @cached_property
    def _rankings(self) -> list["_Ranking"]:
        """One for each of `labels`."""
        from scipy import sparse

        images, classes = self.boxes
        counted = np.flatnonzero(~self.ignored.all(axis=0))
        # NumPy sorts numbers of 16 bits or fewer in linear time.
        narrow = classes[counted].astype(np.min_scalar_type(classes.max(initial=0)))
        order = counted[np.argsort(narrow, kind="stable")]
        bounds = np.searchsorted(classes[order], [self.labels, self.labels + 1])
        is_notable, rankings = np.asarray((self.matched | self.ignored).any(axis=0)), []
        for label, start, end in zip(self.labels, *bounds, strict=True):
            rows = order[start:end]
            places = np.flatnonzero(is_notable[rows])
            steps, notable = np.append(0, places + 1), rows[places]
            between = np.ones(steps[-1]), images[rows[: steps[-1]]], steps
            rankings.append(
                _Ranking(
                    self.objects[0][self.objects[1] == label],
                    images[notable],
                    sparse.csr_array(between, shape=(len(notable), self.images)),
                    self.matched[:, notable] & ~self.ignored[:, notable],
                    self.ignored[:, notable],
                )
            )
        return rankings

    def by_class(self, weights: F64) -> F64:
        """For each row of `weights`, the figure of each class. NaN where it has no object."""
        total = np.zeros((len(weights), len(self.labels)))
        of_images = np.ascontiguousarray(weights.T, np.float64)
        for at, ranking in enumerate(self._rankings):
            # Stored bounds rest on the last bit of this very sum, where the recall reaches 1.
            due = weights[:, ranking.objects].sum(axis=1)
            total[due == 0, at] = np.nan
            due = np.where(due > 0, due, 1)
            boxes, so_far = of_images[ranking.images], (ranking.steps @ of_images).cumsum(axis=0)
            for hits, ignored in zip(ranking.hits, ranking.ignored, strict=True):
                found = boxes.compress(hits, axis=0).cumsum(axis=0)
                counted = so_far.compress(hits, axis=0)
                if ignored.any():
                    spared = np.vstack([np.zeros(len(weights)), boxes[ignored]]).cumsum(axis=0)
                    counted -= spared[ignored.cumsum()[hits]]
                precision = ratio(found, counted).T
                best_later = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
                reached = np.searchsorted(_RECALLS, (found / due).T, side="right")
                reached[:, 1:] -= reached[:, :-1].copy()
                total[:, at] += (reached * best_later).sum(axis=1)
        return total / (len(self.matched) * len(_RECALLS))


class _Ranking(NamedTuple):
    """The boxes of one class that match or are ignored at some IoU, the most confident first.

    The other boxes, which are most, only lower the precision of those that follow them.
    """

    objects: Index
    """The image of each object of the class."""
    images: Index
    steps: Any
    """A sparse matrix of how many boxes each image adds, from one of these boxes to the next."""
    hits: Bool
    ignored: Bool
