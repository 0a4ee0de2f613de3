"""The network, its fitted supervisor and the frozen threshold, as one module to deploy."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from safety_case.errors import InputError
from safety_case.guard.intake import Images, Intake
from safety_case.guard.scorer import FittedSupervisor, Scorer
from safety_case.models.backends.protocol import Backend
from safety_case.models.precision import exact_arithmetic
from safety_case.supervisors.protocol import Batch
from safety_case.tasks.protocol import Task

REJECTED = -1

# torch 2.6 cannot tell exporting from compiling.
_is_exporting = getattr(torch.compiler, "is_exporting", torch.compiler.is_compiling)


class GuardOutput(NamedTuple):
    """Each field has one entry for each image."""

    accepted: Tensor
    label: Tensor
    """The class to act on: the prediction where accepted, else -1."""
    prediction: Tensor
    """The network's class, accepted or not; -1 where the image or its logits are not finite."""
    score: Tensor
    """In float64, on the scale of the bundle's scores and threshold."""


class Guard(nn.Module):
    """Classifies an image or rejects it. `load_guard` makes one.

    It stays as it was assessed: `train()` and casts such as `half()` leave it unchanged, and
    autocast does not reach into it. `to(device)` moves it. On `mps`, which has no float64, only
    the network runs there, and the results are on the CPU.
    """

    def __init__(
        self,
        backend: Backend,
        intake: Intake,
        task: Task,
        supervisors: Sequence[FittedSupervisor],
        *,
        threshold: float,
        tf32: bool = False,
    ) -> None:
        """The last of the `supervisors` decides. Any others are its members."""
        super().__init__()
        self.network = backend
        self.intake = intake
        self.supervisors = tuple(supervisors)
        self.training = False
        self._task = task
        self._threshold = threshold
        self._tf32 = tf32
        self._move(self._device)

    @property
    def threshold(self) -> float:
        """An image is accepted when its score is below it."""
        return self._threshold

    def forward(self, images: Images) -> GuardOutput:
        """Decide on a batch, a list or one image: not normalised, and as the data held them."""
        if torch.jit.is_tracing() or _is_exporting():  # type: ignore[attr-defined,no-untyped-call]
            raise InputError(
                "The Python guard cannot be traced or exported: a trace would miss its checks and "
                "parts of the network. Add `export: onnx` under `release` in the case file, and "
                "ship the bundle's guard.onnx."
            )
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
        prediction = torch.where(finite, self._task.predict(logits), REJECTED)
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

    def train(self, mode: bool = True) -> Self:
        return self

    def extra_repr(self) -> str:
        return f"supervisor={self.supervisors[-1].name!r}, threshold={self._threshold!r}"

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        # Every `to`, `cuda` and `half`, a parent's too, ends here. Only the device is taken over.
        self._move(fn(torch.zeros(1, dtype=torch.uint8, device=self._device)).device)
        return self

    @property
    def _device(self) -> torch.device:
        """The one that it was put on, though the scores or the network may need the CPU."""
        network = self.network
        return network.computes_on if network.device.type == "cpu" else network.device

    def _move(self, device: torch.device) -> None:
        with torch.inference_mode(False):
            if device != self._device:
                self.network.move(device)
            self._scorer = Scorer(self.network, self.intake.spec)
            for supervisor in self.supervisors:
                supervisor.move(self.network.device)
