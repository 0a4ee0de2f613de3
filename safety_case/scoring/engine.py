"""The engine: `score_block` takes one block of images to the readings that are kept of it.

The calling thread drives the device: it gets each prediction, and has the supervisors score its
rows. Other threads fetch those scores and lay them against the labels, a few predictions behind.

A classifier's block comes here twice. With `Passing` it goes through the network, which leaves its
logits and features. With `Replaying` the supervisors then score those. A block of frames, or one
for a supervisor that runs the network, is scored during the pass.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Final, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from safety_case.data import on_all_cores
from safety_case.errors import MeasurementError
from safety_case.guard import Scorer
from safety_case.models import each_tensor, return_freed_memory
from safety_case.names import TRAIN
from safety_case.scoring.blocks import Block, Feed
from safety_case.scoring.faults import Failure, attempt
from safety_case.scoring.feeding import Feeder, default_batch_size, sent
from safety_case.supervisors import Batch
from safety_case.tasks import (
    DRAWN,
    VALUES,
    FittedSupervisor,
    Found,
    Prediction,
    Reading,
    Readout,
    Rows,
    Truth,
    as_reading,
    concatenated,
    first_unusable,
    on_host,
    read_scores,
    repeatable_for,
)

OUTPUTS: Final = "outputs"
"""The network's own reading: each sample's class, the task's tallies, and the drawn logits."""
FEATURES: Final = "features"
"""A reading of the drawn features alone."""
Result = Reading | Failure
_REPLAYED_AT_ONCE = 1024
_FRAMES_BETWEEN_RETURNS = 8


@dataclass(eq=False)
class Request:
    """Asks for one supervisor's readings: at one setting or, for a search, at all of them."""

    lots: Sequence[FittedSupervisor]
    """One fitted supervisor or, for a search, its settings in lots whose scores fit in memory."""
    blocks: tuple[Block, ...]
    members: Mapping[str, Request]
    key: Callable[[], str]
    """Gives a digest of its code, settings and state, for the cache."""
    results: dict[Block, Result] = field(default_factory=dict)

    @property
    def fitted(self) -> FittedSupervisor:
        return self.lots[0]

    @property
    def is_search(self) -> bool:
        return bool(self.fitted.columns)

    @property
    def runs_network(self) -> bool:
        return any(one.runs_network for one in self.lots)


Wanted = Request | str
"""A reading to compute: a supervisor's scores, or else `OUTPUTS` or `FEATURES`."""


class Predictor(Protocol):
    """A source of predictions for a block: `Passing` or `Replaying`."""

    @property
    def readout(self) -> Readout: ...

    def in_batches(
        self, block: Block, supervisors: Sequence[FittedSupervisor], take: _Take
    ) -> None:
        """Calls `take` with a function that yields the predictions for a part of the block.

        If memory runs out, it calls `take` again with smaller batches.
        """


_Take = Callable[[Callable[[Block], Iterator[Prediction]]], None]
"""Takes a function from what is left of the block to its predictions."""


@dataclass(frozen=True)
class Passing:
    """Predictions from a pass through the network."""

    scorer: Scorer
    feed: Feed
    feeder: Feeder
    batch_size: int | None = None

    @property
    def readout(self) -> Readout:
        return self.scorer.readout

    def in_batches(
        self, block: Block, supervisors: Sequence[FittedSupervisor], take: _Take
    ) -> None:
        readout, runtime, sizes = self.readout, self.scorer.runtime, self.feed.sizes
        assert sizes is not None
        graph = any(one.shares_graph for one in supervisors)

        def predictions(size: int, rest: Block) -> Iterator[Prediction]:
            own_sizes = map(tuple, sizes[rest.rows].tolist())
            for pixels in sent(self.feed.batches(rest.rows, size), runtime.device):
                these = list(itertools.islice(own_sizes, len(pixels)))
                yield from self.scorer.predictions(pixels, these, graph=graph)

        shape = self.feed.shape or sizes[block.rows].max(axis=0).tolist()
        size = self.batch_size or default_batch_size(
            runtime.computes_on, shape[-2] * shape[-1], channels_last=runtime.channels_last
        )
        # A supervisor that runs the network on a frame needs a graph of that frame alone.
        live = any(one.runs_network for one in supervisors)
        if not readout.takes_batches or (live and not readout.replays):
            size = 1
        with runtime.passing() if readout.replays else nullcontext(), repeatable_for(supervisors):
            work = readout.spec.source, shape[-1], graph
            self.feeder.within_memory(work, size, lambda size: take(partial(predictions, size)))


@dataclass(frozen=True)
class Replaying:
    """Predictions from the logits, and perhaps the features, that were kept of a whole block."""

    readout: Readout
    logits: NDArray[Any]
    features: NDArray[Any] | None
    feeder: Feeder
    batch_size: int | None = None

    def in_batches(
        self, block: Block, supervisors: Sequence[FittedSupervisor], take: _Take
    ) -> None:
        def predictions(size: int, rest: Block) -> Iterator[Prediction]:
            for start in range(0, len(rest.rows), size):
                at = rest.positions(rest.rows[start : start + size])
                logits = torch.from_numpy(self.logits[at]).to(self.feeder.device)
                features = None
                if self.features is not None:
                    features = torch.from_numpy(self.features[at]).to(self.feeder.device)
                yield self.readout.recalled(Batch(logits, features))

        size = self.batch_size or _REPLAYED_AT_ONCE
        self.feeder.within_memory("replay", size, lambda size: take(partial(predictions, size)))


def score_block(
    source: Predictor, truth: Truth, block: Block, wanted: Iterable[Wanted]
) -> dict[Wanted, Result]:
    """Computes each wanted reading of the block. It omits `FEATURES` if the network has none.

    A supervisor that fails leaves the others running. It raises where the network itself fails, or
    the labels do not fit it.
    """
    truth.check_classes(source.readout.classes)
    scoring = _BlockScoring(source.readout, truth, block, wanted)
    with torch.no_grad():
        source.in_batches(block, scoring.supervisors(), scoring.take)
    results: dict[Wanted, Result] = {
        one: concatenated(got) for one, got in scoring.pieces.items() if got
    }
    return results | scoring.failures


class _BlockScoring:
    """The work on one block. After a lack of memory it goes on from the last image tallied."""

    def __init__(self, readout: Readout, truth: Truth, block: Block, wanted: Iterable[Wanted]):
        self._readout, self._truth, self._block, self._done = readout, truth, block, 0
        self.pieces: dict[Wanted, list[Reading]] = {one: [] for one in wanted}
        self.failures: dict[Wanted, Failure] = {}
        self._requests = [one for one in self.pieces if isinstance(one, Request)]

    def supervisors(self) -> list[FittedSupervisor]:
        """The supervisors that will run, with ensembles' members whose scores were not kept."""
        members = (x for one in self._requests for x in one.members.values() if not self._kept(x))
        return [lot for one in (*self._requests, *members) for lot in one.lots]

    def take(self, predictions: Callable[[Block], Iterator[Prediction]]) -> None:
        """Scores and tallies the images that are not done yet, and adds to `pieces`."""
        rest = self._block.part(np.s_[self._done :])
        tasks = self._tasks(rest.rows, predictions(rest))
        with closing(on_all_cores(tasks, large=True)) as tallied:
            for images, results in tallied:
                self._done += images
                if not self._readout.replays and self._done % _FRAMES_BETWEEN_RETURNS == 0:
                    return_freed_memory()
                for one, result in results.items():
                    if isinstance(result, Failure):
                        self.failures.setdefault(one, result)
                    else:
                        # Copies, since a small tensor that stays among a network's large ones
                        # keeps the system from reusing their memory.
                        self.pieces[one].append({key: x.copy() for key, x in result.items()})

    def _tasks(self, rows: Rows, predictions: Iterator[Prediction]) -> Iterator[_Task]:
        """Scores each prediction, and yields the task that will tally it.

        Only a search reads a tensor's values here, so this thread does not wait for the device.
        """
        while len(rows):
            try:
                prediction = next(predictions)
            except MeasurementError as error:
                if self._readout.replays:
                    raise
                name = self._truth.samples.images.names[rows[0]]
                where = f"On `{name}` of `{self._block.dataset}`"
                raise MeasurementError(f"{where}: {error}") from error
            images, rows = rows[: prediction.images], rows[prediction.images :]
            yield self._scored(prediction, images)
            # Or the logits of two frames would be held at once.
            del prediction

    def _scored(self, prediction: Prediction, images: Rows) -> _Task:
        """Scores the prediction, and gives the task that tallies it."""
        where = self._truth.drawn(images)
        known: dict[Request, Tensor] = {}
        # Training images have no samples, and are read only for their drawn rows.
        found = None if self._block.dataset == TRAIN else prediction.found()
        drawn: dict[Wanted, Tensor | None] = {}
        drawn[OUTPUTS], drawn[FEATURES] = each_tensor(Tensor.detach, prediction.drawn(where))
        results: dict[Wanted, Result] = {}
        for request in self._requests:
            if request in self.failures:
                continue
            subject = f"On `{self._block.dataset}`, supervisor `{request.fitted.name}`"
            with attempt(subject, shrinkable=True) as tried:
                members = self._members(request, prediction, images, known)
                if request.is_search:
                    results[request] = self._swept(request, members, prediction, images)
                else:
                    known[request] = prediction.scores(request.fitted, members)
                    drawn[request] = prediction.drawn_scores(known[request], where)
            if tried.failure:
                self.failures[request] = tried.failure
        return partial(self._tallied, images, found, known, drawn, results)

    def _members(
        self, request: Request, prediction: Prediction, images: Rows, known: dict[Request, Tensor]
    ) -> dict[str, Tensor]:
        """The scores of an ensemble's members. Those that are not `known` are added to it."""
        for name, member in request.members.items():
            kept = member.results.get(self._whole)
            if isinstance(kept, Failure):
                lack = f"`{request.fitted.name}` lacks the scores of its member `{name}`"
                raise MeasurementError(f"{lack}: {kept.message}")
            if kept is not None and self._kept(member):
                own = kept[DRAWN][self._block.positions(images)]
                known[member] = torch.tensor(own, device=prediction.found()[0].device)
            elif member not in known:
                members = self._members(member, prediction, images, known)
                known[member] = prediction.scores(member.fitted, members)
        return {name: known[member] for name, member in request.members.items()}

    def _tallied(
        self,
        images: Rows,
        found: Found | None,
        scores: Mapping[Request, Tensor],
        drawn: Mapping[Wanted, Tensor | None],
        results: dict[Wanted, Result],
    ) -> tuple[int, dict[Wanted, Result]]:
        """Fetches the results from the device and lays them against the labels, in any thread.

        It gives the number of images, and their readings.
        """
        view = None if found is None else self._truth.view(images, *on_host(found))
        for one, rows in drawn.items():
            if one not in self.pieces or rows is None:
                continue
            reading = {DRAWN: rows.cpu().numpy().copy()}
            try:
                if view and isinstance(one, Request):
                    reading |= read_scores(
                        self._readout, self._truth, view, images, one.fitted.name, scores[one]
                    )
                elif view and one == OUTPUTS:
                    reading |= as_reading(*view.outputs())
                results[one] = reading
            except MeasurementError as error:
                results[one] = Failure(str(error))
        return len(images), results

    def _swept(
        self, request: Request, members: Mapping[str, Tensor], prediction: Prediction, images: Rows
    ) -> Reading:
        """The reading of a search: a column for each setting, which is NaN where that fails.

        It is reduced at once, since the scores of all settings may not fit in memory.
        """
        truth, values, drawn = self._truth, [], []
        view, where = truth.view(images, *on_host(prediction.found())), truth.drawn(images)
        for lot in request.lots:
            scores = prediction.scores(lot, members)
            drawn.append(prediction.drawn_scores(scores, where).cpu().numpy())
            for column in scores.movedim(-1, 0).contiguous():
                rows, arranged = self._readout.arranged(column)
                fails = first_unusable(truth.samples.images, images, rows, truth.largest_score)
                values.append(view.scores(arranged) * (np.nan if fails else 1))
        return {VALUES: np.stack(values, axis=-1), DRAWN: np.concatenate(drawn, axis=-1)}

    @property
    def _whole(self) -> Block:
        return self._block.whole or self._block

    def _kept(self, member: Request) -> bool:
        """Whether an ensemble's member has scored the whole block already, and can be reused."""
        return self._readout.replays and self._whole in member.results


_Task = Callable[[], tuple[int, dict[Wanted, Result]]]
