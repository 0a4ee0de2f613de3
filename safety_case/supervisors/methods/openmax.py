"""OpenMax: logits revised by extreme-value models of each class (Bendale and Boult, 2016).

The models are Weibull distributions, fitted by maximum likelihood to each class's largest
distances.
"""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from safety_case.errors import MeasurementError
from safety_case.names import grouped
from safety_case.supervisors import needs
from safety_case.supervisors.lazy import Tensor, torch
from safety_case.supervisors.methods.baseline import log_odds_against, together
from safety_case.supervisors.protocol import Batch, FitData, Supervisor
from safety_case.values import Count, Whole

EUCLIDEAN_WEIGHT = 1 / 200


class OpenMax(Supervisor):
    """Scales the logit of rank r <= alpha by 1 - w(d) * (alpha + 1 - r) / alpha, where w is the
    class's Weibull at the distance d from its mean logits. What is removed makes an unknown class.
    Scores 1 - the largest probability of a known class, or that of the unknown, as log-odds.

    Args:
        tail: How many of each class's largest training distances the Weibull is fitted to.
        alpha: How many of the highest logits are revised.
        score: Judge by the largest probability of a known class, or by that of the unknown class.
        weibull: Whose maximum-likelihood fit is used.
    """

    method = "openmax"
    needs = frozenset({"training", "labels"})
    fit_parameters = ("tail", "weibull")

    def __init__(
        self,
        *,
        tail: Annotated[Whole, Field(ge=2)] = 20,
        alpha: Count = 10,
        score: Literal["known", "unknown"] = "known",
        weibull: Literal["builtin", "libmr"] = "builtin",
    ) -> None:
        super().__init__()
        self.tail = tail
        self.alpha = alpha
        self.judged_by = score
        self.weibull = weibull

    def fit(self, data: FitData) -> None:
        everything = needs.training_logits(data)
        logits, labels = everything.cpu(), needs.training_labels(data).cpu()
        correct = logits.argmax(dim=1) == labels
        counts = labels[correct].bincount(minlength=logits.shape[1]).tolist()
        self._require_enough(counts)

        means, tails = [], []
        for rows in torch.split(logits[correct][labels[correct].argsort(stable=True)], counts):
            means.append(rows.double().mean(dim=0))
            tails.append(_distances(rows.double(), means[-1][None])[:, 0].topk(self.tail).values)
        for index, tail in enumerate(tails):
            if tail[0] - tail[-1] < 1e-12:
                raise MeasurementError(
                    f"OpenMax cannot be fitted: the {self.tail} farthest training samples of "
                    f"class {index} are all equally far from its mean; check for duplicates"
                )

        fit = fit_tails_with_libmr if self.weibull == "libmr" else fit_tails
        largest = torch.stack(tails)
        shape, scale = fit(largest.numpy())
        state = {
            "means": torch.stack(means),
            "start": largest[:, -1].clone(),
            "shape": torch.from_numpy(shape),
            "scale": torch.from_numpy(scale),
        }
        self.state = {key: value.to(everything.device) for key, value in state.items()}

    def score(self, batch: Batch) -> Tensor:
        return self.sweep([self], batch, fast=False)[0]

    @classmethod
    def sweep(cls, fitted: Sequence[Self], batch: Batch, *, fast: bool) -> Tensor:
        """The ranking and the distances serve every setting, and each Weibull every alpha."""
        logits = batch.logits.detach().double()
        ranked, order = logits.sort(dim=1, descending=True, stable=True)
        order = order[:, : max(openmax.alpha for openmax in fitted)]
        distances = _distances(logits, fitted[0].state["means"]).gather(1, order)

        rows: dict[int, Tensor] = {}
        for alike in grouped(fitted, lambda one: (one.tail, one.weibull, one.judged_by)).values():
            first = alike[0]
            shape, scale, start = (first.state[k][order] for k in ("shape", "scale", "start"))
            doubt = tail_probability(distances, shape, scale, start)
            for some in together(alike, logits):
                scores = first._revised_scores(ranked, doubt, [one.alpha for one in some])
                rows |= {id(one): scores[at] for at, one in enumerate(some)}
        return torch.stack([rows[id(one)] for one in fitted])

    def _revised_scores(self, ranked: Tensor, doubt: Tensor, alphas: Sequence[int]) -> Tensor:
        """A row of scores for each alpha."""
        count = doubt.shape[1]
        rank = torch.arange(count, dtype=ranked.dtype, device=ranked.device)
        shares = torch.stack([1 - rank / alpha for alpha in alphas]).clamp(min=0)
        removed = ranked[:, :count] * doubt * shares[:, None]
        rest = ranked[:, count:].expand(len(alphas), -1, -1)
        known, unknown = torch.cat([ranked[:, :count] - removed, rest], 2), removed.sum(2, True)
        if self.judged_by == "unknown":
            return unknown[..., 0] - known.logsumexp(dim=2)
        return log_odds_against(torch.cat([known, unknown], dim=2), known.argmax(2, keepdim=True))

    def _require_enough(self, counts: list[int]) -> None:
        short = [f"class {index} has {n}" for index, n in enumerate(counts) if n < self.tail]
        if short:
            more = f", and {len(short) - 5} more classes fall short" if len(short) > 5 else ""
            raise MeasurementError(
                f"OpenMax with `tail: {self.tail}` needs {self.tail} correctly classified training "
                f"samples of every class, but {', '.join(short[:5])}{more}. Use a smaller `tail`, "
                "more training data or a later checkpoint"
            )


def _distances(logits: Tensor, means: Tensor) -> Tensor:
    """A weighted Euclidean distance plus the cosine distance, samples x means."""
    products = logits @ means.T
    own, theirs = logits.norm(dim=1, keepdim=True), means.norm(dim=1)
    euclidean = (own.square() + theirs.square() - 2 * products).clamp(min=0).sqrt()
    distances: Tensor = EUCLIDEAN_WEIGHT * euclidean + 1 - products / (own * theirs).clamp(1e-300)
    return distances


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
    """Shape and scale for each row, as `fit_tails` gives them, but by libmr's `fit_high`."""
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
