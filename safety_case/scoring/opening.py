"""Builds a checkpoint's network, and makes sure that it is the one that the cache keys name."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from safety_case.case.sections.models import Model
from safety_case.errors import InputError
from safety_case.files import file_digest
from safety_case.guard.identity import witness
from safety_case.models.backends.module.fusion import rewritten
from safety_case.models.backends.module.network import Network
from safety_case.models.checkpoints.weights import weights_digest
from safety_case.models.factory import build_model, code_digest, load_weights
from safety_case.scoring.cache.entries import Entry
from safety_case.scoring.schedule.jobs import Job
from safety_case.scoring.structure import structure_digest

# Importing a user's module and tracing a network both change the state of the whole process.
_ONE_AT_A_TIME = threading.RLock()


@dataclass(frozen=True, eq=False)
class Loaded:
    """The user's module with the checkpoint's weights."""

    module: nn.Module
    structure: str
    weights: str


@dataclass(frozen=True, eq=False)
class Opened:
    network: Network
    summary: Entry
    """All that is needed of the network apart from its outputs, so a warm run never loads it."""


class CountedNetwork(Network):
    """Reports every image that goes through it, forwards or backwards, those of probes too."""

    def __init__(
        self, module: nn.Module, model: Model, device: torch.device, count: Callable[[int], None]
    ) -> None:
        super().__init__(module, features=model.features, output=model.output, device=device)
        self._count = count

    def _pass(self, images: Tensor, tap: Any) -> dict[str, Tensor]:
        count, samples = self._count, len(images)
        if images.requires_grad and torch.is_grad_enabled():
            # On a view, or the hooks of several passes would pile up on the caller's tensor.
            images = images.view_as(images)
            images.register_hook(lambda _: count(samples))  # type: ignore[no-untyped-call]
        count(samples)
        return super()._pass(images, tap)


def build_module(job: Job) -> tuple[nn.Module, str]:
    """The module as the factory gives it, and the digest of its structure."""
    with _ONE_AT_A_TIME:
        module = build_model(job.case, job.model)
        if code_digest(job.case, job.model) != job.code:
            raise InputError(
                f"The source of model `{job.model}` is not what it was when the run began, or a"
                " worker sees another version of it. Run again."
            )
        return module, structure_digest(module, job.case.file)


def load_module(job: Job) -> Loaded:
    module, structure = build_module(job)
    if (path := job.checkpoint.path) is not None:
        before = _stamp(path)
        load_weights(module, path, key=job.case.models[job.model].state_key)
        if file_digest(path) != job.file_digest or _stamp(path) != before:
            raise InputError(
                f"{path}: the file changed during the run. Run again once it has been written."
            )
    return Loaded(module, structure, weights_digest(module.state_dict()))


def open_network(
    job: Job,
    loaded: Loaded,
    probe: Tensor,
    count: Callable[[int], None],
    *,
    only: Sequence[str] | None = None,
) -> Opened:
    """Inspect the network on the probe and rewrite it, with the rewrites in `only` if given."""
    model = job.case.models[job.model]
    with _ONE_AT_A_TIME:
        network: Network = CountedNetwork(loaded.module, model, probe.device, count)
        network.inspect(probe)
        head: dict[str, Tensor] = {}
        if network.no_head is None:
            weight, bias = network.head()
            head = {"weight": weight.detach().cpu(), "bias": bias.detach().cpu()}
        facts = {
            "weights": loaded.weights,
            "classes": network.classes,
            "no_features": network.no_features,
            "no_head": network.no_head,
            "witness": (),
            "rewrites": [],
            "note": "`rewrite` is switched off for this model.",
        }
        if only is None:
            facts["witness"] = witness(network, model.input, probe.shape[1:], probe.device)
        if model.rewrite and (only is None or only):
            rewrite = rewritten(network, probe, only=only)
            network = rewrite.network
            facts |= {"rewrites": list(rewrite.applied), "note": rewrite.note}
    return Opened(network, Entry(head, facts))


def _stamp(path: Path) -> tuple[int, ...]:
    """Tells a file that was replaced and then put back, which its digest cannot."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
