"""Sends the sets that are ready through a GPU, while the cores decode the next folder.

It only fills the cache, under the keys that the run's own jobs look up. So whatever fails here, or
is cut short, is simply done and reported by them.
"""

import copy
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

from safety_case.case.records import Case
from safety_case.data.sets import OpenedSets
from safety_case.models.devices import first_usable
from safety_case.names import INLIERS, TRAIN
from safety_case.progress import silent
from safety_case.scoring.checkpoint_choice import chosen_checkpoint
from safety_case.scoring.faults import Halt
from safety_case.scoring.options import Options
from safety_case.scoring.records import Outline
from safety_case.scoring.schedule.jobs import Job
from safety_case.scoring.schedule.local import LocalRunner
from safety_case.scoring.schedule.planning import network_jobs
from safety_case.supervisors.protocol import NETWORK_NEEDS

# On a CPU, scoring would only take the cores from decoding.
DEVICE_TYPES = ("cuda", "mps")


class HeadStart:
    def __init__(
        self, case: Case, outline: Outline, options: Options, with_options: Callable[[Job], Job]
    ) -> None:
        self.passes = 0
        self._case, self._outline, self._options = case, outline, options
        self._with_options = with_options
        self._stopped = threading.Event()
        self._done: set[tuple[str, str]] = set()

    @contextmanager
    def running(self, models: Sequence[str]) -> Iterator[Callable[[OpenedSets], None]]:
        """Gives what to call with the sets opened so far. Leaving the block ends the work."""
        case = self._case
        # The user's code for images and that for the network may not be fit to run side by side.
        own_code = any(one.factory or one.torchvision for one in case.data.sources.values())
        idle = own_code or self._options.scheduler is not None or case.task != "classification"
        inputs = {name: case.models[name].input for name in models if not idle}
        models = [name for name, spec in inputs.items() if spec.size and not spec.transform]
        pool = ThreadPoolExecutor(1, thread_name_prefix="safety-case-ahead")

        def take(opened: OpenedSets) -> None:
            so_far = copy.copy(opened)
            so_far.sets, so_far.errors = dict(opened.sets), dict(opened.errors)
            for model in models if INLIERS in so_far.sets else ():
                pool.submit(self._score, model, so_far)

        try:
            yield take
        finally:
            self._stopped.set()
            pool.shutdown(cancel_futures=True)

    def _score(self, model: str, opened: OpenedSets) -> None:
        """At the one checkpoint whose network is sure to run as it is written."""
        case, outline, release = self._case, self._outline[model], self._case.release
        selector = release.checkpoint if release and release.model == model else "last"
        lead = chosen_checkpoint(selector, outline, None)
        if lead is None or (device := first_usable(self._options.device)).type not in DEVICE_TYPES:
            return
        alone = replace(
            outline, checkpoints=tuple(x for x in outline.checkpoints if x.name == lead)
        )
        job = self._with_options(network_jobs(case, model, alone, opened, silent)[0])
        # A supervisor that runs the network shares the pass over the images that it scores.
        shares = any(one.needs & NETWORK_NEEDS for one in job.supervisors.values())
        runner = LocalRunner([device], self._options.cache.resolve())
        for name in job.feeds:
            if (model, name) not in self._done and (name == TRAIN or not shares):
                self._done.add((model, name))
                list(runner.run([replace(job, lead=True, ahead=name)], self._report))

    def _report(self, job: Job, passes: int, compared: int) -> None:
        if self._stopped.is_set():
            raise Halt
        self.passes += passes
