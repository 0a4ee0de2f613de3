"""The least that a run could cost: its network passes alone, in a bare loop."""

from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from safety_case.models.backends.module.network import Network
from safety_case.scoring.checkpoint.feeding import default_batch_size

BATCHES = 4


class BarePasses:
    """Counts a run's passes, as written and fused, and prices each kind at its own rate."""

    def __init__(self, bench, case_file: Path) -> None:
        self.samples = []
        self._bench, self._passes = bench, Counter()
        shape = default_batch_size(bench.device, 32, 32), 3, 32, 32
        images = torch.randn(shape, generator=torch.Generator().manual_seed(0))
        self._images = images.to(bench.device)
        written = Network(bench.module(case_file), device=bench.device)
        written.inspect(self._images)
        self._networks = {False: written, True: written.rewritten([self._images[:4]]).backend}

    @contextmanager
    def counting(self, fused: bool):
        run, grad = Network._pass, torch.autograd.grad

        def forward(network, images, tap):
            self._passes[fused, False] += len(images)
            return run(network, images, tap)

        def backward(logits, images, *args, **options):
            # Priced together with one forward pass.
            self._passes.update({(fused, True): len(images), (fused, False): -len(images)})
            return grad(logits, images, *args, **options)

        with (
            mock.patch.object(Network, "_pass", forward),
            mock.patch.object(torch.autograd, "grad", backward),
        ):
            yield

    def sample(self) -> None:
        kinds = [(fused, both_ways) for fused in (False, True) for both_ways in (False, True)]
        self.samples.append({kind: self._rate(*kind) for kind in kinds})

    def seconds(self) -> float:
        return sum(
            count * np.mean([rates[kind] for rates in self.samples])
            for kind, count in self._passes.items()
        )

    def _rate(self, fused: bool, both_ways: bool) -> float:
        def send():
            with torch.set_grad_enabled(both_ways):
                leaf = self._images.clone().requires_grad_(both_ways)
                logits = self._networks[fused](leaf)
                if both_ways:
                    torch.autograd.grad(logits[:, 0].sum(), leaf)

        # The first batch pays for memory and kernels that the others find ready.
        send()
        seconds, _ = self._bench.timed(lambda: [send() for _ in range(BATCHES)])
        return seconds / (BATCHES * len(self._images))
