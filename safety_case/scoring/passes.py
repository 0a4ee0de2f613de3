"""The shared pass: each batch goes through the network once, and every rider sees it."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from safety_case.case.sections.models import Input
from safety_case.models.backends.module.network import Network
from safety_case.scoring.checkpoint.feeding import Collector
from safety_case.scoring.faults import attempt
from safety_case.scoring.tasks import Rider
from safety_case.supervisors.protocol import Batch


class Normaliser:
    def __init__(self, spec: Input, device: torch.device) -> None:
        self._mean = torch.tensor(spec.mean, dtype=torch.float32).view(1, -1, 1, 1).to(device)
        self._std = torch.tensor(spec.std, dtype=torch.float32).view(1, -1, 1, 1).to(device)

    def __call__(self, stored: Tensor) -> Tensor:
        scaled = stored.float() / 255 if stored.dtype == torch.uint8 else stored
        return (scaled - self._mean) / self._std

    def std(self, channels: int) -> Tensor:
        return self._std.expand(1, channels, 1, 1)


class SharedPass:
    """One block's pass. After a lack of memory it carries on from the batch that failed.

    Nothing here reads a value, so the host never waits for the device.
    """

    def __init__(
        self,
        network: Network,
        normaliser: Normaliser,
        riders: Sequence[Rider],
        samples: int,
    ) -> None:
        self.done = 0
        self.logits = Collector(samples)
        self.features = Collector(samples)
        self._network = network
        self._normaliser = normaliser
        self._riders = riders

    def take(self, batches: Iterable[Tensor]) -> None:
        for stored in batches:
            self._take(stored)
            self.done += len(stored)

    def _take(self, stored: Tensor) -> None:
        inputs, logits, features = self._forward(stored)
        self.logits.add(self.done, logits)
        if features is not None:
            self.features.add(self.done, features)
        std = self._normaliser.std(inputs.shape[1])
        batch = Batch(logits, features, inputs, self._network, std, encoder=self._features_of)
        for rider in self._riders:
            rider.take(self.done, batch)

    def _forward(self, stored: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        waiting = [r for r in self._riders if r.error is None and "gradients" in r.task.needs]
        if waiting:
            with attempt("Run with gradients, the network", shrinkable=True) as outcome:
                inputs = self._normaliser(stored).requires_grad_()
                with torch.enable_grad():
                    return inputs, *self._network.run(inputs)
            # A network that cannot keep a graph may still serve the other supervisors.
            for rider in waiting:
                rider.error = outcome.error
        inputs = self._normaliser(stored)
        with torch.no_grad():
            return inputs, *self._network.run(inputs)

    def _features_of(self, inputs: Tensor) -> Tensor:
        features = self._network.run(inputs)[1]
        assert features is not None
        return features
