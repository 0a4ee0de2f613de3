"""Takes the studies of a case to their end, under one progress task."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Protocol

from safety_case.models.devices import resolve_devices
from safety_case.progress import Advance, Progress
from safety_case.scoring.schedule.cluster import connected
from safety_case.scoring.schedule.jobs import Finished, Job, Outcome
from safety_case.scoring.schedule.local import LocalRunner, Report
from safety_case.scoring.schedule.order import Study


class Runner(Protocol):
    def look(self, job: Job) -> Outcome | None: ...

    def run(self, jobs: Sequence[Job], report: Report) -> Finished: ...


@contextmanager
def runner_for(device: str, scheduler: str | None, cache: Path) -> Iterator[Runner]:
    if scheduler is None:
        yield LocalRunner(resolve_devices(device), cache)
    else:
        with connected(scheduler, device, cache) as runner:
            yield runner


def run_studies(studies: Mapping[str, Study], runner: Runner, progress: Progress) -> int:
    """Returns the number of network passes made."""
    # What the cache holds is taken first and left out of the total, or the bar would race
    # through it and promise too early an end.
    for study in studies.values():
        _take_cached(study, runner)
    if not any(study.ready() for study in studies.values()):
        return 0
    passes = 0
    total = sum(study.remaining_cost() for study in studies.values())
    with progress("Scoring checkpoints", total) as advance:
        bar = _Bar(advance, total)
        while jobs := [job for study in studies.values() for job in study.ready()]:
            with closing(runner.run(jobs, bar.report)) as finished:
                for job, outcome in finished:
                    studies[job.model].record(job, outcome)
                    passes += outcome.passes
                    bar.report(job, job.cost)
        bar.finish()
    return passes


def _take_cached(study: Study, runner: Runner) -> None:
    missed: set[tuple[str, bool]] = set()
    while jobs := [job for job in study.ready() if (job.checkpoint.name, job.survey) not in missed]:
        for job in jobs:
            if (outcome := runner.look(job)) is None:
                missed.add((job.checkpoint.name, job.survey))
            else:
                study.record(job, outcome)


class _Bar:
    """Moves with the passes as they are made, but gives each job exactly its share."""

    def __init__(self, advance: Advance, total: int) -> None:
        self._advance = advance
        self._left = total
        self._given: dict[Job, int] = {}
        self._lock = threading.Lock()

    def report(self, job: Job, passes: int) -> None:
        with self._lock:
            given = self._given.get(job, 0)
            if step := min(passes, job.cost - given, self._left):
                self._given[job] = given + step
                self._left -= step
                self._advance(step)

    def finish(self) -> None:
        if self._left:
            self._advance(self._left)
