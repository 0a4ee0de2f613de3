"""ODIN: temperature scaling and a step towards confidence (Liang, Li and Srikant, 2018)."""

import bisect
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Annotated, Self

from pydantic import Field

from safety_case.errors import MeasurementError
from safety_case.supervisors.lazy import Tensor, torch
from safety_case.supervisors.methods.baseline import log_odds_against, together
from safety_case.supervisors.needs import present
from safety_case.supervisors.protocol import Batch, Supervisor
from safety_case.values import Number, Positive

# How far a fast search trusts its shortcuts; benchmarks/fast_search.py measures what they lose.
EPSILON_GAP = 0.001
INVERSE_TEMPERATURE_GAP = 0.02

_NO_NETWORK = "ODIN changes the image, so it needs the network itself unless `epsilon` is 0"


class Odin(Supervisor):
    """Scores 1 - max softmax(f(x') / T) as log-odds, where x' = x - epsilon * sign(g) / std and
    g is the gradient of the cross-entropy of f(x) / T against the predicted class.

    Args:
        temperature: Divides the logits before the softmax.
        epsilon: The step on each pixel, on the 0..1 scale. A negative one lowers the confidence.
    """

    method = "odin"
    takes_probabilities = True
    fit_parameters = ()

    def __init__(
        self,
        *,
        temperature: Positive = 1000.0,
        epsilon: Annotated[Number, Field(ge=-1, le=1)] = 0.0014,
    ) -> None:
        super().__init__()
        self.temperature = temperature
        self.epsilon = epsilon
        if epsilon:
            self.needs = frozenset({"inputs", "gradients"})

    def score(self, batch: Batch) -> Tensor:
        logits = batch.logits
        if self.epsilon:
            logits = _stepped(batch, _direction(batch, self.temperature), self.epsilon)
        return log_odds_against(logits.detach().double() / self.temperature)

    @classmethod
    def sweep(cls, fitted: Sequence[Self], batch: Batch, *, fast: bool) -> Tensor:
        """One gradient for each temperature and one pass for each step. A fast sweep shares the
        gradient between like temperatures, and interpolates the logits between a few steps."""
        stepping = [odin for odin in fitted if odin.epsilon]
        rows = {id(odin): odin.score(batch) for odin in fitted if not odin.epsilon}
        gap = INVERSE_TEMPERATURE_GAP if fast else 0.0
        if batch.logits.shape[1] == 2:
            # With a single rival class the direction does not depend on the temperature.
            gap = math.inf
        for family in _families((odin.temperature for odin in stepping), gap):
            members = [odin for odin in stepping if odin.temperature in family]
            members.sort(key=lambda odin: odin.epsilon)
            direction = _direction(batch, family[len(family) // 2])
            knots = _knots((odin.epsilon for odin in members), EPSILON_GAP if fast else 0.0)
            logits = [
                _stepped(batch, direction, knot) if knot else batch.logits.detach()
                for knot in knots
            ]
            rows |= zip(map(id, members), _swept(members, knots, logits), strict=True)
        return torch.stack([rows[id(odin)] for odin in fitted])


def _swept(
    members: Sequence[Odin], knots: Sequence[float], logits: Sequence[Tensor]
) -> Iterator[Tensor]:
    """Each one's scores, from the logits at the knots. Small batches are scored together."""
    at = lru_cache(1)(lambda epsilon: _interpolated(knots, logits, epsilon).double())
    for some in together(members, logits[0]):
        scaled = [at(odin.epsilon) / odin.temperature for odin in some]
        yield from log_odds_against(torch.stack(scaled) if len(some) > 1 else scaled[0][None])


def _direction(batch: Batch, temperature: float) -> Tensor:
    """The step for an epsilon of 1, in normalised units."""
    inputs = present(batch.inputs, _NO_NETWORK)
    # The cross-entropy's gradient in the logits is (1 - p) / T times `pull`. Only its sign in the
    # image counts, so the factor is left out: it underflows on confident samples.
    scaled = batch.logits.detach().double() / temperature
    top = scaled.argmax(dim=1, keepdim=True)
    pull = scaled.scatter(1, top, -math.inf).softmax(dim=1).scatter(1, top, -1.0)
    if len(pull) != len(inputs):
        # The pixels of a scene share one gradient, so their factors count against each other.
        doubt = torch.nn.functional.logsigmoid(log_odds_against(scaled))
        pull *= (doubt - doubt.max()).exp()[:, None]
    gradient = None
    if batch.logits.requires_grad and inputs.requires_grad:
        (gradient,) = torch.autograd.grad(
            batch.logits, inputs, pull.to(batch.logits.dtype), retain_graph=True, allow_unused=True
        )
    if gradient is None:
        raise MeasurementError(
            "ODIN needs the gradient of the logits with respect to the image, and this network "
            "gives none: it detaches, quantises or runs under no_grad. Use `epsilon: 0`"
        )
    # sign() turns NaN into 0, which would hide a broken gradient behind a plausible score.
    # clamp() keeps it, and makes everything else 0.
    gradient = gradient.contiguous()
    direction = gradient.clamp(0, 0).sub_(gradient.sign())
    return direction if batch.std is None else direction.div_(batch.std)


def _stepped(batch: Batch, direction: Tensor, epsilon: float) -> Tensor:
    network, inputs = present(batch.network, _NO_NETWORK), present(batch.inputs, _NO_NETWORK)
    with torch.no_grad():
        return network(torch.add(inputs.detach(), direction, alpha=epsilon))


def _families(temperatures: Iterable[float], gap: float) -> list[list[float]]:
    """Runs of temperatures whose inverses lie within `gap` of one another."""
    families: list[list[float]] = []
    for temperature in sorted(set(temperatures), reverse=True):
        if families and 1 / temperature - 1 / families[-1][0] <= gap:
            families[-1].append(temperature)
        else:
            families.append([temperature])
    return families


def _knots(epsilons: Iterable[float], gap: float) -> list[float]:
    """Zero, the extremes, and enough steps that no interpolation spans more than `gap`."""
    steps = sorted({0.0, *epsilons})
    knots = [steps[0]]
    for step, following in zip(steps[1:], [*steps[2:], None], strict=False):
        if step == 0 or following is None or following - knots[-1] > gap * (1 + 1e-9):
            knots.append(step)
    return knots


def _interpolated(knots: Sequence[float], logits: Sequence[Tensor], epsilon: float) -> Tensor:
    above = bisect.bisect_left(knots, epsilon)
    if knots[above] == epsilon:
        return logits[above]
    share = (epsilon - knots[above - 1]) / (knots[above] - knots[above - 1])
    return torch.lerp(logits[above - 1].double(), logits[above].double(), share)
