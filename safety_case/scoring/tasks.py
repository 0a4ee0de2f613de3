"""What is computed from the network's outputs, block by block, and how it is batched."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor

from safety_case.errors import MeasurementError
from safety_case.scoring.checkpoint.blocks import Block
from safety_case.scoring.checkpoint.feeding import Collector
from safety_case.scoring.faults import attempt
from safety_case.supervisors.protocol import Batch, Need

Results = dict[Block, Tensor | str]
"""For each block, values with a row per sample, or why there are none."""


@dataclass(eq=False)
class Task:
    """One supervisor's scores at one setting, or at every setting of a search."""

    name: str
    key: str
    needs: frozenset[Need]
    blocks: tuple[Block, ...]
    members: Mapping[str, "Task"]
    results: Results = field(default_factory=dict)
    compute: Callable[[Batch], Tensor] | None = None
    """Left unset while the cache has every block, which saves the fit."""

    @property
    def rides(self) -> bool:
        """Whether it must be there when the images go through the network."""
        return rides(self.needs)


def rides(needs: frozenset[Need]) -> bool:
    return not needs.isdisjoint({"inputs", "gradients"})


class Rider:
    """A task on its way through one block. Its failure leaves the others running."""

    def __init__(self, task: Task, block: Block, device: torch.device) -> None:
        self.task = task
        self.error: str | None = None
        self.collector = Collector(len(block.rows))
        self._dataset = block.dataset
        self._members: dict[str, Tensor] = {}
        for name, member in task.members.items():
            if isinstance(scores := member.results[block], str):
                self.error = f"`{task.name}` lacks the scores of its member `{name}`: {scores}"
            else:
                self._members[name] = scores.to(device)

    def take(self, at: int, shared: Batch) -> None:
        """Score one batch. The supervisor gets copies, so it cannot spoil another's input."""
        if self.error is not None:
            return
        needs = self.task.needs
        graph = "gradients" in needs

        def own(tensor: Tensor | None) -> Tensor | None:
            if tensor is None:
                return None
            return tensor.clone() if graph else tensor.detach().clone()

        logits = own(shared.logits)
        assert logits is not None and self.task.compute is not None
        batch = Batch(
            logits=logits,
            features=own(shared.features) if "features" in needs else None,
            # A copy would not be the graph's root; torch itself refuses to change the root.
            inputs=shared.inputs if graph else own(shared.inputs),
            network=shared.network,
            encoder=shared.encoder if "features" in needs else None,
            std=own(shared.std),
            members={
                name: scores[at : at + len(logits)].clone()
                for name, scores in self._members.items()
            },
        )
        what = f"On `{self._dataset}`, supervisor `{self.task.name}`"
        with attempt(what, shrinkable=True) as outcome, torch.set_grad_enabled(graph):
            self.collector.add(at, self.task.compute(batch).detach())
        self.error = outcome.error

    def result(self) -> Tensor | str:
        return self.collector.values.cpu() if self.error is None else self.error


def checked(name: str, scores: object, *shape: int) -> Tensor:
    """A supervisor's answer in double precision, if it has the shape that it must have."""
    if not isinstance(scores, Tensor) or scores.shape != shape:
        given = (
            f"shape {tuple(scores.shape)}" if isinstance(scores, Tensor) else type(scores).__name__
        )
        raise MeasurementError(
            f"Supervisor `{name}` returned {given} where a tensor of shape {shape} was due:"
            " one score for each sample."
        )
    return scores.detach().double()
