"""Bounds on pooled metrics: a Bayesian bootstrap over images or their groups, never over pixels.

No phantom can stand for the worst image, since one with a large object or a rare class may
outweigh all the others. So these bounds are approximate.
"""

import math

import numpy as np

from safety_case.metrics.catalogue import Metric
from safety_case.metrics.estimates.pools import pooled_side
from safety_case.metrics.observations import Observations
from safety_case.metrics.sides import F64

_SEED, _BATCHES, _BATCH = 21448, 4, 125


def pooled_draws(metric: Metric, obs: Observations, value: float, alpha: float) -> tuple[F64, F64]:
    """Low and high draws. Measurements of the same units get the same weights."""
    assert obs.pool is not None
    side, random, draws = pooled_side(metric, obs), np.random.RandomState(_SEED), []
    for _ in range(_BATCHES):
        of_units = np.vstack(
            [np.ones(side.units), random.standard_exponential((_BATCH, side.units))]
        )
        weights = np.zeros((obs.pool.images, len(of_units)))
        np.add.at(weights, side.scores.astype(np.intp), of_units.T[side.unit])
        coarse, *found = obs.pool(np.ascontiguousarray(weights.T))
        draws.append(np.round(np.array(found) + value - coarse, 12))
    # The share of the units that can go unseen, without which one drive would show no doubt.
    pad = math.log(1 / alpha) / side.units
    every = np.concatenate(draws)
    return every * (1 - pad), every + (1 - every) * pad
