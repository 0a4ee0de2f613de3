"""Where a checkpoint's logits and features come from, as the supervisors see it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from safety_case.errors import MeasurementError
from safety_case.scoring.cache.entries import Shelf
from safety_case.scoring.checkpoint.blocks import Block, Feed, first_not_finite
from safety_case.scoring.checkpoint.feeding import Feeder
from safety_case.scoring.tasks import Rider
from safety_case.supervisors.protocol import Batch, Head, Need

_POST_HOC_BATCH = 1024


class Outputs(ABC):
    """One checkpoint. A method that cannot give what is asked raises `MeasurementError`."""

    classes: int
    shelf: Shelf

    def __init__(self, feeds: Mapping[str, Feed], feeder: Feeder) -> None:
        self.feeds = feeds
        self.feeder = feeder

    @abstractmethod
    def lacks(self, need: Need) -> str | None:
        """Why this need cannot be met, if it cannot."""

    @abstractmethod
    def logits(self, block: Block) -> Tensor: ...

    def features(self, block: Block) -> Tensor:
        raise MeasurementError(self.lacks("features"))

    def head(self) -> Head:
        raise MeasurementError(self.lacks("head"))

    def visit(self, block: Block, riders: Sequence[Rider]) -> None:
        """Send the block's images through the network, with these riders."""
        raise MeasurementError(self.lacks("inputs"))

    def finite_logits(self, block: Block) -> Tensor:
        logits = self.logits(block)
        if where := first_not_finite(self.feeds[block.dataset].samples, block, logits.numpy()):
            raise MeasurementError(f"The network's logits are {where}.")
        return logits

    def replay(self, block: Block, riders: Sequence[Rider], size: int | None) -> None:
        """Serve riders that need no images, from outputs that are already there."""
        device = self.feeder.device
        logits = self.finite_logits(block).to(device)
        wanted = any("features" in rider.task.needs for rider in riders)
        features = self.features(block).to(device) if wanted else None
        done = 0

        def carry_on(size: int) -> None:
            nonlocal done
            while done < len(logits):
                rows = slice(done, done + size)
                batch = Batch(logits[rows], None if features is None else features[rows])
                for rider in riders:
                    rider.take(done, batch)
                done += len(batch.logits)

        self.feeder.persist("post hoc", size or _POST_HOC_BATCH, carry_on)


class TableOutputs(Outputs):
    """Logits computed elsewhere."""

    def __init__(
        self, feeds: Mapping[str, Feed], logits: Mapping[str, NDArray[np.float64]]
    ) -> None:
        super().__init__(feeds, Feeder(torch.device("cpu")))
        self.shelf = Shelf()
        self.classes = max((values.shape[1] for values in logits.values()), default=0)
        self._logits = logits

    def lacks(self, need: Need) -> str | None:
        if need in ("features", "head", "inputs", "gradients"):
            return (
                "a table of logits holds no images, features or weights. Give the model as a"
                " network, or choose a supervisor that needs only logits"
            )
        return None

    def logits(self, block: Block) -> Tensor:
        if block.dataset not in self._logits:
            raise MeasurementError(f"The table has no `{block.dataset}` rows for this checkpoint.")
        return torch.from_numpy(self._logits[block.dataset][block.rows])
