"""The least that a run could cost: its network passes alone, in a bare loop."""

from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from safety_case.case.sections.models import Model
from safety_case.guard.scorer import inspect
from safety_case.models.runtimes import ModuleRuntime
from safety_case.models.runtimes.fusion import rewritten
from safety_case.scoring.feeding import default_batch_size
from safety_case.tasks.classification.readout import ClassifierReadout
from safety_case.tasks.readout import Parts
from safety_case.tasks.supervising import Network

BATCHES = 4


class BarePasses:
    """Counts a run's passes, as written and fused, and prices each kind at its own rate."""

    def __init__(self, bench, case_file: Path) -> None:
        self.samples = []
        self._bench, self._passes = bench, Counter()
        sizes = [default_batch_size(bench.device, 32 * 32, channels_last=x) for x in (False, True)]
        images = torch.randn(max(sizes), 3, 32, 32, generator=torch.Generator().manual_seed(0))
        images = images.to(bench.device)
        self._batches = [images[:size] for size in sizes]
        written = ModuleRuntime(bench.module(case_file), bench.device)
        readout = ClassifierReadout(Model.model_construct(), Parts())
        inspect(written, readout, images)
        fused = rewritten(written, readout.read, [images[:4]]).runtime
        self._networks = {False: Network(written, readout.read), True: Network(fused, readout.read)}

    @contextmanager
    def counting(self, fused: bool):
        run, grad = ModuleRuntime._pass, torch.autograd.grad

        def forward(network, images, tap):
            self._passes[fused, False] += len(images)
            return run(network, images, tap)

        def backward(logits, images, *args, **options):
            # Priced together with one forward pass.
            self._passes.update({(fused, True): len(images), (fused, False): -len(images)})
            return grad(logits, images, *args, **options)

        with (
            mock.patch.object(ModuleRuntime, "_pass", forward),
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
                leaf = self._batches[fused].clone().requires_grad_(both_ways)
                logits = self._networks[fused](leaf)
                if both_ways:
                    torch.autograd.grad(logits[:, 0].sum(), leaf)

        # The first batch pays for memory and kernels that the others find ready.
        send()
        seconds, _ = self._bench.timed(lambda: [send() for _ in range(BATCHES)])
        return seconds / (BATCHES * len(self._batches[fused]))
