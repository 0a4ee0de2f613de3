"""Free energy (Liu, Wang, Owens and Li, 2020)."""

from torch import Tensor

from safety_case.supervisors.protocol import Batch, Supervisor


class Energy(Supervisor):
    """Scores -T * logsumexp(logits / T)."""

    fit_parameters = ()

    def __init__(self, *, temperature: float = 1.0) -> None:
        super().__init__()
        self.temperature = temperature

    def score(self, batch: Batch) -> Tensor:
        scaled = batch.logits.detach().double() / self.temperature
        return -self.temperature * scaled.logsumexp(dim=1)
