"""The guard of a classifier."""

from typing import NamedTuple

import torch
from torch import Tensor

from safety_case.guard.base import Guarded
from safety_case.guard.intake import Images
from safety_case.models.precision import exact_arithmetic
from safety_case.supervisors.protocol import Batch
from safety_case.tasks.classification import predict

REJECTED = -1


class GuardOutput(NamedTuple):
    """Each field has one entry for each image."""

    accepted: Tensor
    label: Tensor
    """The class to act on: the prediction where accepted, else -1."""
    prediction: Tensor
    """The network's class, accepted or not; -1 where the image or its logits are not finite."""
    score: Tensor
    """In float64, on the scale of the bundle's scores and threshold."""


class Guard(Guarded):
    """Classifies an image or rejects it."""

    def forward(self, images: Images) -> GuardOutput:
        """Decide on a batch, a list or one image: not normalised, and as the data held them."""
        self._refuse_tracing()
        with torch.inference_mode(False):
            return self.decide(*self.intake(images, self.network.device))

    def decide(self, pixels: Tensor, finite: Tensor) -> GuardOutput:
        """From what the intake gives."""
        batch, scores = self.scores(pixels)
        return self.judge(batch.logits, scores, finite, self._threshold)

    def judge(
        self, logits: Tensor, scores: dict[str, Tensor], finite: Tensor, threshold: float | Tensor
    ) -> GuardOutput:
        """From the outputs and scores. The exported guard is a trace of this and `supervise`."""
        finite = finite & logits.isfinite().all(dim=1)
        prediction = torch.where(finite, predict(logits), REJECTED)
        *members, score = scores.values()
        for member in members:
            finite = finite & member.isfinite()
        score = torch.where(finite, score, torch.nan)
        accepted = score.isfinite() & (score < threshold)
        return GuardOutput(accepted, torch.where(accepted, prediction, REJECTED), prediction, score)

    def scores(self, pixels: Tensor) -> tuple[Batch, dict[str, Tensor]]:
        """The network's outputs, and each supervisor's scores."""
        # ODIN needs a graph, whatever mode the caller is in.
        with torch.inference_mode(False), torch.no_grad(), exact_arithmetic(tf32=self._tf32):
            graph = any(one.shares_graph for one in self.supervisors)
            batch = self._scorer.shared_pass(pixels, graph=graph)
            return batch, self.supervise(batch)

    def supervise(self, batch: Batch) -> dict[str, Tensor]:
        *members, last = self.supervisors
        scores = {member.name: member.score(batch, {}) for member in members}
        return scores | {last.name: last.score(batch, scores)}
