"""Hands each model's jobs to a runner until all are done, under one progress bar."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from safety_case.models.devices import resolve_devices
from safety_case.progress import Advance, Progress
from safety_case.scoring.schedule.cluster import connected
from safety_case.scoring.schedule.jobs import Finished, Job
from safety_case.scoring.schedule.local import LocalRunner, Report
from safety_case.scoring.schedule.order import ModelSchedule

Runner = Callable[[Sequence[Job], Report], Finished]


@contextmanager
def runner_for(device: str, scheduler: str | None, cache: Path) -> Iterator[Runner]:
    if scheduler is None:
        yield LocalRunner(resolve_devices(device), cache).run
    else:
        with connected(scheduler, device, cache) as runner:
            yield runner.run


def run_schedules(
    schedules: Mapping[str, ModelSchedule], runner: Runner, progress: Progress
) -> tuple[int, int]:
    """Returns the network passes made for results, and those made for checks."""
    passes = check_passes = 0
    total = sum(schedule.remaining_cost() for schedule in schedules.values())
    with progress("Scoring checkpoints", total) as advance:
        bar = _Bar(advance, total)
        while jobs := [job for schedule in schedules.values() for job in schedule.ready()]:
            bar.expect(sum(schedule.remaining_cost() for schedule in schedules.values()))
            with closing(runner(jobs, bar.report)) as finished:
                for job, outcome in finished:
                    schedules[job.model].record(job, outcome)
                    passes += outcome.passes
                    check_passes += outcome.check_passes
                    bar.close(job, outcome.passes)
        bar.finish()
    return passes, check_passes


class _Bar:
    """Moves with the passes as they are made.

    What the cache spares is taken off the work that is left, or the bar would race through it and
    promise too early an end.
    """

    def __init__(self, advance: Advance, total: int) -> None:
        self._advance = advance
        self._room = self._expected = total
        self._made: Counter[Job] = Counter()
        self._lock = threading.RLock()

    def expect(self, passes: int) -> None:
        self._expected = passes

    def report(self, job: Job, passes: int) -> None:
        with self._lock:
            if (passes := min(passes, job.cost - self._made[job], self._expected)) > 0:
                step = self._room * passes // self._expected
                self._made[job] += passes
                self._room -= step
                self._expected -= passes
                self._advance(step)

    def close(self, job: Job, passes: int) -> None:
        with self._lock:
            # A cluster tells of its passes only now.
            self.report(job, passes - self._made[job])
            self._expected -= job.cost - self._made.pop(job, 0)

    def finish(self) -> None:
        if self._room:
            self._advance(self._room)
