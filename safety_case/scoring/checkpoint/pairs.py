"""Scores every supervisor at one checkpoint, from one pass over each block."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

import numpy as np
from torch import Tensor

from safety_case.case.records import Case
from safety_case.case.sections.supervisors import SupervisorSpec
from safety_case.errors import InputError, MeasurementError
from safety_case.names import TRAIN
from safety_case.scoring.cache.entries import Entry, key_of
from safety_case.scoring.checkpoint.blocks import Block, first_not_finite
from safety_case.scoring.checkpoint.fitting import Fitter
from safety_case.scoring.checkpoint.outputs import Outputs
from safety_case.scoring.checkpoint.search import Choice, Searcher
from safety_case.scoring.faults import attempt
from safety_case.scoring.records import PairScores
from safety_case.scoring.schedule.jobs import Job
from safety_case.scoring.structure import structure_digest
from safety_case.scoring.tasks import Rider, Task, checked
from safety_case.supervisors.protocol import Supervisor
from safety_case.supervisors.registry import BUILT_IN, code_digest, create, supervisor_class


@dataclass(eq=False)
class _Pair:
    spec: SupervisorSpec
    members: list["_Pair"] = field(default_factory=list)
    fitter: Fitter | None = None
    searcher: Searcher | None = None
    choice: Choice | None = None
    task: Task | None = None
    supervisor: Supervisor | None = None
    error: str | None = None

    @property
    def used_tuning_data(self) -> bool:
        fitted_on_it = self.task is not None and "members" in self.task.needs
        inherited = any(member.used_tuning_data for member in self.members)
        return self.spec.searches or fitted_on_it or inherited

    @contextmanager
    def guarded(self) -> Iterator[None]:
        with attempt(f"Supervisor `{self.spec.name}`") as outcome:
            yield
        self.error = self.error or outcome.error


class Pairs:
    def __init__(self, job: Job, outputs: Outputs) -> None:
        self._job = job
        self._outputs = outputs
        self._pairs = {name: _Pair(job.case.supervisors[name]) for name in job.methods}
        self._feeds = {name: feed for name, feed in outputs.feeds.items() if name != TRAIN}
        self._blocks = tuple(block for feed in self._feeds.values() for block in feed.blocks)
        self._shipped = _with_members(job.case, job.candidate) if job.candidate else []

    def score(self) -> dict[str, PairScores]:
        order = TopologicalSorter({name: pair.spec.members for name, pair in self._pairs.items()})
        order.prepare()
        while order.is_active():
            ready = order.get_ready()
            self._score_together([self._pairs[name] for name in ready])
            order.done(*ready)
        return {name: self._scores(pair) for name, pair in self._pairs.items()}

    def choices(self) -> dict[str, Choice | str]:
        return {name: pair.choice or str(pair.error) for name, pair in self._pairs.items()}

    def candidate(self) -> dict[str, Supervisor] | None:
        """The fitted release supervisor and its members, if all of them could be fitted."""
        found = {name: self._pairs[name].supervisor for name in self._shipped}
        whole = {name: supervisor for name, supervisor in found.items() if supervisor is not None}
        return whole if whole and len(whole) == len(found) else None

    def _score_together(self, pairs: Sequence[_Pair]) -> None:
        for pair in pairs:
            with pair.guarded():
                self._begin(pair)
        searching = [(pair, pair.searcher) for pair in pairs if pair.searcher and not pair.error]
        if searching:
            # Supervisors whose parameters are known ride on the search's pass.
            known = [pair.task for pair in pairs if pair.task]
            tuning = [block for block in self._blocks if block.tune]
            self._run([searcher.task for _, searcher in searching] + known, tuning)
        for pair, searcher in searching:
            # The sweep refers back to its searcher, which would keep the fits in memory.
            pair.searcher = searcher.task.compute = None
            with pair.guarded():
                self._settle(pair, searcher.choose())
        self._run([pair.task for pair in pairs if pair.task], self._blocks)

    def _begin(self, pair: _Pair) -> None:
        job, spec = self._job, pair.spec
        pair.members = [self._pairs[name] for name in spec.members]
        members = {}
        for member in pair.members:
            if member.task is None:
                raise MeasurementError(
                    f"`{spec.name}` lacks its member `{member.spec.name}`: {member.error}"
                )
            members[member.spec.name] = member.task
        method = job.methods[spec.name]
        if method.error is not None:
            raise InputError(method.error)
        cls = supervisor_class(spec.method, job.case)
        if ":" in spec.method and code_digest(spec.method, job.case) != method.code:
            raise InputError(
                f"The source of `{spec.method}` is not what it was when the run began. Run again."
            )
        code = method.code
        if spec.method not in BUILT_IN:
            code = key_of(code, structure_digest(create(cls, spec.settings[0]), job.case.file))
        pair.fitter = Fitter(spec.name, cls, code, self._outputs, members, job.unread)
        choice = job.settled.get(spec.name) if spec.searches else Choice(spec.settings[0])
        if isinstance(choice, str):
            raise MeasurementError(choice)
        if choice is None:
            sources = job.case.data.ood
            unread = {
                name: error
                for name, error in job.unread.items()
                if name in sources and sources[name].role != "verify"
            }
            searcher = Searcher(spec, pair.fitter, job.checkpoint.name, unread)
            if (choice := searcher.recall()) is None:
                if not self._recall(searcher.task):
                    searcher.prepare()
                pair.searcher = searcher
                return
        self._settle(pair, choice)

    def _settle(self, pair: _Pair, choice: Choice) -> None:
        """Set up the exact scores at the chosen setting, whatever shortcut chose it."""
        pair.choice = choice
        fitter, name, setting = pair.fitter, pair.spec.name, choice.parameters
        assert fitter is not None
        needs = fitter.needs(setting)

        def task_for(state: str) -> Task:
            key = key_of("scores", fitter.key(setting, needs), sorted(setting.items()), state)
            return Task(name, key, needs, self._blocks, fitter.members)

        known = None if name in self._shipped else fitter.known_digest(setting, needs)
        if known is None or not self._recall(task := task_for(known)):
            state, digest = fitter.kept_state(setting, needs)
            self._recall(task := task_for(digest))
            device = self._outputs.feeder.device
            moved = {key: value.to(device, copy=True) for key, value in state.items()}
            supervisor = fitter.restored(setting, moved)
            task.compute = lambda batch: checked(name, supervisor.score(batch), len(batch.logits))
            if name in self._shipped:
                pair.supervisor = fitter.restored(setting, state)
        pair.task = task
        pair.fitter = None

    def _recall(self, task: Task) -> bool:
        """Fill in what the cache has, and tell whether that is everything."""
        for block in task.blocks:
            if entry := self._outputs.shelf.get(key_of(task.key, block.key)):
                task.results[block] = self._vetted(task, block, entry.tensors["scores"])
        return len(task.results) == len(task.blocks)

    def _run(self, tasks: Sequence[Task], blocks: Sequence[Block]) -> None:
        outputs = self._outputs
        for block in blocks:
            due = [task for task in tasks if block in task.blocks and block not in task.results]
            # Those that need the images go first, since their pass leaves outputs for the rest.
            for live in (True, False):
                riders = [
                    Rider(task, block, outputs.feeder.device) for task in due if task.rides == live
                ]
                if not riders:
                    continue
                with attempt(f"Scoring `{block.dataset}`") as outcome:
                    if live:
                        outputs.visit(block, riders)
                        outputs.finite_logits(block)
                    else:
                        outputs.replay(block, riders, self._job.batch_size)
                for rider in riders:
                    task, result = rider.task, outcome.error or rider.result()
                    if isinstance(result, Tensor):
                        outputs.shelf.put(key_of(task.key, block.key), Entry({"scores": result}))
                        result = self._vetted(task, block, result)
                    task.results[block] = result

    def _vetted(self, task: Task, block: Block, scores: Tensor) -> Tensor | str:
        # A search has a column for each setting, and judges them one by one.
        if scores.ndim == 1:
            samples = self._feeds[block.dataset].samples
            if where := first_not_finite(samples, block, scores.numpy()):
                return f"The score of `{task.name}` is {where}."
        return scores

    def _scores(self, pair: _Pair) -> PairScores:
        scores = {}
        errors = {name: error for name, error in self._job.unread.items() if name != TRAIN}
        for name, feed in self._feeds.items():
            values = np.empty(len(feed.samples))
            for block in feed.blocks:
                result = pair.task.results[block] if pair.task else str(pair.error)
                if isinstance(result, str):
                    errors[name] = result
                    break
                values[block.rows] = result.numpy()
            else:
                scores[name] = values
        choice = pair.choice or Choice({} if pair.spec.searches else pair.spec.settings[0])
        return PairScores(choice.parameters, scores, errors, choice.search, pair.used_tuning_data)


def _with_members(case: Case, name: str) -> list[str]:
    below = [
        each for member in case.supervisors[name].members for each in _with_members(case, member)
    ]
    return list(dict.fromkeys([name, *below]))
