"""Sends a block through the network once, for its outputs and for all that need the images."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from torch import Tensor

from safety_case.guard.scorer import Scorer
from safety_case.scoring.checkpoint.feeding import Collector
from safety_case.scoring.checkpoint.requests import BlockScores
from safety_case.scoring.faults import attempt
from safety_case.supervisors.protocol import Batch


class PassCounter:
    """Keeps the passes that give results apart from those that only check something.

    `report` hears of the former, and of samples compared.
    """

    def __init__(self, report: Callable[[int, int], None]) -> None:
        self.for_results = self.for_checks = 0
        self._report, self._checking = report, False

    def __call__(self, images: int) -> None:
        self.for_checks += images if self._checking else 0
        self.for_results += 0 if self._checking else images
        self._report(0 if self._checking else images, 0)

    def compared(self, samples: int) -> None:
        """So many were compared with every training sample, which may take longer than a pass."""
        self._report(0, samples)

    @contextmanager
    def checking(self) -> Iterator[None]:
        self._checking = True
        try:
            yield
        finally:
            self._checking = False


class BlockPass:
    """After a lack of memory it carries on from the batch that failed."""

    def __init__(self, scorer: Scorer, scores: BlockScores, samples: int) -> None:
        self.scores = scores
        self.outputs = {"logits": Collector(samples), "features": Collector(samples)}
        self._scorer = scorer

    def take(self, batches: Iterable[Tensor]) -> None:
        for pixels in batches:
            shared = self._shared_pass(pixels)
            self.outputs["logits"].add(self.scores.done, shared.logits)
            if shared.features is not None:
                self.outputs["features"].add(self.scores.done, shared.features)
            self.scores.take(shared)

    def _shared_pass(self, pixels: Tensor) -> Batch:
        if waiting := [one for one in self.scores.running if one.fitted.shares_graph]:
            with attempt("Run with gradients, the network", shrinkable=True) as outcome:
                return self._scorer.shared_pass(pixels, graph=True)
            # A network that cannot keep a graph may still serve the other supervisors.
            self.scores.errors |= dict.fromkeys(waiting, str(outcome.error))
        return self._scorer.shared_pass(pixels)
