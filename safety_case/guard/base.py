"""What the guards of all tasks share: they stay as they were assessed."""

from collections.abc import Callable, Sequence
from typing import Self

import torch
from torch import Tensor, nn

from safety_case.errors import InputError
from safety_case.guard.intake import Intake
from safety_case.guard.scorer import FittedSupervisor, Scorer
from safety_case.models.backends.protocol import Backend

# torch 2.6 cannot tell exporting from compiling.
is_exporting = getattr(torch.compiler, "is_exporting", torch.compiler.is_compiling)


class Guarded(nn.Module):
    """A network, its fitted supervisor and the frozen threshold. `load_guard` makes one.

    It stays as it was assessed: `train()` and casts such as `half()` leave it unchanged, and
    autocast does not reach into it. `to(device)` moves it. On `mps`, which has no float64, only
    the network runs there, and the results are on the CPU.
    """

    def __init__(
        self,
        backend: Backend,
        intake: Intake,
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
        self._threshold = threshold
        self._tf32 = tf32
        self._move(self._device)

    @property
    def threshold(self) -> float:
        """A sample is accepted when its score is below it."""
        return self._threshold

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

    def _refuse_tracing(self) -> None:
        if torch.jit.is_tracing() or is_exporting():  # type: ignore[attr-defined,no-untyped-call]
            raise InputError(
                "The Python guard cannot be traced or exported: a trace would miss its checks and "
                "parts of the network. Add `export: onnx` under `release` in the case file, and "
                "ship the bundle's guard.onnx."
            )
