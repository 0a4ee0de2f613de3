"""A network's outputs: from the cache, and only failing that from the network."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from torch import Tensor

from safety_case.errors import InputError, MeasurementError
from safety_case.models.backends.module.network import Network
from safety_case.models.devices import describe
from safety_case.names import INLIERS, TRAIN
from safety_case.scoring.cache.entries import Entry, Folder, key_of, tool_key
from safety_case.scoring.checkpoint.blocks import Block
from safety_case.scoring.checkpoint.feeding import Feeder, default_batch_size, read_rows
from safety_case.scoring.checkpoint.outputs import Outputs
from safety_case.scoring.faults import Halt, attempt
from safety_case.scoring.opening import Loaded, Opened, build_module, load_module, open_network
from safety_case.scoring.passes import Normaliser, SharedPass
from safety_case.scoring.schedule.jobs import Job
from safety_case.scoring.tasks import Rider
from safety_case.supervisors.protocol import Head, Need

PROBE_IMAGES = 8


class StaleSummary(Halt):
    """The network no longer opens as the cache says, as on another processor or setting."""


class NetworkOutputs(Outputs):
    """Holds the checkpoint's locks until `locks` closes, so a second run waits and then reads."""

    def __init__(
        self,
        job: Job,
        feeder: Feeder,
        cache: Path,
        locks: ExitStack,
        count: Callable[[int], None],
        *,
        look_only: bool = False,
        afresh: bool = False,
    ) -> None:
        super().__init__(job.feeds, feeder)
        self.devices: set[str] = set()
        self._job = job
        self._count = count
        self._model = model = job.case.models[job.model]
        self._loaded: Loaded | None = None
        self._network: Network | None = None
        self._unopened: str | None = None
        self._held: dict[tuple[str, Block], Tensor] = {}
        self._failed: dict[Block, str] = {}
        self._probe = self._read_probe()

        if afresh or job.file_digest is None:
            self._loaded = load_module(job)
        elif job.structure.digest is None:
            job.structure.digest = build_module(job)[1]
        self._structure = self._loaded.structure if self._loaded else job.structure.digest
        setup = key_of(
            tool_key(),
            [job.code, self._structure],
            [model.args, model.state_key, model.features, model.output],
            [model.rewrite, model.input.mean, model.input.std, feeder.device.type, job.tf32],
        )
        content = job.file_digest or (self._loaded and self._loaded.weights)
        # The file leads to a summary, and the summary to the outputs of the tensors as loaded.
        by_file = Folder(cache, key_of("file", setup, content), look_only=look_only)
        locks.enter_context(by_file.locked())
        key = key_of(self._probe.shape, hashlib.sha256(self._probe.numpy().tobytes()).hexdigest())
        if afresh or (summary := by_file.get(key)) is None:
            opened = self._open(None)
            self._network, summary = opened.network, opened.summary
            by_file.put(key, summary)
        self.facts = summary.facts
        self._head = summary.tensors
        self.classes = self.facts["classes"]
        key = key_of("weights", setup, self.facts["weights"], self.facts["rewrites"])
        self.shelf = Folder(cache, key, look_only=look_only)
        locks.enter_context(self.shelf.locked())

    def lacks(self, need: Need) -> str | None:
        reason: str | None = self.facts.get(f"no_{need}")
        return reason

    def head(self) -> Head:
        return Head(self._head["weight"].clone(), self._head["bias"].clone())

    def logits(self, block: Block) -> Tensor:
        return self._output("logits", block)

    def features(self, block: Block) -> Tensor:
        return self._output("features", block)

    def visit(self, block: Block, riders: Sequence[Rider]) -> None:
        if riders and self._recall("logits", block):
            # No rider can give evidence where these are NaN, so the pass would be wasted.
            self.finite_logits(block)
        if block not in self._failed:
            network = self._opened()
            with attempt(f"On `{block.dataset}`, the network") as outcome:
                self._keep(block, self._send(network, block, riders))
            if outcome.error is None:
                return
            self._failed[block] = outcome.error
        raise MeasurementError(self._failed[block])

    def _send(self, network: Network, block: Block, riders: Sequence[Rider]) -> SharedPass:
        feeder, pixels = self.feeder, self.feeds[block.dataset].pixels
        assert pixels is not None
        normaliser = Normaliser(self._model.input, feeder.device)
        shared = SharedPass(network, normaliser, riders, len(block.rows))
        graph = any("gradients" in rider.task.needs for rider in riders)
        feeder.persist(
            f"{self._job.model}, graph {graph}",
            self._job.batch_size or default_batch_size(feeder.device, *pixels.array().shape[2:]),
            lambda size: shared.take(feeder.batches(pixels, block, shared.done, size)),
        )
        return shared

    def _keep(self, block: Block, shared: SharedPass) -> None:
        """Store the outputs. Those stored before stay, since other entries came from them."""
        device = describe(self.feeder.device)
        self.devices.add(device)
        found = {"logits": shared.logits}
        if self.lacks("features") is None:
            # Even if nothing needs them yet: a supervisor added later then costs no pass.
            found = {"features": shared.features} | found
        for name, collector in found.items():
            if not self._recall(name, block):
                values = self._held[name, block] = collector.values.cpu()
                self.shelf.put(key_of(name, block.key), Entry({name: values}, {"device": device}))

    def _output(self, name: str, block: Block) -> Tensor:
        if not self._recall(name, block):
            self.visit(block, ())
        return self._held[name, block]

    def _recall(self, name: str, block: Block) -> bool:
        if (name, block) not in self._held and (entry := self.shelf.get(key_of(name, block.key))):
            self._held[name, block] = entry.tensors[name]
            self.devices.add(entry.facts["device"])
        return (name, block) in self._held

    def _opened(self) -> Network:
        if self._network is None and self._unopened is None:
            with attempt(f"Model `{self._job.model}`") as outcome:
                opened = self._open(self.facts["rewrites"])
                found = opened.summary.facts
                if any(found[fact] != self.facts[fact] for fact in ("weights", "rewrites")):
                    raise StaleSummary
                self._network = opened.network
            self._unopened = outcome.error
        if self._network is None:
            raise InputError(self._unopened)
        return self._network

    def _open(self, only: Sequence[str] | None) -> Opened:
        loaded, self._loaded = self._loaded or load_module(self._job), None
        if loaded.structure != self._structure:
            raise StaleSummary
        device = self.feeder.device
        probe = Normaliser(self._model.input, device)(self._probe.to(device))
        return open_network(self._job, loaded, probe, self._count, only=only)

    def _read_probe(self) -> Tensor:
        """Real images to try the network on. They verify only where the case has no others."""
        inliers = self.feeds[INLIERS]
        sources = [(inliers, inliers.samples.tune), (inliers, inliers.samples.calibrate)]
        if training := self.feeds.get(TRAIN):
            sources.append((training, np.ones(len(training.samples), dtype=bool)))
        sources.append((inliers, np.ones(len(inliers.samples), dtype=bool)))
        feed, mask = next(source for source in sources if source[1].any())
        assert feed.pixels is not None
        return read_rows(feed.pixels, np.flatnonzero(mask)[:PROBE_IMAGES])
