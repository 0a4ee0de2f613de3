"""The network, its fitted supervisor and the frozen threshold, as one module to deploy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from safety_case.case.sections.models import Input
from safety_case.errors import MeasurementError
from safety_case.guard.intake import Images, Intake, Transform
from safety_case.models.backends.module.network import Network
from safety_case.models.precision import exact_arithmetic
from safety_case.supervisors.passes import shared_pass
from safety_case.supervisors.protocol import Batch, Supervisor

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


class Guard(nn.Module):
    """Classifies an image or rejects it.

    It stays as it was assessed: `train()` and casts such as `half()` leave it unchanged, and
    autocast does not reach into it. `to(device)` moves it.
    """

    def __init__(
        self,
        network: Network,
        *,
        input: Input,
        supervisors: Mapping[str, Supervisor],
        name: str,
        members: Sequence[str] = (),
        threshold: float,
        transform: Transform | None = None,
        shape: tuple[int, ...] | None = None,
        tf32: bool = False,
    ) -> None:
        super().__init__()
        self.network = network
        self.training = False
        self._intake = Intake(input, transform, shape)
        self._supervisors = {key: supervisors[key] for key in (*members, name)}
        self._name = name
        self._members = tuple(members)
        self._threshold = threshold
        self._tf32 = tf32
        with torch.inference_mode(False):
            self._mean, self._std = (
                torch.tensor(values, dtype=torch.float32).view(1, -1, 1, 1)
                for values in (input.mean, input.std)
            )
        self._move(device_of(network))

    @property
    def threshold(self) -> float:
        """An image is accepted when its score is below it."""
        return self._threshold

    def forward(self, images: Images) -> GuardOutput:
        """Takes a batch, a list or one image: uint8 or floats from 0 to 1, not normalised."""
        # ODIN needs a graph, whatever mode the caller is in.
        with torch.inference_mode(False), torch.no_grad(), exact_arithmetic(tf32=self._tf32):
            pixels, finite = self._intake(images, self._mean.device)
            needs = {need for one in self._supervisors.values() for need in one.needs}
            std = self._std.expand(1, pixels.shape[1], 1, 1)
            inputs = (pixels - self._mean) / std
            batch = shared_pass(self.network, self.network.run, inputs, std, needs)
            finite = finite & batch.logits.isfinite().all(dim=1)
            prediction = torch.where(finite, batch.logits.argmax(dim=1), REJECTED)

            members = {name: self._score(name, batch) for name in self._members}
            score = self._score(self._name, replace(batch, members=members))
            for scores in members.values():
                finite = finite & scores.isfinite()
            score = torch.where(finite, score, torch.nan)
            accepted = score.isfinite() & (score < self._threshold)
            label = torch.where(accepted, prediction, REJECTED)
        return GuardOutput(accepted, label, prediction, score)

    def train(self, mode: bool = True) -> Self:
        return self

    def extra_repr(self) -> str:
        return f"supervisor={self._name!r}, threshold={self._threshold!r}"

    def _score(self, name: str, batch: Batch) -> Tensor:
        supervisor = self._supervisors[name]
        graph = "gradients" in supervisor.needs

        def own(tensor: Tensor | None) -> Tensor | None:
            return tensor if graph or tensor is None else tensor.detach().clone()

        # Copies, as in the gate, so that one member that works in place cannot spoil the next.
        with torch.set_grad_enabled(graph):
            logits = batch.logits.clone() if graph else batch.logits.detach().clone()
            given = replace(
                batch, logits=logits, features=own(batch.features), inputs=own(batch.inputs)
            )
            scores = torch.as_tensor(supervisor.score(given))
        if scores.shape != (len(logits),):
            raise MeasurementError(
                f"`{name}` gave scores of shape {tuple(scores.shape)} for {len(logits)} images"
            )
        return scores.detach().to(logits.device, torch.float64)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        # Every `to`, `cuda` and `half`, a parent's too, ends here. Only the device is taken over.
        self._move(fn(self._mean.clone()).device)
        return self

    def _move(self, device: torch.device) -> None:
        if device != device_of(self.network):
            # A rewrite was prepared and checked for one device only.
            self.network = self.network.through(_as_written)
        with torch.inference_mode(False):
            self.network.to(device)
            self._mean, self._std = self._mean.to(device), self._std.to(device)
            for supervisor in self._supervisors.values():
                state = supervisor.state
                supervisor.state = {key: value.to(device) for key, value in state.items()}


def _as_written(run: Callable[[Tensor], dict[str, Tensor]], images: Tensor) -> dict[str, Tensor]:
    return run(images)


def device_of(module: nn.Module) -> torch.device:
    tensors = (*module.parameters(), *module.buffers())
    return tensors[0].device if tensors else torch.device("cpu")
