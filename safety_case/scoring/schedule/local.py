"""Runs jobs on this machine: in the calling thread, or in one thread for each of several GPUs."""

import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import torch

from safety_case.scoring.checkpoint.feeding import Feeder
from safety_case.scoring.checkpoint.job import run_job
from safety_case.scoring.faults import Halt
from safety_case.scoring.schedule.jobs import Finished, Job, Outcome

Report = Callable[[Job, int, int], None]
"""Hears of passes made, and of samples compared with every training sample."""


class LocalRunner:
    def __init__(self, devices: Sequence[torch.device], cache: Path) -> None:
        self._devices = devices
        self._cache = cache
        self._feeders: list[Feeder] = []

    def run(self, jobs: Sequence[Job], report: Report) -> Finished:
        self._feeders = self._feeders or [Feeder(device) for device in self._devices]
        if len(self._feeders) == 1 or len(jobs) == 1:
            for job in jobs:
                yield job, self._run(job, self._feeders[0], report)
        else:
            yield from self._run_in_threads(jobs, report)

    def _run(self, job: Job, feeder: Feeder, report: Report) -> Outcome:
        device = feeder.device
        with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
            return run_job(job, feeder, self._cache, partial(report, job))

    def _run_in_threads(self, jobs: Sequence[Job], report: Report) -> Finished:
        idle: queue.SimpleQueue[Feeder] = queue.SimpleQueue()
        for feeder in self._feeders:
            idle.put(feeder)
        stopped = threading.Event()

        def report_or_stop(job: Job, passes: int, compared: int) -> None:
            if stopped.is_set():
                raise Halt
            report(job, passes, compared)

        def work(job: Job) -> Outcome:
            feeder = idle.get()
            try:
                return self._run(job, feeder, report_or_stop)
            finally:
                idle.put(feeder)

        pool = ThreadPoolExecutor(len(self._feeders), thread_name_prefix="safety-case")
        try:
            futures = {pool.submit(work, job): job for job in jobs}
            for future in as_completed(futures):
                yield futures[future], future.result()
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)
