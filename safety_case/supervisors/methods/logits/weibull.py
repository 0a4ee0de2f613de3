"""Maximum-likelihood Weibull fits to the upper tails of distances, for all classes at once."""

import numpy as np
from numpy.typing import NDArray

from safety_case.errors import MeasurementError
from safety_case.supervisors.lazy import Tensor, torch

Values = NDArray[np.float64]

_HALVINGS = 60


def fit_tails(tails: Values) -> tuple[Values, Values]:
    """Shape and scale for each row, fitted to `row - min(row) + 1`. No row may be constant."""
    logs = np.log1p(tails - tails.min(axis=1, keepdims=True))
    largest = logs.max(axis=1)
    # On this scale, from -1 to 0, powers cannot overflow and the root has known brackets.
    unit = logs / largest[:, None] - 1
    mean = unit.mean(axis=1)

    # The likelihood equation: the mean weighted by x**shape, less the plain mean, is 1 / shape.
    # Its left side rises and its right side falls, so bisection cannot fail as Newton's can.
    low, high = np.zeros(len(tails)), np.full(len(tails), np.log(2.0 * tails.shape[1] ** 2))
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        power = np.exp(middle)
        weights = np.exp(power[:, None] * unit)
        short = (weights * unit).sum(axis=1) / weights.sum(axis=1) - mean < 1 / power
        low, high = np.where(short, middle, low), np.where(short, high, middle)

    shape = power / largest
    return shape, np.exp(largest + np.log(weights.mean(axis=1)) / shape)


def fit_tails_with_libmr(tails: Values) -> tuple[Values, Values]:
    """The same, by libmr's `fit_high`."""
    try:
        import libmr
    except ImportError as error:
        raise MeasurementError(
            "`weibull: libmr` needs the libmr package: `pip install numpy cython setuptools`, then "
            "`pip install --no-build-isolation libmr`. Or leave the key out for the built-in fit"
        ) from error

    shapes, scales = np.empty(len(tails)), np.empty(len(tails))
    for index, tail in enumerate(tails):
        model = libmr.MR()
        model.fit_high(np.ascontiguousarray(tail), len(tail))
        scales[index], shapes[index] = model.get_params()[:2]
        if not (model.is_valid and shapes[index] > 0 and 0 < scales[index] < np.inf):
            raise MeasurementError(
                f"libmr found no Weibull fit for class {index}; leave out `weibull: libmr` to use "
                "the built-in fit"
            )
    return shapes, scales


def tail_probability(distances: Tensor, shape: Tensor, scale: Tensor, start: Tensor) -> Tensor:
    """The fitted distribution function, where `start` is the smallest distance of the tail."""
    return -torch.expm1(-((distances - start + 1).clamp(min=0) / scale).pow(shape))
