"""Turns the work that jobs report into the steps of one progress bar."""

import threading
from collections import Counter
from collections.abc import Sequence
from time import monotonic

from safety_case.progress import Advance
from safety_case.scoring.schedule.jobs import Job

# What a CPU takes to compare two feature vectors. It serves until knn has been seen at work.
_GUESSED_SECONDS = 2e-8
# With fewer training samples, knn takes no time worth showing.
_LARGE_BANK = 1000


class Bar:
    """Moves with the passes as they are made, and with knn's samples by the time that they take.

    What the cache spares is taken off the work that is left, or the bar would race through it and
    promise too early an end.
    """

    def __init__(self, advance: Advance, total: int) -> None:
        self._advance = advance
        self._room = self._expected = total
        self._made: Counter[Job] = Counter()
        self._to_compare, self._guess = 0, 0.0
        self._passes, self._comparisons, self._last = _Pace(), _Pace(), monotonic()
        self._lock = threading.RLock()

    def expect(self, passes: int) -> None:
        self._expected = passes

    def expect_comparisons(self, models: Sequence[tuple[int, int]]) -> None:
        """For each model: the samples to score, and the training samples to compare each with."""
        self._to_compare = sum(samples for samples, bank in models if bank >= _LARGE_BANK)
        self._guess = _GUESSED_SECONDS * max((bank for _, bank in models), default=0)

    def report(self, job: Job, passes: int, compared: int) -> None:
        with self._lock:
            before, self._last = self._last, monotonic()
            (self._comparisons if compared else self._passes).add(
                passes + compared, self._last - before
            )
            passes = max(0, min(passes, job.cost - self._made[job], self._expected))
            compared = min(compared, self._to_compare)
            if not (passes or compared):
                return
            # Where no pass is made, as for a table or from the cache, none will take time.
            each_pass = self._passes.seconds_each(0) or float(bool(passes))
            each_sample = self._comparisons.seconds_each(self._guess)
            done = passes * each_pass + compared * each_sample
            left = self._expected * each_pass + self._to_compare * each_sample
            self._made[job] += passes
            self._expected -= passes
            self._to_compare -= compared
            if step := int(self._room * done / left + 1e-6):
                self._room -= step
                self._advance(step)

    def close(self, job: Job, passes: int) -> None:
        with self._lock:
            # A cluster tells of its passes only now.
            self.report(job, passes - self._made[job], 0)
            self._expected -= job.cost - self._made.pop(job, 0)

    def finish(self) -> None:
        if self._room:
            self._advance(self._room)


class _Pace:
    def __init__(self) -> None:
        self._units, self._seconds = 0, 0.0

    def add(self, units: int, seconds: float) -> None:
        self._units += units
        self._seconds += seconds

    def seconds_each(self, guess: float) -> float:
        return self._seconds / self._units if self._units > 0 and self._seconds else guess
