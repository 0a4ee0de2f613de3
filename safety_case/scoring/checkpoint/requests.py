"""The scores that a checkpoint is asked for, and how a block's batches are turned into them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from safety_case.guard.scorer import FittedSupervisor
from safety_case.scoring.checkpoint.blocks import Block
from safety_case.scoring.checkpoint.feeding import Collector
from safety_case.scoring.faults import attempt
from safety_case.supervisors.protocol import Batch

Result = Tensor | str
"""Values with a row for each sample of a block, or why there are none."""


@dataclass(eq=False)
class Request:
    """One supervisor's scores at one setting or, for a search, at all of them."""

    fitted: FittedSupervisor
    blocks: tuple[Block, ...]
    members: Mapping[str, "Request"]
    key: str = ""
    """Of its code, settings and state, where it runs the network and so is cached."""
    is_search: bool = False
    results: dict[Block, Result] = field(default_factory=dict)


class BlockScores:
    """Takes the batches of a block in turn. A request that fails leaves the others running."""

    def __init__(
        self,
        requests: Sequence[Request],
        block: Block,
        device: torch.device,
        picked: NDArray[np.intp] | slice = slice(None),
    ) -> None:
        """`picked` narrows the block to those positions."""
        self.done = 0
        self.errors: dict[Request, str] = {}
        self.collectors = {request: Collector(len(block.rows[picked])) for request in requests}
        self._dataset = block.dataset
        self._members: dict[str, Tensor] = {}
        for request in requests:
            for name, member in request.members.items():
                if isinstance(scores := member.results[block], str):
                    lack = f"`{request.fitted.name}` lacks the scores of its member `{name}`"
                    self.errors[request] = f"{lack}: {scores}"
                else:
                    self._members[name] = scores[picked].to(device)

    @property
    def running(self) -> list[Request]:
        return [request for request in self.collectors if request not in self.errors]

    def take(self, shared: Batch) -> None:
        """Nothing here reads a value, so the host never waits for the device."""
        rows = slice(self.done, self.done + len(shared.logits))
        for request in self.running:
            members = {name: self._members[name][rows] for name in request.members}
            what = f"On `{self._dataset}`, supervisor `{request.fitted.name}`"
            with attempt(what, shrinkable=True) as outcome:
                self.collectors[request].add(self.done, request.fitted.score(shared, members))
            if outcome.error is not None:
                self.errors[request] = outcome.error
        self.done = rows.stop

    def result(self, request: Request) -> Result:
        return self.errors.get(request) or self.collectors[request].values.cpu()
