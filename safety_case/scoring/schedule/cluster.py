"""Runs jobs on a dask.distributed cluster whose workers share this machine's files."""

import pickle
import sys
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from safety_case.errors import SafetyCaseError
from safety_case.models.devices import first_usable
from safety_case.scoring.cache.keys import software_key
from safety_case.scoring.checkpoint.feeding import Feeder
from safety_case.scoring.checkpoint.job import failed, run_job
from safety_case.scoring.schedule.jobs import Finished, Job, Outcome
from safety_case.scoring.schedule.local import Report

CONNECT_SECONDS = 5
POLL_SECONDS = 5
_REMINDER_SECONDS = 60

# A worker has one device and one set of precision settings, so its threads take turns.
_WORKER_BUSY = threading.Lock()


@dataclass(frozen=True)
class ClusterRunner:
    client: Any
    address: str
    device: str
    cache: Path

    def run(self, jobs: Sequence[Job], report: Report) -> Finished:
        """The scheduler gives a lost worker's job to another, which goes on from the cache."""
        from distributed import KilledWorker

        settings = self.device, self.cache, software_key()
        submit = partial(self.client.submit, score_checkpoint, pure=False)
        # As bytes, which Dask neither searches for tasks nor needs our package to relay.
        futures = {submit(pickle.dumps(job), *settings): job for job in jobs}
        for future in self._as_finished(futures):
            job = futures[future]
            try:
                outcome = future.result()
            except KilledWorker:
                outcome = failed(
                    job,
                    f"Every worker that took `{job.checkpoint.name}` of `{job.model}` died. Look"
                    " in the workers' logs; they may need more memory.",
                )
            except SafetyCaseError:
                raise
            except Exception as error:
                raise SafetyCaseError(
                    f"The cluster at {self.address} failed ({type(error).__name__}: {error})."
                    " Check that its scheduler is up and that its workers have safety-case"
                    " installed. The next run keeps the finished work."
                ) from error
            yield job, outcome

    def _as_finished(self, futures: Collection[Any]) -> Iterator[Any]:
        """There is no deadline, since a batch queue may take hours to start a worker.

        The jobs are submitted first, because an adaptive cluster starts none before it has work.
        """
        from distributed import as_completed

        finished = as_completed(futures, loop=self.client.loop)  # type: ignore[no-untyped-call]
        told = None
        for _ in futures:
            while not self._any_ready(finished):
                due = told is None or time.monotonic() - told >= _REMINDER_SECONDS
                if due and self._lacks_workers():
                    told = time.monotonic()
                    print(
                        f"The scheduler at {self.address} has no workers, so the run is waiting."
                        f" Start one with `dask worker {self.address}`, or stop with Ctrl-C.",
                        file=sys.stderr,
                        flush=True,
                    )
            yield next(finished)

    def _any_ready(self, finished: Any) -> bool:
        with finished.thread_condition:
            return bool(finished.thread_condition.wait_for(finished.has_ready, POLL_SECONDS))

    def _lacks_workers(self) -> bool:
        try:
            return not self.client.nthreads()
        except Exception:
            # A scheduler that is lost cancels the jobs, which reports it.
            return False


@contextmanager
def connected(address: str, device: str, cache: Path) -> Iterator[ClusterRunner]:
    try:
        from distributed import Client
    except ImportError as error:
        raise SafetyCaseError(
            "--safety-scheduler needs Dask. Install it with `pip install 'dask[distributed]'`."
        ) from error
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except Exception as error:
        raise SafetyCaseError(
            f"No Dask scheduler answers at {address} ({error}). Check the address, which looks"
            " like tcp://HOST:8786, or leave out --safety-scheduler to run on this machine."
        ) from error
    try:
        yield ClusterRunner(client, address, device, cache)
    finally:
        client.close()  # type: ignore[no-untyped-call]


def score_checkpoint(pickled: bytes, device: str, cache: Path, tool: str) -> Outcome:
    """What a worker does."""
    if tool != software_key():
        raise SafetyCaseError(
            "A worker has another version of safety-case or of torch than this machine. Install"
            " the same versions on both, and start the workers again."
        )
    job: Job = pickle.loads(pickled)
    shared = [job.case.file, *(feed.pixels.path for feed in job.feeds.values() if feed.pixels)]
    for path in shared:
        if not path.exists():
            raise SafetyCaseError(
                f"A worker cannot see {path}. Workers need the project, the checkpoints and the"
                " cache (--safety-cache) under the same paths as this machine."
            )
    with _WORKER_BUSY:
        return run_job(job, _feeder(device), cache)


@cache
def _feeder(device: str) -> Feeder:
    """One for the worker's life, so that data stays on its GPU from one job to the next."""
    return Feeder(first_usable(device))
