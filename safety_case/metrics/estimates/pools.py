"""Figures that pool images: mIoU, the pixel metrics and COCO's mean average precision."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safety_case.metrics import histograms
from safety_case.metrics.catalogue import Metric
from safety_case.metrics.observations import NothingToMeasureError, Observations
from safety_case.metrics.sides import F64, Bool, Index, Side

_KNOTS = 512
_RECALLS = np.linspace(0, 1, 101)


def pooled_side(metric: Metric, obs: Observations) -> Side:
    return obs.inlier_side if metric.needs_inliers else obs.outlier_side


def pooled_value(metric: Metric, obs: Observations) -> float:
    assert obs.pool is not None
    counts = np.bincount(pooled_side(metric, obs).scores.astype(np.intp), minlength=obs.pool.images)
    value = float(obs.pool(counts[None].astype(np.float64))[0])
    if np.isnan(value):
        raise NothingToMeasureError(f"The images hold nothing to measure `{metric.name}` on.")
    # Rounded, so that the order of a sum cannot change a verdict.
    return round(value, 12)


@dataclass(frozen=True, eq=False)
class MeanIou:
    intersections: NDArray[Any]
    unions: NDArray[Any]
    """Both images x classes. A class that is neither there nor predicted does not count."""

    @property
    def images(self) -> int:
        return len(self.unions)

    def __call__(self, weights: F64) -> F64:
        unions = weights @ self.unions
        each = _ratio(weights @ self.intersections, unions)
        return _ratio(each.sum(axis=1), (unions > 0).sum(axis=1), np.nan)


class PixelCurves:
    """The share of pixels at or above each score, from each image's histograms."""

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
        sides = (added[0].cumsum() for added in self(np.ones((1, self.images))))
        shares = sum(total / max(total[-1], 1) for total in sides)
        knots = np.minimum(np.asarray(shares) * _KNOTS, 2 * _KNOTS - 1).astype(np.intp)
        cells = self._owners * 2 * _KNOTS + knots[self._levels]
        table = np.bincount(cells, self._counts, self.images * 4 * _KNOTS)
        return table.reshape(self.images, -1).astype(np.float64)


@dataclass(frozen=True, eq=False)
class PixelMetric:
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
            value = _ratio((ordinary * (true - unknown / 2)).sum(axis=1), negatives * positives)
        elif self.name == "pixel_ap":
            value = _ratio((unknown * _ratio(true, true + false)).sum(axis=1), positives)
        else:
            enough = (20 * true >= 19 * positives[:, None]).argmax(axis=1)
            value = _ratio(false[np.arange(len(false)), enough], negatives)
        return np.where(negatives * positives > 0, value, np.nan)


@dataclass(frozen=True, eq=False)
class MeanPrecision:
    """COCO's average precision, interpolated at 101 recalls."""

    images: int
    objects: tuple[Index, Index]
    """The image and the class of each."""
    boxes: tuple[Index, Index]
    """Likewise, the most confident first."""
    matched: Bool
    ignored: Bool
    """Both IoU thresholds x boxes."""

    def __call__(self, weights: F64) -> F64:
        total, classes = np.zeros(len(weights)), np.zeros(len(weights))
        for label in np.unique(self.objects[1]):
            due = weights[:, self.objects[0][self.objects[1] == label]].sum(axis=1, keepdims=True)
            own = self.boxes[1] == label
            boxes = weights[:, self.boxes[0][own]]
            classes += due[:, 0] > 0
            for matched, ignored in zip(self.matched[:, own], self.ignored[:, own], strict=True):
                hits = matched & ~ignored
                found = boxes[:, hits].cumsum(axis=1)
                precision = _ratio(found, (boxes * ~ignored).cumsum(axis=1)[:, hits])
                best_later = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
                reached = np.searchsorted(_RECALLS, _ratio(found, due), side="right")
                total += (np.diff(reached, prepend=0) * best_later).sum(axis=1)
        return _ratio(total, classes * len(self.matched) * len(_RECALLS), np.nan)


def _ratio(part: NDArray[Any], whole: NDArray[Any], otherwise: float = 0.0) -> F64:
    ratio: F64 = np.divide(part, whole, out=np.full(part.shape, otherwise), where=whole > 0)
    return ratio
