"""The interface through which every source gives its images, and threads for the work on them.

Threads suffice, because decoders, Pillow and hashes all release Python's global lock.
"""

import os
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from safety_case.data.images.pictures import Picture
from safety_case.data.images.resemblance import looks

_T = TypeVar("_T")
Rows = NDArray[np.intp]
"""Positions of samples in their source."""

# Shorter tasks are mostly Python, and slower in threads than in a loop.
_WORTH_A_THREAD = 1e-3


class Reader(Protocol):
    """Gives the pixels of a source's images. A subclass defines `digest` and `read`."""

    def digest(self, rows: Rows) -> str:
        """A digest that changes whenever the pixels of these rows do. It never rests on dates."""

    def read(self, rows: Rows) -> Iterator[Picture]:
        """The images at these ascending rows, one at a time."""

    def deferred(self, rows: Rows) -> Iterator[Callable[[], Picture]]:
        """Like `read`, but gives a call for each image, which any thread may make to get it."""
        # Copied, since a data set may fill one buffer over and over.
        return (partial(np.asarray, np.array(picture)) for picture in self.read(rows))

    def sketch(self, picture: Picture) -> bytes:
        """What the search for near copies knows one of its images by."""
        return looks(picture)

    def originals(self, rows: Rows) -> Iterator[Any]:
        """The images as the source holds them: PIL images, arrays or tensors."""
        return self.read(rows)


def cores() -> int:
    """The number of CPU cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_all_cores(
    tasks: Iterable[Callable[[], _T]], *, large: bool = False
) -> Generator[_T, None, None]:
    """Runs tasks in threads, where they are long enough to gain, and yields their results in order.

    Only a few tasks are taken ahead, and `tasks` is advanced in the calling thread alone. Tasks
    that each hold a `large` amount of memory get half of the cores, up to four, and no queue.
    """
    workers = min(max(cores() // 2, 1), 4) if large else cores()
    # Large tasks share the cores with a network, where even starting a thread is slow.
    ahead, usual = (workers, 0.0) if large else (2 * workers, _WORTH_A_THREAD)
    running: deque[Future[tuple[_T, float]]] = deque()
    pool = ThreadPoolExecutor(workers, thread_name_prefix="safety-case-images")
    try:
        for task in tasks:
            if usual >= _WORTH_A_THREAD:
                running.append(pool.submit(_timed, task))
                if len(running) <= ahead:
                    continue
            else:
                while running:
                    yield running.popleft().result()[0]
            result, seconds = running.popleft().result() if running else _timed(task)
            usual += (seconds - usual) / 8
            yield result
        while running:
            yield running.popleft().result()[0]
    finally:
        pool.shutdown(cancel_futures=True)


def _timed(task: Callable[[], _T]) -> tuple[_T, float]:
    start = time.thread_time()
    return task(), time.thread_time() - start
