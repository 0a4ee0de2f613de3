"""Hands each model's jobs to a runner until all are done, under one progress bar."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from safety_case.models.devices import resolve_devices, usable
from safety_case.progress import Progress
from safety_case.scoring.schedule.bar import Bar
from safety_case.scoring.schedule.cluster import connected
from safety_case.scoring.schedule.jobs import Finished, Job
from safety_case.scoring.schedule.local import LocalRunner, Report
from safety_case.scoring.schedule.order import ModelSchedule

Runner = Callable[[Sequence[Job], Report], Finished]


@contextmanager
def runner_for(device: str, scheduler: str | None, cache: Path) -> Iterator[Runner]:
    if scheduler is None:
        yield LocalRunner([*usable(resolve_devices(device), device)], cache).run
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
        bar = Bar(advance, total)
        while jobs := [job for schedule in schedules.values() for job in schedule.ready()]:
            bar.expect(sum(schedule.remaining_cost() for schedule in schedules.values()))
            bar.expect_comparisons([one.remaining_comparisons() for one in schedules.values()])
            with closing(runner(jobs, bar.report)) as finished:
                for job, outcome in finished:
                    schedules[job.model].record(job, outcome)
                    passes += outcome.passes
                    check_passes += outcome.check_passes
                    bar.close(job, outcome.passes)
        bar.finish()
    return passes, check_passes
