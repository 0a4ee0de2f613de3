"""Maximum softmax probability (Hendrycks and Gimpel, 2017)."""

import math
from collections.abc import Iterator, Sequence
from typing import TypeVar

from safety_case.supervisors.lazy import Tensor
from safety_case.supervisors.protocol import Batch, Supervisor

_Setting = TypeVar("_Setting")
_LOGITS_AT_ONCE = 1 << 18


def together(settings: Sequence[_Setting], logits: Tensor) -> Iterator[Sequence[_Setting]]:
    """A sweep's settings, as many at a time as there is room for copies of the logits."""
    # One setting may be traced for export, where the number of rows must stay open.
    step = 1 if len(settings) == 1 else max(_LOGITS_AT_ONCE // max(logits.numel(), 1), 1)
    return (settings[start : start + step] for start in range(0, len(settings), step))


def log_odds_against(logits: Tensor, index: Tensor | None = None) -> Tensor:
    """log((1 - p) / p) for the softmax probability p of class `index`, by default the largest.

    Worked out from the logits, because p itself rounds to 1 and confident samples would all tie.
    """
    logits = logits.detach().double()
    if index is None:
        # Twice as fast as `argmax` on the pixels of a scene.
        index = logits.max(dim=-1, keepdim=True).indices
    others = logits.scatter(-1, index, -math.inf)
    return (others - logits.gather(-1, index)).logsumexp(dim=-1)


class MaxSoftmax(Supervisor):
    """Scores 1 - max softmax(logits), as log-odds."""

    method = "baseline"
    takes_probabilities = True

    def score(self, batch: Batch) -> Tensor:
        return log_odds_against(batch.logits)
