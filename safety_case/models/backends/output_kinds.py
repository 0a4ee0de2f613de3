"""Probabilities in place of logits. Their logarithms are the logits but for a shift in each row."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from safety_case.case.sections.models import OutputKind

FROM_LOGITS: dict[OutputKind, Callable[[Tensor], Tensor]] = {
    "logits": torch.positive,
    "probabilities": partial(torch.softmax, dim=1),
    "log_probabilities": partial(torch.log_softmax, dim=1),
}
# A probability that has rounded to 0 counts as about the smallest that float32 holds.
_LEAST = 1e-37


def as_logits(outputs: Tensor, kind: OutputKind) -> Tensor:
    if kind == "logits":
        return outputs
    if kind == "probabilities":
        return outputs.clamp(min=_LEAST).log()
    return torch.where(outputs == -torch.inf, torch.tensor(_LEAST).log(), outputs)


def kind_of_outputs(rows: Tensor, slack: float = 1e-3) -> OutputKind:
    """What finite outputs look like. Rounding may have moved their sum by `slack`."""
    rows = rows[~rows.isnan().any(dim=1)].double()
    if len(rows) and (rows >= 0).all() and (rows.sum(dim=1) - 1).abs().max() < slack:
        return "probabilities"
    if len(rows) and (rows <= 1e-6).all() and rows.logsumexp(dim=1).abs().max() < slack:
        return "log_probabilities"
    return "logits"
