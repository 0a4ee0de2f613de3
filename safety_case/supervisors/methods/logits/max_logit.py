"""The largest logit (Hendrycks et al., 2022)."""

from torch import Tensor

from safety_case.supervisors.protocol import Batch, Supervisor


class MaxLogit(Supervisor):
    """Scores -max(logits)."""

    def score(self, batch: Batch) -> Tensor:
        return -batch.logits.detach().double().amax(dim=1)
