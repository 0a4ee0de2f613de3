"""The samples that a metric is measured on, checked before any arithmetic.

`Observations` are the arrays as a caller gives them. A `Side` is the inliers or the outliers among
them, sorted by score and divided into independent units.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, partial
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from safety_case.errors import MeasurementError
from safety_case.metrics.catalogue import Metric

F64 = NDArray[np.float64]
Bool = NDArray[np.bool_]
Index = NDArray[np.intp]
Weight = Literal["sample", "group"]
"""Whether each sample or each group counts once in a figure."""
Integers = NDArray[Any]
"""An array of int64, or of Python's own integers where int64 would overflow."""


def widened(values: Integers, largest: int) -> Integers:
    """`values`, in a type that is safe for results up to `largest`."""
    return values if largest < 2**62 else values.astype(object)


def running_total(values: NDArray[Any]) -> NDArray[Any]:
    """Entry k is the sum of the first k values, so there is one more than there are values."""
    totals = np.zeros(len(values) + 1, dtype=np.cumsum(values[:1]).dtype)
    np.cumsum(values, out=totals[1:])
    return totals


def ratio(part: NDArray[Any], whole: NDArray[Any], otherwise: float = 0.0) -> F64:
    """`part / whole` for each element, and `otherwise` where `whole` is not above 0."""
    shares: F64 = np.divide(part, whole, out=np.full(part.shape, otherwise), where=whole > 0)
    return shares


def mix(first: F64, second: F64, share: float) -> F64:
    """The weighted mean in which `second` has the weight `share`, and `first` the rest."""
    if share in (0, 1):
        return second if share else first
    return (1 - share) * first + share * second


def exact_decimal(number: float) -> Fraction:
    """The decimal that a user wrote: 0.1 is one tenth, not the float nearest to it."""
    return Fraction(repr(float(number)))


@dataclass(frozen=True, eq=False)
class Side:
    """The inliers or the outliers of a measurement, with a row for each sample.

    A *unit* is what is drawn independently: a group where there are groups, and otherwise a sample.
    Arrays with a value for each sample are not cached, since there may be millions.
    """

    scores: F64
    """The scores, in ascending order."""
    wrong: Bool
    """Whether each sample is misclassified. All False where there are no labels."""
    unit: NDArray[np.signedinteger[Any]]
    """The number of each sample's group, or without groups its position before sorting."""
    units: int
    largest: int | None = None
    """The size of the largest group that there may be, where each sample counts once. None without
    groups, and where each group weighs the same.
    """

    @classmethod
    def of(
        cls,
        scores: F64,
        wrong: Bool | None,
        groups: NDArray[Any] | None,
        *,
        weight: Weight = "sample",
        largest: int = 1,
        ordered: bool = True,
    ) -> "Side":
        """Sorts the samples and numbers their units.

        `largest` is the size of a group that these samples may have missed. For counting alone,
        `ordered=False` may leave the scores unsorted.
        """
        wrong = np.zeros(len(scores), dtype=np.bool_) if wrong is None else wrong
        unseen = largest if weight == "sample" else 1
        if groups is not None or unseen > 1:
            groups = np.arange(len(scores)) if groups is None else groups
            names, sizes = np.unique(groups, return_counts=True)
            largest = max(int(sizes.max()), unseen)
            if largest > 1:
                unit = names.searchsorted(groups).astype(np.int32)
                order = np.argsort(scores)
                # A full ordering, so that sums of floats do not depend on the order of the rows.
                equal = scores[order[1:]] == scores[order[:-1]]
                tied = np.append(equal, False) | np.append(False, equal)
                rows = order[tied]
                order[tied] = rows[np.lexsort((wrong[rows], unit[rows], scores[rows]))]
                counted = largest if weight == "sample" else None
                return cls(scores[order], wrong[order], unit[order], len(sizes), counted)
        if not ordered:
            return cls(scores, wrong, np.arange(len(scores)), len(scores))
        order = np.argsort(scores)
        return cls(scores[order], wrong[order], order, len(scores))

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def grouped(self) -> bool:
        return self.units < len(self) or self.largest is not None

    @property
    def by_group(self) -> bool:
        """Whether each group weighs the same, however many samples it has."""
        return self.grouped and self.largest is None

    @property
    def mirrored(self) -> "Side":
        """The same side with its scores negated, so that the highest comes first."""
        return Side(-self.scores[::-1], self.wrong[::-1], self.unit[::-1], self.units, self.largest)

    @cached_property
    def unit_sizes(self) -> Index:
        return np.bincount(self.unit) if self.grouped else self.weights

    @property
    def capacities(self) -> Index:
        """For each unit, how many samples would make it weigh as much as the heaviest can."""
        return self.unit_sizes if self.largest is None else np.full(self.units, self.largest)

    @property
    def full_units(self) -> float:
        """The weight of the whole side, counted in units as heavy as the heaviest can be."""
        return self.units if self.largest is None else len(self) / self.largest

    @property
    def weights(self) -> Integers:
        """The weight of each sample.

        Weights are whole numbers, so that a share that lies exactly on a limit compares as equal to
        it.
        """
        if not self.by_group:
            return np.broadcast_to(np.int64(1), len(self))
        weights: Integers = self.total // self.units // widened(self.unit_sizes, self.total)
        return np.asarray(weights[self.unit])

    @property
    def weight_below(self) -> Integers:
        """Entry k is the weight of the k lowest samples."""
        return running_total(self.weights) if self.by_group else np.arange(len(self) + 1)

    @property
    def wrong_below(self) -> Integers:
        """Entry k is the weight of the misclassified among the k lowest samples."""
        return running_total(self.weights * self.wrong)

    @cached_property
    def total(self) -> int:
        """The sum of `weights`."""
        if not self.by_group:
            return len(self)
        return self.units * math.lcm(*np.unique(self.unit_sizes).tolist())

    @property
    def error_rate(self) -> Fraction:
        return self.share(self.wrong)

    @property
    def share_below(self) -> F64:
        return np.asarray(self.weight_below / self.total, dtype=np.float64)

    @property
    def wrong_share_below(self) -> F64:
        return np.asarray(self.wrong_below / self.total, dtype=np.float64)

    def accepted(self, threshold: float) -> Bool:
        return self.scores < threshold

    def share(self, chosen: Bool) -> Fraction:
        """The exact share of the side's weight that the chosen samples have."""
        weight = self.weights[chosen].sum() if self.by_group else np.count_nonzero(chosen)
        return Fraction(int(weight), self.total)

    def unit_sums(self, values: NDArray[Any]) -> F64:
        return np.asarray(np.bincount(self.unit, weights=values), np.float64)

    def unit_means(self, values: NDArray[Any]) -> F64:
        return self.unit_sums(values) / self.unit_sizes

    @property
    def spare(self) -> F64:
        """For each unit, the share of its capacity that it does not fill."""
        return np.asarray(1 - self.unit_sizes / self.capacities, np.float64)

    def power_sums(
        self, values: F64 | float, powers: Sequence[tuple[int, int]], lowest: Index
    ) -> list[F64]:
        """For each (p, q) and each k in `lowest`, the sum over units of x ** p * spare ** q.

        A unit's x is the sum of its `values` over its capacity, where all but the k lowest samples
        of the side count as zero.
        """

        def steps() -> F64:
            return np.asarray(values / self.capacities[self.unit])

        def summed(terms: F64, spare_power: int) -> F64:
            if spare_power:
                terms *= (self.spare**spare_power)[self.unit]
            return running_total(terms)[lowest]

        if not self.grouped:
            return [summed(steps() ** p, q) for p, q in powers]
        before = self._total_before(steps())
        return [summed((before + steps()) ** p - before**p, q) for p, q in powers]

    def _total_before(self, values: F64) -> F64:
        """For each sample, the sum of `values` over the lower samples of its unit.

        `values` is overwritten, to save memory.
        """
        by_unit = np.argsort(self.unit, kind="stable").astype(np.int32)
        values[:] = values[by_unit]
        totals = running_total(values)[:-1]
        totals -= np.repeat(totals[running_total(self.unit_sizes)[:-1]], self.unit_sizes)
        values[by_unit] = totals
        return values


class NothingToMeasureError(MeasurementError):
    """The samples hold no unit, pixel or object of the kind that is asked about."""


class Pool(Protocol):
    """A figure of some images taken together, such as mIoU."""

    @property
    def images(self) -> int: ...

    def __call__(self, weights: F64) -> F64:
        """The figure for each row of `weights`, which has a column for each image.

        It is NaN where it is not defined. For several rows it may be coarser than for one.
        """


@dataclass(frozen=True, eq=False)
class Observations:
    """Higher scores are more anomalous. What a metric does not need may be None.

    The arrays are sorted on first use, and must not be changed afterwards.

    Example:
        >>> scores = Observations(inliers=[0.1, 0.4], outliers=[0.9], threshold=0.5)
    """

    inliers: F64 | None = None
    outliers: F64 | None = None
    correct: Bool | None = None
    """For each inlier, whether the network's class is right."""
    inlier_groups: NDArray[Any] | None = None
    outlier_groups: NDArray[Any] | None = None
    threshold: float | None = None
    """A sample is accepted when its score is below it."""
    outlier_share: float = 0.5
    pool: Pool | None = None
    """The figure of a pooled metric. Its side then holds the rows of images, in place of scores."""
    weight: Weight = "sample"
    """What counts once. With `group`, a rate is the mean of the groups' rates."""
    largest_inlier_group: int = 1
    largest_outlier_group: int = 1
    """The size of a group that these samples may have missed, if it is above any of theirs."""

    @cached_property
    def inlier_side(self) -> Side:
        return self._side(inliers=True, ordered=True)

    @cached_property
    def outlier_side(self) -> Side:
        return self._side(inliers=False, ordered=True)

    def side_of(self, metric: Metric) -> Side:
        """The side that a metric of only one side reads."""
        return self.inlier_side if metric.needs_inliers else self.outlier_side

    def side_to_count(self, metric: Metric) -> Side:
        """`side_of`, unsorted where possible, since sorting is most of the cost of a rate."""
        if (self.inlier_groups if metric.needs_inliers else self.outlier_groups) is not None:
            return self.side_of(metric)
        return self._side(inliers=metric.needs_inliers, ordered=False)

    def _side(self, *, inliers: bool, ordered: bool) -> Side:
        checked = partial(checked_side, weight=self.weight, ordered=ordered)
        if not inliers:
            return checked(
                "outlier", self.outliers, self.outlier_groups, largest=self.largest_outlier_group
            )
        scores = self.inliers
        if scores is None and self.correct is not None:
            scores = np.zeros(len(self.correct))
        return checked(
            "inlier", scores, self.inlier_groups, self.correct, largest=self.largest_inlier_group
        )

    @property
    def deployed_threshold(self) -> float:
        if self.threshold is None or math.isnan(self.threshold):
            raise MeasurementError("There is no threshold to judge the samples at.")
        return self.threshold


def checked_side(
    kind: str,
    scores: F64 | None,
    groups: NDArray[Any] | None,
    correct: Bool | None = None,
    *,
    weight: Weight = "sample",
    largest: int = 1,
    ordered: bool = True,
) -> Side:
    """`Side.of`, after refusing arrays that cannot be measured on. `kind` names them in errors."""
    values = np.asarray(() if scores is None else scores, dtype=np.float64)
    if values.ndim != 1:
        raise MeasurementError(
            f"The {kind} scores have shape {values.shape}; give one number for each sample."
        )
    if not len(values):
        raise NothingToMeasureError(f"There are no {kind}s to measure on.")
    if not np.isfinite(values).all():
        first = int(np.argmin(np.isfinite(values)))
        raise MeasurementError(
            f"The score of {kind} {first} is {values[first]}; every score must be finite."
        )
    for name, column in (("groups", groups), ("outcomes", correct)):
        if column is not None and np.shape(column) != values.shape:
            raise MeasurementError(
                f"There are {len(values)} {kind} scores, but the {name} have shape "
                f"{np.shape(column)}; give one for each sample."
            )
    wrong = None
    if correct is not None:
        outcomes = np.asarray(correct)
        if outcomes.dtype != np.bool_ and not np.isin(outcomes, (0, 1)).all():
            raise MeasurementError(
                "Whether an inlier is classified correctly must be true or false."
            )
        wrong = ~outcomes.astype(np.bool_)

    return Side.of(values, wrong, groups, weight=weight, largest=largest, ordered=ordered)


def require(metric: Metric, obs: Observations) -> None:
    """Refuses observations that lack what the metric needs.

    A `Side` fills in defaults for missing labels or scores, and those defaults could pass.
    """
    if metric.family == "disagreement_rate":
        raise MeasurementError(f"`{metric.name}` needs two models: use a check with `against`.")
    if metric.family == "harm_rate":
        raise MeasurementError(f"`{metric.name}` needs hazards: use a check with `mitigates`.")
    if metric.family == "pooled" and obs.pool is None:
        raise MeasurementError(f"`{metric.name}` needs the results of a {metric.task} case.")
    if metric.needs_labels and obs.correct is None:
        raise MeasurementError(f"`{metric.name}` needs the inliers' labels and predictions.")
    if metric.needs_supervisor and metric.needs_inliers and obs.inliers is None:
        raise MeasurementError(f"`{metric.name}` needs the inliers' scores.")
    if not 0 < obs.outlier_share < 1:
        raise MeasurementError(
            f"The outlier share is {obs.outlier_share}; it must be above 0 and below 1."
        )


def independent_units(metric: Metric, obs: Observations) -> int:
    """The number of units on the smaller of the sides that the metric reads."""
    counts = [obs.inlier_side.units] if metric.needs_inliers else []
    if metric.needs_outliers:
        counts.append(obs.outlier_side.units)
    return min(counts)


def group_count(groups: NDArray[Any] | None) -> int | None:
    return None if groups is None else len(np.unique(groups))
